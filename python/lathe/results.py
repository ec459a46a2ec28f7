"""What a model gives back."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from lathe.errors import Error, InvalidError

if TYPE_CHECKING:
    import typing_extensions

    Parsed = typing_extensions.TypeVar("Parsed", default=Any)
else:
    Parsed = TypeVar("Parsed")


@dataclass(frozen=True)
class Info:
    """A model as it is loaded."""

    name: str
    kind: str
    """chat, embedding or rerank."""
    architecture: str
    quantization: str
    parameters: int
    layers: int
    width: int
    embedding_width: int
    vocabulary_size: int
    ctx_size: int
    trained_ctx_size: int
    loops: int | None
    """None unless it is a looped model."""
    takes_images: bool
    bos_token: int | None
    eos_token: int | None
    chat_template: str = field(repr=False)
    system_fingerprint: str
    """The version and the kernels, on which a seeded reply depends."""


@dataclass(frozen=True)
class ToolCall:
    """Answer it with a message {"role": "tool", "tool_call_id": call.id, "content": ...}."""

    id: str
    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class TokenLogprob:
    """A token of a reply, under the model's own distribution."""

    token: str
    logprob: float
    top: list[tuple[str, float]]
    """The likeliest tokens in its place, likeliest first."""


@dataclass(frozen=True)
class Usage:
    """The tokens of one request, and their speeds in tokens per second."""

    prompt_tokens: int
    cached_tokens: int
    completion_tokens: int
    prefill_speed: float
    decode_speed: float
    mean_loops: float | None


@dataclass(frozen=True)
class Reply(Generic[Parsed]):
    """A whole reply. `str()` gives its text."""

    text: str
    reasoning: str
    finish_reason: str
    """stop, length or tool_calls."""
    usage: Usage
    logprobs: list[TokenLogprob]
    """Empty unless `top_logprobs` was given."""
    message: dict[str, Any] = field(repr=False)
    """The reply as an assistant's message, to append to the chat."""
    _parse: Callable[[str], Parsed] | None = field(repr=False, compare=False)

    def __str__(self) -> str:
        return self.text

    @cached_property
    def parsed(self) -> Parsed:
        """The answer as an instance of the `schema`'s class, or as JSON's plain values."""
        if self._parse is None:
            raise InvalidError("parsed needs a reply that was asked for with schema")
        self._require_whole()
        if self.finish_reason == "tool_calls":
            raise Error("the reply has tool_calls in place of an answer")
        return self._parse(self.text)

    @cached_property
    def tool_calls(self) -> list[ToolCall]:
        """The tools that the model wants called."""
        try:
            return [
                ToolCall(call["id"], call["function"]["name"], _arguments_of(call))
                for call in self.message.get("tool_calls", [])
            ]
        except json.JSONDecodeError as error:
            self._require_whole()
            raise Error(f"a call's arguments are not JSON: {error}") from None

    def _require_whole(self) -> None:
        if self.finish_reason == "length":
            raise Error("the reply was cut off; raise max_tokens, or the model's ctx_size")


def _arguments_of(call: dict[str, Any]) -> Any:
    return json.loads(call["function"]["arguments"])


class Piece(str):
    """What a stream adds to the answer. It is empty while the model reasons."""

    reasoning: str = ""
    """What it adds to the reasoning."""

    @property
    def text(self) -> str:
        """The piece as a plain string."""
        return str(self)


@dataclass(frozen=True)
class Score:
    """How a model rates a text that it is given."""

    logprobs: NDArray[np.float32]
    """One for each scored token."""
    is_greedy: bool
    """Whether each of them was the likeliest in its place."""


@dataclass(frozen=True)
class Ranked:
    """A document, with its place in the list that was given."""

    index: int
    score: float
    document: str
