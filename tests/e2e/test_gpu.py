"""The flags and the faults of cards, on emulated ones."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from e2e.conftest import ROOT
from e2e.oracle_models import NINE_PARTS

pytestmark = pytest.mark.usefixtures("emulated_cards")

COMPLETE = "/v1/completions"
SCORED = {"prompt": list(range(5, 45)), "max_tokens": 3, "temperature": 0, "logprobs": 3}


def log_of(run, model, *flags, status=0):
    return run("run", model, "hi", "-n", 1, *flags, status=status, errors="replace").stderr


def test_a_card_is_used_only_when_asked_for(run, oracles):
    for flags in ([], ["-ngl", 0], ["-ngl", 99, "--device", "none"]):
        log = log_of(run, oracles / "llama", *flags)
        assert "no GPU," in log and "warning" not in log


def test_cards_are_listed_without_a_model(run):
    assert re.findall(r"CUDA\d", run("serve", "--list-devices").stdout) == [
        "CUDA0",
        "CUDA1",
        "CUDA2",
    ]


def test_the_answers_do_not_depend_on_which_card_or_where_the_experts_lie(serving):
    replies = []
    for flags, planned in [
        ("-ngl 99", "CUDA2: layers"),
        ("-ts 0,1,1 -mg 2", "CUDA2: layers 0 to"),
        ("-sm none -mg 1 -cmoe --stream-experts 0", "never streamed"),
        ("-dev CUDA1 -ot exps=CPU --stream-experts 30", "streamed for passes of 30 to 4096"),
    ]:
        with serving(NINE_PARTS, *flags.split()) as server:
            assert planned in server.log()
            replies.append(server.call(COMPLETE, SCORED)[1]["choices"])
            assert server.call("/api/ps")[1]["models"][0]["size_vram"] > 0
    assert all(reply == replies[0] for reply in replies)


def test_glms_own_command_works_on_eight_cards(serving, oracles, monkeypatch):
    monkeypatch.setenv("LATHE_EMULATED_GPUS", "8")
    projector = oracles / "glm5v/mmproj-glm5v.gguf"
    flags = "--mmproj", projector, "--ctx-size", 524288, "--parallel", 1, "-ngl", 99
    with serving(NINE_PARTS, *flags) as server:
        assert server.call("/v1/models")[1]["data"][0]["max_model_len"] == 524288
        assert server.call(COMPLETE, SCORED)[0] == 200


def test_variables_stand_for_the_flags(serving, monkeypatch):
    monkeypatch.setenv("LLAMA_ARG_DEVICE", "CUDA1")
    monkeypatch.setenv("LLAMA_ARG_CPU_MOE", "1")
    with serving(NINE_PARTS) as server:
        assert "CUDA1: layers 0" in server.log() and "CPU: experts" in server.log()
    monkeypatch.setenv("LLAMA_ARG_CPU_MOE", "0")
    with serving(NINE_PARTS) as server:
        assert "CPU: only" in server.log()


def test_an_override_of_other_tensors_gets_a_warning(run, oracles):
    log = log_of(run, oracles / "llama", "-dev", "CUDA0", "-ot", "ffn_up=CPU")
    assert "'ffn_up' only decides which experts" in log


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        ("-ngl many", 2, "all or auto"),
        ("--device GPU0", 2, "CUDA0,CUDA1"),
        ("--device CUDA0,CUDA0", 2, "different cards"),
        ("-ts 1,,2", 2, "3,1"),
        ("-ts 1,nan", 2, "3,1"),
        ("-ts 1,1,1,1", 2, "4 parts for 3 cards"),
        ("-mg 3", 2, "out of range for 3 cards"),
        ("-ot exps", 2, "PATTERN=DEVICE"),
        ("-ot (=CPU", 1, "not a regular expression"),
        ("--device CUDA3", 1, "no card CUDA3"),
        (
            "-ngl 99 -sm none -c 10000000",
            1,
            "but has 4 GB free; use --cache-type-k q8_0 --cache-type-v q8_0, or --ctx-size ",
        ),
    ],
)
def test_what_cannot_be_done_is_refused(run, oracles, flags, status, words):
    assert words in log_of(run, oracles / "llama", *flags.split(), status=status)


@pytest.mark.parametrize("lack", ["module", "version", "card", "driver"])
def test_without_a_card_it_warns_unless_one_is_named(run, lathe, oracles, monkeypatch, lack):
    if lack == "driver":
        if not lathe.with_name("lathe-cuda.so").exists():
            pytest.skip("needs a build with nvcc")
        monkeypatch.delenv("LATHE_DEVICE_MODULE")
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    elif lack == "card":
        monkeypatch.setenv("LATHE_EMULATED_GPUS", "0")
    else:
        other = lathe.with_name("lathe-mpi.so" if lack == "version" else "absent.so")
        if lack == "version" and not other.exists():
            pytest.skip("needs another module")
        monkeypatch.setenv("LATHE_DEVICE_MODULE", str(other))
    cause = {"module": "no CUDA module", "version": "not this version's"}.get(lack, "driver")
    flags = "-ngl 99 -ts 1,1 -mg 1 -sm row -ot exps=CPU -ot blk.0=CUDA0 -ngld 99"
    log = log_of(run, oracles / "llama", *flags.split())
    assert re.search(f"no GPU is used, so the whole model runs on the CPU: .*{cause}.*; ", log)
    log = log_of(run, oracles / "llama", "--device", "CUDA0", status=1)
    assert re.search(f"CUDA0 cannot be used: .*{cause}", log)


def test_a_card_that_miscomputes_is_refused_at_the_start(run, oracles, monkeypatch):
    monkeypatch.setenv("LATHE_EMULATED_FAULT", "mma")
    log = log_of(run, oracles / "llama", "--device", "CUDA1", status=1)
    assert "CUDA1 (emulated card) and the CPU differ in products of Q4_0" in log


@pytest.mark.parametrize("cards", ["CUDA0", "CUDA0,CUDA1,CUDA2"])
def test_a_failed_card_ends_the_service_and_saves_nothing_wrong(
    serving, monkeypatch, tmp_path, cards
):
    fault = tmp_path / "fault"
    monkeypatch.setenv("LATHE_EMULATED_FAULT", str(fault))
    flags = ["--device", cards, "--cache-dir", tmp_path / "cache"]
    request = SCORED | {"prompt": list(range(5, 300))}
    with serving(NINE_PARTS, *flags) as server:
        assert server.call(COMPLETE, request | {"prompt": request["prompt"][:150]})[0] == 200
        running = server.connect()
        endless = request | {"stream": True, "max_tokens": 1500, "ignore_eos": True}
        running.request("POST", COMPLETE, json.dumps(endless))
        stream = running.getresponse()
        while not stream.readline().startswith(b"data:"):
            pass
        fault.touch()
        assert re.search(
            r"CUDA\d \(emulated card\) has failed: a pretended", stream.read().decode()
        )
        for status, reply in (server.call("/health"), server.call(COMPLETE, request)):
            assert status == 503 and "has failed" in reply["error"]["message"]
    fault.unlink()
    with serving(NINE_PARTS, *flags) as server:
        restored = server.call(COMPLETE, request)[1]
        assert restored["usage"]["prompt_tokens_details"]["cached_tokens"] >= 128
        fresh = server.call(COMPLETE, request | {"cache_prompt": False})[1]
        assert restored["choices"] == fresh["choices"]


def test_an_adapter_applies_on_the_card(score, oracles):
    model, adapter = oracles / "qwen35/model.gguf", ROOT / "tests/data/qwen35-adapter.gguf"
    adapted = score(model, "--lora", adapter)
    assert score(model, "--lora", adapter, "-ngl", 99) == pytest.approx(adapted, abs=0.01)
    assert score(model, "-ngl", 99) != pytest.approx(adapted, abs=0.01)


def test_bench_names_the_card_and_its_share_of_the_bandwidth(run, oracles):
    flags = ["bench", "-m", oracles / "llama", "-dev", "CUDA0", "-p", 8, "-n", 2, "-r", 1]
    prefill, decode = json.loads(run(*flags, "-o", "json").stdout)
    assert prefill["gpu_info"] == "emulated card" and "ceiling_ts" not in prefill
    assert decode["gpu_bandwidth_share"] > 0
    assert "describe the CPU" in run(*flags, "--profile", status=2).stderr


class TestMadeUpCards:
    def test_need_no_module(self, run, oracles, monkeypatch):
        monkeypatch.setenv("LATHE_DEVICE_MODULE", "absent.so")
        projector = oracles / "glm5v/mmproj-glm5v.gguf"
        facts = run("inspect", NINE_PARTS, "--gpus", "2x24G, 8 GiB", "--mmproj", projector).stdout
        assert re.search(
            r"CUDA0 +layers 0 to \d and the head on a card of 24 GiB.*projector", facts
        )
        assert re.search(r"CUDA2 +layers .* 8 GiB", facts) and re.search(r"fits +yes", facts)

    @pytest.mark.parametrize("cards", ["", "8", "8x", "x48G", "0x48G", "65x48G", "8x48M", "2x2x4G"])
    def test_are_refused_unless_they_are_counts_and_sizes(self, run, oracles, cards):
        assert "8x48G" in run("inspect", oracles / "llama", "--gpus", cards, status=2).stderr


def test_the_emulators_fragments_are_nvidias(tmp_path):
    headers = Path(sys.prefix, "cutlass/cutlass_library/source/include")
    if not shutil.which("nvcc") or not headers.exists():
        pytest.skip("needs nvcc, and CUTLASS's headers from `make test`")
    source, program = ROOT / "tests/cuda/emulator/check_fragments.cc", tmp_path / "check"
    subprocess.run(["nvcc", "-std=c++17", "-w", f"-I{headers}", source, "-o", program], check=True)
    assert subprocess.check_output([program], text=True) == "1408 agree, 0 differ\n"
