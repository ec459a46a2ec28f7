"""From the server's completions, whole or in chunks, to a Reply."""

from collections.abc import Callable
from typing import Any, Generic

from lathe.results import Parsed, Piece, Reply, TokenLogprob, Usage


def _logprobs_of(scores: dict[str, Any], count: int) -> list[TokenLogprob]:
    if "content" in scores:
        return [
            TokenLogprob(
                entry["token"],
                entry["logprob"],
                [(other["token"], other["logprob"]) for other in entry["top_logprobs"]],
            )
            for entry in scores["content"]
        ]
    # A text completion adds the chosen token to the likeliest.
    columns = zip(scores["tokens"], scores["token_logprobs"], scores["top_logprobs"], strict=True)
    return [TokenLogprob(token, own, list(top.items())[:count]) for token, own, top in columns]


def _usage_of(timings: dict[str, Any]) -> Usage:
    return Usage(
        prompt_tokens=timings["cache_n"] + timings["prompt_n"],
        cached_tokens=timings["cache_n"],
        completion_tokens=timings["predicted_n"],
        prefill_speed=timings["prompt_per_second"],
        decode_speed=timings["predicted_per_second"],
        mean_loops=timings.get("mean_loops"),
    )


class ReplyBuilder(Generic[Parsed]):
    """A whole completion is read as a stream of one chunk, so that the two cannot differ."""

    def __init__(self, parse: Callable[[str], Parsed] | None, top_logprobs: int) -> None:
        self._parse = parse
        self._top_logprobs = top_logprobs
        self._pieces: list[Piece] = []
        self._calls: list[dict[str, Any]] = []
        self._logprobs: list[TokenLogprob] = []
        self._last: Any = None

    def add(self, chunk: Any) -> Piece:
        self._last = chunk
        choice = chunk["choices"][0]
        message = choice.get("delta") or choice.get("message") or {"content": choice.get("text")}
        for call in message.get("tool_calls", []):
            if "id" in call:
                self._calls.append({key: call[key] for key in ("id", "type", "function")})
            else:
                self._calls[call["index"]]["function"]["arguments"] += call["function"]["arguments"]
        if choice["logprobs"]:
            self._logprobs += _logprobs_of(choice["logprobs"], self._top_logprobs)
        piece = Piece(message.get("content") or "")
        piece.reasoning = message.get("reasoning_content", "")
        self._pieces.append(piece)
        return piece

    def reply(self) -> Reply[Parsed]:
        text = "".join(self._pieces)
        reasoning = "".join(piece.reasoning for piece in self._pieces)
        message: dict[str, Any] = {"role": "assistant", "content": text}
        if reasoning:
            message["reasoning_content"] = reasoning
        if self._calls:
            message["tool_calls"] = self._calls
        ending = self._last["choices"][0]["finish_reason"]
        usage = _usage_of(self._last["timings"])
        return Reply(text, reasoning, ending, usage, self._logprobs, message, self._parse)
