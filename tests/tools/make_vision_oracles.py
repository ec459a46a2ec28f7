"""Writes the folders of the oracles whose names end in `-vision`, or of those that are named.

Needs PyTorch, transformers, Pillow and torchvision. llama.cpp's
`convert_hf_to_gguf.py FOLDER --outtype bf16` then writes `qwen35-vision`'s `model.gguf`, and with
`--mmproj` the `mmproj.gguf` of all but `qwen4-moe-vision`. For Gemma 4, give it a copy of the folder
without `lm_head.weight`, which it cannot place.
"""

import json
import sys

import make_gemma4_oracles
import make_glm5_next_oracle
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
    Gemma4ImageProcessorPil,
    Gemma4UnifiedImageProcessor,
    Glm5NextImageProcessorPil,
    PreTrainedTokenizerFast,
    Qwen2VLImageProcessorPil,
)
from transformers.image_transforms import convert_to_rgb

TEXT = "what is this"
SMALL, WIDE, LARGE = "../qwen35-vision/37x61.png", "../glm5v/100x75.png", "../glm5v/330x250.png"
# The tokens of the borrowed vocabulary that each family renames.
MARKS = ["<|begin_of_image|>", "<|image|>", "<|end_of_image|>"]
OPENING, PLACEHOLDER, CLOSING = 7, 8, 9
PIXELS = {"image_mean": [0.48, 0.45, 0.4], "image_std": [0.27, 0.3, 0.35]}
UNSCALED = {"do_normalize": False, "image_mean": [0.0, 0.0, 0.0], "image_std": [1.0, 1.0, 1.0]}
GEMMA4_VIT = {
    "hidden_size": 24,
    "intermediate_size": 40,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "head_dim": 12,
    "patch_size": 2,
    "position_embedding_size": 64,
}
GEMMA4_EMBEDDER = {
    "patch_size": 2,
    "mm_embed_dim": 32,
    "output_proj_dims": 32,
    "mm_posemb_size": 48,
}


class Family:
    margin = ""
    published_names = ()  # parts of tensors' names as transformers writes them, and as published

    @staticmethod
    def tune(model):
        tune(model)

    @staticmethod
    def layout(_model, _ids, _as_text):
        return {}

    @staticmethod
    def first_rows(_model, _inputs):
        """The first image's rows, where a test compares them directly."""


class Qwen(Family):
    """The columns' section runs out first, so that later pairs fall back to time."""

    marks = ("<|vision_start|>", "<|image_pad|>", "<|vision_end|>")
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
    def layout(_model, ids, as_text):
        if as_text:
            return {"position_ids": torch.arange(ids.shape[1]).expand(3, 1, -1)}
        return {"mm_token_type_ids": (ids == PLACEHOLDER).int()}


class Gemma(Family):
    """An image is three times as long as the window."""

    marks = ("<start_of_image>", "<image_soft_token>", "<end_of_image>")
    margin = "\n\n"
    published_names = (("vision_tower.", "vision_tower.vision_model."),)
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
    def layout(_model, ids, as_text):
        return {"token_type_ids": (ids == PLACEHOLDER).int() * (not as_text)}


class Gemma4(Family):
    """An image is several times as long as the window."""

    marks = ("<|image>", "<|image|>", "<image|>")
    processor = Gemma4ImageProcessorPil
    preprocessor = UNSCALED | {"patch_size": 2}
    vision = GEMMA4_VIT

    def config(self, kinds, text, vision, model_type="gemma4", **others):
        text = COMMON | {"tie_word_embeddings": False} | text
        return {
            "model_type": model_type,
            "text_config": make_gemma4_oracles.text_config(kinds, **text),
            "vision_config": self.vision | vision,
            "image_token_id": PLACEHOLDER,
            "tie_word_embeddings": False,
        } | others

    @staticmethod
    def tune(model):
        """Each limit cuts off a good part of its values, but one is left infinite."""
        make_gemma4_oracles.tune(model)
        for name, tensor in model.state_dict().items():
            if name.endswith(("put_min", "put_max")) and "0.mlp.up_proj.input" not in name:
                tensor.uniform_(0.4, 1.5).mul_(-1 if name.endswith("min") else 1)
            elif name.endswith("std_bias"):
                tensor.normal_(0, 4)
            elif name.endswith("std_scale"):
                tensor.uniform_(0.05, 0.5)
            elif name.endswith(("position_embedding_table", "pos_embedding")):
                tensor.normal_(0, 0.5)
            elif name.endswith("embedding_projection.weight"):
                tensor.normal_(0, tensor.shape[-1] ** -0.5)
            elif name.endswith("embed_tokens.weight"):
                tensor.normal_(0, 0.2)  # once scaled, as large as an image's row
            elif name.endswith("q_norm.weight"):
                tensor.mul_(2)

    def prepare(self, images, args):
        budget = {"max_soft_tokens": int(args[-1])} if args else {}
        inputs = dict(self.processor(**self.preprocessor | budget)(images, return_tensors="pt"))
        return inputs, [int(count) for count in inputs.pop("num_soft_tokens_per_image")]

    @staticmethod
    def first_rows(model, inputs):
        return model.model.get_image_features(**inputs, return_dict=True).pooler_output[0]

    @staticmethod
    def layout(model, ids, as_text):
        """The masks of `generate`. The 12B's own `forward` looks both ways in global layers too."""
        kinds = (ids == PLACEHOLDER).int() * (not as_text)
        rows, positions = torch.zeros(*ids.shape, 1), torch.arange(ids.shape[1])[None]
        masks = model.create_masks_for_generate(model.config, rows, None, None, positions, kinds)
        return {"attention_mask": masks}


class Gemma4Unified(Gemma4):
    vision = GEMMA4_EMBEDDER

    def processor(self, **settings):
        """Its only processor uses torchvision's bicubic, so Pillow resizes before it."""
        unified = Gemma4UnifiedImageProcessor(**settings)
        plain = Gemma4ImageProcessorPil(**settings)

        def resized(image):
            positions = plain(image, return_tensors="pt")["image_position_ids"][0]
            size = ((positions.max(0).values + 1) * plain.patch_size).tolist()
            return Image.fromarray(convert_to_rgb(image, True)).resize(size, Image.BICUBIC)

        return lambda images, **options: unified(
            [resized(image) for image in images], do_resize=False, **options
        )


class Glm(Family):
    """The wide image is only padded, and the small one is enlarged."""

    marks = MARKS
    preprocessor = PIXELS | {
        "patch_size": 4,
        "merge_size": 2,
        "min_image_tokens": 50,
        "max_image_tokens": 200,
    }

    @staticmethod
    def config():
        layers = [make_glm5_next_oracle.LINEAR, make_glm5_next_oracle.INDEXED]
        text = {"num_hidden_layers": 2, "layer_types": layers, "indexer_types": 2 * ["full"]}
        text |= {"num_nextn_predict_layers": 0, "index_topk": 256, "first_k_dense_replace": 1}
        return {
            "model_type": "glm5_next",
            "text_config": make_glm5_next_oracle.TEXT | text,
            "vision_config": {
                "depth": 2,
                "hidden_size": 24,
                "intermediate_size": 40,
                "projection_intermediate_size": 48,
                "num_heads": 2,
                "patch_size": 4,
                "swiglu_limit": 1.0,
                "rms_norm_eps": 0.05,
                "out_hidden_size": make_glm5_next_oracle.WIDTH,
            },
            "image_token_id": PLACEHOLDER,
            "image_start_token_id": OPENING,
            "image_end_token_id": CLOSING,
        }

    @staticmethod
    def tune(model):
        make_glm5_next_oracle.tune(model)
        model.model.visual.merger.down_proj.weight.mul_(4)

    first_rows = staticmethod(Gemma4.first_rows)

    def prepare(self, images, args):
        limit = {"max_image_tokens": int(args[-1])} if args else {}
        processor = Glm5NextImageProcessorPil(**self.preprocessor | limit)
        inputs = dict(processor(images, return_tensors="pt"))
        return inputs, (inputs["image_grid_thw"].prod(1) // 4).tolist()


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
        logits = model(input_ids=ids, **inputs, **family.layout(model, ids, as_text)).logits
        return logits[0, length - 1 :].log_softmax(-1)

    for _ in range(8):
        ids = torch.cat([ids, logprobs()[-1].argmax().view(1, 1)], dim=1)
    greedy = ids[0, length:]
    assert greedy.min() > CLOSING, "try another seed"
    right, wrong = (logprobs(as_text)[range(8), greedy] for as_text in (False, True))
    print(f"  {counts} rows read as text move the median by {(right - wrong).abs().median():.3f}")
    case = {
        "args": list(args),
        "image": names[0],
        "text": TEXT,
        "later_images": names[1:],
        "prompt_tokens": length,
        "greedy": greedy.tolist(),
        "greedy_logprobs": [round(value, 4) for value in right.tolist()],
    }
    if (rows := family.first_rows(model, inputs)) is not None:
        case["image_tokens"] = counts[0]
        for key, row in (("first_image_row", rows[0]), ("last_image_row", rows[counts[0] - 1])):
            case[key] = [round(value, 4) for value in row.tolist()]
    return case


@torch.no_grad()
def write_oracle(name, family, config, cases):
    if sys.argv[1:] and name not in sys.argv:
        return
    print(name)
    folder = ORACLES / name
    torch.manual_seed(0)
    model = AutoModelForImageTextToText.from_config(AutoConfig.for_model(**config))
    randomise(model)
    family.tune(model)
    for key, tensor in model.named_parameters():
        if tensor.dim() > 3:  # a patch's kernel
            tensor.normal_(0, tensor[0].numel() ** -0.5)
        elif key == "lm_head.weight":  # a special token would end a reply
            tensor[: CLOSING + 1] = 0
    model.to(torch.bfloat16).save_pretrained(folder)
    tensors = {key: one.clone() for key, one in load_file(folder / "model.safetensors").items()}
    for old, new in family.published_names:
        tensors = {key.replace(old, new): tensor for key, tensor in tensors.items()}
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


def write_gemma4_oracles():
    gemma, unified = Gemma4(), Gemma4Unified()
    both = ([WIDE, SMALL], ["--image-max-tokens", "70"])
    small = {
        "num_key_value_heads": 1,
        "num_kv_shared_layers": 2,
        "hidden_size_per_layer_input": 8,
        "vocab_size_per_layer_input": COMMON["vocab_size"],
        "pad_token_id": 3,
    }
    sound = {
        "hidden_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "subsampling_conv_channels": [4, 2],
        "output_proj_dims": 8,
    }
    config = gemma.config("wgwg", small, {"use_clipped_linears": True}, audio_config=sound)
    write_oracle("gemma4-vision", gemma, config, [both])
    large = {"hidden_size_per_layer_input": 0, "use_bidirectional_attention": "vision"}
    config = gemma.config("wgwg", large, {"standardize": True})
    write_oracle("gemma4-large-vision", gemma, config, [both])
    config = unified.config("wgwg", {}, {}, "gemma4_unified", audio_config={"audio_embed_dim": 8})
    cases = [([WIDE, SMALL],), ([LARGE], ["--image-max-tokens", "1120"])]
    write_oracle("gemma4-unified-vision", unified, config, cases)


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
    write_gemma4_oracles()
    glm = Glm()
    write_oracle(
        "glm5-next-vision", glm, glm.config(), [both, ([LARGE], ["--image-max-tokens", "30"])]
    )


if __name__ == "__main__":
    main()
