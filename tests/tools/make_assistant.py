"""Writes an assistant for the Gemma 4 oracle, and the guesses that transformers gives.

Needs PyTorch and transformers. `mtp.gguf` is then written by llama.cpp's converter, from a copy of
the folder with the oracle's tokenizer: `convert_hf_to_gguf.py FOLDER --outtype bf16`.
"""

import json

import torch
from hybrid_oracle import ORACLES, randomise
from make_prediction_heads import DEPTH, HEADS, LENGTHS, TOKENS, load
from transformers import Gemma4AssistantConfig, Gemma4AssistantForCausalLM


def new_assistant(text):
    own = text.to_dict() | {
        "hidden_size": 16,
        "num_attention_heads": 3,
        "num_hidden_layers": 3,
        "num_kv_shared_layers": 3,
        "layer_types": ["sliding_attention", "sliding_attention", "full_attention"],
        "per_layer_config": {"2": {"head_dim": 32}},
        "hidden_size_per_layer_input": 0,
        "vocab_size_per_layer_input": 0,
        "use_double_wide_mlp": False,
        "final_logit_softcapping": None,
    }
    config = Gemma4AssistantConfig(text_config=own, backbone_hidden_size=text.hidden_size)
    assistant = Gemma4AssistantForCausalLM(config).eval()
    randomise(assistant)
    for layer in assistant.model.layers:
        layer.layer_scalar.uniform_(0.6, 1.2)
        layer.self_attn.q_norm.weight.mul_(0.4)  # the scores have no scale of their own
    for stored in assistant.state_dict().values():  # and so not RoPE's frequencies
        stored.copy_(stored.bfloat16())
    return assistant


def guesses(model, assistant, length):
    """As in llama.cpp, a window counts the guess's own position, which has no keys."""
    decoder = model.get_decoder()
    tokens = torch.tensor([TOKENS])
    known = decoder(tokens[:, : length - 1], use_cache=False, return_shared_kv_states=True)
    cache, state = dict(known.shared_kv_states), known.last_hidden_state[:, -1:]
    seen = decoder.config.sliding_window - 1
    cache["sliding_attention"] = [part[:, :, -seen:] for part in cache["sliding_attention"]]
    for at in range(length - 1, length - 1 + DEPTH):
        guess = assistant(
            inputs_embeds=torch.cat([decoder.embed_tokens(tokens[:, at : at + 1]), state], -1),
            position_ids=torch.tensor([[length - 1]]),
            shared_kv_states=cache,
        )
        state = guess.last_hidden_state
        yield [round(logit, 4) for logit in guess.logits[0, 0, :16].tolist()]


@torch.no_grad()
def main():
    torch.manual_seed(1)
    model = load(ORACLES / "gemma4")
    assistant = new_assistant(model.config.get_text_config())
    logits = {length: list(guesses(model, assistant, length)) for length in LENGTHS}
    folder = HEADS / "gemma4"
    assistant.bfloat16().save_pretrained(folder)
    (folder / "generation_config.json").unlink()
    (folder / "expected.json").write_text(json.dumps({"tokens": TOKENS, "logits": logits}) + "\n")


if __name__ == "__main__":
    main()
