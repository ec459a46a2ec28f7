"""A reply as it is written."""

import contextlib
from collections.abc import AsyncIterator
from types import TracebackType
from typing import Generic

from lathe._replies import ReplyBuilder
from lathe._requests import Request
from lathe.results import Parsed, Piece, Reply


class Stream(Generic[Parsed]):
    """The pieces of a reply, for `for` or `async for`.

    The request is cancelled when the stream is closed or dropped, or by Ctrl-C.
    """

    def __init__(self, model: object, request: Request, builder: ReplyBuilder[Parsed]) -> None:
        self._model = model  # which closes when it is dropped
        self._request = request
        self._builder = builder
        self._reply: Reply[Parsed] | None = None

    def __iter__(self) -> "Stream[Parsed]":
        return self

    def __next__(self) -> Piece:
        try:
            while self._reply is None:
                event = self._request.next()
                if event is None:
                    self._reply = self._builder.reply()
                elif (piece := self._builder.add(event.json)) or piece.reasoning:
                    return piece
        except KeyboardInterrupt:
            self.close()
            raise
        raise StopIteration

    async def __aiter__(self) -> AsyncIterator[Piece]:
        if self._reply is not None:
            return
        async with contextlib.aclosing(self._request.events()) as events:
            async for event in events:
                if (piece := self._builder.add(event.json)) or piece.reasoning:
                    yield piece
        self._reply = self._builder.reply()

    @property
    def reply(self) -> Reply[Parsed]:
        """The whole reply, with its tool calls and usage. Waits for what is still to come."""
        while self._reply is None:
            next(self, None)
        return self._reply

    def close(self) -> None:
        """Cancels the request, if it is still running. Any thread may call it."""
        self._request.cancel()

    def __enter__(self) -> "Stream[Parsed]":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.close()
