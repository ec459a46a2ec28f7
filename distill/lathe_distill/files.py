"""Reading text whatever its encoding marks, and writing results whole or not at all."""

import codecs
import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from .errors import DistillError

LONGEST_LINE = 64 << 20


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Streams UTF-8 or marked UTF-16, with every line ending turned into a newline."""
    with path.open("rb") as file:
        is_wide = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    # Bad bytes are let through and caught below, where their line is known.
    encoding, errors = ("utf-16", "replace") if is_wide else ("utf-8-sig", "surrogateescape")
    with path.open(encoding=encoding, errors=errors) as file:
        for number, line in enumerate(iter(lambda: file.readline(LONGEST_LINE), ""), 1):
            if len(line) == LONGEST_LINE:
                raise DistillError(f"{path}:{number}: the line is over 64 MB; split it")
            if not is_text(line):
                raise DistillError(f"{path}:{number}: this is not text; save the file as UTF-8")
            yield number, line


def is_text(text: str) -> bool:
    try:
        return b"\0" not in text.encode()
    except UnicodeEncodeError:
        return False


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextlib.contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yields a name for a file or a new folder, which becomes `path` once it is all on disk."""
    partial = path.with_name(f".{path.name}.partial")
    remove(partial)
    try:
        yield partial
        for each in (*partial.glob("*"), partial):
            _sync(each)
        partial.replace(path)
        _sync(path.parent)
    finally:
        remove(partial)


def write_text(path: Path, text: str) -> None:
    with atomically(path) as partial:
        partial.write_text(text, encoding="utf-8")


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
