"""Loading, unloading and watching models through llama-server's routes."""

import shutil

import pytest
from several_models import (
    HELLO,
    chat,
    copy_models,
    loaded,
    occupied,
    prompt_of,
    sent,
    statuses,
    wait_until,
    watching,
)

SUCCESS = (200, {"success": True})


@pytest.fixture
def folder(oracles, tmp_path):
    return copy_models(oracles, tmp_path / "models", a="llama", b="llama")


@pytest.fixture
def start(serving, folder):
    return lambda *flags: serving(None, "--models-dir", folder, "-t", 1, *flags)


def change(model, status, **more):
    return {"model": model, "event": "status_change", "data": {"status": status, **more}}


def test_a_watcher_follows_loads_and_files(start, folder):
    with start() as server, watching(server) as events:
        assert [next(events), next(events)] == [change("a", "unloaded"), change("b", "unloaded")]
        assert server.call("/models/load", {"model": "b"}) == SUCCESS
        assert next(events) == change("b", "loaded", info=server.call("/models/b")[1])
        assert server.call("/models/unload", {"model": "b"}) == SUCCESS
        assert next(events) == change("b", "unloaded")
        shutil.move(folder / "a.gguf", folder / "c.gguf")
        assert [next(events) for _ in range(3)] == [
            change("c", "unloaded"),
            {"model": "a", "event": "model_remove"},
            {"model": "*", "event": "models_reload"},
        ]


def test_only_a_model_that_was_loaded_by_hand_outlasts_the_keep_alive(start):
    with start("--keep-alive", "50ms") as server, watching(server):
        assert server.call("/models/load", {"model": "a"}) == SUCCESS
        chat(server, "a")
        chat(server, "b")
        wait_until(lambda: "b" not in loaded(server))
        assert loaded(server) == {"a"}


def test_unloading_lets_a_running_request_go_on(start):
    with start("-c", 1 << 18, "--draft", "off") as server:
        with occupied(server, "a") as reply:
            assert server.call("/models/unload", {"model": "a"}) == SUCCESS
            assert loaded(server) == {"a"} and b"error" not in reply.read(1000)
        wait_until(lambda: loaded(server) == set())


def test_without_autoload_only_the_route_loads(start):
    with start("--no-models-autoload", "--models-max", 1) as server:
        props = server.call("/props")[1]
        assert (props["models_autoload"], props["max_instances"]) == (False, 1)
        status, reply = server.call("/v1/chat/completions", {"model": "a", "messages": HELLO})
        assert status == 400 and "/models/load" in reply["error"]["message"]
        assert server.call("/props?model=a")[0] == 400 and loaded(server) == set()
        assert server.call("/models/load", {"model": "a"}) == SUCCESS
        assert chat(server, "a")["model"] == "a"
        for path in ("/models/load", "/models/unload"):
            assert server.call(path, {"model": "other"})[0] == 404
            assert server.call(path, {})[0] == 400


def test_the_one_model_of_a_server_is_loaded_for_good(serving, oracles):
    with serving(oracles / "llama", "--no-models-autoload") as server, watching(server) as events:
        assert next(events) == change("llama", "loaded", info=server.call("/models/llama")[1])
        assert chat(server, "any")["model"] == "llama"
        assert server.call("/models/load", {"model": "llama"}) == SUCCESS
        assert server.call("/models/unload", {"model": "llama"})[0] == 501
        with sent(server, "/models/sse", {}, "HEAD") as connection:
            assert connection.getresponse().read() == b""
            connection.request("GET", "/health")
            assert connection.getresponse().status == 200


def test_a_reload_takes_the_presets_file_as_it_now_is(start, tmp_path):
    def reload(text):
        presets.write_text(text)
        return server.call("/models?reload=1")

    presets = tmp_path / "presets.ini"
    presets.write_text("[gone]\nmodel = a\n[kept]\nmodel = b\n[changed]\nmodel = a\nc = 300\n")
    with start("--models-preset", presets) as server:
        chat(server, "kept")
        chat(server, "changed")
        text = "[new]\nmodel = a\n[kept]\nmodel = b\n[changed]\nmodel = a\nc = 400\n"
        presets.write_text(text)
        assert "new" not in statuses(server)
        names = {entry["id"] for entry in reload(text)[1]["data"]}
        assert names >= {"new", "kept", "changed"} and "gone" not in names
        wait_until(lambda: loaded(server) == {"kept", "b"})
        assert server.call("/props?model=changed")[1]["default_generation_settings"]["n_ctx"] == 400

        assert reload("[*]\nsystem = Ahoy\n" + text)[0] == 200
        assert "Ahoy" in prompt_of(server, "kept") and "Ahoy" in prompt_of(server, "b")
        assert server.log().count("loading kept") == 1

        for wrong, reason in [("[new\n", "line 1 of"), (text + "temp = secret\n", "secret")]:
            status, reply = reload(wrong)
            assert status == 500 and reason not in reply["error"]["message"]
            assert reason in server.log() and "Ahoy" in prompt_of(server, "new")
