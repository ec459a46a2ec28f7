"""The routes with which Ollama's clients pull, create and delete models."""

import hashlib
import json

import ollama
import pytest
from api_clients import ollama_client
from several_models import HELLO, chat, copy_models, mock_hub, prompt_of, sent, statuses, wait_until

__all__ = ["mock_hub"]


@pytest.fixture
def folder(oracles, tmp_path):
    return copy_models(oracles, tmp_path / "models", tiny="llama")


@pytest.fixture
def server(serving, folder, mock_hub):
    flags = ["--models-dir", folder, "--allow-manage", "--max-body", 1]
    with serving(None, "-t", 1, *flags) as server:
        yield server


def refusal(server, path, body, method="POST"):
    with sent(server, path, body, method) as connection:
        reply = connection.getresponse()
        return reply.status, json.loads(reply.read())["error"]


@pytest.mark.parametrize("has_one_model", [False, True])
def test_they_are_off_unless_allowed(serving, folder, hf_home, mock_hub, has_one_model):
    body = {"model": "org/repo", "from": "tiny", "source": "tiny", "destination": "copy"}
    flags = [folder / "tiny.gguf"] if has_one_model else [None, "--models-dir", folder]
    with serving(*flags, "-t", 1) as server:
        for path in ("pull", "create", "copy", "delete", "blobs/sha256:" + "0" * 64):
            method = "DELETE" if path == "delete" else "POST"
            status, error = refusal(server, f"/api/{path}", body, method)
            assert status == 403 and "--allow-manage" in error
    assert mock_hub.requests == [] and list(hf_home.iterdir()) == []


def test_pull_and_delete(server, mock_hub, hf_home):
    client = ollama_client(server)
    lines = list(client.pull("hf.co/org/repo:Q8_0", stream=True))
    assert (lines[0].status, lines[-1].status) == ("pulling manifest", "success")
    assert lines[1].completed < lines[-2].completed == len(mock_hub.files["m-Q8_0.gguf"])
    assert client.pull("repo").status == "success"
    client.copy("repo", "mine")
    assert chat(server, "mine")["choices"] == chat(server, "repo")["choices"]

    def deleting(name):
        return refusal(server, "/api/delete", {"model": name}, "DELETE")

    assert deleting("repo")[0] == 404
    assert deleting("tiny")[0] == 403
    assert deleting("org/repo:Q8_0") == (409, "mine is made from org/repo:Q8_0; delete that first")
    client.delete("mine:latest")
    client.delete("org/repo:Q8_0")
    assert list(statuses(server)) == ["tiny"]
    assert not (hf_home / "hub/models--org--repo").exists()
    server.wait_for_log("unloaded ")

    status, error = refusal(server, "/api/pull", {"model": "llama3.3:70b"})
    assert status == 404 and error.endswith("this server has tiny")
    with pytest.raises(ollama.ResponseError, match="org/absent"):
        list(client.pull("org/absent", stream=True))


def test_an_upload_may_exceed_the_limit_of_a_body(server, folder, hf_home, tmp_path):
    client = ollama_client(server)
    large = tmp_path / "large.gguf"
    large.write_bytes((folder / "tiny.gguf").read_bytes() + bytes(2 << 20))
    digest = client.create_blob(large)
    client.create("mine", files={"large.gguf": digest})
    client.copy("mine", "yours")
    client.delete("mine")
    assert chat(server, "yours")["choices"] == chat(server, "tiny")["choices"]
    client.delete("yours")

    other = "sha256:" + hashlib.sha256(b"other").hexdigest()
    assert server.call(f"/api/blobs/{other}", b"bytes")[0] == 400
    assert server.call("/api/blobs/sha256:..", b"bytes")[0] == 400
    store = hf_home / "assets/lathe/created-v1"
    connection = server.connect()
    connection.request("POST", f"/api/blobs/{other}", b"oth", {"Content-Length": str(1 << 50)})
    wait_until(lambda: any((store / "uploads").iterdir()))
    connection.close()
    wait_until(lambda: not any(path.is_file() for path in store.rglob("*")))


def test_a_go_template_is_rendered_for_each_exchange(server):
    template = (
        "{{ if .System }}S'{{ .System }}\\ {{ else -}}  - {{ end }}{{/* why */}}\n"
        "{{- if .Prompt }}U{ {{ .Prompt }}\n{{ end }}A:{{ .Response }}<end>\n"
    )
    ollama_client(server).create("mine", from_="tiny", template=template, system="Be {{ 1 }}")
    history = [*HELLO, {"role": "assistant", "content": "Hi"}, {"role": "user", "content": "Bye"}]
    expected = "S'Be {{ 1 }}\\ U{ Hello\nA:Hi<end>\n- U{ Bye\nA:"
    assert prompt_of(server, "mine", history) == expected
    assert prompt_of(server, "mine", history[:2]) == expected[: expected.index("<end>")]


def test_a_model_that_could_not_run_is_not_created(server, folder):
    for fields, status, words in [
        ({"from": "absent"}, 404, "this server has tiny"),
        ({"from": str(folder / "tiny.gguf")}, 404, "model not found"),
        ({"from": None}, 400, "either from"),
        ({"model": "../up"}, 400, "model is not valid"),
        ({"model": "TINY"}, 409, "choose another name"),
        ({"parameters": {"temperature": -3}}, 400, "expected a number from 0"),
        ({"parameters": {"lora": "/file"}}, 400, "parameters.lora is not supported"),
        ({"template": "{{ range .Messages }}{{ end }}"}, 400, "Leave TEMPLATE out"),
        ({"template": "{% for m in messages %}"}, 400, "--chat-template"),
        ({"adapters": {"a.gguf": "sha256:" + "0" * 64}}, 400, "was not uploaded"),
        ({"quantize": "q4_K_M"}, 400, "lathe convert"),
    ]:
        got, error = refusal(server, "/api/create", {"model": "mine", "from": "tiny"} | fields)
        assert got == status and words in error, fields
    assert list(statuses(server)) == ["tiny"]
