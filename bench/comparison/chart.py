"""The ratios as a bar chart in SVG, with prefill and decode side by side."""

import math
from html import escape

from comparison.results import PHASES, Figure, Run

WIDTH, LEFT, TOP, BOTTOM = 900, 240, 62, 32
PANEL, LABEL = 330, 60  # a phase's width, and the part of it that is kept for the numbers
PITCH, BAR = 20, 12
LONGEST = 5  # a few large ratios would squeeze all the other bars
INK, FAINT, GRID = "#1f2328", "#59636e", "#d8dee4"
AHEAD, BEHIND, OWN = "#2f6fb7", "#e0913a", "#8db8e6"


def text(x: float, y: float, words: str, anchor: str = "start", style: str = "") -> str:
    style = style or f'fill="{INK}"'
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" {style}>{escape(words)}</text>'


def line(x1: float, y1: float, x2: float, y2: float, colour: str = INK, width: float = 1) -> str:
    ends = f'x1="{x1:.1f}" y1="{y1:.1f}" x2="{x2:.1f}" y2="{y2:.1f}"'
    return f'<line {ends} stroke="{colour}" stroke-width="{width}"/>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def bar(figure: Figure, left: float, middle: float, scale: float) -> list[str]:
    is_own = figure.best_rival.engine.startswith("lathe")
    colour = OWN if is_own else AHEAD if figure.ratio >= 1 else BEHIND
    low, high = (left + scale * min(pick(figure.round_ratios), LONGEST) for pick in (min, max))
    return [
        box(left, middle - BAR / 2, scale * min(figure.ratio, LONGEST), BAR, colour),
        line(low, middle, high, middle),
        text(left + PANEL - 16, middle + 4, f"{figure.ratio:.2f}×", "end"),
    ]


def chart(runs: list[Run]) -> str:
    rows = [row for run in runs for row in run.rows.values()]
    most = math.ceil(max(max(figure.round_ratios) for row in rows for figure in row.figures))
    most = min(most, LONGEST)
    scale = (PANEL - LABEL) / most
    lefts = {phase: LEFT + PANEL * index for index, phase in enumerate(PHASES)}
    base = TOP + PITCH * (len(runs) + len(rows))
    title = "lathe's speed as a multiple of its best rival's"
    faint = f'fill="{FAINT}"'
    parts = [
        box(0, 0, WIDTH, base + BOTTOM, "#ffffff"),
        text(20, 28, title, style=f'fill="{INK}" font-size="16" font-weight="bold"'),
        text(
            WIDTH - 16,
            28,
            "Lines span the rounds. Pale bars are against lathe itself.",
            "end",
            faint,
        ),
    ]
    for phase, left in lefts.items():
        parts.append(text(left, TOP - 8, phase.capitalize()))
        for ratio in range(most + 1):
            x = left + scale * ratio
            label = f"{ratio}×+" if ratio == LONGEST else f"{ratio}×"
            parts += [line(x, TOP, x, base, GRID), text(x, base + 18, label, "middle")]
    middle = TOP + PITCH / 2
    for run in runs:
        parts.append(text(20, middle + 4, f"{run}. {run.note}".strip(), style=faint))
        for row in run.rows.values():
            middle += PITCH
            parts.append(text(LEFT - 10, middle + 4, row.title, "end"))
            for figure in row.figures:
                parts += bar(figure, lefts[figure.phase], middle, scale)
        middle += PITCH
    size = f'width="{WIDTH}" height="{base + BOTTOM}" viewBox="0 0 {WIDTH} {base + BOTTOM}"'
    font = 'font-family="Helvetica, Arial, sans-serif" font-size="13"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>'
    return "\n".join([opening, f"<title>{escape(title)}</title>", *parts, "</svg>\n"])
