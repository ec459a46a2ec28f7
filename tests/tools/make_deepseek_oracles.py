"""Writes the folders of the DeepSeek oracles, with what transformers gives.

Needs PyTorch and transformers. Each `model.gguf` is then written by llama.cpp's converter, as bf16.
"""

from hybrid_oracle import COMMON, write_hybrid_oracle

CONFIG = COMMON | {
    "hidden_size": 32,
    "intermediate_size": 64,
    "moe_intermediate_size": 16,
    "num_hidden_layers": 3,
    "first_k_dense_replace": 1,
    "num_attention_heads": 3,
    "num_key_value_heads": 3,
    "q_lora_rank": 48,
    "kv_lora_rank": 32,
    "qk_nope_head_dim": 24,
    "qk_rope_head_dim": 8,
    "v_head_dim": 16,
    "n_routed_experts": 16,
    "n_group": 4,
    "topk_group": 2,
    "num_experts_per_tok": 4,
    "scoring_func": "sigmoid",
    "rope_parameters": {
        "rope_type": "yarn",
        "rope_theta": 100.0,
        "factor": 16.0,
        "original_max_position_embeddings": 128,
        "mscale": 1.0,
        "mscale_all_dim": 1.0,
    },
}
# Rounding flips some picks. With few layers and few picks, few later tokens notice.
INDEX = {"num_hidden_layers": 2, "index_n_heads": 8, "index_head_dim": 16, "index_topk": 24}


def tune(model):
    for name, tensor in model.state_dict().items():
        if "correction_bias" in name:
            tensor.normal_(0, 0.1)
        elif "q_b_proj" in name:
            tensor.mul_(0.6)  # YaRN sharpens the scores again


if __name__ == "__main__":
    write_hybrid_oracle("deepseek-v3", CONFIG | {"model_type": "deepseek_v3"}, tune=tune)
    write_hybrid_oracle("deepseek-v32", CONFIG | INDEX | {"model_type": "deepseek_v32"}, tune=tune)
