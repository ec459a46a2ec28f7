"""The results as Markdown, and their place in a page."""

from collections.abc import Sequence

from comparison.results import Figure, Results, Series

BEGIN = "<!-- bench/compare.py writes from here -->"
END = "<!-- to here -->"


def speed(series: Series) -> str:
    digits = 0 if series.median >= 100 else 1 if series.median >= 10 else 2
    middle, low, high = series.median, min(series.rates), max(series.rates)
    return f"{middle:.{digits}f} ({low:.{digits}f}-{high:.{digits}f})"


def verdict(figure: Figure) -> str:
    if figure.meets_ratio:
        return "yes"
    return "by the ceiling" if figure.meets_share else "**no**"


def cells(figure: Figure) -> list[str]:
    rival, ratios = figure.best_rival, figure.round_ratios
    target = f"{figure.target:g}"
    if figure.share_target is not None:
        target += f" or {figure.share_target:.0%}"
    return [
        figure.work,
        speed(figure.ours),
        "" if figure.share is None else f"{figure.share:.0%}",
        f"{rival.engine} `{rival.flags}`" if rival.flags else rival.engine,
        speed(rival),
        f"**{figure.ratio:.2f}** ({min(ratios):.2f}-{max(ratios):.2f})",
        target,
        verdict(figure),
    ]


def line(values: Sequence[str]) -> str:
    return f"| {' | '.join(values)} |"


def table(figures: Sequence[Figure]) -> str:
    heads = ["Work", "lathe", "Of its ceiling", "Against", "Its speed", "Ratio", "Target", "Met"]
    rule = "|---|--:|--:|---|--:|--:|--:|---|"
    return "\n".join([line(heads), rule, *(line(cells(figure)) for figure in figures)])


def tables(results: Results) -> list[str]:
    """Each machine's name and dates, and then its table."""
    parts = []
    for machine, part in results.by_machine().items():
        dates = ", ".join(sorted({row.date for row in part.rows.values()}))
        parts += [f"{machine}; {dates}:", table(part.figures)]
    return parts


def caption(results: Results) -> str:
    rows = results.rows.values()
    counts = [len(figure.ours.rates) for figure in results.figures]
    rounds = " to ".join(map(str, sorted({min(counts), max(counts)})))
    builds = dict.fromkeys(f"{name} {build}" for row in rows for name, build in row.builds.items())
    return (
        f"Tokens per second: the median of {rounds} rounds, and their range."
        f"\nBuilds: {'; '.join(builds)}.\n{results.note}"
    ).strip()


def split_page(page: str, name: str) -> tuple[str, str]:
    """What comes before and after the part that is redrawn."""
    if page.count(BEGIN) != 1 or page.count(END) != 1 or page.find(END) < page.find(BEGIN):
        raise SystemExit(f"{name} needs these two lines, once each:\n{BEGIN}\n{END}")
    return page[: page.find(BEGIN)], page[page.find(END) + len(END) :]


def redrawn(page: str, name: str, results: Results, chart: str) -> str:
    before, after = split_page(page, name)
    image = f"![lathe's speed as a multiple of its best rival's]({chart})"
    part = "\n\n".join([BEGIN, image, *tables(results), caption(results), END])
    return before + part.replace("\n", "\r\n" if "\r\n" in page else "\n") + after
