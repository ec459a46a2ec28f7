"""`lathe eval vision` against a scripted server and scripted agents."""

import base64
import html.parser
import io
import json
import os
import shlex
import signal
import socket
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from conftest import PATIENCE, ROOT
from mock_chat import mock_chat
from PIL import Image

CASES = ["code", "settings", "shapes", "bars", "printed-bars"]
KEY = "sk-test-0123456789"
STORED = ROOT / "tests/data/vision-eval-1.json"
SLOTS = ": {image} {prompt}; "


def picture_in(request):
    return request["messages"][0]["content"][0]["image_url"]["url"].split(",")[1]


@pytest.fixture
def server():
    with mock_chat(picture_in) as mock:
        yield mock


@pytest.fixture(autouse=True)
def _workplace(tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    (tmp_path / "it's $(a) temp").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    monkeypatch.setenv("TMPDIR", str(tmp_path / "it's $(a) temp"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def suite(run):
    return lambda *flags, status=0: run("eval", "vision", *flags, status=status)


@pytest.fixture(scope="module")
def items(lathe, tmp_path_factory):
    """The questions of the default seed, by picture."""
    report = tmp_path_factory.mktemp("truth") / "report.json"
    command = [lathe, "eval", "vision", "--agent-command", SLOTS, "--report", report]
    subprocess.run(command, check=True, capture_output=True, timeout=PATIENCE)
    return {item["png"]: item for item in load(report)["items"]}


def load(name="vision-report.json"):
    return json.loads(Path(name).read_text())


def attempts(report):
    return [attempt for item in report["items"] for attempt in item["attempts"]]


def summary(report, case, path="server"):
    return next(row for row in report["summary"] if (row["case"], row["path"]) == (case, path))


def row_of(output, case):
    return next(" ".join(line.split()) for line in output.splitlines() if case in line.split())


def right_answer(item):
    return "\n".join(
        field["value"] if field["kind"] == "code-line" else f"{field['label']}: {field['value']}"
        for field in item["truth"]
    )


def pixels(item):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(item["png"])))).astype(int)


def is_running(pid_file):
    return Path("/proc", Path(pid_file).read_text().strip()).exists()


def test_a_server_is_scored_on_every_case(suite, server, items):
    server.answer = lambda png: (
        right_answer(items[png]) if items[png]["run"] != 2 else f"Key: {KEY}"
    )
    done = suite("--url", server.url, "--model", "seer", "--api-key", KEY, "-n", 99)
    report = load()
    assert (report["format"], report["version"], report["complete"]) == (
        "lathe-vision-eval",
        1,
        True,
    )
    assert [item["case"] for item in report["items"]] == CASES * 3
    assert {(path, key, r["model"], r["max_tokens"]) for path, key, r in server.seen} == {
        ("/v1/chat/completions", f"Bearer {KEY}", "seer", 99)
    }
    for case in [*CASES, "overall"]:
        row = summary(report, case)
        assert [row[name] for name in ("mean", "sd", "min", "max")] == pytest.approx(
            [2 / 3, statistics.stdev([1, 0, 1]), 0, 1]
        )
    assert row_of(done.stdout, "bars") == "server bars 66.7% 57.7% 0.0% 100.0% 3 0 0 0"
    assert summary(report, "overall")["answered"] == 12
    assert attempts(report)[0]["reply"] == right_answer(report["items"][0])
    assert KEY not in done.stdout + done.stderr + "".join(p.read_text() for p in Path().iterdir())


def test_the_truth_is_in_the_pixels(items):
    for item in items.values():
        image, truth = pixels(item), [field["value"] for field in item["truth"]]
        if item["case"].endswith("bars"):
            lines = np.flatnonzero((image[:, 49] < 100).all(axis=1))  # the axis's ticks
            coloured = (np.ptp(image, axis=2) > 60).sum(axis=0)
            heights = coloured[1:][np.diff(coloured) > 0]
            assert [str(round(100 * h / (lines[-1] - lines[-11]))) for h in heights] == truth
        if item["case"] == "shapes":
            paints = [(224, 27, 27), (24, 160, 56), (21, 96, 240), (247, 220, 0), (16, 16, 16)]
            for paint, count in zip(paints, truth, strict=True):
                mask = (image == paint).all(axis=2)
                # A shape without holes has one more corner of one kind than of the other.
                tops = mask[1:, 1:] & ~mask[:-1, 1:] & ~mask[1:, :-1]
                notches = mask[1:, 1:] & mask[:-1, 1:] & mask[1:, :-1] & ~mask[:-1, :-1]
                assert tops.sum() - notches.sum() == int(count)


def test_a_seed_always_means_the_same_questions(items):
    stored = {item["case"]: item["truth"] for item in load(STORED)["items"]}
    assert {item["case"]: item["truth"] for item in items.values() if item["run"] == 1} == stored
    assert len(items) == 15


def test_timeouts_and_errors_are_not_wrong_answers(suite, server, items):
    thought = {"message": {"content": None, "reasoning_content": "Hm"}, "finish_reason": "length"}
    answers = {
        "code": None,
        "settings": (500, {"error": "no images"}),
        "bars": (200, {"choices": [thought]}),
    }
    server.answer = lambda png: answers.get(items[png]["case"], right_answer(items[png]))
    done = suite("--url", server.url, "--runs", 1, "--timeout", 1, status=1)
    assert "1 of 5 questions ended in an error" in done.stderr and "no images" in done.stderr
    report = load()
    assert [(a["outcome"], a["score"]) for a in attempts(report)] == [
        ("timeout", 0),
        ("error", None),
        ("answered", 1),
        ("answered", 0),
        ("answered", 1),
    ]
    overall = summary(report, "overall")
    assert [overall[name] for name in ("answered", "cut_short", "timeouts", "errors")] == [
        2,
        1,
        1,
        1,
    ]
    assert overall["mean"] == pytest.approx(1 / 3)
    assert attempts(report)[3]["reasoning"] == "Hm"


def test_a_server_that_is_down_has_no_score(suite):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        suite("--url", f"http://127.0.0.1:{unused.getsockname()[1]}", "--runs", 1, status=1)
    assert summary(load(), "overall")["mean"] is None


def test_an_agent_gets_the_question_and_nothing_else(suite, server):
    script = Path("agent.py").resolve()
    script.write_text(
        "import base64, json, os, sys\n"
        "png = base64.b64encode(open(sys.argv[1], 'rb').read()).decode()\n"
        "print(json.dumps([sys.argv[1:], os.getcwd(), os.listdir(), png, sys.stdin.read()]))\n"
        "print('noise', file=sys.stderr)\n"
    )
    program = shlex.join([sys.executable, "-S", str(script)])
    command = program + """ {image} {prompt} "<{prompt}>" '@{image}' \\"{prompt}"""
    suite("--url", server.url, "--agent-command", command, "--agent-command", SLOTS, "--runs", 1)
    folders = set()
    for item in load()["items"]:
        assert [attempt["path"] for attempt in item["attempts"]] == ["server", "agent", "agent-2"]
        words, folder, files, png, given = json.loads(item["attempts"][1]["reply"])
        image, prompt = f"{folder}/image.png", item["prompt"]
        assert words == [image, prompt, f"<{prompt}>", f"@{image}", f'"{prompt}']
        assert (files, png, given) == (["image.png"], item["png"], "")
        folders.add(folder)
    assert len(folders) == 5 and not os.listdir(os.environ["TMPDIR"])


@pytest.mark.parametrize(
    "word",
    [
        '''"$(one {prompt})"''',
        '''"$(one "{prompt}")"''',
        '''"$(one '{prompt}')"''',
        '''"$( (one "$(one {prompt})") )"''',
        '''"`one {prompt}`"''',
        """"$(: "it's"; one {prompt})" # it's one word""",
        '''"$(cat <<END\n{prompt}\nEND\n)"''',
    ],
)
def test_the_prompt_is_one_word_inside_a_substitution(suite, word):
    command = f"""one() {{ test $# = 1 && printf %s "$1"; }}; : {{image}}; one {word}"""
    suite("--agent-command", command, "--runs", 1)
    assert all(item["attempts"][0]["reply"] == item["prompt"] for item in load()["items"])


def test_a_server_is_asked_for_its_model(suite, server):
    server.models = ["seer"]
    suite("--url", server.url, "--runs", 1, "--report", "one")
    assert load("one.json")["paths"][0]["model"] == "seer"
    assert {request["model"] for _, _, request in server.seen} == {"seer"}
    server.models = ["seer", "other"]
    server.answer = lambda _: (200, {"model": "other", "choices": [{"message": {"content": ""}}]})
    suite("--url", server.url, "--runs", 1, "--report", "two")
    assert load("two.json")["paths"][0]["model"] == "other"


def test_an_agents_key_is_not_recorded(suite):
    suite("--agent-command", f"AGENT_KEY={KEY}; {SLOTS} echo ${{#AGENT_KEY}}", "--runs", 1)
    assert attempts(load())[0]["reply"] == f"{len(KEY)}\n"
    assert not any(KEY in path.read_text() for path in Path().iterdir())


def test_a_table_that_cannot_be_printed_is_a_failure(lathe):
    with open("/dev/full", "w") as full:
        command = [lathe, "eval", "vision", "--rescore", STORED]
        assert subprocess.run(command, stdout=full, timeout=PATIENCE, check=False).returncode == 1
    assert len(load()["items"]) == len(CASES)


def test_an_agent_is_killed_with_its_children(suite):
    here = shlex.quote(str(Path.cwd()))
    command = (
        f"{SLOTS} cd {here}; test -e child && echo broken >&2 && exit 3; echo so far; "
        "sleep 60 & echo $! > child; setsid sleep 60 & echo $! > detached; wait"
    )
    suite("--agent-command", command, "--runs", 1, "--timeout", 1, status=1)
    first, second, *_ = attempts(load())
    assert (first["outcome"], first["score"], first["reply"]) == ("timeout", 0, "so far\n")
    assert (second["outcome"], second["problem"]) == (
        "error",
        "the agent exited with status 3\nbroken",
    )
    assert not is_running("child") and not is_running("detached")


def test_an_interrupt_keeps_the_replies_so_far(lathe, suite):
    here = shlex.quote(str(Path.cwd()))
    command = f"{SLOTS} cd {here}; mkdir asked && echo kept && exit; echo $$ > new; mv new pid; exec sleep 60"
    with subprocess.Popen([lathe, "eval", "vision", "--agent-command", command]) as process:
        deadline = time.monotonic() + PATIENCE
        while not Path("pid").exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        process.terminate()
        assert process.wait(PATIENCE) == -signal.SIGTERM
    assert not is_running("pid") and not os.listdir(os.environ["TMPDIR"])
    assert [attempt["reply"] for attempt in attempts(load())] == ["kept\n"]
    assert "interrupted" in suite("--rescore", "vision-report.json").stdout
    assert load()["old_scorer"] is None and load("vision-report-2.json")["old_scorer"] == 2


def test_replies_stay_text_on_the_page(suite, server):
    reply = '</pre><script>alert("&amp;")</script><img src=x>'
    server.answer = lambda _: reply
    suite("--url", server.url, "--model", reply, "--runs", 1, "--report", "out.html")
    tags, texts = [], []
    parser = html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes).get("src")))
    parser.handle_data = lambda text: texts.append(text.strip())
    parser.feed(Path("out.html").read_text())
    pictures = [
        ("img", "data:image/png;base64," + item["png"]) for item in load("out.json")["items"]
    ]
    assert [(tag, source) for tag, source in tags if source or tag == "script"] == pictures
    assert texts.count(reply) == 6
    assert f"{reply} through the server scores 0.0%" in texts


def test_a_stored_report_is_rescored_beside_its_old_scores(suite):
    report = load(STORED)
    shapes = report["items"][2]
    shapes["attempts"][0].update(reply=right_answer(shapes), score=0.2)
    Path("old.json").write_text(json.dumps(report, indent=1), encoding="utf-8-sig", newline="\r\n")
    done = suite("--rescore", "old.json", "--report", "new")
    assert "shapes 20.0% 100.0%" in row_of(done.stdout, "shapes")
    assert "old scores are by scorer 1, and the others by scorer 2" in done.stdout
    assert "100.0% (was 20.0%)" in Path("new.html").read_text()
    for old, new in zip(attempts(report), attempts(load("new.json")), strict=True):
        assert (new["reply"], new["old_score"]) == (old["reply"], old["score"])


def test_a_real_models_replies_get_the_verdicts_and_scores_in_the_manual(suite):
    real = ROOT / "tests/data/vision-eval-smolvlm-500m.json"
    table = suite("--rescore", real, "--report", "new").stdout
    for labelled, scored in zip(attempts(load(real)), attempts(load("new.json")), strict=True):
        assert scored["fields"] == labelled["fields"], scored["reply"]

    def rows(text):
        return [
            line.split() for line in text.splitlines() if line.startswith(("server ", "agent "))
        ]

    without_old_means = [row[:2] + row[3:] for row in rows(table)]
    assert len(without_old_means) == 12
    assert without_old_means == rows((ROOT / "docs/vision-suite.md").read_text())


def test_two_runs_are_compared_by_picture(suite, server, items):
    server.answer = lambda png: right_answer(items[png])
    suite("--url", server.url, "--report", "good")
    server.answer = lambda png: "" if items[png]["run"] == 1 else right_answer(items[png])
    suite("--url", server.url, "--report", "worse", "--runs", 2)
    output = suite("--compare", "good.json", "worse.json").stdout
    # Eight differences, half of them -1: the margin is 2.3646 * stdev / sqrt(8).
    assert row_of(output, "overall") == "server overall 8 100.0% 50.0% -50.0 -94.7 to -5.3 0 4 0"
    alike = suite("--compare", "good.json", "good.json").stdout
    assert row_of(alike, "bars") == "server bars 3 100.0% 100.0% +0.0 - 0 0 0"
    suite("--agent-command", SLOTS, "--report", "other", "--runs", 1, "--seed", 2)
    assert "same --seed" in suite("--compare", "good.json", "other.json", status=1).stderr


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        ("", 2, "give --url, --agent-command or both"),
        ("--url nowhere", 2, "must start with http"),
        ("--agent-command 'true {prompt}'", 2, "has no {image}"),
        ("""--agent-command 'true {image} "{prompt}'""", 2, "never closed"),
        (f"--agent-command '{SLOTS}' --runs 0", 2, "--runs"),
        (f"--agent-command '{SLOTS}' --fonts .", 1, "fonts-dejavu-core"),
        (f"--agent-command '{SLOTS}' --report absent/out", 1, "cannot write absent/out.json"),
        ("--rescore newer.json --runs 2", 2, "leave out --runs"),
        ("--rescore newer.json", 1, "has version 2"),
        ("--rescore damaged.json", 1, "is a damaged report"),
        ("--rescore foreign.json", 1, "is not a report"),
        ("--compare foreign.json", 2, "--compare"),
    ],
)
def test_mistakes_are_explained(suite, flags, status, words):
    Path("newer.json").write_text(json.dumps(load(STORED) | {"version": 2}))
    Path("damaged.json").write_text(json.dumps(load(STORED) | {"items": [{"case": 1}]}))
    Path("foreign.json").write_text("[]")
    assert words in suite(*shlex.split(flags), status=status).stderr
    assert len(os.listdir()) == 3
