"""bench/compare.py, with the real lathe on a tiny model and with mock peers."""

import json
import subprocess
import sys
from xml.etree import ElementTree

import mock_peer
import pytest
from conftest import PATIENCE, ROOT

BEGIN, END = "<!-- bench/compare.py writes from here -->", "<!-- to here -->"
IK = {"": (30, 4), "-rtr": (20, 5), "-fa": (40, 4), "-rtr -fa": (20, 5.1)}
LLAMA_CPP = {"": (10, 4.9), "-fa": (10, 3)}


@pytest.fixture
def page(tmp_path):
    path = tmp_path / "page.md"
    path.write_text(f"Before\n{BEGIN}\nstale\n{END}\nAfter\n")
    return path


@pytest.fixture
def compare(lathe, oracles, page, tmp_path):
    for name in ("llama-1b-q4_k_m", "llama-1b-q6_k"):
        (tmp_path / f"{name}.gguf").symlink_to(oracles / "llama/model.gguf")

    def call(*arguments, ik=IK, status=0):
        command = [sys.executable, ROOT / "bench/compare.py", "--lathe", lathe, "--page", page]
        command += ["--ik", mock_peer.install(tmp_path / "ik", ik), "--models", tmp_path]
        command += ["--llama-cpp", mock_peer.install(tmp_path / "up", LLAMA_CPP)]
        command += ["--most-tokens", 8, "-r", 1, *arguments]
        done = subprocess.run(
            list(map(str, command)), capture_output=True, text=True, timeout=PATIENCE, check=False
        )
        assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
        return done

    return call


def stored(page):
    return json.loads(page.with_suffix(".json").read_text())


def rivals(figure):
    return {f"{each['engine']} {each['flags']}".strip(): each["rates"] for each in figure["rivals"]}


def test_each_phase_meets_the_best_flags_and_close_runners_up(compare, page):
    order = [line.split(":")[0].strip() for line in compare("1b", "-r", 2).stderr.splitlines()]
    prefill, decode = stored(page)["rows"]["1b"]["figures"]
    assert rivals(prefill) == {"ik_llama.cpp": [30, 30], "ik_llama.cpp -fa 0": [40, 40]}
    assert rivals(decode) == {"ik_llama.cpp -rtr 1": [5, 5], "llama.cpp": [4.9, 4.9]}
    assert len(prefill["trials"]) == 4 and len(decode["ceilings"]) == 2
    assert order[-11:-6] == order[-6:-1][::-1]
    assert "| ik_llama.cpp `-fa 0` | 40.0 (40.0-40.0) |" in page.read_text()


def test_rows_are_merged_in_the_tables_order(compare, page):
    compare("http", "--note", "Weights & all are <random>.")
    first = stored(page)["rows"]["http"]
    compare("Q6_K", "--all-flags")
    results = stored(page)
    assert list(results["rows"]) == ["q6_k", "http"] and results["rows"]["http"] == first
    assert len(results["rows"]["q6_k"]["figures"][0]["rivals"]) == 6
    text = page.read_text()
    assert text.startswith("Before\n") and text.endswith("\nAfter\n") and "stale" not in text
    words = "".join(ElementTree.parse(page.with_suffix(".svg")).getroot().itertext())
    assert "Decode, Llama 1B, Q6_K" in words and "Weights & all are <random>." in words
    assert text.count("| Work |") == 1
    compare("http", "-t", 1)
    two_threads, one_thread = page.read_text().split(", 1 threads;")
    assert "Q6_K" in two_threads and "HTTP" not in two_threads and "HTTP" in one_thread


def test_servers_are_timed_at_depth_and_in_a_crowd(compare, page):
    compare("depth", "crowd")
    rows = stored(page)["rows"]
    for phase, figure in enumerate(rows["depth"]["figures"]):
        expected = [IK[""][phase], IK["-rtr"][phase], LLAMA_CPP[""][phase]]
        assert [rate for (rate,) in rivals(figure).values()] == pytest.approx(expected)
    assert len(rivals(rows["crowd"]["figures"][0])) == 3


def figure(work, ours, ceiling):
    return {
        "work": work,
        "target": 1.25,
        "ours": {"engine": "lathe", "flags": "", "rates": ours},
        "rivals": [
            {"engine": "lucky", "flags": "", "rates": [5, 50, 5]},
            {"engine": "steady", "flags": "-x", "rates": [10, 8, 12]},
        ],
        "trials": [],
        "ceilings": [ceiling] * 3,
        "share_target": 0.9,
    }


def test_redrawing_needs_only_the_results(compare, page):
    figures = [figure("A", [15, 16, 12], 30), figure("B", [12] * 3, 13), figure("C", [12] * 3, 14)]
    machine = {"cpu": "Abacus", "isa": "avx2", "threads": 2}
    row = {"machine": machine, "date": "2026-01-01", "method": "", "builds": {}}
    results = {
        "format": "lathe-comparison",
        "version": 1,
        "note": "",
        "rows": {"1b": row | {"figures": figures}},
    }
    page.with_suffix(".json").write_text(json.dumps(results), encoding="utf-8-sig")
    page.write_bytes(page.read_bytes().replace(b"\n", b"\r\n"))
    compare("--redraw", "--lathe", "absent")
    drawn = page.read_bytes()
    assert drawn.count(b"\n") == drawn.count(b"\r\n")
    a, b, c = (line for line in drawn.decode().splitlines() if "steady" in line)
    assert a == (
        "| A | 15.0 (12.0-16.0) | 50% | steady `-x` | 10.0 (8.0-12.0) | **1.50** (1.00-2.00) "
        "| 1.25 or 90% | yes |"
    )
    assert b.endswith("| by the ceiling |") and c.endswith("| **no** |")
    compare("--redraw")
    assert page.read_bytes() == drawn

    page.with_suffix(".json").write_text(json.dumps(results | {"version": 2}))
    assert "it is lathe-comparison 2" in compare("--redraw", status=1).stderr


@pytest.mark.parametrize(
    ("row", "ik", "message"),
    [
        ("looped", IK, "unrolled-1.4b-q4_k_m.gguf"),
        ("1b", {}, "failed to load the model"),
        ("crowd", {}, "failed to load the model"),
        ("1b", dict.fromkeys(IK, (1e15, 1e15)), "Check that it supports the file"),
    ],
)
def test_a_row_that_cannot_be_measured_changes_nothing(compare, page, row, ik, message):
    assert message in compare(row, ik=ik, status=1).stderr
    assert "stale" in page.read_text() and not page.with_suffix(".json").exists()


def test_a_page_without_markers_is_refused_before_measuring(compare, page):
    page.write_text("No markers")
    assert compare("1b", status=1).stderr.splitlines()[1:] == [BEGIN, END]
