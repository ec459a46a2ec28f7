"""One decoder for Llama, Qwen, BitNet and Ouro, float or ternary. Names follow the checkpoints.

Activations are one row for each real token. Only attention sees padding.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from .architecture import Architecture
from .ternary import round_activations, round_weights, straight_through


class Batch(NamedTuple):
    tokens: Tensor  # the examples end to end
    present: Tensor  # [example, position]: which places hold a token
    scored: Tensor  # the rows whose next token has a loss
    targets: Tensor  # those next tokens


class Output(NamedTuple):
    logits: Tensor  # of the scored rows
    states: tuple[Tensor, ...]  # one layer's queries, keys and values, a row for each token


class Places(NamedTuple):
    present: Tensor
    cos: Tensor
    sin: Tensor


def pad(rows: Tensor, present: Tensor) -> Tensor:
    """[token, head, size] to [example, head, position, size]."""
    padded = rows.new_zeros(*present.shape, *rows.shape[1:])
    padded[present] = rows
    return padded.transpose(1, 2)


class Norm(nn.Module):
    def __init__(self, width: int, epsilon: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))
        self.epsilon = epsilon

    def forward(self, x: Tensor) -> Tensor:
        x = x.float()
        return x * torch.rsqrt((x * x).mean(-1, keepdim=True) + self.epsilon) * self.weight


def optional_norm(width: int, epsilon: float | None) -> nn.Module:
    return nn.Identity() if epsilon is None else Norm(width, epsilon)


class Projection(nn.Linear):
    """One of a block's seven matrices."""

    def __init__(self, net: Architecture, inputs: int, outputs: int, bias: bool) -> None:
        super().__init__(inputs, outputs, bias)
        self.is_ternary = net.is_ternary
        self.rms_norm = optional_norm(inputs, net.input_norm_epsilon)

    def forward(self, x: Tensor) -> Tensor:
        if not self.is_ternary:
            return super().forward(x)
        x = straight_through(self.rms_norm(x), round_activations)
        return functional.linear(x, straight_through(self.weight, round_weights), self.bias)


class Attention(nn.Module):
    def __init__(self, net: Architecture) -> None:
        super().__init__()
        self.head_size = net.head_size
        queries, keys = net.heads * net.head_size, net.kv_heads * net.head_size
        self.q_proj = Projection(net, net.width, queries, net.has_qkv_bias)
        self.k_proj = Projection(net, net.width, keys, net.has_qkv_bias)
        self.v_proj = Projection(net, net.width, keys, net.has_qkv_bias)
        self.o_proj = Projection(net, queries, net.width, net.has_output_bias)
        self.q_norm = optional_norm(net.head_size, net.epsilon if net.has_qk_norms else None)
        self.k_norm = optional_norm(net.head_size, net.epsilon if net.has_qk_norms else None)
        self.attn_sub_norm = optional_norm(queries, net.sub_norm_epsilon)

    def forward(self, x: Tensor, places: Places) -> tuple[Tensor, tuple[Tensor, ...]]:
        heads = (len(x), -1, self.head_size)
        states = (
            _rotate(self.q_norm(self.q_proj(x).view(heads)), places),
            _rotate(self.k_norm(self.k_proj(x).view(heads)), places),
            self.v_proj(x).view(heads),
        )
        # Padding comes last in each example, so causality hides it.
        q, k, v = (pad(each, places.present) for each in states)
        # On a CPU, attention's backward pass is far slower in bf16.
        with torch.autocast("cpu", enabled=False):
            if x.is_cpu:
                q, k, v = q.float(), k.float(), v.float()
            mixed = functional.scaled_dot_product_attention(
                q, k, v, is_causal=True, enable_gqa=True
            )
        rows = mixed.transpose(1, 2)[places.present].flatten(1)
        return self.o_proj(self.attn_sub_norm(rows)), states


def _rotate(x: Tensor, places: Places) -> Tensor:
    a, b = x.float().chunk(2, -1)
    return torch.cat((a * places.cos - b * places.sin, b * places.cos + a * places.sin), -1)


class FeedForward(nn.Module):
    def __init__(self, net: Architecture) -> None:
        super().__init__()
        self.is_silu = net.activation == "silu"
        self.gate_proj = Projection(net, net.width, net.feed_forward, net.has_mlp_bias)
        self.up_proj = Projection(net, net.width, net.feed_forward, net.has_mlp_bias)
        self.down_proj = Projection(net, net.feed_forward, net.width, net.has_mlp_bias)
        self.ffn_sub_norm = optional_norm(net.feed_forward, net.sub_norm_epsilon)

    def forward(self, x: Tensor) -> Tensor:
        gate = self.gate_proj(x)
        gate = functional.silu(gate) if self.is_silu else functional.relu(gate).square()
        result: Tensor = self.down_proj(self.ffn_sub_norm(gate * self.up_proj(x)))
        return result


class Block(nn.Module):
    def __init__(self, net: Architecture) -> None:
        super().__init__()
        output_epsilon = net.epsilon if net.is_looped else None
        self.input_layernorm = Norm(net.width, net.epsilon)
        self.self_attn = Attention(net)
        self.input_layernorm_2 = optional_norm(net.width, output_epsilon)
        self.post_attention_layernorm = Norm(net.width, net.epsilon)
        self.mlp = FeedForward(net)
        self.post_attention_layernorm_2 = optional_norm(net.width, output_epsilon)

    def forward(self, x: Tensor, places: Places) -> tuple[Tensor, tuple[Tensor, ...]]:
        attended, states = self.self_attn(self.input_layernorm(x), places)
        x = x + self.input_layernorm_2(attended)
        x = x + self.post_attention_layernorm_2(self.mlp(self.post_attention_layernorm(x)))
        return x, states


class Body(nn.Module):
    def __init__(self, net: Architecture) -> None:
        super().__init__()
        self.embed_tokens = nn.Embedding(net.vocabulary, net.width)
        self.layers = nn.ModuleList(Block(net) for _ in range(net.layers))
        self.norm = Norm(net.width, net.epsilon)


class Decoder(nn.Module):
    def __init__(self, net: Architecture) -> None:
        super().__init__()
        self.net = net
        self.recomputes = False
        self.model = Body(net)
        self.lm_head = None if net.is_tied else nn.Linear(net.width, net.vocabulary, bias=False)

    def forward(self, batch: Batch, depth: float = 1.0) -> Output:
        """The states are from the last loop, at the layer that is `depth` of the way through."""
        body = self.model
        places = self._places(batch.present)
        watched = round(depth * (len(body.layers) - 1))
        kept: tuple[Tensor, ...] = ()
        x = body.embed_tokens(batch.tokens).float()
        for _ in range(self.net.loops):
            for index, block in enumerate(body.layers):
                if self.recomputes:
                    x, states = checkpoint(block, x, places, use_reentrant=False)
                else:
                    x, states = block(x, places)
                kept = states if index == watched else kept
            x = body.norm(x)
        head = self.lm_head or body.embed_tokens
        return Output(functional.linear(x[batch.scored], head.weight).float(), kept)

    def _places(self, present: Tensor) -> Places:
        positions = present.nonzero()[:, 1]
        angles = positions[:, None, None] * self.net.frequencies.to(present.device)
        gain = self.net.rotation_gain
        return Places(present, angles.cos() * gain, angles.sin() * gain)

    def projections(self) -> dict[str, Projection]:
        return {name: each for name, each in self.named_modules() if isinstance(each, Projection)}
