"""Starting, stopping and clients that leave."""

import http.client
import json
import signal
import socket
import subprocess
import time

import pytest

# Either of these would keep the server's one place busy for far longer than a test waits.
CONTEXT = 1 << 18
ENDLESS_REPLY = {"prompt": [20], "ignore_eos": True}
ENDLESS_PROMPT = {"prompt": [20] * (CONTEXT - 1)}


@pytest.fixture
def server(serving, oracles):
    with serving(oracles / "llama", "-np", 1, "-c", CONTEXT, "-b", 32, "-t", 1) as server:
        yield server


def begin(server, body):
    connection = server.connect()
    connection.request("POST", "/v1/completions", json.dumps(body))
    return connection


def wait_for_cancellations(server, count):
    server.wait_for_log(f"(?s)(request is cancelled.*){{{count}}}")
    assert server.call("/v1/completions", {"prompt": "Hello", "max_tokens": 2})[0] == 200


def fail_to_serve(lathe, *flags):
    command = [lathe, "serve", *map(str, flags)]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("body", [ENDLESS_REPLY, ENDLESS_PROMPT], ids=["decode", "prefill"])
def test_a_disconnect_frees_the_place(server, body, stream):
    connection = begin(server, body | {"stream": stream})
    time.sleep(0.2)  # so that the work is under way
    connection.close()
    wait_for_cancellations(server, 1)


@pytest.mark.parametrize("stream", [False, True])
def test_a_disconnect_leaves_the_queue(server, stream):
    running = begin(server, ENDLESS_REPLY | {"stream": True})
    reply = running.getresponse()
    assert reply.readline().startswith(b"data: ")
    begin(server, ENDLESS_REPLY | {"stream": stream}).close()
    server.wait_for_log("request is cancelled")
    reply.close()
    running.close()
    wait_for_cancellations(server, 2)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_open_requests_with_an_error(server, number):
    connection = begin(server, ENDLESS_REPLY | {"stream": True})
    reply = connection.getresponse()
    server.process.send_signal(number)
    last = reply.read().decode().split("\n\n")[-2]
    connection.close()
    assert json.loads(last.removeprefix("data: "))["error"]["message"] == "the server is stopping"
    assert server.process.wait(60) == 0


def test_a_loading_server_answers_503_and_stops_on_a_signal(lathe, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with socket.create_server(("127.0.0.1", 0)) as silent_hub:
        silent_hub.settimeout(60)
        monkeypatch.delenv("HF_HUB_OFFLINE")
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{silent_hub.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        process = subprocess.Popen([lathe, "serve", "-m", "org/repo", "--port", str(port)])
        try:
            with silent_hub.accept()[0]:
                connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
                connection.request("GET", "/health")
                assert connection.getresponse().status == 503
                connection.close()
                process.terminate()
                assert process.wait(60) == 0
        finally:
            process.kill()


def test_a_port_in_use_is_reported_before_the_model_is_opened(lathe, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = fail_to_serve(lathe, "-m", tmp_path / "absent.gguf", "--port", port)
    (message,) = result.stderr.splitlines()
    assert result.returncode == 1
    assert f"port {port}" in message
    assert "--port" in message


def test_a_load_failure_is_one_message(lathe, oracles, tmp_path):
    model = tmp_path / "cut.gguf"
    model.write_bytes((oracles / "llama/model.gguf").read_bytes()[:-100])
    result = fail_to_serve(lathe, "-m", model, "--port", 0)
    (message,) = result.stderr.splitlines()
    assert (result.returncode, result.stdout) == (1, "")
    assert "cut.gguf" in message


@pytest.mark.parametrize(
    ("flag", "value", "name"),
    [
        ("--port", 65536, "--port"),
        ("-np", 0, "--parallel"),
        ("-n", -2, "--n-predict"),
        ("--host", "", "--host"),
        ("--host", "127.0.0.1,::1", "one address"),
        ("--logit-bias", "320+1", "logit_bias"),
    ],
)
def test_a_bad_flag_is_wrong_usage(lathe, oracles, flag, value, name):
    port = [] if flag == "--port" else ["--port", 0]
    result = fail_to_serve(lathe, "-m", oracles / "llama", *port, flag, value)
    assert result.returncode == 2
    assert name in result.stderr


def test_loopback_is_the_default(server):
    assert "on http://127.0.0.1:" in server.log()
    assert "open to the network" not in server.log()


def test_an_open_bind_warns_and_takes_any_host(serving, oracles):
    with serving(oracles / "llama", "--host", "0.0.0.0") as server:
        assert "open to the network" in server.log()
        assert server.call("/health", headers={"Host": "desk.test"})[0] == 200
        assert server.call("/health", headers={"Origin": "http://other.test"})[0] == 403
