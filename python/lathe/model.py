"""A loaded model, and all that it can do."""

from __future__ import annotations

import ctypes
import json
import operator
import os
import weakref
from collections.abc import Mapping, Sequence
from types import TracebackType
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

from lathe import _native, _work
from lathe._loading import Report, wait_until_loaded
from lathe._native import checked, library
from lathe._requests import Floats, Request, run, run_async
from lathe.errors import InvalidError
from lathe.messages import Chat, Image, Message
from lathe.options import ChatOptions, DepthOptions, EmbedOptions, SamplingOptions
from lathe.results import Info, Parsed, Ranked, Reply, Score
from lathe.stream import Stream

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

Tokens: TypeAlias = Sequence[int] | NDArray[np.integer[Any]]
Prompt: TypeAlias = str | Tokens
# Not Sequence, which a str is too.
Prompts: TypeAlias = list[str] | tuple[str, ...] | list[list[int]] | list[Prompt]
Chats: TypeAlias = list[str] | tuple[str, ...] | Sequence[list[dict[str, Any]]] | list[Chat]
Schema: TypeAlias = type[Parsed] | Mapping[str, Any] | None


class Model:
    """A model in this process. Threads and asyncio tasks may share it, and then share batches.

    Every method that takes a prompt also takes a list of them, runs them together, and returns a
    list. Each gets the result that it would get alone.
    """

    info: Info

    def __init__(
        self, name: str | os.PathLike[str], *, progress: bool | Report = True, **options: Any
    ) -> None:
        """Loads a GGUF file, a Hugging Face folder, or `org/repo[:quant]` from the hub.

        `options` are the flags of `lathe serve` with underscores, such as `quantize="q8_0"`,
        `ctx_size=8192`, `threads=4` or `n_gpu_layers="all"`. `progress` shows bars while the model
        is downloaded, converted and loaded, or is a function of the stage, the part done and the
        total.
        """
        with _native.encoding("name"):
            encoded = os.fsencode(name)
            if b"\0" in encoded:
                raise ValueError("it must not hold a zero byte")
        self._handle = _native.Handle()
        self._close = weakref.finalize(self, library.lathe_close, self._handle)
        try:
            checked(library.lathe_open(encoded, _native.to_json(options), self._handle))
            wait_until_loaded(self._handle, progress)
        except BaseException:
            self.close()
            raise
        text = ctypes.c_char_p()
        checked(library.lathe_info(self._handle, text))
        self.info = Info(**json.loads(text.value or b""))

    def close(self) -> None:
        """Cancels the model's requests and frees its memory. Dropping the model does the same."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<lathe.Model {self.info.name!r}{'' if self._close.alive else ', closed'}>"

    def __reduce__(self) -> str:
        raise TypeError("a Model cannot be copied or pickled; open one in each process")

    @overload
    def chat(
        self,
        messages: Chat,
        *,
        stream: Literal[True],
        schema: Schema[Parsed] = None,
        images: Sequence[Image] = (),
        **options: Unpack[ChatOptions],
    ) -> Stream[Parsed]: ...
    @overload
    def chat(
        self,
        messages: Chat,
        *,
        stream: Literal[False] = False,
        schema: Schema[Parsed] = None,
        images: Sequence[Image] = (),
        **options: Unpack[ChatOptions],
    ) -> Reply[Parsed]: ...
    @overload
    def chat(
        self,
        messages: Chats,
        *,
        schema: Schema[Parsed] = None,
        images: Sequence[Image] = (),
        **options: Unpack[ChatOptions],
    ) -> list[Reply[Parsed]]: ...
    def chat(
        self,
        messages: Any,
        *,
        stream: bool = False,
        schema: Any = None,
        images: Sequence[Image] = (),
        **options: Any,
    ) -> Any:
        """Answers a user's text, or messages of OpenAI's shape.

        `schema` is a pydantic class or a JSON schema to which the answer is held; see
        `Reply.parsed`. `images` are added to the last message.
        """
        return self._generate(_work.chat(messages, schema, images, options), stream)

    @overload
    async def achat(
        self,
        messages: Chat,
        *,
        schema: Schema[Parsed] = None,
        images: Sequence[Image] = (),
        **options: Unpack[ChatOptions],
    ) -> Reply[Parsed]: ...
    @overload
    async def achat(
        self,
        messages: Chats,
        *,
        schema: Schema[Parsed] = None,
        images: Sequence[Image] = (),
        **options: Unpack[ChatOptions],
    ) -> list[Reply[Parsed]]: ...
    async def achat(
        self, messages: Any, *, schema: Any = None, images: Sequence[Image] = (), **options: Any
    ) -> Any:
        """As `chat`, for asyncio. To stream, use `async for` on `chat(..., stream=True)`."""
        return await run_async(self._handle, _work.chat(messages, schema, images, options).work())

    @overload
    def complete(
        self,
        prompt: Prompt,
        *,
        stream: Literal[True],
        schema: Schema[Parsed] = None,
        **options: Unpack[SamplingOptions],
    ) -> Stream[Parsed]: ...
    @overload
    def complete(
        self,
        prompt: Prompt,
        *,
        stream: Literal[False] = False,
        schema: Schema[Parsed] = None,
        **options: Unpack[SamplingOptions],
    ) -> Reply[Parsed]: ...
    @overload
    def complete(
        self, prompt: Prompts, *, schema: Schema[Parsed] = None, **options: Unpack[SamplingOptions]
    ) -> list[Reply[Parsed]]: ...
    def complete(
        self, prompt: Any, *, stream: bool = False, schema: Any = None, **options: Any
    ) -> Any:
        """Continues a text or a list of token ids, with no chat template."""
        return self._generate(_work.complete(prompt, schema, options), stream)

    @overload
    async def acomplete(
        self, prompt: Prompt, *, schema: Schema[Parsed] = None, **options: Unpack[SamplingOptions]
    ) -> Reply[Parsed]: ...
    @overload
    async def acomplete(
        self, prompt: Prompts, *, schema: Schema[Parsed] = None, **options: Unpack[SamplingOptions]
    ) -> list[Reply[Parsed]]: ...
    async def acomplete(self, prompt: Any, *, schema: Any = None, **options: Any) -> Any:
        """As `complete`, for asyncio."""
        return await run_async(self._handle, _work.complete(prompt, schema, options).work())

    def _generate(self, generation: _work.Generation, stream: bool) -> Any:
        if not stream:
            return run(self._handle, generation.work())
        [job] = generation.jobs(stream=True)
        return Stream(self, Request(self._handle, job), generation.builder())

    @overload
    def score(self, prompt: Prompt, *, start: int = 1, **depth: Unpack[DepthOptions]) -> Score: ...
    @overload
    def score(
        self, prompt: Prompts, *, start: int | Sequence[int] = 1, **depth: Unpack[DepthOptions]
    ) -> list[Score]: ...
    def score(self, prompt: Any, *, start: Any = 1, **depth: Any) -> Any:
        """Rates each token from index `start` on. What lies before may come from the KV cache."""
        return run(self._handle, _work.score(prompt, start, depth))

    @overload
    def logprobs(self, prompt: Prompt, **depth: Unpack[DepthOptions]) -> Floats: ...
    @overload
    def logprobs(self, prompt: Prompts, **depth: Unpack[DepthOptions]) -> list[Floats]: ...
    def logprobs(self, prompt: Any, **depth: Any) -> Any:
        """The log-probability of each token after the first, given those before it."""
        scores = run(self._handle, _work.score(prompt, 1, depth))
        return [each.logprobs for each in scores] if isinstance(scores, list) else scores.logprobs

    def embed(self, texts: str | Sequence[str], **options: Unpack[EmbedOptions]) -> Floats:
        """A row for each text, or one vector for a single text."""
        return run(self._handle, _work.embed(texts, self.info.embedding_width, options))

    async def aembed(self, texts: str | Sequence[str], **options: Unpack[EmbedOptions]) -> Floats:
        """As `embed`, for asyncio."""
        return await run_async(self._handle, _work.embed(texts, self.info.embedding_width, options))

    @overload
    def hidden_states(
        self,
        texts: Prompt,
        *,
        layer: int | None = None,
        loop: int | None = None,
        **depth: Unpack[DepthOptions],
    ) -> Floats: ...
    @overload
    def hidden_states(
        self,
        texts: Prompts,
        *,
        layer: int | None = None,
        loop: int | None = None,
        **depth: Unpack[DepthOptions],
    ) -> list[Floats]: ...
    def hidden_states(
        self, texts: Any, *, layer: int | None = None, loop: int | None = None, **depth: Any
    ) -> Any:
        """A row for each token, after `layer` blocks of a looped model's loop number `loop`.

        Layer 0 is the embedding. The default is the last layer and loop, after the final norm.
        """
        return run(self._handle, _work.hidden_states(texts, layer, loop, depth))

    def rerank(
        self,
        query: str,
        documents: Sequence[str],
        *,
        top_n: int | None = None,
        raw_scores: bool | None = None,
        truncate: bool = True,
    ) -> list[Ranked]:
        """The documents, best first. `raw_scores` gives logits, and False gives their sigmoid."""
        body = {"raw_scores": raw_scores, "truncate": truncate}
        return run(self._handle, _work.rerank(query, documents, top_n, body))

    async def arerank(
        self,
        query: str,
        documents: Sequence[str],
        *,
        top_n: int | None = None,
        raw_scores: bool | None = None,
        truncate: bool = True,
    ) -> list[Ranked]:
        """As `rerank`, for asyncio."""
        body = {"raw_scores": raw_scores, "truncate": truncate}
        return await run_async(self._handle, _work.rerank(query, documents, top_n, body))

    def apply_template(
        self,
        messages: str | Sequence[Message],
        *,
        add_generation_prompt: bool = True,
        **options: Any,
    ) -> str:
        """The prompt that `chat` would make, with the same `tools` and reasoning options."""
        return run(self._handle, _work.render(messages, add_generation_prompt, options))

    def tokenize(
        self, text: str, *, add_special: bool = True, parse_special: bool = True
    ) -> list[int]:
        """The text's token ids.

        `add_special` adds what the model has around a text, such as BOS. Without `parse_special`,
        a text that spells a special token stays text.
        """
        if not isinstance(text, str):
            raise InvalidError(f"text must be a str, not a {type(text).__name__}")
        with _native.encoding("text"):
            encoded = text.encode()
        flags = 0 if add_special else _native.TOKENS_BARE
        flags |= 0 if parse_special else _native.TOKENS_AS_TEXT
        tokens, count = ctypes.POINTER(ctypes.c_int32)(), ctypes.c_size_t()
        status = library.lathe_tokenize(self._handle, encoded, len(encoded), flags, tokens, count)
        ids = tokens[: count.value] if count.value else []
        checked(status)
        return ids

    def detokenize(self, tokens: Tokens) -> str:
        """The text of token ids. Part of a character becomes U+FFFD."""
        with _native.encoding("tokens"):
            # ctypes would wrap a larger number around to a valid one.
            ids = [max(-1, min(operator.index(token), 2**31 - 1)) for token in tokens]
        array = (ctypes.c_int32 * len(ids))(*ids)
        text, size = ctypes.c_void_p(), ctypes.c_size_t()
        status = library.lathe_detokenize(self._handle, array, len(ids), text, size)
        encoded = ctypes.string_at(text, size.value) if text else b""
        checked(status)
        return encoded.decode()
