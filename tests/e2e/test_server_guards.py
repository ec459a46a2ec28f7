"""Who may use the server, and how much."""

import contextlib
import json
import time

import pytest

TEXT = "/v1/completions"
SHORT = {"prompt": "Hello", "max_tokens": 1}
KEYED = {"Authorization": "Bearer first-key"}
APP = "https://app.test"


@pytest.fixture(scope="module")
def server(serving, oracles, tmp_path_factory):
    keys = tmp_path_factory.mktemp("keys") / "keys.txt"
    keys.write_bytes(b"\xef\xbb\xbffiled-key \r\n\r\n# old-key\r\n")
    flags = ["--api-key", "first-key,second-key", "--api-key-file", keys, "--max-body", 1]
    flags += ["--cors-origins", APP, "--allowed-hosts", "desk.test", "-to", 1]
    with serving(oracles / "llama", *flags) as server:
        yield server


def exchange(server, method, path, headers, body=None):
    with contextlib.closing(server.connect()) as connection:
        connection.request(method, path, body and json.dumps(body), headers)
        reply = connection.getresponse()
        reply.body = reply.read()
        return reply


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        (KEYED, 200),
        ({"authorization": "bearer  second-key"}, 200),
        ({"X-Api-Key": "filed-key"}, 200),
        ({"X-Api-Key": "placeholder"} | KEYED, 200),
        ({}, 401),
        ({"X-Api-Key": ""}, 401),
        ({"X-Api-Key": "# old-key"}, 401),
        ({"X-Api-Key": "first-key,second-key"}, 401),
        ({"Authorization": "Bearer"}, 401),
        ({"Authorization": "Bearer first"}, 401),
        ({"Authorization": "Bearer FIRST-KEY"}, 401),
        ({"Authorization": "Basic first-key"}, 401),
    ],
)
def test_a_key_opens_the_server(server, headers, status):
    assert server.call(TEXT, SHORT, headers)[0] == status


def test_only_health_and_the_page_need_no_key(server):
    for path in ("/health", "/v1/health", "/"):
        assert exchange(server, "GET", path, {}).status == 200
    for path in ("/v1/models", "/props", "/metrics", "/api/tags", "/nothing", "/health/../props"):
        reply = exchange(server, "GET", path, {})
        assert (reply.status, reply.getheader("WWW-Authenticate")) == (401, "Bearer")


def test_a_refusal_has_the_shape_of_its_api(server):
    assert server.call(TEXT, SHORT)[1]["error"]["type"] == "authentication_error"
    anthropic = server.call("/v1/messages?beta=true", SHORT)[1]
    assert (anthropic["type"], anthropic["error"]["type"]) == ("error", "authentication_error")
    assert server.call("/api/chat", SHORT)[1]["error"].startswith("this server needs an API key")


def test_a_key_file_must_hold_a_key(run, oracles, tmp_path):
    (tmp_path / "keys").write_text("# none yet\n")
    flags = ["serve", oracles / "llama", "--port", 0, "--api-key-file"]
    assert "holds no key" in run(*flags, tmp_path / "keys", status=2).stderr
    assert "absent" in run(*flags, tmp_path / "absent", status=1).stderr


def test_no_prompt_or_key_is_logged_or_shown(server):
    private = {"messages": [{"role": "user", "content": "private words"}], "max_tokens": 1}
    assert server.call("/v1/chat/completions", private, KEYED)[0] == 200
    assert server.call("/v1/chat/completions", b'{"private words', KEYED)[0] == 400
    assert server.call("/private?key=first-key", None, KEYED)[0] == 404
    assert server.call(TEXT, SHORT, {"X-Api-Key": "private-key"})[0] == 401
    shown = [exchange(server, "GET", path, KEYED).body.decode() for path in ("/props", "/metrics")]
    for text in (server.log(), *shown):
        assert "private" not in text
        assert "first-key" not in text


def test_listed_hosts_and_origins_pass(server):
    for header, value, status in [
        ("Host", "Desk.test:443", 200),
        ("Host", "other.test", 403),
        ("Origin", APP, 200),
        ("Origin", "http://localhost:3000", 200),
        ("Origin", "https://other.test", 403),
    ]:
        reply = exchange(server, "POST", TEXT, KEYED | {header: value}, SHORT | {"stream": True})
        readable_by = value if (header, status) == ("Origin", 200) else None
        assert (reply.status, reply.getheader("Access-Control-Allow-Origin")) == (
            status,
            readable_by,
        )


@pytest.mark.parametrize(
    ("site", "mode", "more", "status"),
    [
        ("cross-site", "no-cors", {}, 403),
        ("cross-site", "navigate", {}, 403),
        ("cross-site", "cors", {"Origin": APP}, 200),
        ("cross-site", "cors", {}, 200),
        ("same-origin", "cors", {}, 200),
        ("none", "navigate", {}, 200),
    ],
)
def test_another_sites_links_and_images_reach_only_the_page(server, site, mode, more, status):
    headers = KEYED | more | {"Sec-Fetch-Site": site, "Sec-Fetch-Mode": mode}
    assert exchange(server, "GET", "/props", headers).status == status
    assert exchange(server, "GET", "/", headers | {"Accept": "text/html"}).status == 200


def test_a_preflight_needs_an_allowed_origin_but_no_key(server):
    asking = {"Access-Control-Request-Method": "POST"}
    asking["Access-Control-Request-Headers"] = "authorization,x-stainless-os"
    reply = exchange(server, "OPTIONS", TEXT, asking | {"Origin": APP})
    assert (reply.status, reply.getheader("Access-Control-Allow-Origin")) == (200, APP)
    assert reply.getheader("Access-Control-Allow-Headers") == "authorization,x-stainless-os"
    assert "POST" in reply.getheader("Access-Control-Allow-Methods")
    assert exchange(server, "OPTIONS", TEXT, asking | {"Origin": "null"}).status == 403
    # The page must be able to read that it needs a key.
    reply = exchange(server, "POST", TEXT, asking | {"Origin": APP}, SHORT)
    assert (reply.status, reply.getheader("Access-Control-Allow-Origin")) == (401, APP)


def test_flags_limit_the_size_and_time_of_a_request(server):
    status, reply = server.call("/api/chat", b" " * (2**20 + 1), KEYED)
    assert status == 413
    assert "--max-body" in reply["error"]
    started = time.monotonic()
    assert server.call(TEXT, b"{", KEYED | {"Content-Length": "2"})[0] == 408
    assert 1 <= time.monotonic() - started < 30


def test_a_full_queue_asks_for_a_retry(serving, oracles):
    endless = json.dumps({"prompt": [20], "ignore_eos": True, "stream": True})
    flags = ["-np", 1, "--max-queue", 1, "-c", 1 << 18, "-t", 1]
    with serving(oracles / "llama", *flags) as server:
        with contextlib.ExitStack() as stack:
            for gauge in ("requests_processing", "requests_deferred"):
                connection = stack.enter_context(contextlib.closing(server.connect()))
                connection.request("POST", TEXT, endless)
                server.wait_for_metric(gauge, lambda count: count == 1)
            body = SHORT | {"model": "any", "messages": [{"role": "user", "content": "Hi"}]}
            for path in (TEXT, "/v1/messages", "/api/chat"):
                reply = exchange(server, "POST", path, {}, body)
                assert reply.status == 429
                assert int(reply.getheader("Retry-After")) > 0
            assert server.call("/health")[0] == 200
        server.wait_for_metric("requests_deferred", lambda count: count == 0)
        assert server.call(TEXT, SHORT)[0] == 200


def test_connections_past_the_limit_are_asked_to_retry(serving, oracles):
    with serving(oracles / "llama", "--max-connections", 1) as server:
        with contextlib.closing(server.connect()) as first:
            first.connect()
            reply = exchange(server, "GET", "/health", {})
        assert (reply.status, reply.getheader("Retry-After")) == (503, "1")
