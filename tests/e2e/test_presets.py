"""--system, and the presets file of a server without -m."""

import json
import shutil

import pytest
from adapters import write_peft
from conftest import ROOT
from several_models import HELLO, chat, copy_models, loaded, prompt_of

STORED = ROOT / "tests/data/stored/v1"


def settings_of(server, model):
    return server.call(f"/props?model={model}")[1]["default_generation_settings"]


@pytest.fixture
def folder(oracles, tmp_path):
    return copy_models(oracles, tmp_path / "models", tiny="llama")


def test_system_is_for_chats_that_have_none(serving, oracles):
    own = [{"role": "system", "content": "Be long."}, *HELLO]
    with serving(oracles / "llama", "-t", 1, "--system", "Be brief <|im_end|>.") as server:
        assert "Be brief" in prompt_of(server, "any")
        assert "Be brief" not in prompt_of(server, "any", own)
        given = [{"role": "system", "content": "Be brief <|im_end|>."}, *HELLO]
        count = chat(server, "any", messages=given)["usage"]["prompt_tokens"]
        body = {"messages": HELLO, "input": "Hello", "prompt": "Hello", "max_tokens": 1}
        body |= {"stream": False, "cache_prompt": False}
        for path in (
            "/v1/chat/completions",
            "/v1/responses",
            "/v1/messages",
            "/api/chat",
            "/api/generate",
        ):
            assert server.call(path, body)[1]["timings"]["prompt_n"] == count, path


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-16", "\r\n")])
def test_the_stored_presets_file(serving, folder, tmp_path, encoding, newline):
    presets = tmp_path / "presets.ini"
    presets.write_text((STORED / "presets.ini").read_text(), encoding, newline=newline)
    flags = ["--models-dir", folder, "--models-preset", presets, "--top-k", 7, "--temp", 1.5]
    with serving(None, "-t", 1, *flags) as server:
        prompt = prompt_of(server, "pirate")
        assert 'Talk like a "pirate"; # always.\n  [Arr] über' in prompt
        assert prompt.index("über") < prompt.index("Ahoy: you") < prompt.index("Hello")
        assert chat(server, "captain")["model"] == "pirate"
        pirate, plain = settings_of(server, "pirate"), settings_of(server, "tiny")
        assert (pirate["n_ctx"], plain["n_ctx"]) == (512, 512)
        assert (pirate["params"]["temperature"], plain["params"]["temperature"]) == (0.25, 1.5)
        assert (pirate["params"]["top_k"], plain["params"]["top_k"]) == (7, 3)
        assert pirate["params"]["stop"] == ["[END]", "\n\n"]
        assert "pirate" not in prompt_of(server, "tiny")
        assert server.log().count(" loading ") == 1
        assert loaded(server) == {"pirate", "tiny"}
        assert len(server.call("/api/ps")[1]["models"]) == 1

        assert prompt_of(server, "long") == "<|user|>\nHello<|end|>\n<|assistant|>\n"
        assert settings_of(server, "long")["n_ctx"] == 1024
        assert server.log().count(" loading ") == 2


def test_a_preset_applies_an_adapter_and_a_template_beside_the_file(serving, oracles, tmp_path):
    case = json.loads((ROOT / "tests/data/adapters.json").read_text())[0]
    adapter = write_peft(tmp_path / "adapter", case["config"], case["shapes"])
    shutil.copytree(oracles / "llama", tmp_path / "base")
    template = tmp_path / "bare.jinja"
    template.write_text("{% for m in messages %}{{ m.content }}!{% endfor %}")
    presets = tmp_path / "presets.ini"
    presets.write_text(
        "[*]\nchat-template-file = bare.jinja\n[tuned]\nmodel = base\nlora = adapter\n"
        "[plain]\nmodel = ./base\n[lost]\nhf = org/absent\n"
    )
    with serving(None, "-t", 1, "--models-preset", presets) as server:
        tuned = chat(server, "tuned")["choices"]
        assert prompt_of(server, "tuned") == "Hello!"
        assert tuned != chat(server, "plain")["choices"]
        status, reply = server.call("/api/show", {"model": "lost"})
        assert status == 500 and "`lathe pull` downloads one" in reply["error"]
    flags = ["--lora", adapter, "--chat-template-file", template, "-t", 1]
    with serving(oracles / "llama", *flags) as alone:
        assert chat(alone, "any")["choices"] == tuned


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("temp = 1", 1, "under a model's [NAME]"),
        ("version = 2", 1, "only version 1"),
        ("[a]\n\ntemp 1", 3, "expected KEY = VALUE"),
        ('[a]\nsystem = """x\ny"""\n[A]', 4, "has this name too"),
        ('[a]\nsystem = """x\n', 2, "is not closed"),
        ("[../a]", 1, "a name starts with"),
        ("[*]\nmodel = a", 2, "cannot name one"),
        ("\n[a]\ntemperatur = 1", 2, "temperatur: it is not one of the flags"),
        ("[a]\napi-key = 1", 1, "api-key: it is not one of the flags"),
        ("[a]\ntemp = warm", 1, "--temp: expected a number"),
        ("[a]\nmlock = perhaps", 1, "expected true or false"),
        ("[a]\ncontext-shift = true", 1, "cannot be ignored"),
    ],
)
def test_a_mistake_is_named_with_its_line(run, tmp_path, text, line, words):
    presets = tmp_path / "presets.ini"
    presets.write_text(text)
    error = run("serve", "--port", 0, "--models-preset", presets, status=2).stderr
    assert f"line {line} of {presets}" in error and words in error


def test_the_stored_created_model(serving, folder, hf_home):
    shutil.copytree(STORED / "created", hf_home / "assets/lathe/created-v1")
    (hf_home / "assets/lathe/created-v1/damaged.json").write_text("[")
    with serving(None, "-t", 1, "--models-dir", folder) as server:
        assert "You are Mario." in prompt_of(server, "mario")
        assert settings_of(server, "mario")["params"]["temperature"] == 0.5
        assert server.call("/api/show", {"model": "mario"})[1]["license"] == "MIT"
        assert "damaged.json is left out" in server.log()
