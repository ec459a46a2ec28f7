"""Streams training data from plain text, JSON Lines or a Hugging Face data set."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .config import DATA_SET_PREFIX
from .errors import DistillError
from .files import numbered_lines

PASSAGE_CHARACTERS = 1 << 16
RECORD_START = re.compile(r'\s*\{\s*"(text|messages|prompt|answer)"\s*:', re.IGNORECASE)


def read_records(source: str) -> Iterator[tuple[str, Any]]:
    """Yields each record after the words that say where it is."""
    if source.startswith(DATA_SET_PREFIX):
        return _data_set_rows(source)
    path = Path(source)
    is_json = path.suffix.lower() in (".jsonl", ".ndjson", ".json")
    return _json_lines(path) if is_json else _passages(path)


def _json_lines(path: Path) -> Iterator[tuple[str, Any]]:
    for number, line in numbered_lines(path):
        if line.strip():
            try:
                yield f"{path}:{number}", json.loads(line)
            except (ValueError, RecursionError) as error:
                reason = getattr(error, "msg", error)
                raise DistillError(
                    f"{path}:{number}: {reason}; each line must be one JSON object"
                ) from None


def _passages(path: Path) -> Iterator[tuple[str, Any]]:
    passage, is_first = "", True
    for number, line in numbered_lines(path):
        if is_first and RECORD_START.match(line):
            raise DistillError(f"{path}:{number}: this is JSON, not prose; name the file .jsonl")
        is_first = is_first and not line.strip()
        passage += "" if is_first else line
        if len(passage) >= PASSAGE_CHARACTERS:
            yield f"{path}:{number}", {"text": passage}
            passage = ""
    yield str(path), {"text": passage.rstrip() + "\n"}


def _data_set_rows(source: str) -> Iterator[tuple[str, Any]]:
    parts = re.fullmatch(r"([^:@]+)(?::([^:@]+))?(?:@(.+))?", source.removeprefix(DATA_SET_PREFIX))
    if not parts:
        raise DistillError(f"{source}: write {DATA_SET_PREFIX}NAME[:SUBSET][@SPLIT]")
    try:
        import datasets
    except ImportError:
        raise DistillError(f"{source} needs another package: pip install datasets") from None
    name, subset, split = parts.groups()
    try:
        rows = datasets.load_dataset(name, subset, split=split or "train", streaming=True)
        for number, row in enumerate(rows, 1):
            yield f"{source}, row {number}", row
    except Exception as error:  # each of its formats and transports has errors of its own
        raise DistillError(f"{source} cannot be read: {error}") from error
