"""The ratios as a bar chart in SVG."""

import itertools
import math
from html import escape

from comparison.results import Figure, Results

WIDTH = 900
LEFT, RIGHT, TOP, BOTTOM = 310, 180, 96, 36
PITCH, BAR = 25, 15
INK, FAINT, GRID = "#1f2328", "#59636e", "#d8dee4"
MET, AT_CEILING, SHORT = "#2f6fb7", "#8db8e6", "#e0913a"


def text(x: float, y: float, words: str, anchor: str = "start", style: str = "") -> str:
    style = style or f'fill="{INK}"'
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" {style}>{escape(words)}</text>'


def line(x1: float, y1: float, x2: float, y2: float, colour: str = INK, width: float = 1) -> str:
    ends = f'x1="{x1:.1f}" y1="{y1:.1f}" x2="{x2:.1f}" y2="{y2:.1f}"'
    return f'<line {ends} stroke="{colour}" stroke-width="{width}"/>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def target_mark(x: float, middle: float) -> str:
    return line(x, middle - BAR / 2 - 3, x, middle + BAR / 2 + 3, width=2)


def legend(y: float) -> list[str]:
    return [
        box(20, y - 6, 12, 12, MET),
        text(38, y + 4, "target met"),
        box(130, y - 6, 12, 12, AT_CEILING),
        text(148, y + 4, "at the memory's ceiling"),
        box(320, y - 6, 12, 12, SHORT),
        text(338, y + 4, "short of the target"),
        target_mark(484, y),
        text(494, y + 4, "target"),
        line(558, y, 582, y),
        text(588, y + 4, "range of the rounds"),
    ]


def bar(figure: Figure, middle: float, scale: float) -> list[str]:
    colour = MET if figure.meets_ratio else AT_CEILING if figure.meets_share else SHORT
    low, high = (LEFT + scale * pick(figure.round_ratios) for pick in (min, max))
    rival = figure.best_rival
    # Against itself, the flags are what tells the two apart.
    name = rival.flags if rival.engine == figure.ours.engine else rival.engine
    return [
        text(LEFT - 10, middle + 4, figure.work, "end"),
        box(LEFT, middle - BAR / 2, scale * figure.ratio, BAR, colour),
        line(low, middle, high, middle),
        target_mark(LEFT + scale * figure.target, middle),
        text(WIDTH - RIGHT + 52, middle + 4, f"{figure.ratio:.2f}×", "end"),
        text(WIDTH - RIGHT + 60, middle + 4, name, style=f'fill="{FAINT}"'),
    ]


def chart(results: Results) -> str:
    figures = results.figures
    most = math.ceil(max(max(figure.target, *figure.round_ratios) for figure in figures))
    scale = (WIDTH - LEFT - RIGHT) / most
    machines = results.by_machine()
    base = TOP + PITCH * (len(machines) + len(figures))
    title = "lathe's speed as a multiple of its best rival's"
    parts = [
        box(0, 0, WIDTH, base + BOTTOM, "#ffffff"),
        text(20, 28, title, style=f'fill="{INK}" font-size="16" font-weight="bold"'),
        text(20, 48, results.note, style=f'fill="{FAINT}"'),
        *legend(73),
    ]
    for ratio in range(0, most + 1, math.ceil(most / 8)):
        x = LEFT + scale * ratio
        parts += [line(x, TOP, x, base, GRID), text(x, base + 18, f"{ratio}×", "middle")]
    middles = (TOP + PITCH * (index + 0.5) for index in itertools.count())
    for machine, part in machines.items():
        parts.append(text(20, next(middles) + 4, str(machine), style=f'fill="{FAINT}"'))
        for figure in part.figures:
            parts += bar(figure, next(middles), scale)
    parts.append(line(LEFT + scale, TOP, LEFT + scale, base, GRID))
    size = f'width="{WIDTH}" height="{base + BOTTOM}" viewBox="0 0 {WIDTH} {base + BOTTOM}"'
    font = 'font-family="Helvetica, Arial, sans-serif" font-size="13"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>'
    return "\n".join([opening, f"<title>{escape(title)}</title>", *parts, "</svg>\n"])
