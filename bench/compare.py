"""Times lathe against other engines, and redraws a page's tables and chart.

    compare.py --ik IK/build/bin --llama-cpp LLAMA/build/bin --models FOLDER [ROW ...]
    compare.py --redraw

A run replaces this CPU's table and leaves the others. Run nothing else meanwhile.
docs/benchmarking.md has the method and the models.
"""

import argparse
import datetime
import hashlib
import os
import sys
import time
import urllib.error
from collections.abc import Callable
from pathlib import Path

from comparison.chart import chart
from comparison.engines import IK, LATHE, LLAMA_CPP, OPENVINO, Setup, build_of, openvino_build
from comparison.results import Row, Run, load, save, write_whole
from comparison.rows import GROUPS, ROWS
from comparison.session import Session
from comparison.table import redrawn, section, split_page

ROOT = Path(__file__).resolve().parents[1]


def at_least(least: int) -> Callable[[str], int]:
    def count(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return count


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    names = ", ".join([*GROUPS, *ROWS])
    add("rows", nargs="*", type=str.lower, metavar="ROW", help=f"{names}; by default all")
    add("--lathe", type=Path, default=ROOT / "build/lathe", help="the binary")
    add("--ik", type=Path, help="the folder of ik_llama.cpp's llama-bench and llama-server")
    add("--llama-cpp", type=Path, help="the folder of llama.cpp's")
    add("--openvino", type=Path, help="a Python that has the package openvino-genai")
    add("--models", type=Path, help="the folder of the GGUF files")
    add("-t", "--threads", type=at_least(1), default=2)
    add("-r", "--rounds", type=at_least(1), default=3)
    add("-p", "--prompt", type=at_least(1), default=512, help="the tokens of a prefill")
    add("--all-flags", action="store_true", help="time every choice of flags in every round")
    add("--most-tokens", type=at_least(2), help="cut every length to this, to check a setup")
    add("--resume", action="store_true", help="add the rows that this CPU's last run lacks")
    add("--note", default="", help="a sentence for the caption")
    add("--page", type=Path, default=ROOT / "docs/performance.md", help="the page to redraw")
    add("--results", type=Path, help="by default the page's name with .json")
    add("--redraw", action="store_true", help="measure nothing")
    options = parser.parse_args()
    wanted = [name for word in options.rows for name in GROUPS.get(word, [word])]
    if unknown := [name for name in wanted if name not in ROWS]:
        parser.error(f"no row is called {unknown[0]}; choose from {names}")
    if options.redraw and options.rows:
        parser.error("--redraw measures nothing, so it takes no rows")
    if not options.redraw and options.models is None:
        parser.error("give --models, or --redraw")
    options.rows = [name for name in ROWS if name in wanted or not wanted]
    options.results = options.results or options.page.with_suffix(".json")
    return options


def setups_of(session: Session, name: str) -> list[Setup]:
    row = ROWS[name]
    return [session.ours(row.files), *(session.rivals(row.files) if row.programs else [])]


def fill_page_cache(path: Path) -> None:
    """The peers map their files, so the first to run would otherwise be timed on the disk."""
    with path.open("rb", buffering=0) as file:
        while file.read(1 << 20):
            pass


def require_files(session: Session, names: list[str]) -> None:
    """Finds at the start what would otherwise end a long run half way."""
    programs = {session.lathe, session.peers.get(OPENVINO, session.lathe)}
    models = set()
    for name in names:
        ours, *rivals = setups_of(session, name)
        if ROWS[name].programs and not rivals:
            raise SystemExit(f"the row {name} needs a peer that can run it: --llama-cpp or --ik")
        models |= {setup.model for setup in (ours, *rivals)}
        # llama-bench also tells a peer's version.
        needed = ("llama-bench", *ROWS[name].programs)
        programs |= {setup.path / program for setup in rivals for program in needed}
    missing = [
        path for path in sorted(programs) if not (path.is_file() and os.access(path, os.X_OK))
    ]
    missing += [path for path in sorted(models) if not path.is_file()]
    if missing:
        lines = "".join(f"\n  {path}" for path in missing)
        raise SystemExit(f"these programs or models are missing (docs/benchmarking.md):{lines}")


def begin_run(session: Session, options: argparse.Namespace) -> Run:
    """Has each engine generate a token of its smallest model, which tells its version."""
    setups = [setup for name in options.rows for setup in setups_of(session, name)]
    setups.sort(key=lambda setup: (setup.model.stat().st_size, setup.repacks), reverse=True)
    smallest = {setup.engine: setup for setup in setups}
    tests = {
        engine: smallest[engine].bench(0, 1)["decode"]
        for engine in (LATHE, IK, LLAMA_CPP)
        if engine in smallest
    }
    builds = {engine: build_of(test) for engine, test in tests.items()}
    if OPENVINO in session.peers:
        builds[OPENVINO] = openvino_build(session.peers[OPENVINO])
    ours = tests[LATHE]
    settings = (session.threads, session.prompt, session.most_tokens, ours["isa"])
    digest = hashlib.sha256(session.lathe.read_bytes() + repr(settings).encode())
    return Run(
        cpu=ours["cpu_info"],
        isa=ours["isa"],
        threads=session.threads,
        rounds=session.rounds,
        date=datetime.date.today().isoformat(),
        builds=builds,
        fingerprint=digest.hexdigest()[:16],
        note=options.note,
    )


def take_over(run: Run, earlier: Run | None) -> None:
    """Only the same builds and settings may go on with a table. The rounds may differ."""
    if earlier is None:
        return
    builds = run.builds | earlier.builds
    if run.fingerprint != earlier.fingerprint or builds != earlier.builds | run.builds:
        raise SystemExit("this CPU's last run had other builds or settings; leave out --resume")
    run.rows, run.builds, run.note = earlier.rows, builds, run.note or earlier.note
    run.rounds = earlier.rounds


def measure_row(session: Session, name: str) -> Row:
    row = ROWS[name]
    print(f"{name}: {row.method(session)}", file=sys.stderr, flush=True)
    start = time.monotonic()
    for model in {setup.model for setup in setups_of(session, name)}:
        fill_page_cache(model)
    try:
        figures = row.measure(session)
    except urllib.error.HTTPError as error:
        raise SystemExit(f"{error.url}: {error.read().decode(errors='replace')}") from None
    print(f"  took {time.monotonic() - start:.0f} s", file=sys.stderr, flush=True)
    return Row(row.title, row.method(session), figures)


def read_page(page: Path) -> str:
    return page.read_bytes().decode()


def publish(runs: list[Run], options: argparse.Namespace) -> None:
    if not any(row.figures for run in runs for row in run.rows.values()):
        raise SystemExit(f"{options.results} has no rows to draw; measure some first")
    save(runs, options.results)
    image = options.page.with_suffix(".svg")
    write_whole(image, chart(runs))
    write_whole(options.page, redrawn(read_page(options.page), str(options.page), runs, image.name))


def measure(options: argparse.Namespace) -> list[Run]:
    paths = {IK: options.ik, LLAMA_CPP: options.llama_cpp, OPENVINO: options.openvino}
    session = Session(
        lathe=options.lathe.absolute(),
        peers={engine: path.absolute() for engine, path in paths.items() if path},
        models=options.models,
        threads=options.threads,
        rounds=options.rounds,
        prompt=options.prompt,
        tries_everything=options.all_flags,
        most_tokens=options.most_tokens,
    )
    require_files(session, options.rows)
    by_cpu = {run.cpu: run for run in (load(options.results) if options.results.exists() else [])}
    run = begin_run(session, options)
    if options.resume:
        take_over(run, by_cpu.get(run.cpu))
    by_cpu[run.cpu] = run
    for name in options.rows:
        if name in run.rows:
            continue
        rows = run.rows | {name: measure_row(session, name)}
        run.rows = {each: rows[each] for each in ROWS if each in rows}
        publish(list(by_cpu.values()), options)
    return [run]


def main() -> None:
    options = parse_options()
    try:
        split_page(read_page(options.page), str(options.page))
        if options.redraw:
            runs = load(options.results)
            publish(runs, options)
        else:
            runs = measure(options)
    except OSError as error:
        raise SystemExit(str(error)) from None
    print(*map(section, runs), sep="\n\n")


if __name__ == "__main__":
    main()
