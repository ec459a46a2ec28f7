"""Downloading and deleting models through llama-server's routes."""

import json
import threading

import pytest
from several_models import chat, mock_hub, sent, statuses, wait_until, watching

__all__ = ["mock_hub"]

SUCCESS = (200, {"success": True})
NAME = "org/repo:Q8_0"


@pytest.fixture
def server(serving, mock_hub):
    with serving(None, "-t", 1, "--allow-manage") as server:
        yield server


@pytest.fixture
def stall(mock_hub):
    """Makes a file's next download stop after its first half."""
    release = threading.Event()

    def send_half(handler, data):
        handler.send(200, data[: len(data) // 2], {"Content-Length": len(data)})
        release.wait()

    def stall(file):
        # The first request is for the header.
        mock_hub.faults[file] = [lambda handler, data: handler.send(200, data), send_half]

    yield stall
    release.set()


def delete(server, query):
    with sent(server, f"/models?{query}", {}, "DELETE") as connection:
        reply = connection.getresponse()
        return reply.status, json.loads(reply.read())


def listed(server):
    return {each["id"]: each["status"] for each in server.call("/models")[1]["data"]}


def begin(server, name):
    assert server.call("/models", {"model": name}) == SUCCESS
    wait_until(lambda: listed(server)[name]["progress"][name]["done"] > 1000)


def download(server, name):
    assert server.call("/models", {"model": name, "sidecars": ["mmproj"]}) == SUCCESS
    wait_until(lambda: listed(server)[name] == {"value": "unloaded"})


def next_end(events):
    return next(each for each in events if each["event"].startswith("download_f"))


def test_they_are_off_unless_allowed(serving, mock_hub):
    with serving(None, "-t", 1) as server:
        for status, reply in server.call("/models", {"model": NAME}), delete(server, "model=a"):
            assert status == 403 and "--allow-manage" in reply["error"]["message"]
    assert mock_hub.requests == []


def test_a_watcher_follows_a_download_and_its_deletion(server, mock_hub, hf_home):
    size = len(mock_hub.files["m-Q8_0.gguf"])
    with watching(server) as events:
        assert server.call("/models", {"model": "hf.co/" + NAME}) == SUCCESS
        progress = []
        while (event := next(events))["event"] != "download_finished":
            progress += [event["data"][NAME]] if event["event"] == "download_progress" else []
        assert event["model"] == NAME and progress[-1] == {"done": size, "total": size}
        assert chat(server, NAME)["model"] == NAME
        assert server.call("/models", {"model": NAME}) == SUCCESS
        assert next_end(events) == event
        assert delete(server, f"model={NAME}&sidecar=mmproj")[0] == 501
        assert delete(server, "model=org/repo")[0] == 404 and delete(server, "")[0] == 400
        assert statuses(server) == {NAME: "loaded"}
        assert delete(server, f"model={NAME}") == SUCCESS
        assert {"model": NAME, "event": "model_remove"} in events
    assert not (hf_home / "hub/models--org--repo").exists()


@pytest.mark.parametrize(
    "body, reason",
    [
        ({}, "model is required"),
        ({"model": "llama3"}, "must be a hub name"),
        ({"model": "org/absent"}, "org/absent"),
        ({"model": "org/repo:Q9_Z"}, "it has Q8_0"),
        ({"model": NAME, "sidecars": ["eagle3"]}, "sidecars[0] must be mmproj or mtp"),
    ],
)
def test_what_cannot_be_had_is_refused_at_once(server, hf_home, body, reason):
    status, reply = server.call("/models", body)
    assert status == 400 and reason in reply["error"]["message"]
    assert listed(server) == {} and list(hf_home.rglob("blobs")) == []


def test_a_paused_download_resumes(server, mock_hub, stall):
    stall("m-Q8_0.gguf")
    with watching(server) as events:
        begin(server, NAME)
        assert listed(server)[NAME]["value"] == "downloading" and statuses(server) == {}
        status, reply = server.call("/models", {"model": NAME.lower()})
        assert status == 400 and "is already downloading" in reply["error"]["message"]
        assert server.call("/models/unload", {"model": NAME}) == SUCCESS
        assert next_end(events)["data"] == {"stopped": True}
    paused = listed(server)[NAME]
    assert paused["value"] == "incomplete"
    download(server, NAME)
    assert mock_hub.downloads()[-1].range.startswith(f"bytes={paused['progress'][NAME]['done']}-")
    assert list(listed(server)) == [NAME] and chat(server, NAME)


@pytest.mark.parametrize("has_other_quant", [False, True])
def test_deleting_a_download_leaves_whole_models(server, mock_hub, hf_home, stall, has_other_quant):
    data = mock_hub.files["m-Q8_0.gguf"]
    mock_hub.publish({"README.md": b"x", "m-Q8_0.gguf": data, "m-F16.gguf": data + bytes(32)})
    if has_other_quant:
        download(server, "org/repo:F16")
    before = sorted(hf_home.glob("hub/models--*/**/*"))
    stall("m-Q8_0.gguf")
    begin(server, NAME)
    assert delete(server, f"model={NAME}") == SUCCESS
    assert sorted(hf_home.glob("hub/models--*/**/*")) == before
    assert list(listed(server)) == ["org/repo:F16"] * has_other_quant
    assert delete(server, f"model={NAME}")[0] == 404


def test_a_failure_on_the_way_is_an_event(server, mock_hub):
    mock_hub.edit_entry = lambda entry: entry["lfs"].update(oid="0" * 64)
    with watching(server) as events:
        assert server.call("/models", {"model": NAME}) == SUCCESS
        assert "the checksum is wrong" in next_end(events)["data"]["error"]
    assert listed(server)[NAME]["value"] == "incomplete"


def test_four_run_at_once_and_end_with_the_server(server, mock_hub, stall):
    data = mock_hub.files["m-Q8_0.gguf"]
    quants = ["Q4_0", "Q5_0", "Q6_K", "Q8_0", "F16"]
    mock_hub.publish({f"m-{quant}.gguf": data + bytes(32 * i) for i, quant in enumerate(quants)})
    for quant in quants[:4]:
        stall(f"m-{quant}.gguf")
        begin(server, f"org/repo:{quant}")
    assert server.call("/models", {"model": "org/repo:F16"})[0] == 429
    assert delete(server, f"model={NAME}")[0] == 409
    assert {status["value"] for status in listed(server).values()} == {"downloading"}
    assert server.stop() == 0
