"""Times lathe against ik_llama.cpp and llama.cpp, and redraws a page's table and chart.

    compare.py --ik IK/build/bin --llama-cpp LLAMA/build/bin --models FOLDER [ROW ...]
    compare.py --redraw

A row replaces its namesake in the results and leaves the others. Run nothing else meanwhile.
docs/benchmarking.md has the method and the models.
"""

import argparse
import datetime
import os
import sys
import time
import urllib.error
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from comparison.chart import chart
from comparison.engines import IK, LATHE, LLAMA_CPP, PEER_PROGRAMS, build_of
from comparison.results import Machine, Results, Row, load, save, write_whole
from comparison.rows import ROWS
from comparison.session import Session
from comparison.table import redrawn, split_page, tables

ROOT = Path(__file__).resolve().parents[1]
WITHOUT_VNNI = ("portable", "avx2", "avx512bw")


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
    add("rows", nargs="*", type=str.lower, metavar="ROW", help=f"{', '.join(ROWS)}; by default all")
    add("--lathe", type=Path, default=ROOT / "build/lathe", help="the binary")
    add("--ik", type=Path, help="the folder of ik_llama.cpp's llama-bench and llama-server")
    add("--llama-cpp", type=Path, help="the folder of llama.cpp's")
    add("--models", type=Path, help="the folder of the GGUF files")
    add("-t", "--threads", type=at_least(1), default=2)
    add("-r", "--rounds", type=at_least(1), default=3)
    add("--all-flags", action="store_true", help="time every choice of flags in every round")
    add("--most-tokens", type=at_least(2), help="cut every length to this, to check a setup")
    add("--note", help="a sentence for the caption, such as whether the weights are random")
    add("--page", type=Path, default=ROOT / "docs/performance.md", help="the page to redraw")
    add("--results", type=Path, help="by default the page's name with .json")
    add("--redraw", action="store_true", help="measure nothing")
    options = parser.parse_args()
    if unknown := [name for name in options.rows if name not in ROWS]:
        parser.error(f"no row is called {unknown[0]}; choose from {', '.join(ROWS)}")
    if options.redraw and options.rows:
        parser.error("--redraw measures nothing, so it takes no rows")
    if not options.redraw and options.models is None:
        parser.error("give --models, or --redraw")
    options.rows = [name for name in ROWS if name in options.rows or not options.rows]
    options.results = options.results or options.page.with_suffix(".json")
    return options


def models_of(session: Session, name: str) -> set[Path]:
    row = ROWS[name]
    rivals = session.rivals(row.files) if row.needs_peers else []
    return {setup.model for setup in (session.ours(row.files), *rivals)}


def fill_page_cache(path: Path) -> None:
    """The peers map their files, so the first to run would otherwise be timed on the disk."""
    with path.open("rb", buffering=0) as file:
        while file.read(1 << 20):
            pass


def require_files(session: Session, names: list[str]) -> None:
    """Finds at the start what would otherwise end a long run half way."""
    if not session.peers and (lonely := [name for name in names if ROWS[name].needs_peers]):
        raise SystemExit(f"the row {lonely[0]} needs a peer; give --ik, --llama-cpp or both")
    models = {model for name in names for model in models_of(session, name)}
    programs = [session.lathe]
    programs += [folder / name for folder in session.peers.values() for name in PEER_PROGRAMS]
    missing = [path for path in programs if not (path.is_file() and os.access(path, os.X_OK))]
    missing += [path for path in sorted(models) if not path.is_file()]
    if missing:
        lines = "".join(f"\n  {path}" for path in missing)
        raise SystemExit(f"these programs or models are missing (docs/benchmarking.md):{lines}")


def machine_of(session: Session, names: list[str]) -> Machine:
    setups = (session.ours(ROWS[name].files) for name in names)
    test = min(setups, key=lambda setup: setup.model.stat().st_size).bench(0, 1)["decode"]
    return Machine(test["cpu_info"], test["isa"], session.threads)


def measure_row(session: Session, machine: Machine, name: str) -> Row:
    row = ROWS[name]
    engines = {LATHE: session.lathe, **(session.peers if row.needs_peers else {})}
    builds = {engine: build_of(engine, path) for engine, path in engines.items()}
    print(f"{name}: {row.method(session)}", file=sys.stderr, flush=True)
    start = time.monotonic()
    for model in models_of(session, name):
        fill_page_cache(model)
    try:
        figures = row.measure(session)
    except urllib.error.HTTPError as error:
        raise SystemExit(f"{error.url}: {error.read().decode(errors='replace')}") from None
    print(f"  took {time.monotonic() - start:.0f} s", file=sys.stderr, flush=True)
    return Row(machine, datetime.date.today().isoformat(), row.method(session), builds, figures)


def read_page(page: Path) -> str:
    return page.read_bytes().decode()


def publish(results: Results, options: argparse.Namespace) -> None:
    if options.note is not None:
        results.note = options.note
    results.rows = {name: results.rows[name] for name in ROWS if name in results.rows}
    if not results.figures:
        raise SystemExit(f"{options.results} has no rows to draw; measure some first")
    save(results, options.results)
    image = options.page.with_suffix(".svg")
    write_whole(image, chart(results))
    page = redrawn(read_page(options.page), str(options.page), results, image.name)
    write_whole(options.page, page)


def measure(options: argparse.Namespace) -> Results:
    folders = {IK: options.ik, LLAMA_CPP: options.llama_cpp}
    session = Session(
        lathe=options.lathe.absolute(),
        peers={engine: folder.absolute() for engine, folder in folders.items() if folder},
        models=options.models,
        threads=options.threads,
        rounds=options.rounds,
        tries_everything=options.all_flags,
        most_tokens=options.most_tokens,
    )
    require_files(session, options.rows)
    machine = machine_of(session, options.rows)
    session = replace(session, has_vnni=machine.isa not in WITHOUT_VNNI)
    results = load(options.results) if options.results.exists() else Results()
    for name in options.rows:
        results.rows[name] = measure_row(session, machine, name)
        publish(results, options)
    return results


def main() -> None:
    options = parse_options()
    try:
        split_page(read_page(options.page), str(options.page))
        if options.redraw:
            results = load(options.results)
            publish(results, options)
        else:
            results = measure(options)
    except OSError as error:
        raise SystemExit(str(error)) from None
    print(*tables(results), sep="\n\n")


if __name__ == "__main__":
    main()
