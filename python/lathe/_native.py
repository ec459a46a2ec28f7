"""lathe.h through ctypes, which releases the GIL for each call."""

import contextlib
import ctypes
import enum
import json
import logging
import os
from collections.abc import Iterator
from ctypes import POINTER, c_char_p, c_float, c_int, c_int32, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

from lathe.errors import CancelledError, ClosedError, Error, InvalidError, TooLongError

OK, PENDING, DONE = 0, 1, 2
TOKENS_BARE, TOKENS_AS_TEXT = 1, 2
FOREVER = -1
# Python runs a signal's handler only between calls, so this is how long Ctrl-C can take.
POLL_MS = 50

_ERRORS = {-2: InvalidError, -3: TooLongError, -4: ClosedError, -5: CancelledError}
_LOG_LEVELS = {1: logging.INFO, 2: logging.WARNING, 3: logging.ERROR}
_logger = logging.getLogger("lathe")


class Task(enum.IntEnum):
    CHAT = 1
    COMPLETE = 2
    EMBED = 3
    RERANK = 4
    SCORE = 5
    RENDER = 6


class Handle(ctypes.Structure):
    _fields_ = (("id", c_uint64),)


class Progress(ctypes.Structure):
    _fields_ = (("stage", ctypes.c_char * 16), ("done", c_uint64), ("total", c_uint64))


_SIZE, _TOKENS = POINTER(c_size_t), POINTER(c_int32)
_ARGUMENTS: dict[str, list[Any]] = {
    "read_log": [POINTER(c_int)],
    "open": [c_char_p, c_char_p, POINTER(Handle)],
    "wait": [Handle, c_int, POINTER(Progress)],
    "close": [Handle],
    "info": [Handle, POINTER(c_char_p)],
    "tokenize": [Handle, c_char_p, c_size_t, c_int, POINTER(_TOKENS), _SIZE],
    "detokenize": [Handle, _TOKENS, c_size_t, POINTER(c_void_p), _SIZE],
    "submit": [Handle, c_int, c_char_p, POINTER(Handle)],
    "next": [Handle, c_int],
    "event_json": [Handle, POINTER(c_char_p)],
    "event_floats": [Handle, POINTER(POINTER(c_float)), _SIZE, _SIZE],
    "cancel": [Handle],
    "release": [Handle],
}


def _load() -> ctypes.CDLL:
    path = os.environ.get("LATHE_LIBRARY") or Path(__file__).parent / "lib/liblathe.so"
    loaded = ctypes.CDLL(os.fspath(path))
    for name, arguments in _ARGUMENTS.items():
        getattr(loaded, f"lathe_{name}").argtypes = arguments
    for name in ("version", "last_error", "read_log"):
        getattr(loaded, f"lathe_{name}").restype = c_char_p
    return loaded


library = _load()


def version() -> str:
    return str(library.lathe_version().decode())


def checked(status: int) -> int:
    """Raises for a failure. Either way the library's log is passed on."""
    message = library.lathe_last_error().decode() if status < 0 else ""
    level = c_int()
    while (line := library.lathe_read_log(level)) is not None:
        _logger.log(_LOG_LEVELS[level.value], "%s", line.decode())
    if status < 0:
        raise _ERRORS.get(status, Error)(message)
    return status


@contextlib.contextmanager
def encoding(name: str) -> Iterator[None]:
    """Turns a failure to encode the argument `name` into an InvalidError."""
    try:
        yield
    except UnicodeEncodeError as error:
        code = ord(error.object[error.start])
        raise InvalidError(f"{name} holds U+{code:04X}, a lone surrogate and not text") from None
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidError(f"{name}: {error}") from None


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):  # NumPy's and PyTorch's arrays and numbers
        return value.tolist()
    if hasattr(value, "model_dump"):  # pydantic's, such as the messages of OpenAI's client
        return value.model_dump(mode="json", exclude_none=True)
    raise TypeError(f"a {type(value).__name__} cannot be used here")


def to_json(members: dict[str, Any]) -> bytes:
    """A JSON object. An error names the member at fault."""
    encoded = []
    for name, value in members.items():
        with encoding(name):
            text = json.dumps({name: value}, ensure_ascii=False, allow_nan=False, default=_plain)
            encoded.append(text[1:-1].encode())
    return b"{" + b",".join(encoded) + b"}"
