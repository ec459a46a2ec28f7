"""Writes the folder of the `muse-glimmer` oracle, whose vision encoder is only there to be left out.

`model.gguf` is then written by llama.cpp's `convert_hf_to_gguf.py FOLDER --outtype bf16`.
"""

from hybrid_oracle import COMMON, write_hybrid_oracle
from transformers import AutoModelForImageTextToText

# The first and the last layer see every position.
TEXT = COMMON | {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 5,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "sliding_window": 12,
    "qk_scale_factor": 1.5,
    "output_multiplier": 1.7,
    "final_logit_softcapping": 4.0,
    "rope_parameters": {"rope_type": "default", "rope_theta": 100.0},
}
VISION = {
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "patch_size": 2,
    "pos_emb_height": 2,
    "pos_emb_width": 2,
}


def tune(model):
    """With so small an output, the epsilon of the norm after it moves the result."""
    for name, tensor in model.named_parameters():
        if name.endswith("mlp.down_proj.weight"):
            tensor.mul_(0.003)
        elif name.endswith("embed_tokens.weight"):
            tensor.mul_(0.1)


def main():
    config = {
        "model_type": "muse_glimmer",
        "text_config": TEXT,
        "vision_config": VISION,
        "tie_word_embeddings": False,
        "out_hidden_size": 32,
        "projector_hidden_size": 8,
    }
    write_hybrid_oracle("muse-glimmer", config, AutoModelForImageTextToText, tune)


if __name__ == "__main__":
    main()
