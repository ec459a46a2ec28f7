"""Options, downloads, progress and the log."""

import logging
import threading

import pytest
from e2e.adapters import PREFIX, write_peft
from e2e.conftest import PATIENCE
from e2e.mock_hub import MockHub
from lathe import Model


class Impatient(Exception):
    pass


@pytest.fixture
def hub(oracles, monkeypatch):
    with MockHub() as mock:
        names = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")
        mock.publish({name: (oracles / "llama" / name).read_bytes() for name in names})
        monkeypatch.setenv("HF_ENDPOINT", mock.url)
        monkeypatch.setenv("HF_HUB_OFFLINE", "0")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield mock


def stall(hub):
    """The hub sends half of the weights, and the rest only once the result is set."""
    resumed = threading.Event()

    def send_half(handler, data):
        handler.send(200, data[: len(data) // 2], {"Content-Length": len(data)})
        resumed.wait(PATIENCE)
        handler.wfile.write(data[len(data) // 2 :])

    hub.faults["model.safetensors"] = [send_half]
    return resumed


def test_options_of_each_kind_take_effect(oracles):
    options = {
        "ctx_size": 300,
        "temperature": 0,
        "n_predict": 3,
        "ignore_eos": True,
        "draft": False,
        "lora": None,
        "system": "-c is --not a flag",
        "message": ["user:[a,b]", "assistant:c"],
        "chat_template": "{% for m in messages %}{{ m.content }}|{% endfor %}{{ extra }}",
        "chat_template_kwargs": {"extra": "!"},
    }
    with Model(oracles / "llama", **options) as model:
        assert (model.info.ctx_size, model.info.kind, model.info.loops) == (300, "chat", None)
        assert model.apply_template("Hi") == "-c is --not a flag|[a,b]|c|Hi|!"
        first, second = model.chat(["Hi", "Hi"])
        assert (first.text, first.usage.completion_tokens) == (second.text, 3)


def test_a_call_scales_the_adapter_or_takes_the_models_scale(llama, oracles, tmp_path):
    shapes = {f"{PREFIX}lm_head.lora_A.weight": (4, 64), f"{PREFIX}lm_head.lora_B.weight": (320, 4)}
    config = {"peft_type": "LORA", "r": 4, "lora_alpha": 4, "target_modules": ["lm_head"]}
    adapter = write_peft(tmp_path / "adapter", config, shapes)
    with Model(oracles / "llama", lora_scaled=f"{adapter}:0.5") as model:
        off, half, usual = (
            list(model.logprobs("Hello there", lora=lora))
            for lora in ([{"id": 0, "scale": 0}], [{"id": 0, "scale": 0.5}], [])
        )
    assert list(llama.logprobs("Hello there")) == off != half == usual


def test_a_hub_name_is_downloaded_and_converted_with_progress(hub):
    resumed, seen = stall(hub), []

    def report(*state):
        seen.append(state)
        if state[1] > len(hub.files["model.safetensors"]) // 3:
            resumed.set()

    with Model("hf.co/org/repo", quantize="q8_0", progress=report) as model:
        assert (model.info.name, model.info.quantization) == ("org/repo", "Q8_0")
        assert seen[-1] == ("loading", model.info.layers, model.info.layers)
    total = sum(map(len, hub.files.values()))
    assert any(state[0] == "pulling" and 0 < state[1] < state[2] == total for state in seen)


def test_a_stalled_download_is_stopped_and_later_resumed(hub):
    resumed = stall(hub)

    def give_up(stage, done, total):
        if done > total // 3:
            raise Impatient

    with pytest.raises(Impatient):
        Model("org/repo", progress=give_up)
    resumed.set()
    Model("org/repo", progress=False).close()
    assert hub.downloads("model.safetensors")[-1].range.partition("-")[0] != "bytes=0"


def test_a_slow_download_shows_a_bar(hub, capsys, monkeypatch):
    monkeypatch.setattr("lathe._loading._QUIET_TIME", 0)
    threading.Timer(1, stall(hub).set).start()
    Model("org/repo").close()
    assert "pulling:" in capsys.readouterr().err


def test_the_log_goes_to_logging_in_the_options_names(oracles, caplog):
    with caplog.at_level(logging.INFO, "lathe"):
        Model(oracles / "llama", ctx_size=100_000).close()
    levels = {record.getMessage(): record.levelno for record in caplog.records}
    assert levels["these are float weights; quantize q4_k_m makes them smaller and faster"]
    assert [level for text, level in levels.items() if "trained on" in text] == [logging.WARNING]
