"""Writes tests/data/oracles/idefics3: a tiny random Idefics3 and what transformers makes of it.

Needs torch, torchvision, transformers and pillow.
"""

import json
from pathlib import Path

import torch
from PIL import Image
from safetensors.torch import save_file
from transformers import (
    Idefics3Config,
    Idefics3ForConditionalGeneration,
    Idefics3ImageProcessorPil,
    Idefics3Processor,
    PreTrainedTokenizerFast,
)

ORACLES = Path(__file__).resolve().parents[1] / "data/oracles"
FOLDER = ORACLES / "idefics3"
TILE, TILE_ROWS = 32, 4
TEXT = "what is this"
TOKENS = ["<fake_token_around_image>", "<image>", "<global-img>", "<end_of_utterance>"] + [
    f"<row_{row}_col_{column}>" for row in (1, 2, 3) for column in (1, 2, 3)
]
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% if m.content is string %}{{ m.content }}{% else %}{% for p in m.content %}"
    "{{ p.text if p.type == 'text' else '<image>' }}{% endfor %}{% endif %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
CONFIG = {
    "architectures": ["Idefics3ForConditionalGeneration"],
    "model_type": "idefics3",
    "image_token_id": 321,
    "scale_factor": 4,
    "tie_word_embeddings": False,
    "text_config": {
        "model_type": "llama",
        "vocab_size": 320 + len(TOKENS),
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "max_position_embeddings": 1024,
        "rms_norm_eps": 1e-5,
        "rope_theta": 10000.0,
        "bos_token_id": 0,
        "eos_token_id": 2,
    },
    "vision_config": {
        "hidden_size": 40,
        "intermediate_size": 72,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "image_size": TILE,
        "patch_size": 4,
    },
}
PREPROCESSOR = {
    "size": {"longest_edge": 3 * TILE},
    "max_image_size": {"longest_edge": TILE},
    "image_mean": [0.48, 0.45, 0.4],
    "image_std": [0.27, 0.3, 0.35],
    "resample": 1,
}
# The image, lathe's flags, and the longest edge that they come down to.
CASES = [
    ("../glm5v/330x250.png", [], 3 * TILE),
    ("37x61.png", [], 3 * TILE),
    ("../glm5v/100x75.png", ["--image-max-tokens", "39"], 2 * TILE),
    ("../glm5v/84x56.png", ["--image-max-tokens", "4"], TILE),
]


def write_json(name, value):
    (FOLDER / name).write_text(json.dumps(value, indent=1) + "\n")


def make_tokenizer():
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=str(ORACLES / "llama/tokenizer.json"))
    tokenizer.add_tokens(TOKENS, special_tokens=True)
    tokenizer.backend_tokenizer.save(str(FOLDER / "tokenizer.json"), pretty=False)
    settings = {"eos_token": "<|im_end|>", "add_bos_token": False, "chat_template": TEMPLATE}
    write_json("tokenizer_config.json", settings)
    return tokenizer


def make_model():
    config = Idefics3Config(**json.loads(json.dumps(CONFIG)), pad_token_id=0)
    model = Idefics3ForConditionalGeneration(config).eval()
    for name, weight in model.named_parameters():
        noise = torch.randn_like(weight)
        if weight.ndim == 1:
            values = 0.2 * noise + name.endswith("weight")
        else:
            values = noise * (2 if "lm_head" in name else 1) / weight[0].numel() ** 0.5
        if "lm_head" in name:  # a special token would end a reply
            values[:10] = values[320:] = 0
        weight.copy_(values.bfloat16())
    weights = {name: weight.bfloat16() for name, weight in model.named_parameters()}
    save_file(weights, FOLDER / "model.safetensors", {"format": "pt"})
    return model


def rounded(values):
    return [round(float(value), 4) for value in values]


def run_case(model, tokenizer, image, args, edge):
    images = Idefics3ImageProcessorPil(**{**PREPROCESSOR, "size": {"longest_edge": edge}})
    processor = Idefics3Processor(images, tokenizer, image_seq_len=TILE_ROWS)
    prompt = f"<|im_start|>user\n<image>{TEXT}<|im_end|>\n<|im_start|>assistant\n"
    inputs = processor(text=prompt, images=[Image.open(FOLDER / image)], return_tensors="pt")
    ids, pixels = inputs["input_ids"], inputs["pixel_values"]
    rows = model.model.connector(model.model.vision_model(pixels[0]).last_hidden_state).flatten(
        0, 1
    )
    case = {
        "args": args,
        "image": image,
        "text": TEXT,
        "image_tokens": len(rows),
        "prompt_tokens": ids.shape[1],
        "prompt": ids[0].tolist(),
        "first_image_row": rounded(rows[0]),
        "mean_image_row": rounded(rows.mean(0)),
        "greedy": [],
        "greedy_logprobs": [],
    }
    for _ in range(8):
        best = model(input_ids=ids, pixel_values=pixels).logits[0, -1].log_softmax(-1).max(-1)
        assert 10 <= best.indices < 320, "try another seed"
        case["greedy"].append(int(best.indices))
        case["greedy_logprobs"] += rounded([best.values])
        ids = torch.cat([ids, best.indices.view(1, 1)], dim=1)
    return case


@torch.no_grad()
def main():
    torch.manual_seed(1)
    FOLDER.mkdir(exist_ok=True)
    portrait = Image.open(ORACLES / "glm5v/100x75.png").transpose(Image.Transpose.ROTATE_90)
    portrait.crop((20, 20, 57, 81)).save(FOLDER / "37x61.png")
    write_json("config.json", CONFIG)
    write_json("preprocessor_config.json", PREPROCESSOR)
    tokenizer, model = make_tokenizer(), make_model()
    lines = [json.dumps(run_case(model, tokenizer, *case)) for case in CASES]
    (FOLDER / "expected.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")


if __name__ == "__main__":
    main()
