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
LLAMA_CPP = {"": (10, 4.9), "-fa": (10, 3), "--repack": (9, 3), "--repack -fa": (9, 2)}
# Stands in for a Python that has OpenVINO, which reads one of the models.
OPENVINO = """#!/bin/sh
case "$*" in
  -c*) echo 2026.4 ;;
  *q4_k_m.gguf*) echo '{"build": "", "n_gen": 0, "avg_ts": 50}
    {"build": "", "n_gen": 8, "avg_ts": 1}' ;;
  *) echo "no such type" >&2; exit 1 ;;
esac
"""


@pytest.fixture
def page(tmp_path):
    path = tmp_path / "page.md"
    path.write_text(f"Before\n{BEGIN}\nstale\n{END}\nAfter\n")
    return path


@pytest.fixture
def compare(lathe, oracles, page, tmp_path):
    for name in ("llama-1b-q4_k_m", "llama-1b-q6_k", "llama-1b-nvfp4", "glm-slice-q3"):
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
    return json.loads(page.with_suffix(".json").read_text())["runs"][-1]


def rivals(figure):
    return {f"{each['engine']} {each['flags']}".strip(): each["rates"] for each in figure["rivals"]}


def test_each_phase_meets_the_best_flags_and_close_runners_up(compare, page):
    order = [line.split(":")[0].strip() for line in compare("1b", "-r", 3).stderr.splitlines()]
    prefill, decode = stored(page)["rows"]["1b"]["figures"]
    assert rivals(prefill) == {"ik_llama.cpp": [30] * 3, "ik_llama.cpp -fa 0": [40] * 3}
    assert rivals(decode) == {"ik_llama.cpp -rtr 1": [5] * 3, "llama.cpp --repack 0": [4.9] * 3}
    assert len(prefill["trials"]) == 5 and len(decode["ceilings"]) == 3
    # A peer's trial is its first round.
    assert order.count("lathe") == 3 and order.count("ik_llama.cpp -rtr 1") == 2
    assert order[-11:-6] == order[-6:-1][::-1]
    assert "| 40.0 ik_llama.cpp `-fa 0` |" in page.read_text()


def test_the_usual_leader_in_decode_goes_on_after_a_slow_trial(compare, page):
    compare("q6_k", ik=IK | {"-rtr": (20, 1)})
    prefill, decode = stored(page)["rows"]["q6_k"]["figures"]
    assert list(rivals(prefill)) == ["ik_llama.cpp"] and len(prefill["trials"]) == 4
    assert list(rivals(decode)) == ["llama.cpp --repack 0", "ik_llama.cpp -rtr 1"]


def test_a_run_replaces_its_table_unless_it_resumes(compare, page):
    compare("http", "--note", "Weights & all are <random>.")
    first = stored(page)["rows"]["http"]
    compare("Q6_K", "http", "--all-flags", "--resume", "-r", 2)
    run = stored(page)
    assert list(run["rows"]) == ["q6_k", "http"] and run["rows"]["http"] == first
    assert len(run["rows"]["q6_k"]["figures"][0]["rivals"]) == 8
    text = page.read_text()
    assert text.startswith("Before\n") and text.endswith("\nAfter\n") and "stale" not in text
    assert "ik_llama.cpp 1 (mock)" in text
    assert "Q6_K (2 rounds) |" in text and "HTTP |" in text and "Rounds: 1." in text
    words = "".join(ElementTree.parse(page.with_suffix(".svg")).getroot().itertext())
    assert "Llama 1B, Q6_K" in words and "Weights & all are <random>." in words
    assert "other builds or settings" in compare("rows", "-t", 1, "--resume", status=1).stderr

    results = json.loads(page.with_suffix(".json").read_text())
    results["runs"].insert(0, run | {"cpu": "Abacus"})
    page.with_suffix(".json").write_text(json.dumps(results))
    compare("rows", "-t", 1)
    other, own = page.read_text().split("\n## ")[1:]
    assert other.startswith("Abacus") and "Q6_K" in other
    assert "Q6_K" not in own and "passes of 4 rows" in own and "lathe `--rows 1`" in own


def test_peers_run_only_the_rows_that_they_can(compare, page, tmp_path):
    python = tmp_path / "python"
    python.write_text(OPENVINO)
    python.chmod(0o755)
    done = compare("1b", "nvfp4", "mapped", "--openvino", python)
    assert "OpenVINO is left out: no such type" in done.stderr
    rows = {name: row["figures"][0] for name, row in stored(page)["rows"].items()}
    assert rivals(rows["1b"])["OpenVINO"] == [50] and "| 50.0 OpenVINO |" in page.read_text()
    assert {each["engine"] for each in rows["nvfp4"]["rivals"]} == {"llama.cpp"}
    assert rows["mapped"]["ours"]["flags"] == "--weights-budget 1200M"
    assert {each["flags"] for each in rows["mapped"]["trials"]} == {"", "--repack 0", "-fa 0"}


def test_servers_are_timed_at_depth_and_in_a_crowd(compare, page):
    compare("depth", "crowd")
    rows = stored(page)["rows"]
    for phase, figure in enumerate(rows["depth"]["figures"]):
        expected = [
            IK[""][phase],
            IK["-rtr"][phase],
            LLAMA_CPP[""][phase],
            LLAMA_CPP["--repack"][phase],
        ]
        assert [rate for (rate,) in rivals(figure).values()] == pytest.approx(expected)
    assert len(rivals(rows["crowd"]["figures"][0])) == 4


def test_redrawing_needs_only_the_results(compare, page):
    figure = {
        "phase": "decode",
        "ours": {"engine": "lathe", "flags": "", "rates": [15, 16, 12]},
        "rivals": [
            {"engine": "lucky", "flags": "", "rates": [5, 50, 5]},
            {"engine": "steady", "flags": "-x", "rates": [10, 8, 12]},
        ],
        "trials": [],
        "ceilings": [30] * 3,
    }
    run = {"cpu": "Abacus", "isa": "avx2", "threads": 2, "rounds": 3, "date": "2026-01-01"}
    run |= {"builds": {}, "fingerprint": ""}
    run["rows"] = {"1b": {"title": "A", "method": "", "figures": [figure]}}
    results = {"format": "lathe-comparison", "version": 2, "runs": [run]}
    page.with_suffix(".json").write_text(json.dumps(results), encoding="utf-8-sig")
    page.write_bytes(page.read_bytes().replace(b"\n", b"\r\n"))
    compare("--redraw", "--lathe", "absent")
    drawn = page.read_bytes()
    assert drawn.count(b"\n") == drawn.count(b"\r\n")
    assert b"| A |  |  |  | 15.0 (50%) | 10.0 steady `-x` | **1.50** (1.00-2.00) |" in drawn
    compare("--redraw")
    assert page.read_bytes() == drawn

    page.with_suffix(".json").write_text(json.dumps(results | {"version": 3}))
    assert "it is lathe-comparison 3" in compare("--redraw", status=1).stderr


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
