"""What the tests of a server without -m share."""

import contextlib
import json
import shutil
import time

import pytest
from conftest import PATIENCE
from mock_hub import MockHub

HELLO = [{"role": "user", "content": "Hello"}]


def copy_models(oracles, folder, **sources):
    """Each keyword is a model's name, and its value the oracle whose GGUF it is."""
    folder.mkdir(exist_ok=True)
    for name, oracle in sources.items():
        shutil.copy(oracles / oracle / "model.gguf", folder / f"{name}.gguf")
    return folder


def statuses(server):
    return {each["id"]: each["status"]["value"] for each in server.call("/v1/models")[1]["data"]}


def loaded(server):
    return {name for name, status in statuses(server).items() if status == "loaded"}


def wait_until(holds):
    deadline = time.monotonic() + PATIENCE
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def chat(server, model, **fields):
    body = {"model": model, "messages": HELLO, "max_tokens": 4, "temperature": 0, "logprobs": True}
    status, reply = server.call("/v1/chat/completions", body | fields)
    assert status == 200, reply
    return reply


def prompt_of(server, model, messages=HELLO):
    status, reply = server.call("/apply-template", {"model": model, "messages": messages})
    assert status == 200, reply
    return reply["prompt"]


@contextlib.contextmanager
def sent(server, path, body, method="POST"):
    """A connection whose reply has not been read. Leaving closes it."""
    with contextlib.closing(server.connect()) as connection:
        connection.request(method, path, json.dumps(body))
        yield connection


@contextlib.contextmanager
def occupied(server, model):
    """Keeps a request running on a model that has a very long context."""
    body = {"model": model, "prompt": "a", "ignore_eos": True, "stream": True}
    with sent(server, "/completion", body) as connection:
        reply = connection.getresponse()
        assert reply.readline().startswith(b"data: ")
        yield reply
        reply.close()


@contextlib.contextmanager
def watching(server):
    """Gives the events, but for those of `loading`, which a quick load may skip."""
    with sent(server, "/models/sse", {}, "GET") as connection:
        reply = connection.getresponse()
        assert reply.getheader("Content-Type") == "text/event-stream"
        events = (json.loads(line[6:]) for line in reply if line.startswith(b"data: "))
        yield (event for event in events if event.get("data") != {"status": "loading"})


@pytest.fixture
def mock_hub(hf_home, oracles, monkeypatch):
    with MockHub() as hub:
        hub.publish({"m-Q8_0.gguf": (oracles / "llama/model.gguf").read_bytes()})
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for name in ("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE", "HF_TOKEN_PATH"):
            monkeypatch.delenv(name, raising=False)
        yield hub
