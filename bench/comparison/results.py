"""What a comparison found, and the file that keeps it."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

FORMAT = "lathe-comparison"
VERSION = 1


@dataclass
class Series:
    """One engine's tokens per second in each round."""

    engine: str
    flags: str
    rates: list[float] = field(default_factory=list)

    @property
    def median(self) -> float:
        return statistics.median(self.rates)


@dataclass
class Figure:
    """A line of the table."""

    work: str
    target: float
    ours: Series
    rivals: list[Series]
    trials: list[Series] = field(default_factory=list)  # the short runs that chose the rivals
    ceilings: list[float] = field(default_factory=list)  # lathe's, in each round
    share_target: float | None = None  # this share of the ceiling also meets the target

    @property
    def best_rival(self) -> Series:
        return max(self.rivals, key=lambda rival: rival.median)

    @property
    def ratio(self) -> float:
        return self.ours.median / self.best_rival.median

    @property
    def round_ratios(self) -> list[float]:
        return [a / b for a, b in zip(self.ours.rates, self.best_rival.rates, strict=True)]

    @property
    def share(self) -> float | None:
        return self.ours.median / statistics.median(self.ceilings) if self.ceilings else None

    @property
    def meets_ratio(self) -> bool:
        return self.ratio >= self.target

    @property
    def meets_share(self) -> bool:
        return self.share_target is not None and (self.share or 0) >= self.share_target


@dataclass(frozen=True)
class Machine:
    cpu: str
    isa: str
    threads: int

    def __str__(self) -> str:
        return f"{self.cpu}, {self.isa} kernels, {self.threads} threads"


@dataclass
class Row:
    """The figures that were measured together."""

    machine: Machine
    date: str
    method: str
    builds: dict[str, str]
    figures: list[Figure]


@dataclass
class Results:
    note: str = ""
    rows: dict[str, Row] = field(default_factory=dict)

    @property
    def figures(self) -> list[Figure]:
        return [figure for row in self.rows.values() for figure in row.figures]

    def by_machine(self) -> dict[Machine, "Results"]:
        """Speeds from different machines never share a table."""
        parts: dict[Machine, Results] = {}
        for name, row in self.rows.items():
            parts.setdefault(row.machine, Results()).rows[name] = row
        return parts


def write_whole(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.partial")
    partial.write_text(text, encoding="utf-8", newline="")
    partial.replace(path)


def save(results: Results, path: Path) -> None:
    stored = {"format": FORMAT, "version": VERSION, **asdict(results)}
    write_whole(path, json.dumps(stored, indent=1) + "\n")


def load(path: Path) -> Results:
    try:
        stored = json.loads(path.read_text(encoding="utf-8-sig"))
        if (stored["format"], stored["version"]) != (FORMAT, VERSION):
            raise ValueError(f"it is {stored['format']} {stored['version']}")
        for row in stored["rows"].values():
            row["machine"] = Machine(**row["machine"])
            for figure in row["figures"]:
                figure["ours"] = Series(**figure["ours"])
                for key in ("rivals", "trials"):
                    figure[key] = [Series(**series) for series in figure[key]]
            row["figures"] = [Figure(**figure) for figure in row["figures"]]
        rows = {name: Row(**row) for name, row in stored["rows"].items()}
        return Results(stored["note"], rows)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise SystemExit(
            f"{path} is not a file of {FORMAT} {VERSION} ({error}); name another with --results"
        ) from None
