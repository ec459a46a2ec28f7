"""Writes the folders of the `qwen35-vision`, `qwen4-moe-vision` and `gemma3-vision` oracles.

Needs PyTorch, transformers and Pillow. llama.cpp's `convert_hf_to_gguf.py FOLDER --outtype bf16`
then writes the first one's `model.gguf`, and with `--mmproj` the `mmproj.gguf` of the first and last.
"""

import json

import numpy as np
import torch
from hybrid_oracle import COMMON, randomise
from make_expert_oracles import ORACLES
from make_qwen4_oracles import NGRAMS, QWEN4, tune
from make_qwen35_oracles import MIXERS, MIXTURE, WIDTH
from PIL import Image
from safetensors.torch import load_file, save_file
from transformers import (
    AutoConfig,
    AutoModelForImageTextToText,
    Gemma3ImageProcessorPil,
    PreTrainedTokenizerFast,
    Qwen2VLImageProcessorPil,
)

TEXT = "what is this"
SMALL, WIDE, LARGE = "../qwen35-vision/37x61.png", "../glm5v/100x75.png", "../glm5v/330x250.png"
# The tokens of the borrowed vocabulary that each family renames.
MARKS = ["<|begin_of_image|>", "<|image|>", "<|end_of_image|>"]
OPENING, PLACEHOLDER, CLOSING = 7, 8, 9
PIXELS = {"image_mean": [0.48, 0.45, 0.4], "image_std": [0.27, 0.3, 0.35]}


class Qwen:
    """The columns' section runs out first, so that later pairs fall back to time."""

    marks = ("<|vision_start|>", "<|image_pad|>", "<|vision_end|>")
    margin = ""
    group = 8 * 8
    preprocessor = PIXELS | {
        "patch_size": 4,
        "merge_size": 2,
        "size": {"shortest_edge": 64 * group, "longest_edge": 16384 * group},
    }

    @staticmethod
    def config(model_type, text):
        rope = {"partial_rotary_factor": 0.5, "mrope_section": [4, 3, 1]}
        return {
            "model_type": model_type,
            "text_config": text | {"rope_parameters": MIXERS["rope_parameters"] | rope},
            "vision_config": {
                "depth": 2,
                "hidden_size": 32,
                "intermediate_size": 40,
                "num_heads": 2,
                "patch_size": 4,
                "num_position_embeddings": 36,
                "out_hidden_size": WIDTH,
            },
            "image_token_id": PLACEHOLDER,
            "vision_start_token_id": OPENING,
            "vision_end_token_id": CLOSING,
        }

    def prepare(self, images, args):
        size = dict(self.preprocessor["size"])
        if args:
            size["longest_edge"] = int(args[-1]) * self.group
        processor = Qwen2VLImageProcessorPil(**self.preprocessor | {"size": size})
        inputs = dict(processor(images, return_tensors="pt"))
        return inputs, (inputs["image_grid_thw"].prod(1) // 4).tolist()

    @staticmethod
    def layout(ids, as_text):
        if as_text:
            return {"position_ids": torch.arange(ids.shape[1]).expand(3, 1, -1)}
        return {"mm_token_type_ids": (ids == PLACEHOLDER).int()}


class Gemma:
    """An image is three times as long as the window."""

    marks = ("<start_of_image>", "<image_soft_token>", "<end_of_image>")
    margin = "\n\n"
    rows = 36
    preprocessor = PIXELS | {"size": {"height": 48, "width": 48}, "image_seq_length": rows}

    def config(self):
        kinds = ["sliding_attention", "full_attention"]
        return {
            "model_type": "gemma3",
            "text_config": COMMON
            | {
                "hidden_size": WIDTH,
                "intermediate_size": 32,
                "num_hidden_layers": 4,
                "layer_types": 2 * kinds,
                "num_attention_heads": 2,
                "num_key_value_heads": 1,
                "head_dim": 16,
                "query_pre_attn_scalar": 16,
                "sliding_window": 12,
                "tie_word_embeddings": False,
            },
            "vision_config": {
                "hidden_size": 40,
                "intermediate_size": 48,
                "num_hidden_layers": 2,
                "num_attention_heads": 2,
                "image_size": 48,
                "patch_size": 4,
                "vision_use_head": False,
            },
            "mm_tokens_per_image": self.rows,
            "image_token_index": PLACEHOLDER,
            "tie_word_embeddings": False,
        }

    def prepare(self, images, _args):
        processor = Gemma3ImageProcessorPil(**self.preprocessor)
        pixels = processor(images, return_tensors="pt")["pixel_values"]
        return {"pixel_values": pixels}, len(images) * [self.rows]

    @staticmethod
    def layout(ids, as_text):
        return {"token_type_ids": (ids == PLACEHOLDER).int() * (not as_text)}


def run_case(model, tokenizer, family, names, args=()):
    """The first image comes before the text, and any others after it."""
    inputs, counts = family.prepare([Image.open(ORACLES / "llama" / name) for name in names], args)
    opening, placeholder, closing = family.marks
    first, *later = (
        family.margin.join(["", opening + n * placeholder + closing, ""]) for n in counts
    )
    prompt = f"<|im_start|>user\n{first}{TEXT}{''.join(later)}<|im_end|>\n<|im_start|>assistant\n"
    ids = torch.tensor([tokenizer.encode(prompt, add_special_tokens=False)])
    length = ids.shape[1]

    def logprobs(as_text=False):
        logits = model(input_ids=ids, **inputs, **family.layout(ids, as_text)).logits
        return logits[0, length - 1 :].log_softmax(-1)

    for _ in range(8):
        ids = torch.cat([ids, logprobs()[-1].argmax().view(1, 1)], dim=1)
    greedy = ids[0, length:]
    assert greedy.min() > CLOSING, "try another seed"
    right, wrong = (logprobs(as_text)[range(8), greedy] for as_text in (False, True))
    print(f"  {counts} rows read as text move the median by {(right - wrong).abs().median():.3f}")
    return {
        "args": list(args),
        "image": names[0],
        "text": TEXT,
        "later_images": names[1:],
        "prompt_tokens": length,
        "greedy": greedy.tolist(),
        "greedy_logprobs": [round(value, 4) for value in right.tolist()],
    }


@torch.no_grad()
def write_oracle(name, family, config, cases):
    print(name)
    folder = ORACLES / name
    torch.manual_seed(0)
    model = AutoModelForImageTextToText.from_config(AutoConfig.for_model(**config))
    randomise(model)
    tune(model)
    for key, tensor in model.named_parameters():
        if tensor.dim() > 3:  # a patch's kernel
            tensor.normal_(0, tensor[0].numel() ** -0.5)
        elif key == "lm_head.weight":  # a special token would end a reply
            tensor[: CLOSING + 1] = 0
    model.to(torch.bfloat16).save_pretrained(folder)
    # Gemma's published folders have a level that transformers no longer writes.
    tensors = {
        key.replace("vision_tower.", "vision_tower.vision_model."): tensor.clone()
        for key, tensor in load_file(folder / "model.safetensors").items()
    }
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    (folder / "generation_config.json").unlink(missing_ok=True)
    (folder / "preprocessor_config.json").write_text(json.dumps(family.preprocessor) + "\n")
    for file in ("tokenizer.json", "tokenizer_config.json"):
        text = (ORACLES / "glm-dsa" / file).read_text()
        for old, new in zip(MARKS, family.marks, strict=True):
            text = text.replace(old, new)
        (folder / file).write_text(text)

    model = AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"))
    lines = [json.dumps(run_case(model, tokenizer, family, *case)) for case in cases]
    (folder / "expected.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")


def main():
    (ORACLES / "qwen35-vision").mkdir(exist_ok=True)
    fading = Image.open(ORACLES / "idefics3/37x61.png").convert("RGB")
    fading.putalpha(Image.fromarray(np.tile(np.arange(37, dtype=np.uint8) * 7, (61, 1))))
    fading.save(ORACLES / "qwen35-vision/37x61.png")

    qwen, gemma = Qwen(), Gemma()
    both = ([WIDE, SMALL],)
    layers = {"num_hidden_layers": 2, "layer_types": ["linear_attention", "full_attention"]}
    config = qwen.config("qwen3_5", MIXERS | layers | {"intermediate_size": 32})
    write_oracle("qwen35-vision", qwen, config, [both, ([LARGE], ["--image-max-tokens", "30"])])
    small = {"num_experts": 3, "ple_layer_ids": [1], "split_ngram_parts": 2, "hc_lowrank": 8}
    text = QWEN4 | MIXTURE | NGRAMS | layers | small | {"output_gate_type": "sigmoid"}
    write_oracle("qwen4-moe-vision", qwen, qwen.config("qwen4_exp", text), [both])
    write_oracle("gemma3-vision", gemma, gemma.config(), [both])


if __name__ == "__main__":
    main()
