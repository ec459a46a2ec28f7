"""Reads and writes checkpoints in the Hugging Face layout. No code in one is ever run."""

import json
import shutil
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import torch
from huggingface_hub import snapshot_download
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor
from transformers import AutoTokenizer, PreTrainedConfig

from . import ternary
from .architecture import Architecture, read_architecture
from .errors import DistillError
from .files import atomically
from .model import Decoder

Storage = Literal["floats", "masters", "packed"]

COMPANIONS = (
    "README.md",
    "added_tokens.json",
    "chat_template.jinja",
    "generation_config.json",
    "merges.txt",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer.model",
    "tokenizer_config.json",
    "vocab.json",
)
EXIT_GATE = "model.early_exit_gate."


class Folder:
    """A local or hub checkpoint. Its weights are fetched only when they are read."""

    def __init__(self, name: str | Path) -> None:
        self.name = str(name)
        self.path = self._fetch("config.json", *COMPANIONS)
        self.config = self._read_json("config.json")
        self.net = read_architecture(self.name, self.config)

    @cached_property
    def tokenizer(self) -> Any:
        try:
            # A blank config keeps transformers from looking for the model's own code.
            return AutoTokenizer.from_pretrained(
                self.path, config=PreTrainedConfig(), trust_remote_code=False
            )
        except Exception as error:  # tokenizers raises the base class
            raise DistillError(f"{self.name}: the tokenizer does not load: {error}") from error

    def load(self, net: Architecture | None = None) -> Decoder:
        """The model in f32. If `net` has sub-norms that the folder lacks, their gains are 1."""
        with torch.device("meta"):
            model = Decoder(net or self.net)
        weights = self._read_weights()
        wanted = model.state_dict()
        if self.net.sub_norm_epsilon is None:
            added = (name for name in wanted if name.endswith("_sub_norm.weight"))
            weights |= {name: torch.ones(wanted[name].shape) for name in added}
        if self.net.is_tied:
            weights.pop("lm_head.weight", None)
        for name in sorted(wanted.keys() | weights.keys()):
            found, needed = (
                list(each[name].shape) if name in each else "absent" for each in (weights, wanted)
            )
            if found != needed:
                raise DistillError(
                    f"{self.name}: tensor {name} is {found}, but by config.json should be "
                    f"{needed}; the files do not belong together, or the layout is unsupported"
                )
        model.load_state_dict(weights, assign=True)
        return model

    def save_trained(
        self, path: Path, net: Architecture, weights: Mapping[str, Tensor], storage: Storage
    ) -> None:
        """Writes a folder like this one, with other weights."""
        tensors = self._read_tensors(EXIT_GATE)
        for name, weight in weights.items():
            if not weight.isfinite().all():
                raise DistillError(f"tensor {name} holds NaN or infinity; lower the learning rate")
            if storage == "packed" and name.endswith("_proj.weight"):
                trits, scale = ternary.to_trits(weight)
                tensors[name], tensors[name + "_scale"] = ternary.pack(trits), 1 / scale.reshape(1)
            else:
                is_exact = storage == "masters" or weight.dim() == 1
                tensors[name] = weight if is_exact else weight.bfloat16()
        with atomically(path) as partial:
            partial.mkdir()
            config = json.dumps(self._trained_config(net, storage), indent=2)
            (partial / "config.json").write_text(config + "\n")
            save_file(tensors, partial / "model.safetensors", {"format": "pt"})
            for name in COMPANIONS:
                if (self.path / name).exists():
                    shutil.copyfile(self.path / name, partial / name)

    def _trained_config(self, net: Architecture, storage: Storage) -> dict[str, Any]:
        config = {key: value for key, value in self.config.items() if key != "auto_map"}
        if net.is_looped:
            # Only the last loop's answer is trained.
            config["early_exit_threshold"] = 1.0
            config.pop("early_exit_step", None)
        if net.sub_norm_epsilon is not None:
            config["sub_norm_eps"] = net.sub_norm_epsilon
        if storage != "floats":
            # Packed, the other class would scale the biases too.
            config["quantization_config"] = (config.get("quantization_config") or {}) | {
                "quant_method": "bitnet",
                "linear_class": "bitlinear" if storage == "packed" else "autobitlinear",
                "quantization_mode": "offline" if storage == "packed" else "online",
            }
        return config

    def _read_weights(self) -> dict[str, Tensor]:
        tensors = self._read_tensors()
        quantization = self.config.get("quantization_config") or {}
        multiplies = quantization.get("linear_class") == "autobitlinear"
        for name in [name for name in tensors if name.endswith(".weight_scale")]:
            module, scale = name.removesuffix("weight_scale"), tensors.pop(name).float()
            if module + "weight" in tensors and tensors[module + "weight"].dtype == torch.uint8:
                trits = ternary.unpack(tensors[module + "weight"])
                tensors[module + "weight"] = ternary.to_masters(
                    trits, scale if multiplies else 1 / scale
                )
                if multiplies and module + "bias" in tensors:
                    tensors[module + "bias"] = tensors[module + "bias"].float() * scale
        return {
            name: tensor.to(torch.float32, copy=True)
            for name, tensor in tensors.items()
            if not name.startswith(EXIT_GATE) and not name.endswith("rotary_emb.inv_freq")
        }

    def _read_tensors(self, prefix: str = "") -> dict[str, Tensor]:
        index = "model.safetensors.index.json"
        self._fetch("model*.safetensors", index)
        is_split = (self.path / index).exists()
        files = (
            self._read_json(index).get("weight_map", {}).values()
            if is_split
            else ["model.safetensors"]
        )
        tensors: dict[str, Tensor] = {}
        for name in sorted(set(files)):
            try:
                with safe_open(self.path / name, "pt") as file:
                    names = file.keys()
                    tensors |= {
                        key: file.get_tensor(key) for key in names if key.startswith(prefix)
                    }
            except (OSError, SafetensorError) as error:
                raise DistillError(f"{self.name}: cannot read {name}: {error}") from None
        return tensors

    def _read_json(self, name: str) -> dict[str, Any]:
        try:
            content = json.loads((self.path / name).read_bytes())
        except (OSError, ValueError) as error:
            raise DistillError(f"{self.name}: cannot read {name}: {error}") from None
        if not isinstance(content, dict):
            raise DistillError(f"{self.name}: {name} must hold a JSON object")
        return content

    def _fetch(self, *patterns: str) -> Path:
        path = Path(self.name)
        if path.is_dir():
            return path
        if path.is_absolute():
            raise DistillError(f"{path} is no folder; name one with config.json and safetensors")
        try:
            return Path(snapshot_download(self.name, allow_patterns=list(patterns)))
        except Exception as error:  # the hub's client lets its transport's errors through
            raise DistillError(f"{self.name} is no folder, and the hub says: {error}") from error


def check_same_vocabulary(student: Folder, teacher: Folder) -> None:
    ours, theirs = student.tokenizer.get_vocab(), teacher.tokenizer.get_vocab()
    if ours != theirs:
        token, _ = min(ours.items() ^ theirs.items(), key=lambda entry: entry[::-1])
        raise DistillError(
            f"the teacher {teacher.name} has another vocabulary than {student.name}: {token!r} is "
            f"{theirs.get(token, 'absent')} there and {ours.get(token, 'absent')} here; "
            "choose a teacher with the same tokenizer"
        )
