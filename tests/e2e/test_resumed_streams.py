"""Streams that go on without their client, which comes back for the rest."""

import contextlib
import json
from urllib.parse import quote

import pytest
from several_models import HELLO, copy_models, wait_until

ID = "chat 1::org/repo:Q8_0"
ENDLESS = {"prompt": "a", "ignore_eos": True, "stream": True, "temperature": 0}


@pytest.fixture(scope="module")
def server(serving, oracles):
    flags = ["-c", 1 << 18, "--draft", "off", "-t", 1]
    with serving(oracles / "llama/model.gguf", *flags) as server:
        yield server


@contextlib.contextmanager
def reply_to(server, method, path, body=None, headers=None):
    with contextlib.closing(server.connect()) as connection:
        connection.request(method, path, body and json.dumps(body), headers or {})
        with connection.getresponse() as reply:
            yield reply


def begun(server, name, body=ENDLESS, path="/completion", **headers):
    return reply_to(server, "POST", path, body, {"X-Conversation-Id": name, **headers})


def stream(server, name, start=0, method="GET", **headers):
    path = f"/v1/stream?conv_id={quote(name, safe='')}&from={start}"
    return reply_to(server, method, path, headers=headers)


def status_of(opened):
    with opened as reply:
        return reply.status


def look_up(server, *names, **headers):
    status, found = server.call("/v1/streams/lookup", {"conversation_ids": names}, headers)
    assert status == 200, found
    return {each.pop("conversation_id"): each for each in found}


def wait_until_idle(server):
    server.wait_for_metric("requests_processing", lambda count: count == 0)


def text_of(events):
    lines = [line for line in events.split(b"\n") if line.startswith(b"data: ")]
    return "".join(json.loads(line[6:])["content"] for line in lines)


@pytest.mark.parametrize(
    "path, fields",
    [
        ("/v1/chat/completions", {"messages": HELLO}),
        ("/v1/completions", {"prompt": "a"}),
        ("/v1/responses", {"input": "a"}),
        ("/v1/messages", {"messages": HELLO}),
    ],
)
def test_an_ended_stream_is_replayed_from_any_byte(server, path, fields):
    with begun(server, ID, fields | {"max_tokens": 8, "stream": True}, path) as reply:
        whole = reply.read()
    assert reply.status == 200
    for start in (0, 17, len(whole)):
        with stream(server, ID, start) as reply:
            assert reply.read() == whole[start:]
    found = look_up(server, "chat 1", ID)[ID]
    assert (found["is_done"], found["total_bytes"]) == (True, len(whole))
    assert found["completed_at"] >= found["started_at"] > 0
    assert look_up(server, "chat", "") == {}
    for start in (len(whole) + 1, -1, "x"):
        assert status_of(stream(server, ID, start)) == 400
    assert status_of(stream(server, ID, method="HEAD")) == 200
    for _ in range(2):
        assert status_of(stream(server, ID, method="DELETE")) == 204
        assert status_of(stream(server, ID)) == 404


def test_a_reply_is_whole_after_its_client_left(server):
    body = ENDLESS | {"n_predict": 3000}
    with begun(server, "left", body) as reply:
        start = reply.read(100)
    with stream(server, "left", len(start)) as reply:
        rest = reply.read()
    assert (
        text_of(start + rest) == server.call("/completion", body | {"stream": False})[1]["content"]
    )


def test_a_delete_stops_a_reply_that_nobody_reads(server):
    assert status_of(begun(server, "alone")) == 200
    size = look_up(server, "alone")["alone"]["total_bytes"]
    wait_until(lambda: look_up(server, "alone")["alone"]["total_bytes"] > size + 50_000)
    assert look_up(server, "alone")["alone"]["completed_at"] == 0
    assert status_of(stream(server, "alone", method="DELETE")) == 204
    wait_until_idle(server)


def test_a_delete_ends_the_stream_for_all_who_read_it(server):
    with begun(server, "read") as first, stream(server, "read") as second:
        assert status_of(stream(server, "read", method="DELETE")) == 204
        events = first.read()
        assert b"cancelled" in events.splitlines()[-2] and events.startswith(second.read())
    wait_until_idle(server)


def test_a_request_that_loses_its_id_lasts_as_long_as_its_client(server):
    with begun(server, "twice") as earlier:
        with begun(server, "twice", ENDLESS | {"n_predict": 2}) as later:
            events = later.read()
        assert server.metric("requests_processing") == 1 and b"error" not in earlier.read(9000)
    wait_until_idle(server)
    with stream(server, "twice") as reply:
        assert reply.read() == events


def test_only_a_stream_that_opened_is_kept(server):
    assert status_of(begun(server, "none", {"prompt": "a", "n_predict": 2})) == 200
    assert status_of(begun(server, "none", ENDLESS | {"top_p": 7})) == 400
    assert status_of(begun(server, "x" * 1025)) == 400
    assert status_of(stream(server, "none")) == 404
    assert server.call("/v1/stream")[0] == 400
    assert server.call("/v1/streams/lookup", {"conversation_ids": ["a"] * 4097})[0] == 400
    with reply_to(server, "POST", "/v1/stream") as reply:
        assert (reply.status, reply.getheader("Allow")) == (405, "GET, HEAD, DELETE")


def test_a_stream_belongs_to_its_key_even_with_a_shared_cache(serving, oracles):
    own, other = {"Authorization": "Bearer own"}, {"Authorization": "Bearer other"}
    with serving(oracles / "llama", "--api-key", "own,other", "--share-cache") as server:
        with begun(server, ID, ENDLESS | {"n_predict": 2}, **own) as reply:
            events = reply.read()
        assert status_of(stream(server, ID)) == 401
        assert status_of(stream(server, ID, **other)) == 404 and look_up(server, ID, **other) == {}
        assert status_of(stream(server, ID, method="DELETE", **other)) == 204
        with stream(server, ID, **own) as reply:
            assert reply.read() == events


def test_a_request_that_waits_for_its_model_can_be_left_or_cancelled(serving, oracles, tmp_path):
    folder = copy_models(oracles, tmp_path / "models", a="llama", b="llama")
    flags = ["--models-dir", folder, "--models-max", 1, "-c", 1 << 18, "--draft", "off", "-t", 1]
    body = json.dumps(ENDLESS | {"model": "b", "n_predict": 2})
    with serving(None, *flags, "--sse-ping-interval", -1) as server:
        assert status_of(begun(server, "busy", ENDLESS | {"model": "a"})) == 200
        waiting = {name: server.connect() for name in ("left", "cancelled")}
        for name, connection in waiting.items():
            connection.request("POST", "/completion", body, {"X-Conversation-Id": name})
        wait_until(lambda: all(status_of(stream(server, name)) == 503 for name in waiting))
        waiting["left"].close()
        assert status_of(stream(server, "cancelled", method="DELETE")) == 204
        with contextlib.closing(waiting["cancelled"]) as connection:
            reply = connection.getresponse()
            assert reply.status == 400 and b"cancelled" in reply.read()
        assert status_of(stream(server, "busy", method="DELETE")) == 204
        wait_until(lambda: status_of(stream(server, "left")) == 200)
        with stream(server, "left") as reply:
            assert b'"tokens_predicted":2' in reply.read()
        assert status_of(begun(server, "outlasts the server", ENDLESS | {"model": "b"})) == 200
