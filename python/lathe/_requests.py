"""Requests to the library, and the ways to wait for them: blocking, in a batch, or in asyncio."""

import asyncio
import contextlib
import ctypes
import json
import os
import re
import threading
import weakref
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from lathe import _native
from lathe._native import Handle, checked, library
from lathe.errors import Error

Result = TypeVar("Result")
Floats = NDArray[np.float32]

_METHODS = {"/v1/completions": "complete()", "/v1/embeddings": "embed()", "/v1/rerank": "rerank()"}


@dataclass(frozen=True)
class Event:
    json: Any
    floats: Floats


@dataclass(frozen=True)
class Job:
    """One request."""

    task: _native.Task
    body: dict[str, Any]
    # The caller's names for fields of the body, or for their items.
    names: Mapping[str, str] = field(default_factory=dict)
    place: str = ""  # in the caller's list, such as "prompt 3: "

    @contextlib.contextmanager
    def in_callers_words(self) -> Iterator[None]:
        try:
            yield
        except Error as error:
            message = re.sub(r" or `lathe [^`]*`", "", str(error))
            for route, method in _METHODS.items():
                message = message.replace(route, method)
            for name, own in self.names.items():
                if message.startswith(name):
                    message = own + message.removeprefix(name)
                    break
            raise type(error)(self.place + message) from None


@dataclass(frozen=True)
class Work(Generic[Result]):
    """Requests that run together, and what makes one result of their events."""

    jobs: Sequence[Job]
    finish: Callable[[list[Event]], Result]


class Request:
    """A running job. Dropping it cancels it."""

    def __init__(self, model: Handle, job: Job) -> None:
        self._job = job
        self._handle = Handle()
        self._reading = threading.Lock()  # an event lasts only until the next is taken
        self._process = os.getpid()
        # At exit another thread may still be reading an event.
        weakref.finalize(self, library.lathe_release, self._handle).atexit = False
        with job.in_callers_words():
            checked(library.lathe_submit(model, job.task, _native.to_json(job.body), self._handle))

    def cancel(self) -> None:
        library.lathe_cancel(self._handle)

    def next(self, timeout_ms: int = _native.POLL_MS) -> Event | None:
        """Waits for the next event. None after the last."""
        with self._job.in_callers_words():
            if os.getpid() != self._process:  # the lock may be held for good; this call raises
                checked(library.lathe_next(self._handle, 0))
            with self._reading:
                status = _native.PENDING
                while status == _native.PENDING:
                    status = checked(library.lathe_next(self._handle, timeout_ms))
                return self._read_event() if status == _native.OK else None

    async def events(self) -> AsyncGenerator[Event, None]:
        """Leaving early cancels the request."""
        loop = asyncio.get_running_loop()
        queue: asyncio.Queue[Event | Exception | None] = asyncio.Queue()

        # A pool's few threads would all be taken by requests that have not begun.
        def pass_on() -> None:
            with contextlib.suppress(RuntimeError):  # the loop has closed
                try:
                    while event := self.next(_native.FOREVER):
                        loop.call_soon_threadsafe(queue.put_nowait, event)
                    loop.call_soon_threadsafe(queue.put_nowait, None)
                except Exception as error:  # noqa: BLE001 - it is raised in the loop
                    loop.call_soon_threadsafe(queue.put_nowait, error)

        threading.Thread(target=pass_on, name="lathe-events", daemon=True).start()
        try:
            while item := await queue.get():
                if isinstance(item, Exception):
                    raise item
                yield item
        finally:
            self.cancel()

    def _read_event(self) -> Event:
        text, values = ctypes.c_char_p(), ctypes.POINTER(ctypes.c_float)()
        rows, width = ctypes.c_size_t(), ctypes.c_size_t()
        checked(library.lathe_event_json(self._handle, text))
        checked(library.lathe_event_floats(self._handle, values, rows, width))
        floats = np.empty((rows.value, width.value), np.float32)
        if floats.size:
            ctypes.memmove(floats.ctypes.data, values, floats.nbytes)
        return Event(json.loads(text.value or b""), floats)


@contextlib.contextmanager
def _started(model: Handle, jobs: Sequence[Job]) -> Iterator[list[Request]]:
    """A traceback would keep them alive, so they are cancelled here."""
    with contextlib.ExitStack() as stack:
        requests = []
        for job in jobs:
            requests.append(Request(model, job))
            stack.callback(requests[-1].cancel)
        yield requests


def run(model: Handle, work: Work[Result]) -> Result:
    with _started(model, work.jobs) as requests:
        return work.finish([event for request in requests if (event := request.next())])


async def run_async(model: Handle, work: Work[Result]) -> Result:
    with _started(model, work.jobs) as requests:
        return work.finish([event for request in requests async for event in request.events()])
