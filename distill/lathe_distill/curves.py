"""The log of every step's losses, and its picture."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from .files import write_text

TERMS = ("cross_entropy", "logits", "attention", "gradient_norm")
WIDTH, HEIGHT, MARGIN = 320, 200, 48
MOST_POINTS = 200


class LossLog:
    def __init__(self, folder: Path, stage: str, first_step: int) -> None:
        """Forgets the stage's steps from `first_step` on, which are about to be taken again."""
        self._path, self._stage = folder / "losses.jsonl", stage
        rows = [row for row in self._read() if row["stage"] != stage or row["step"] <= first_step]
        write_text(self._path, "".join(json.dumps(row) + "\n" for row in rows))

    def add(self, step: int, figures: Mapping[str, float]) -> None:
        with self._path.open("a") as file:
            file.write(json.dumps({"stage": self._stage, "step": step, **figures}) + "\n")

    def draw(self) -> None:
        write_text(self._path.with_suffix(".svg"), _picture(self._read()))

    def _read(self) -> list[dict[str, Any]]:
        text = self._path.read_text() if self._path.exists() else ""
        # What follows the last newline was cut off by a kill.
        return [json.loads(line) for line in text.split("\n")[:-1]]


def _picture(rows: Sequence[Mapping[str, Any]]) -> str:
    stages = list(dict.fromkeys(row["stage"] for row in rows))
    panels = ""
    for down, stage in enumerate(stages):
        for across, term in enumerate(TERMS):
            values = [row[term] for row in rows if row["stage"] == stage and term in row]
            if values:
                panel = _panel(f"{stage}: {term}", values)
                panels += (
                    f'<g transform="translate({across * WIDTH} {down * HEIGHT})">{panel}</g>\n'
                )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{len(TERMS) * WIDTH}" '
        f'height="{len(stages) * HEIGHT}" font-family="sans-serif" font-size="11">\n'
        f'<rect width="100%" height="100%" fill="white"/>\n{panels}</svg>\n'
    )


def _panel(title: str, values: Sequence[float]) -> str:
    """Means of neighbouring steps, on a logarithmic axis."""
    span = math.ceil(len(values) / MOST_POINTS)
    means = [max(fmean(values[at : at + span]), 1e-9) for at in range(0, len(values), span)]
    low, high = min(means), max(means)
    top, bottom, right = 24, HEIGHT - 24, WIDTH - 8
    across = (right - MARGIN) / max(1, len(means) - 1)
    up = (bottom - top) / (math.log(high / low) or 1)
    points = " ".join(
        f"{MARGIN + index * across:.1f},{bottom - math.log(mean / low) * up:.1f}"
        for index, mean in enumerate(means)
    )
    return (
        f'<text x="{MARGIN}" y="14" font-weight="bold">{title}</text>'
        f'<path d="M{MARGIN} {top}V{bottom}H{right}" fill="none" stroke="gray"/>'
        f'<polyline points="{points}" fill="none" stroke="steelblue"/>'
        f'<g text-anchor="end"><text x="{MARGIN - 3}" y="{top + 8}">{high:.3g}</text>'
        f'<text x="{MARGIN - 3}" y="{bottom}">{low:.3g}</text>'
        f'<text x="{right}" y="{bottom + 14}">step {len(values)}</text></g>'
    )
