"""What a comparison found, and the file that keeps it."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

FORMAT = "lathe-comparison"
VERSION = 2
PHASES = ("prefill", "decode")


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
    """lathe against its rivals, in prefill or in decode."""

    phase: str
    ours: Series
    rivals: list[Series]
    trials: list[Series] = field(default_factory=list)  # the runs that chose the rivals
    ceilings: list[float] = field(default_factory=list)  # lathe's, in each round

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


@dataclass
class Row:
    """A line of the table."""

    title: str
    method: str
    figures: list[Figure]

    @property
    def rounds(self) -> int:
        return len(self.figures[0].ours.rates)

    def figure(self, phase: str) -> Figure | None:
        return next((figure for figure in self.figures if figure.phase == phase), None)


@dataclass
class Run:
    """One CPU's table. Speeds from different runs never share one."""

    cpu: str
    isa: str
    threads: int
    rounds: int  # of the first rows measured; later ones may have others
    date: str
    builds: dict[str, str]
    fingerprint: str  # of lathe's binary and of the settings
    note: str = ""
    rows: dict[str, Row] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.cpu}, {self.isa} kernels, {self.threads} threads"


def write_whole(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.partial")
    partial.write_text(text, encoding="utf-8", newline="")
    partial.replace(path)


def save(runs: list[Run], path: Path) -> None:
    stored = {"format": FORMAT, "version": VERSION, "runs": [asdict(run) for run in runs]}
    write_whole(path, json.dumps(stored, indent=1) + "\n")


def read_figure(stored: Any) -> Figure:
    lists = {key: [Series(**each) for each in stored[key]] for key in ("rivals", "trials")}
    return Figure(**stored | lists | {"ours": Series(**stored["ours"])})


def read_run(stored: Any) -> Run:
    rows = {
        name: Row(**row | {"figures": [read_figure(figure) for figure in row["figures"]]})
        for name, row in stored["rows"].items()
    }
    return Run(**stored | {"rows": rows})


def runs_of_version_1(stored: Any) -> list[Any]:
    """Its rows each named their machine, and its figures their work and a target."""
    runs: dict[str, Any] = {}
    for name, row in stored["rows"].items():
        first = row["figures"][0]
        blank = {"builds": {}, "fingerprint": "", "note": stored["note"], "rows": {}}
        run = runs.setdefault(str(row["machine"]), row["machine"] | blank)
        run["date"] = max(row["date"], run.get("date", ""))
        run.setdefault("rounds", len(first["ours"]["rates"]))
        run["builds"] |= row["builds"]
        figures = [
            {key: figure[key] for key in ("ours", "rivals", "trials", "ceilings")}
            | {"phase": "prefill" if figure["work"].startswith("Prefill") else "decode"}
            for figure in row["figures"]
        ]
        title = first["work"].removeprefix("Prefill, ")
        run["rows"][name] = {"title": title, "method": row["method"], "figures": figures}
    return list(runs.values())


def load(path: Path) -> list[Run]:
    try:
        stored = json.loads(path.read_text(encoding="utf-8-sig"))
        if stored["format"] != FORMAT or stored["version"] not in (1, VERSION):
            raise ValueError(f"it is {stored['format']} {stored['version']}")
        runs = runs_of_version_1(stored) if stored["version"] == 1 else stored["runs"]
        return [read_run(run) for run in runs]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise SystemExit(
            f"{path} is not a file of {FORMAT} {VERSION} ({error}); name another with --results"
        ) from None
