"""A server without -m: names, loading and unloading."""

import contextlib
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from api_clients import anthropic_client, ollama_client, openai_client
from several_models import (
    HELLO,
    chat,
    copy_models,
    loaded,
    mock_hub,
    occupied,
    sent,
    statuses,
    wait_until,
)

__all__ = ["mock_hub"]

ENDLESS = ["-c", 1 << 18, "--draft", "off"]


@pytest.fixture
def folder(oracles, tmp_path):
    return copy_models(oracles, tmp_path / "models", a="llama", b="llama", c="llama")


@pytest.fixture
def start(serving, folder):
    return lambda *flags: serving(None, "--models-dir", folder, "-t", 1, *flags)


def message_of(server, model, status):
    got, reply = server.call("/v1/chat/completions", {"model": model, "messages": HELLO})
    assert got == status, reply
    return reply["error"]["message"]


def test_each_name_is_answered_by_its_own_model(serving, start, folder, oracles, run, mock_hub):
    copy_models(oracles, folder, **{"Qwen3-Tiny-Q8_0": "qwen3", "Qwen2-Tiny": "qwen2"})
    shutil.copytree(oracles / "gemma3", folder / "google/gemma")
    (folder / "seeing").mkdir()
    for name in ("model.gguf", "mmproj.gguf"):
        shutil.copy(oracles / "qwen35-vision" / name, folder / "seeing")
    run("pull", "org/repo")
    mock_hub.requests.clear()
    cases = [
        ("qwen3", "Qwen3-Tiny-Q8_0", folder / "Qwen3-Tiny-Q8_0.gguf"),
        ("QWEN2-tiny:latest", "Qwen2-Tiny", folder / "Qwen2-Tiny.gguf"),
        ("hf.co/org/repo", "org/repo:Q8_0", "org/repo:Q8_0"),
    ]
    with start() as server:
        assert set(statuses(server).values()) == {"unloaded"}
        assert len(statuses(server)) == 8
        seeing = server.call("/v1/models/seeing")[1]
        assert seeing["architecture"]["input_modalities"] == ["text", "image"]
        assert server.call("/v1/models/google%2Fgemma")[1]["kind"] == "chat"
        assert loaded(server) == set()
        assert server.call("/props?model=seeing")[1]["modalities"]["vision"]
        for asked, name, model in cases:
            reply = chat(server, asked)
            assert reply["model"] == name
            with serving(model, "-t", 1) as alone:
                assert chat(alone, "any")["choices"] == reply["choices"]
        assert loaded(server) == {"seeing"} | {name for _, name, _ in cases}
    assert mock_hub.requests == []


def test_a_name_that_is_unknown_ambiguous_or_a_path_reaches_no_model(start, folder, oracles):
    copy_models(oracles, folder, **{"twin-small": "llama", "twin-large": "llama"})
    with start() as server:
        for name in ["llama3.3:70b", str(folder / "a.gguf"), "../models/a.gguf", "x" * 100_000]:
            assert message_of(server, name, 404).endswith("has a, b, c, twin-large, twin-small")
        assert message_of(server, "twin", 400).endswith("one of twin-large, twin-small")
        assert "model is required" in message_of(server, None, 400)
        assert message_of(server, ["a"], 400) == "model must be a string"
        assert server.call("/v1/models/other")[0] == 404
        status, reply = server.call("/api/show", {"model": "other"})
        assert status == 404 and "has a, b, c" in reply["error"]
        status, reply = server.call("/v1/messages", {"model": "other", "messages": HELLO})
        assert (status, reply["error"]["type"]) == (404, "not_found_error")
        assert loaded(server) == set()
        assert "llama3.3" not in server.log()


def test_looking_at_a_model_does_not_load_it(start):
    with start("-c", 300) as server:
        assert server.call("/health") == (200, {"status": "ok"})
        assert server.call("/props")[1]["role"] == "router"
        for path in ("/slots?model=a", "/metrics?model=a", "/props?model=a&autoload=false"):
            assert server.call(path)[1]["error"]["message"] == "a is not loaded"
        shown = server.call("/api/show", {"model": "a"})
        listed = server.call("/v1/models/a")[1]
        assert loaded(server) == set()
        assert server.call("/props?model=a")[1]["default_generation_settings"]["n_ctx"] == 300
        assert server.call("/api/show", {"model": "a"}) == shown
        assert server.call("/v1/models/a")[1] == listed | {"status": {"value": "loaded"}}
        assert len(server.call("/slots?model=a")[1]) == 8


def size_of_one(start, *flags):
    with start(*flags) as server:
        chat(server, "a")
        return server.call("/api/ps")[1]["models"][0]["size"]


def test_the_least_recently_used_model_makes_room(start):
    size = size_of_one(start, "-c", 256)
    with start("-c", 256, "--models-memory", size * 5 // 2) as server:
        for name in "abac":
            chat(server, name)
        assert loaded(server) == {"a", "c"}
        chat(server, "b")
        assert loaded(server) == {"c", "b"}
        threads = len(list(Path(f"/proc/{server.process.pid}/task").glob("*")))
        for name in "abcabc":
            chat(server, name)
        assert len(list(Path(f"/proc/{server.process.pid}/task").glob("*"))) <= threads + 2
    with start("-c", 256, "--models-memory", size // 2) as server:
        assert "raise that" in message_of(server, "a", 500)


def test_a_growing_cache_displaces_an_idle_model_and_keeps_to_the_budget(start):
    flags = ["-c", 16384, "-b", 4096]
    size = size_of_one(start, *flags)
    with start(*flags, "--models-memory", size * 2) as server:
        chat(server, "a")
        chat(server, "b")
        assert loaded(server) == {"a", "b"}
        # Each has room for 4,096 tokens. Those of ended requests go first.
        for first in (10, 11):
            body = {"model": "b", "prompt": [first] + [12] * 2200, "n_predict": 1}
            assert server.call("/completion", body)[0] == 200
        assert loaded(server) == {"a", "b"}
        body = {"model": "b", "prompt": [11] + [12] * 4300, "n_predict": 1}
        assert server.call("/completion", body)[0] == 200
        [left] = server.call("/api/ps")[1]["models"]
        assert left["name"] == "b:latest" and size < left["size"] <= size * 2


def test_keep_alive(start):
    with start("--keep-alive", "200ms") as server:
        client = ollama_client(server)
        assert client.generate("a", keep_alive=-1).done_reason == "load"
        assert client.chat("b", keep_alive="1h30m").done_reason == "load"
        assert client.generate("c", "Hi", options={"num_predict": 1}).load_duration > 0
        wait_until(lambda: loaded(server) == {"a", "b"})
        assert [model.expires_at.year == 9999 for model in client.ps().models] == [True, False]
        assert client.chat("a", keep_alive=0).done_reason == "unload"
        assert client.generate("c", keep_alive=0).done_reason == "unload"
        assert loaded(server) == {"b"}
        assert client.generate("b", "Hi", options={"num_predict": 2}, keep_alive=0).eval_count == 2
        wait_until(lambda: loaded(server) == set())
        status, reply = server.call("/api/chat", {"model": "a", "keep_alive": "soon"})
        assert status == 400 and reply["error"].startswith("keep_alive must be seconds")
        assert server.log().count("loading c") == 1


def test_a_busy_model_stays_and_those_who_wait_hear_heartbeats(start):
    def responses(**fields):
        client = openai_client(server).responses
        return client.create(model="b", input="Hi", stream=True, extra_body=fields)

    def message():
        ask = anthropic_client(server).messages.stream
        return stack.enter_context(ask(model="b", messages=HELLO, max_tokens=2))

    flags = [*ENDLESS, "--models-max", 1, "--sse-ping-interval", 1]
    with start(*flags) as server, ThreadPoolExecutor(4) as pool, contextlib.ExitStack() as stack:
        with occupied(server, "a"):
            sdk = [pool.submit(message), pool.submit(responses, max_tokens=2)]
            sdk.append(pool.submit(responses, top_p=7))
            sdk.append(pool.submit(responses, temperature="hot"))
            wait_until(lambda: statuses(server)["b"] == "loading")
            body = {"model": "b", "messages": HELLO, "stream": True, "max_tokens": 2}
            paths = ["/v1/chat/completions", "/v1/messages", "/api/chat", "/api/generate"]
            connections = [stack.enter_context(sent(server, path, body)) for path in paths]
            replies = [connection.getresponse() for connection in connections]
            first = [reply.readline().decode() for reply in replies]
            streams = [opening.result() for opening in sdk]
            assert first[:2] == [": loading the model\n", "event: ping\n"]
            assert [json.loads(line)["done"] for line in first[2:]] == [False, False]
            assert server.call("/api/chat", {"model": "a", "keep_alive": 0})[0] == 200
            assert loaded(server) == {"a"}
        rest = [reply.read().decode() for reply in replies]
        assert rest[0].endswith("data: [DONE]\n\n") and "message_stop" in rest[1]
        endings = [json.loads(text.splitlines()[-1])["done_reason"] for text in rest[2:]]
        assert endings == ["length", "load"]
        assert streams[0].get_final_message().usage.output_tokens == 2
        kinds = [[event.type for event in stream] for stream in streams[1:]]
        assert [(each[0], each[-1]) for each in kinds] == [
            ("response.created", f"response.{end}") for end in ("incomplete", "failed", "failed")
        ]
        assert loaded(server) == {"b"}


def test_new_requests_cannot_keep_a_waiting_model_out(start):
    with start(*ENDLESS, "--models-max", 1) as server, ThreadPoolExecutor(2) as pool:
        with occupied(server, "a"):
            with sent(server, "/api/chat", {"model": "c"}):
                wait_until(lambda: statuses(server)["c"] == "loading")
            wait_until(lambda: statuses(server)["c"] == "unloaded")
            chat(server, "a")
            waiting = pool.submit(chat, server, "b")
            wait_until(lambda: statuses(server)["b"] == "loading")
            with pytest.raises(TimeoutError):
                waiting.result(0.3)
            later = pool.submit(chat, server, "a")
            with pytest.raises(TimeoutError):
                later.result(0.3)
        assert (waiting.result()["model"], later.result()["model"]) == ("b", "a")
        loads = [line.split()[-1] for line in server.log().splitlines() if " loading " in line]
        assert loads == ["a", "b", "a"]


def test_a_stop_ends_the_requests_that_wait(start):
    with start(*ENDLESS, "--models-max", 1) as server, occupied(server, "a"):
        with sent(server, "/api/chat", {"model": "b"}) as connection:
            wait_until(lambda: statuses(server)["b"] == "loading")
            server.process.terminate()
            assert connection.getresponse().status in (200, 503)
        assert server.process.wait(60) == 0


def test_a_model_that_fails_harms_no_other(start, folder, oracles):
    (folder / "cut.gguf").write_bytes((folder / "a.gguf").read_bytes()[:50_000])
    shutil.copytree(oracles / "llama", folder / "late")
    (folder / "late/tokenizer.json").write_text("{}")
    with start() as server:
        before = chat(server, "a")["choices"]
        assert "cut" not in statuses(server)
        for name in ("cut", "late", "late"):
            message = message_of(server, name, 500)
            assert message.startswith(f"{name} cannot be loaded: ") and str(folder) not in message
        assert loaded(server) == {"a"}
        assert chat(server, "a")["choices"] == before
        shutil.copy(oracles / "llama/tokenizer.json", folder / "late")
        assert chat(server, "late")["model"] == "late"


def test_files_may_come_change_and_go(start, folder, oracles):
    with start() as server:
        llama = chat(server, "a")["choices"]
        copy_models(oracles, folder, fresh="qwen3")
        qwen = chat(server, "fresh")["choices"]
        assert qwen != llama
        copy_models(oracles, folder, a="qwen3")
        assert chat(server, "a")["choices"] == qwen
        os.remove(folder / "fresh.gguf")
        message_of(server, "fresh", 404)
        wait_until(lambda: "unloaded fresh" in server.log() and "unloaded a" in server.log())


def test_a_lone_model_needs_no_name_and_none_is_no_error(serving, oracles, tmp_path):
    with serving(None, "--models-dir", tmp_path, "-t", 1) as server:
        assert server.call("/v1/models")[1]["data"] == []
        assert "lathe pull" in message_of(server, "any", 404)
        copy_models(oracles, tmp_path, only="llama")
        assert chat(server, None)["model"] == "only"
        assert server.call("/v1/embeddings", {"model": "ONLY", "input": "Hi"})[1]["model"] == "only"


def test_the_model_of_m_answers_any_name_and_stays(serving, oracles):
    with serving(oracles / "llama", "-t", 1, "--keep-alive", 0, "--models-max", 2) as server:
        assert chat(server, "gpt-4")["model"] == "llama"
        assert ollama_client(server).chat("other", keep_alive=0).done_reason == "load"
        assert loaded(server) == {"llama"}
        assert "--keep-alive has no effect" in server.log()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["-m", "x", "--allow-manage"], "leave out -m"),
        (["--lora", "x"], "--lora is for one model"),
        (["--models-dir", "absent"], "absent is not a folder"),
        (["--keep-alive", "5 minutes"], "such as 5m"),
    ],
)
def test_flags_that_make_no_sense(run, flags, words):
    assert words in run("serve", "--port", 0, *flags, status=2).stderr
