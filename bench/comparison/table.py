"""The results as Markdown, and their place in a page."""

from collections.abc import Sequence

from comparison.results import PHASES, Figure, Row, Run, Series

BEGIN = "<!-- bench/compare.py writes from here -->"
END = "<!-- to here -->"
LEGEND = (
    "Speeds are tokens per second: the median of the rounds, with lathe's share of its ceiling.\n"
    "A ratio is that of the medians, with the range of the rounds' own ratios."
)


def speed(series: Series) -> str:
    digits = 0 if series.median >= 100 else 1 if series.median >= 10 else 2
    return f"{series.median:.{digits}f}"


def cells(figure: Figure | None) -> list[str]:
    if figure is None:
        return [""] * 3
    rival, ratios = figure.best_rival, figure.round_ratios
    return [
        speed(figure.ours) + ("" if figure.share is None else f" ({figure.share:.0%})"),
        f"{speed(rival)} {rival.engine}" + (f" `{rival.flags}`" if rival.flags else ""),
        f"**{figure.ratio:.2f}** ({min(ratios):.2f}-{max(ratios):.2f})",
    ]


def line(values: Sequence[str]) -> str:
    return f"| {' | '.join(values)} |"


def title(row: Row, run: Run) -> str:
    rounds = "1 round" if row.rounds == 1 else f"{row.rounds} rounds"
    return row.title if row.rounds == run.rounds else f"{row.title} ({rounds})"


def table(run: Run) -> str:
    heads = ["Work", "Prefill", "Against", "Ratio", "Decode", "Against", "Ratio"]
    lines = [
        line([title(row, run), *(cell for phase in PHASES for cell in cells(row.figure(phase)))])
        for row in run.rows.values()
    ]
    return "\n".join([line(heads), "|---|--:|---|--:|--:|---|--:|", *lines])


def section(run: Run) -> str:
    builds = "; ".join(f"{engine} {build}" for engine, build in run.builds.items())
    caption = f"Measured on {run.date}. Rounds: {run.rounds}. Builds: {builds}.\n{run.note}"
    return "\n\n".join([f"## {run}", table(run), caption.strip()])


def split_page(page: str, name: str) -> tuple[str, str]:
    """What comes before and after the part that is redrawn."""
    if page.count(BEGIN) != 1 or page.count(END) != 1 or page.find(END) < page.find(BEGIN):
        raise SystemExit(f"{name} needs these two lines, once each:\n{BEGIN}\n{END}")
    return page[: page.find(BEGIN)], page[page.find(END) + len(END) :]


def redrawn(page: str, name: str, runs: list[Run], chart: str) -> str:
    before, after = split_page(page, name)
    image = f"![lathe's speed as a multiple of its best rival's]({chart})"
    part = "\n\n".join([BEGIN, image, LEGEND, *map(section, runs), END])
    return before + part.replace("\n", "\r\n" if "\r\n" in page else "\n") + after
