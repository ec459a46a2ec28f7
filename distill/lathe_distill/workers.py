"""This process's place among those that torchrun started, and its device."""

import contextlib
import copy
import datetime
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, distributed, nn

from .architecture import Architecture
from .config import Config
from .errors import DistillError
from .model import Decoder

# The others wait while the first tokenises, which may take hours.
PATIENCE = datetime.timedelta(days=1)


class Workers:
    def __init__(self, config: Config) -> None:
        self.rank = int(os.environ.get("RANK", "0"))
        self.count = int(os.environ.get("WORLD_SIZE", "1"))
        self.is_first = self.rank == 0
        self.is_sharded = self.count > 1 and config.parallel == "fsdp"
        self.device = _choose_device(config.device)
        is_auto = config.precision == "auto"
        self.uses_bf16 = _has_bf16(self.device) if is_auto else config.precision == "bf16"

    def alone(self) -> "Workers":
        """The same device, as if there were no other process."""
        single = copy.copy(self)
        single.rank, single.count, single.is_sharded = 0, 1, False
        return single

    @contextlib.contextmanager
    def connected(self) -> Iterator[None]:
        """Only the first process goes on after the block; the others end with it."""
        if self.count == 1:
            yield
            return
        backend = "gloo" if self.device.type == "cpu" else "cpu:gloo,cuda:nccl"
        distributed.init_process_group(backend, timeout=PATIENCE)
        yield
        distributed.destroy_process_group()
        if not self.is_first:
            # PyTorch keeps Gloo's threads, and one that is still releasing the last tensor when
            # the interpreter shuts down aborts the process.
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(0)

    def on_first(self, work: Callable[[], object]) -> None:
        """The others wait for it. If it fails, torchrun ends them."""
        if self.is_first:
            work()
        if self.count > 1:
            distributed.all_reduce(torch.zeros(1))

    def say(self, text: str) -> None:
        if self.is_first:
            print(text, file=sys.stderr, flush=True)

    def sum(self, values: Tensor) -> Tensor:
        if self.count > 1:
            distributed.all_reduce(values)
        return values

    def autocast(self) -> contextlib.AbstractContextManager[Any]:
        return torch.autocast(self.device.type, torch.bfloat16, self.uses_bf16, cache_enabled=False)

    def spread(self, model: Decoder) -> nn.Module:
        """The model on its devices, with gradients averaged among them."""
        if self.is_sharded:
            from torch.distributed.device_mesh import init_device_mesh
            from torch.distributed.fsdp import fully_shard

            # It warns against changing a block's outputs in place, which nothing here does.
            warnings.filterwarnings("ignore", "FSDP2-wrapped module .* returned a view")
            mesh = init_device_mesh(self.device.type, (self.count,))
            for part in (*model.model.layers, model):
                fully_shard(part, mesh=mesh)
            return model
        model.to(self.device)
        if self.count == 1:
            return model
        return nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)

    def freezes_to_bf16(self, teacher: Architecture) -> bool:
        # Ternary masters stay exact, or their trits would change.
        return self.uses_bf16 and not teacher.is_ternary

    def freeze(self, teacher: Decoder) -> Decoder:
        dtype = torch.bfloat16 if self.freezes_to_bf16(teacher.net) else torch.float32
        return teacher.requires_grad_(False).to(self.device, dtype)


def _choose_device(wanted: str) -> torch.device:
    if wanted == "cpu" or (wanted == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    index = int(os.environ.get("LOCAL_RANK", "0"))
    if index >= torch.cuda.device_count():
        raise DistillError(
            f'PyTorch finds no GPU number {index}; start one process for each, or set device = "cpu"'
        )
    torch.cuda.set_device(index)
    return torch.device("cuda", index)


def _has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
