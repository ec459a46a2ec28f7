"""`lathe gate` on the tiny models, on `lathe serve` and on a scripted server."""

import hashlib
import html.parser
import json
import os
import resource
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import gguf
import numpy as np
import pytest
from conftest import PATIENCE
from mock_chat import mock_chat

EXAMPLES = Path(__file__).resolve().parents[2] / "examples/gate"
TEXT = "".join(f"Line {n} says that {n} times {n} is {n * n}.\n" for n in range(60))
KEY = "sk-test-0123456789"
STATUSES = {"accept": 0, "undecided": 3, "reject": 3}


def json_lines(*items):
    return "".join(json.dumps(item) + "\n" for item in items)


@pytest.fixture(autouse=True)
def _workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    Path("text.txt").write_text(TEXT)
    Path("quiz.jsonl").write_text(
        json_lines(
            {"prompt": "One?", "answer": "1", "max_tokens": 6},
            {"prompt": "Two?", "choices": ["x", "y", "z"], "answer": 1, "max_tokens": 6},
        )
    )
    Path("open.jsonl").write_text(json_lines({"prompt": "$(touch pwned) 'é\"", "max_tokens": 4}))


@pytest.fixture
def llama(oracles):
    return oracles / "llama/model.gguf"


@pytest.fixture
def gate(lathe):
    def run(base, candidate, flags, outcome, policy=None):
        """`outcome` is a verdict, or the exit status of a failure."""
        command = [lathe, "gate", "--base", base, "--candidate", candidate, "-t", "1"]
        if policy is not None:
            Path("policy.json").write_text(json.dumps(policy))
            command += ["--policy", "policy.json"]
        done = subprocess.run(
            command + shlex.split(flags), capture_output=True, text=True, check=False
        )
        assert done.returncode == STATUSES.get(outcome, outcome), done.stdout + done.stderr
        assert not list(Path().glob(".*.tmp"))
        if outcome not in STATUSES:
            return done.stderr
        report = json.loads(Path("gate-report.json").read_text())
        assert report["verdict"] == outcome
        assert done.stdout.splitlines()[-1] == report["summary"]
        return SimpleNamespace(
            report=report,
            checks={check["name"]: check for check in report["checks"]},
            items=report["tasks"][0]["items"] if report["tasks"] else [],
            page=Path("gate-report.html").read_text(),
            output=done.stdout + done.stderr,
        )

    return run


@pytest.fixture
def scripted():
    with mock_chat() as server:
        yield server


def damaged_copy(model, damage):
    copy = shutil.copy(model, "damaged.gguf")
    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(copy, "r+").tensors}
    tensors["output_norm.weight"].data[:] *= damage
    return copy


def test_accepts_the_same_weights_and_records_every_input(gate, llama):
    flags = "--text text.txt --chunk-size 128 --tasks quiz.jsonl --candidate-args '-t 2 -b 9'"
    run = gate(llama, llama, flags, "accept", policy={"max_size_ratio": 1})
    assert (run.report["format"], run.report["version"]) == ("lathe-gate-report", 2)
    assert run.checks["max_perplexity_ratio"]["interval"] == [1, 1]
    assert all(item["base"] == item["candidate"] for item in run.items)
    assert run.report["base"]["setup"].endswith("1 thread")
    assert run.report["candidate"]["setup"].endswith("2 threads")
    assert run.report["candidate"]["file_bytes"] == llama.stat().st_size
    assert run.report["candidate"]["memory_bytes"] > llama.stat().st_size / 2
    assert len(run.report["base"]["decode_rates"]) == 5

    roles = [entry["role"] for entry in run.report["inputs"]]
    assert roles == ["base", "candidate", "text", "tasks", "policy"]
    for entry in run.report["inputs"]:
        assert entry["sha256"] == hashlib.sha256(Path(entry["path"]).read_bytes()).hexdigest()
        assert entry["sha256"] in run.page
    assert run.page.count("<svg") == 4 and run.page.count('<g class="limit">') == 2
    headline = run.output.splitlines()[0]
    assert headline.startswith("The candidate is the same size and ")
    assert headline.endswith("; perplexity is the same, which is within the limit.")
    assert f"<h1>{headline}</h1>" in run.page
    assert "no limit" not in run.page.partition("<details>")[0]


def test_without_a_text_the_built_in_one_is_scored(gate, run, llama, oracles):
    text = oracles.parents[2] / "src/tools/evaluate/assets/candle.txt"
    own, given = (
        gate(llama, oracles / "qwen2", f"--chunks 2 -r 0 {flags}", "reject")
        for flags in ("", f"--text {text}")
    )
    assert own.checks["max_kl_mean"] == given.checks["max_kl_mean"]
    assert own.report["inputs"][-1]["sha256"] == given.report["inputs"][-1]["sha256"]
    assert "which is beyond the limit." in own.output.splitlines()[0]
    scores = json.loads(run("perplexity", llama, "--chunks", 2, "-o", "json").stdout)
    assert scores["perplexity"] == pytest.approx(own.checks["max_perplexity_ratio"]["base"])


def test_the_recorded_command_repeats_the_run(gate, lathe, llama):
    first = gate(
        llama, llama, "--tasks quiz.jsonl --raw --by-letter --base-args '-b 3' -r 0", "undecided"
    )
    subprocess.run([lathe, *first.report["command"][1:], "--report", "again.json"], check=False)
    again = json.loads(Path("again.json").read_text())
    assert again["tasks"] == first.report["tasks"]
    assert (again["base"]["raw"], again["multiple_choice"]) == (True, "letter")


def test_rejects_damage_and_names_the_limit(gate, llama):
    run = gate(llama, damaged_copy(llama, 1.5), "--text text.txt --chunk-size 64", "reject")
    assert run.report["summary"] == "REJECT: max_perplexity_ratio failed; max_kl_mean failed"
    low, high = run.checks["max_kl_mean"]["interval"]
    assert 0.05 < low < run.checks["max_kl_mean"]["value"] < high


def test_sums_that_neither_model_can_do_are_no_evidence(gate, oracles):
    sums = ({"prompt": f"{n} + 17 =", "answer": n + 17} for n in range(150))
    Path("sums.jsonl").write_text(json_lines(*sums))
    run = gate(oracles / "llama", oracles / "qwen2", "--tasks sums.jsonl -n 2 -r 0", "undecided")
    check = run.checks["max_accuracy_drop"]
    assert (check["base"], check["candidate"], check["result"]) == (0, 0, "no_evidence")
    assert check["interval"][1] < check["limit"]
    assert "needs a task that the base can do" in run.report["summary"]


def test_too_few_items_leave_it_undecided_and_say_how_many_would_do(gate, scripted):
    def echo(items, outcome, policy=None, lost=None):
        def answer(request):
            prompt = request["messages"][0]["content"]
            return "no" if (request["model"], prompt) == ("new", lost) else prompt

        scripted.answer = answer
        lines = ({"prompt": str(n), "answer": float(n)} for n in range(items))
        Path("echo.jsonl").write_text(json_lines(*lines))
        flags = "--tasks echo.jsonl --candidate-args '--model-name new'"
        return gate(scripted.url, scripted.url, flags, outcome, policy)

    scripted.models = ["old"]
    run = echo(30, "undecided", lost="7")
    check = run.checks["max_accuracy_drop"]
    assert check["interval"] == pytest.approx([-0.074, 0.137], abs=0.001)
    assert (check["base"], check["result"]) == (1, "undecided")
    assert run.report["summary"].endswith(f"about {check['sample']['needed']} items, not 30")
    assert f'<p class="verdict open">{run.report["summary"]}</p>' in run.page
    assert (run.report["base"]["model_name"], run.report["decide_on"]) == ("old", None)
    echo(30, "accept", {"decide_on": "estimate"}, lost="7")
    echo(30, "reject", {"decide_on": "interval"}, lost="7")
    echo(echo(30, "undecided").checks["max_accuracy_drop"]["sample"]["needed"], "accept")


@pytest.mark.parametrize("evidence", ["--text text.txt", "--tasks quiz.jsonl"])
def test_a_failed_write_is_a_failure_and_leaves_whole_reports_or_none(lathe, llama, evidence):
    def attempt(**options):
        command = [lathe, "gate", "--base", llama, "--candidate", llama, "-r", "0", "-t", "1"]
        command += ["--chunk-size", "32", "--chunks", "2", *evidence.split()]
        done = subprocess.run(
            command, stderr=subprocess.PIPE, text=True, timeout=PATIENCE, check=False, **options
        )
        assert done.returncode == 1 and not list(Path().glob(".*.tmp")), done.stderr
        return done.stderr

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    assert "cannot write gate-report.json" in attempt(stdout=subprocess.PIPE, preexec_fn=limit)
    assert not list(Path().glob("gate-report.*"))
    with open("/dev/full", "w") as full:
        assert "cannot write to standard output" in attempt(stdout=full)
    assert json.loads(Path("gate-report.json").read_text())["checks"]
    assert Path("gate-report.html").read_text().endswith("</html>\n")


def test_an_overridden_key_reaches_its_side_alone(gate, run, llama):
    override = "--override-kv llama.rope.freq_base=float:3"
    flags = "--text text.txt --chunk-size 64 --chunks 2 -r 0"
    checks = gate(llama, llama, f"{flags} --candidate-args '{override}'", "reject").checks
    flags = ["-f", "text.txt", "-c", 64, "--chunks", 2, "-o", "json", *override.split()]
    scores = json.loads(run("perplexity", llama, "--base", llama, *flags).stdout)
    assert scores["kl_mean"] == pytest.approx(checks["max_kl_mean"]["value"])


def test_a_model_that_computes_nan_passes_nothing(gate, llama):
    run = gate(llama, damaged_copy(llama, np.nan), "--text text.txt --tasks quiz.jsonl", "reject")
    for name in ("max_kl_mean", "max_accuracy_drop"):
        assert run.checks[name]["result"] == "could_not_run"
        assert "NaN" in run.checks[name]["reason"]


def test_different_vocabularies_are_compared_by_the_byte(gate, oracles):
    other = Path(shutil.copytree(oracles / "qwen2", "other"))
    tokenizer = json.loads((other / "tokenizer.json").read_text())
    tokenizer["model"]["merges"] = []
    (other / "tokenizer.json").write_text(json.dumps(tokenizer))
    flags = "--text text.txt --chunk-size 64"
    forward = gate(oracles / "llama", other, flags, "accept", policy={"max_bits_per_byte_ratio": 9})
    assert forward.checks["max_kl_mean"]["result"] == "does_not_apply"
    assert "other/tokenizer.json" in [entry["path"] for entry in forward.report["inputs"]]
    backward = gate(
        other, oracles / "llama", flags, "reject", policy={"max_bits_per_byte_ratio": 0.1}
    )
    ratios = [run.checks["max_bits_per_byte_ratio"]["value"] for run in (forward, backward)]
    assert ratios[0] * ratios[1] == pytest.approx(1)


@pytest.mark.parametrize("raw", ["", "--raw"])
def test_a_served_model_replies_as_it_does_when_loaded(gate, serving, llama, raw):
    with serving(llama) as server:
        run = gate(server.url, llama, f"--tasks quiz.jsonl --text text.txt {raw}", "undecided")
    assert all(item["base"]["reply"] and item["base"] == item["candidate"] for item in run.items)
    assert run.checks["max_kl_mean"]["result"] == "does_not_apply"


def test_each_server_gets_its_own_name_and_key(gate, scripted, monkeypatch):
    def answer(request):
        if request["model"] == "old":
            return f"My key is {KEY}"
        return "The answer is B." if "B. y" in request["messages"][0]["content"] else " 1.\n"

    scripted.answer = answer
    monkeypatch.setenv("OLD_KEY", KEY)
    flags = (
        "--tasks quiz.jsonl --base-args '--model-name old --api-key-env OLD_KEY' "
        "--candidate-args '--model-name new'"
    )
    policy = {"tasks": {"quiz": {"min_accuracy_gain": 1}}}
    run = gate(scripted.url, scripted.url + "/v1/", flags, "undecided", policy)
    assert {(path, key, request["model"]) for path, key, request in scripted.seen} == {
        ("/v1/chat/completions", f"Bearer {KEY}", "old"),
        ("/v1/chat/completions", None, "new"),
    }
    assert KEY not in json.dumps(run.report) + run.page + run.output


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ((401, {"error": {"message": f"{KEY} is wrong"}}), "HTTP 401"),
        ((500, {"error": {"message": f"{KEY} broke it"}}), "HTTP 500: [key] broke it"),
        ((404, {"error": "no such model"}), "no such model; it may need --model-name"),
        ((200, {"choices": []}), "did not answer with a completion"),
    ],
)
def test_a_failing_server_is_no_wrong_answer(gate, scripted, llama, monkeypatch, answer, reason):
    scripted.answer = lambda _: answer
    monkeypatch.setenv("OLD_KEY", KEY)
    run = gate(
        scripted.url, llama, "--tasks quiz.jsonl --base-args '--api-key-env OLD_KEY'", "reject"
    )
    assert run.checks["max_accuracy_drop"]["result"] == "could_not_run"
    assert reason in run.checks["max_accuracy_drop"]["reason"]
    assert KEY not in json.dumps(run.report) + run.page + run.output


def test_a_date_that_reads_two_ways_is_not_guessed(gate, scripted):
    scripted.answer = lambda _: "January 5, 2024"
    dates = ({"prompt": "When?", "answer": date} for date in ("2024-01-05", "01/05/2024"))
    Path("dates.jsonl").write_text(json_lines(*dates))
    run = gate(scripted.url, scripted.url, "--tasks dates.jsonl", "undecided")
    assert [item["base"]["correct"] for item in run.items] == [True, False]
    assert "dates, line 2: 01/05/2024 could be two dates" in run.output


def test_a_busy_server_is_asked_again(gate, scripted):
    scripted.answer = lambda _: (429, {}) if len(scripted.seen) == 1 else "1"
    run = gate(scripted.url, scripted.url, "--tasks quiz.jsonl", "undecided")
    assert run.checks["max_accuracy_drop"]["candidate"] == 0.5


def test_the_checker_reads_the_item_and_sees_no_key(gate, scripted, monkeypatch):
    scripted.answer = lambda _: "`touch pwned`"
    monkeypatch.setenv("OLD_KEY", KEY)
    checker = shlex.quote('cat > seen; echo chatter; test -z "$OLD_KEY" && echo PASS')
    flags = f"--tasks open.jsonl --checker {checker} --base-args '--api-key-env OLD_KEY'"
    run = gate(scripted.url, scripted.url, flags, "undecided")
    assert run.checks["max_accuracy_drop"]["candidate"] == 1
    item = json.loads(Path("open.jsonl").read_text())
    assert json.loads(Path("seen").read_text()) == {"item": item, "reply": "`touch pwned`"}
    assert not Path("pwned").exists()


@pytest.mark.parametrize(
    ("checker", "reason"),
    [
        ("echo fail; exit 1", "exited with status 1"),
        ("no-such-program", "exited with status 127"),
        ("echo pass; kill -9 $$", "died of signal 9"),
        ("true", "must be pass or fail"),
        ("yes pass", "no verdict in 1 s"),
    ],
)
def test_a_broken_checker_is_no_wrong_answer(gate, llama, checker, reason):
    flags = f"--tasks open.jsonl -r 0 --checker-timeout 1 --checker {shlex.quote(checker)}"
    check = gate(llama, llama, flags, "reject").checks["max_accuracy_drop"]
    assert check["result"] == "could_not_run"
    assert reason in check["reason"]


def test_an_interrupt_stops_the_checker_and_keeps_the_old_report(lathe, llama):
    Path("gate-report.json").write_text("old")
    command = [lathe, "gate", "--base", llama, "--candidate", llama, "--tasks", "open.jsonl"]
    checker = "echo $$ > starting; mv starting pid; exec sleep 60"
    with subprocess.Popen([*command, "--checker", checker]) as process:
        while not Path("pid").exists() and process.poll() is None:
            time.sleep(0.01)
        process.terminate()
        assert process.wait() == -signal.SIGTERM
    with pytest.raises(ProcessLookupError):
        os.kill(int(Path("pid").read_text()), 0)
    assert Path("gate-report.json").read_text() == "old"
    assert not Path("gate-report.html").exists()
    assert not list(Path().glob(".*.tmp"))


def test_the_example_checker_runs_the_tests(gate, scripted):
    replies = {
        "add(": "Sure:\n```python\ndef add(a, b):\n    return a + b\n```\nDone.",
        "is_even(": "def is_even(n):\n    return n % 2 == 1",
        "reverse(": "raise SystemExit(0)",
    }
    scripted.answer = lambda request: next(
        (code for name, code in replies.items() if name in request["messages"][0]["content"]), "No."
    )
    checker = shlex.join([sys.executable, str(EXAMPLES / "pass_at_1.py")])
    flags = shlex.join(["--tasks", str(EXAMPLES / "code.jsonl"), "--checker", checker])
    run = gate(scripted.url, scripted.url, flags, "undecided")
    assert [item["id"] for item in run.items if item["candidate"]["correct"]] == ["add"]
    assert run.report["inputs"][-1]["path"].endswith("pass_at_1.py")


def test_the_example_policy_checks_the_example_task(gate, llama):
    flags = ["--tasks", f"{EXAMPLES}/basics.jsonl", "--policy", f"{EXAMPLES}/policy.json"]
    run = gate(llama, llama, shlex.join([*flags, "--text", "text.txt"]), "reject")
    assert run.report["summary"] == "REJECT: min_accuracy (basics) failed; max_size_ratio failed"


def test_items_in_the_training_data_are_flagged_and_left_out(gate, scripted):
    scripted.answer = lambda _: "1"
    Path("train.jsonl").write_text(json_lines({"messages": [{"content": "one?"}]}))
    flags = "--tasks quiz.jsonl --trained-on train.jsonl"
    run = gate(scripted.url, scripted.url, flags, "reject", policy={"max_trained_on_items": 0})
    assert [item["trained_on"] for item in run.items] == [True, False]
    assert run.checks["max_accuracy_drop"]["candidate"] == 0
    assert run.report["summary"] == "REJECT: max_trained_on_items failed"


def test_text_from_users_and_models_stays_text(gate, scripted):
    markup = '"><script>alert(1)<script><img src=x>\x1b[2J'
    scripted.answer = lambda _: markup if len(scripted.seen) == 1 else "1"
    name = "<img src=x>.jsonl"
    Path(name).write_text(json_lines({"prompt": markup, "answer": "1"}))
    run = gate(scripted.url, scripted.url, shlex.join(["--tasks", name]), "reject")
    tags, texts = set(), []
    parser = html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.add(tag)
    parser.handle_data = texts.append
    parser.feed(run.page)
    assert not tags & {"script", "img", "link", "a", "iframe"}
    assert "".join(texts).count("<script>alert(1)") == 2
    assert "\x1b" not in run.page + run.output


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_from_windows_give_the_same_results(gate, llama, oracles, encoding):
    flags = "--text text.txt --tasks quiz.jsonl -r 0"
    clean = gate(llama, oracles / "qwen2", flags, "reject")
    for path, ending in ((Path("text.txt"), "\r\n"), (Path("quiz.jsonl"), "\r\n\r\n")):
        path.write_bytes(path.read_text().replace("\n", ending).encode(encoding))
    saved = gate(llama, oracles / "qwen2", flags, "reject")
    assert saved.report["text"] == clean.report["text"]
    assert [item["candidate"] for item in saved.items] == [i["candidate"] for i in clean.items]


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--tasks text.txt", 1, "text.txt, line 1: the line is not valid JSON"),
        ("--tasks open.jsonl", 1, 'open.jsonl, line 1: the item needs an "answer", or --checker'),
        ("--tasks quiz.jsonl ./quiz.jsonl", 2, "two tasks of one name"),
        ("--tasks quiz.jsonl --trained-on limits.json", 1, "limits.json has no text"),
        ("--text missing.txt", 1, "cannot open missing.txt"),
        ("--text text.txt --policy ''", 2, "the value is empty"),
        ("--text text.txt --base-args '--model-name x'", 2, "--base-args: "),
        ("--text text.txt --report missing/report", 1, "cannot write missing/report.json"),
        ("--text text.txt --policy limits.json --report limits", 2, "would replace limits.json"),
    ],
)
def test_bad_input_stops_before_any_report(gate, llama, flags, status, message):
    Path("limits.json").write_text("{}")
    assert message in gate(llama, llama, flags, status)
    assert not list(Path().glob("*.html"))


def test_secrets_on_the_command_line_are_refused_unrepeated(gate, scripted, llama):
    with_password = scripted.url.replace("//", f"//me:{KEY}@")
    assert KEY not in gate(with_password, llama, "--tasks quiz.jsonl", 2)
    flags = f"--tasks quiz.jsonl --base-args '--api-key-env {KEY}'"
    assert KEY not in gate(scripted.url, llama, flags, 2)
    assert not scripted.seen
