"""Prefixes that outlive the server, and the flags of the caches."""

import contextlib
import json
import random
import time

import pytest
from conftest import PATIENCE, Server


def request_for(tokens, seed=1):
    prompt = random.Random(seed).choices(range(10, 300), k=tokens)
    return {"prompt": prompt, "max_tokens": 3, "seed": 1, "logprobs": 5, "ignore_eos": True}


def restored(server, request):
    """How many tokens were cached. The reply must be that of a cold run."""
    status, reply = server.call("/v1/completions", request)
    assert status == 200, reply
    _, cold = server.call("/v1/completions", {**request, "cache_prompt": False})
    assert reply["choices"] == cold["choices"]
    return reply["timings"]["cache_n"]


def test_a_clean_stop_saves_everything_and_damage_is_reported(serving, oracles, tmp_path):
    request = request_for(200)
    with serving(oracles / "llama", "--cache-dir", tmp_path) as server:
        assert restored(server, request) == 0
    with serving(oracles / "llama", "--slot-save-path", tmp_path) as server:
        assert restored(server, request) == 199

    for page in tmp_path.rglob("*.page"):
        page.write_bytes(page.read_bytes()[:-1])
    with serving(oracles / "llama", "--cache-dir", tmp_path) as server:
        assert restored(server, request) == 0
        assert "ignoring a saved prefix" in server.log()


def test_a_kill_while_saving_harms_nothing(lathe, serving, oracles, tmp_path):
    request = request_for(1500)
    flags = ["--cache-dir", str(tmp_path / "cache"), "-b", "64"]
    command = [lathe, "serve", "-m", oracles / "llama", "--port", "0", *flags]
    victim = Server(command, tmp_path / "log")
    try:
        victim.wait_until_ready()
        with contextlib.closing(victim.connect()) as connection:
            connection.request("POST", "/v1/completions", json.dumps(request))
            deadline = time.monotonic() + PATIENCE
            while not any(tmp_path.rglob("*.page")) and time.monotonic() < deadline:
                time.sleep(0.001)
            victim.process.kill()
    finally:
        victim.process.kill()
        victim.process.wait()

    with serving(oracles / "llama", *flags) as server:
        assert not list(tmp_path.rglob("*.tmp"))
        assert restored(server, request) >= 64
        assert "ignoring" not in server.log()


@pytest.mark.parametrize(("room", "cached"), [(0, 0), (1, 119), (-1, 119)])
def test_cache_ram_is_room_beyond_the_context(serving, oracles, room, cached):
    with serving(oracles / "llama", "-c", 128, "-np", 1, "--cache-ram", room) as server:
        for seed in (1, 2, 3):
            server.call("/v1/completions", request_for(120, seed))
        assert restored(server, request_for(120)) == cached


def test_run_restores_its_prompt(run, oracles, tmp_path):
    command = ["run", oracles / "llama", "--raw", "one two three", "-n", 4, "--seed", 1]
    first = run(*command, "--cache-dir", tmp_path)
    (page,) = tmp_path.rglob("*.page")
    inode = page.stat().st_ino
    assert run(*command, "--cache-dir", tmp_path).stdout == first.stdout
    assert page.stat().st_ino == inode


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--cache-ram=-2"], "--cache-ram"),
        (["--cache-dir-size", "1G"], "--cache-dir"),
        (["--cache-dir", "unused", "--cache-dir-size", "5"], "1 MB or more"),
        (["--weights-budget", "lots"], "such as 500M"),
        (["--weights-budget=-1G"], "such as 500M"),
        (["--mmproj", ""], "empty"),
    ],
)
def test_bad_flags_are_named(run, oracles, flags, complaint):
    assert complaint in run("serve", "-m", oracles / "llama", *flags, status=2).stderr
