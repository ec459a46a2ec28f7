"""Gathers prose, code and arithmetic to train on, and holds some of each out.

    corpus.py corpus/ --prose /usr/share/doc/python3.11/html/_sources --code /usr/lib/python3.11

Prose is the running text of the `.txt` files in the given folders, and code is the `.py` files.
Whole files are held out, and no held-out sum occurs in the training text.
"""

import argparse
import random
import re
from collections.abc import Iterable
from pathlib import Path

KINDS = ("prose", "code", "arithmetic")
HELD_OUT_EVERY = 25


def path_of(corpus: Path, kind: str, held_out: bool) -> Path:
    return corpus / f"{kind}-{'held-out' if held_out else 'training'}.txt"


def texts_in(folders: Iterable[Path], pattern: str) -> list[str]:
    files = sorted(file for folder in folders for file in folder.rglob(pattern))
    return [file.read_text(errors="replace") for file in files]


def running_text(markup: str) -> str:
    """The paragraphs that are sentences, without headings, tables and listings."""
    paragraphs = (" ".join(paragraph.split()) for paragraph in markup.split("\n\n"))
    return "\n\n".join(
        paragraph
        for paragraph in paragraphs
        if len(paragraph) > 120
        and len(re.findall(r"[^A-Za-z ,.]", paragraph)) < len(paragraph) / 30
    )


def arithmetic(chance: random.Random) -> list[str]:
    lines = [f"{a} + {b} = {a + b}" for a in range(200) for b in range(200)]
    lines += [f"{a} - {b} = {a - b}" for a in range(200) for b in range(a)]
    lines += [f"{a} * {b} = {a * b}" for a in range(200) for b in range(13)]
    chance.shuffle(lines)
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--prose", type=Path, nargs="+", required=True)
    parser.add_argument("--code", type=Path, nargs="+", required=True)
    options = parser.parse_args()

    chance = random.Random(0)
    prose = [running_text(text) for text in texts_in(options.prose, "*.txt")]
    code = [text for text in texts_in(options.code, "*.py") if len(text) < 100_000]
    options.corpus.mkdir(parents=True, exist_ok=True)
    for kind, texts in zip(KINDS, (prose, code, arithmetic(chance)), strict=True):
        distinct = [text for text in dict.fromkeys(texts) if text]
        chance.shuffle(distinct)
        count = len(distinct) // HELD_OUT_EVERY
        for held_out, share in ((True, distinct[:count]), (False, distinct[count:])):
            path_of(options.corpus, kind, held_out).write_text("\n".join(share) + "\n")


if __name__ == "__main__":
    main()
