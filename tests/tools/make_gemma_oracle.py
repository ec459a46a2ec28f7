"""Writes the folder of the `gemma3` oracle, with what transformers gives.

Needs PyTorch, transformers, sentencepiece and protobuf. `model.gguf` is then written by llama.cpp's
`convert_hf_to_gguf.py FOLDER --outtype bf16 --outfile FOLDER/model.gguf`.
"""

import json
import random
import tempfile
from pathlib import Path

import sentencepiece
import torch
from make_expert_oracles import ORACLES, case
from transformers import AutoConfig, AutoModelForCausalLM, GemmaTokenizer

FOLDER = ORACLES / "gemma3"
VOCABULARY = 400
# Only the sixth layer sees every position.
CONFIG = {
    "model_type": "gemma3_text",
    "vocab_size": VOCABULARY,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 7,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 16,
    "query_pre_attn_scalar": 16,
    "sliding_window": 12,
    "max_position_embeddings": 2048,
    "rope_theta": 5000.0,
    "rope_local_base_freq": 30.0,
    "rope_scaling": {"rope_type": "linear", "factor": 8.0},
}
SPECIAL = ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>", "<start_of_turn>", "<end_of_turn>"]
PLAIN = ["<unused0>", "\n", "\n\n", "▁▁", "▁▁▁", "▁▁▁▁", "<td>", "</td>"]
# Gemma's layout of turns: they alternate, and a system message opens the first.
TEMPLATE = """{{ bos_token }}
{%- set system = messages[0].content if messages[0].role == 'system' %}
{%- for turn in (messages[1:] if system else messages) %}
  {%- if turn.role != loop.cycle('user', 'assistant') %}
    {{- raise_exception('the roles must alternate') }}
  {%- endif %}
  {{- '<start_of_turn>' ~ loop.cycle('user', 'model') ~ '\\n' }}
  {{- system ~ '\\n\\n' if system and loop.first }}
  {{- turn.content | trim ~ '<end_of_turn>\\n' }}
{%- endfor %}
{{- '<start_of_turn>model\\n' if add_generation_prompt }}"""


def write_tokenizer() -> None:
    """As in the smaller published models, the image token has no row."""
    with (FOLDER / "tokenizer.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter((ORACLES.parents[2] / "LICENSE").read_text().splitlines()),
            model_writer=file,
            model_type="bpe",
            vocab_size=VOCABULARY,
            byte_fallback=True,
            add_dummy_prefix=False,
            remove_extra_whitespaces=False,
            normalization_rule_name="identity",
            user_defined_symbols=SPECIAL[4:] + PLAIN,
            minloglevel=2,
            **{f"{name}_id": id for id, name in enumerate(["pad", "eos", "bos", "unk"])},
            **{f"{name}_piece": f"<{name}>" for name in ("eos", "bos")},
        )
    added = dict(enumerate(SPECIAL + PLAIN)) | {VOCABULARY: "<image_soft_token>"}
    settings = {
        "tokenizer_class": "GemmaTokenizer",
        "add_bos_token": True,
        **{f"{name}_token": f"<{name}>" for name in ("pad", "eos", "bos", "unk")},
        "added_tokens_decoder": {
            id: {"content": text, "normalized": False, "special": text not in PLAIN}
            for id, text in added.items()
        },
        "chat_template": TEMPLATE,
    }
    (FOLDER / "tokenizer_config.json").write_text(json.dumps(settings) + "\n")
    (FOLDER / "tokenizer.json").unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as saved:
        GemmaTokenizer.from_pretrained(FOLDER).save_pretrained(saved)
        document = json.loads((Path(saved) / "tokenizer.json").read_text())
    (FOLDER / "tokenizer.json").write_text(json.dumps(document) + "\n")


@torch.no_grad()
def main() -> None:
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(**CONFIG))
    for tensor in model.parameters():
        tensor.normal_(0, 0.3 if tensor.dim() == 1 else 1.5 / tensor.shape[-1] ** 0.5)
    model.to(torch.bfloat16).save_pretrained(FOLDER)
    (FOLDER / "generation_config.json").unlink()
    write_tokenizer()
    model = AutoModelForCausalLM.from_pretrained(FOLDER, dtype=torch.float32)
    prompts = [random.Random(size).choices(range(10, VOCABULARY), k=size) for size in (5, 300)]
    cases = [case(model, prompt) for prompt in prompts]
    (FOLDER / "expected.json").write_text(json.dumps(cases) + "\n")


if __name__ == "__main__":
    main()
