"""Each mistake is an exception that names the option, and never a flag."""

import copy
import re

import pytest
from lathe import ChatOptions, EmbedOptions, Error, InvalidError, Model, TooLongError

FLAG = r"(^|[ (])--?[a-z]|/v1/|json_schema"


def message_of(action, kind=InvalidError):
    with pytest.raises(kind) as caught:
        action()
    assert not re.search(FLAG, re.sub("`.*`", "", str(caught.value)))
    return str(caught.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ctx_sise": 8}, "ctx_sise is not an option; did you mean ctx_size?"),
        ({"ctx_size": -4}, "ctx_size: expected a whole number"),
        ({"ctx_size": 1.5}, "ctx_size: expected a whole number"),
        ({"quantize": "q9"}, "quantize: q9 not in"),
        ({"mlock": "yes"}, "mlock must be true or false"),
        ({"lora": "a\0b"}, "lora must not hold a zero byte"),
        ({"lora": ""}, "lora"),
        ({"system": "\ud800"}, "system holds U+D800"),
        ({"threads": object()}, "threads: a object cannot"),
        ({"draft_min": 9, "draft_max": 2}, "draft_min (9) is above draft_max (2)"),
        ({"mmproj": "x", "no_mmproj": True}, "excludes"),
        ({"numa": "isolate"}, "start the program under numactl"),
        ({"hf_token": "secret"}, "set the variable HF_TOKEN"),
        ({"list_devices": True}, "not an option of the library"),
        ({"version": True}, "not an option of the library"),
        ({"help": True}, "help is not an option"),
        ({"port": 80}, "port is not an option"),
        ({"loops": 2}, "loops"),
    ],
)
def test_a_wrong_option_of_the_model(oracles, options, message):
    assert message in message_of(lambda: Model(oracles / "llama", **options))


def test_a_wrong_model(oracles, tmp_path):
    (tmp_path / "bad.gguf").write_bytes(b"GGUF")
    assert "bad.gguf" in message_of(lambda: Model(tmp_path / "bad.gguf"), Error)
    assert "org/repo" in message_of(lambda: Model("org/repo"), Error)
    projector = oracles / "glm5v/mmproj-glm5v.gguf"
    assert "as mmproj" in message_of(lambda: Model(projector), Error)
    for name in ("", "a\0b", None):
        assert "name" in message_of(lambda name=name: Model(name))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.chat("Hi", temprature=0), "did you mean temperature?"),
        (lambda m: m.complete("Hi", tools=[]), "tools is not an option of this method"),
        (lambda m: m.chat("Hi", temperature=-1), "temperature must be"),
        (lambda m: m.chat("Hi", temperature=float("nan")), "temperature: "),
        (lambda m: m.chat("Hi", loops=2), "loops"),
        (lambda m: m.chat("\udc80"), "messages holds U+DC80"),
        (lambda m: m.chat(None), "messages"),
        (lambda m: m.chat({"role": "user", "content": "Hi"}), "messages must be a list"),
        (lambda m: m.chat([{"role": "boss", "content": "Hi"}]), "messages[0].role"),
        (lambda m: m.chat(["a", "b"], stream=True), "stream takes one prompt"),
        (lambda m: m.chat("Hi", schema=int), "schema must be a pydantic class"),
        (lambda m: m.chat("Hi", schema={"type": "whole"}), "schema"),
        (lambda m: m.chat("Hi", images="a.png"), "images must be a list"),
        (lambda m: m.chat("Hi", images=["no.png"]), "images[0] cannot be read"),
        (lambda m: m.chat("Hi", images=["http://127.0.0.1/a.png"]), "images[0] is a URL"),
        (lambda m: m.chat("Hi", images=[b"x"]), "cannot see images"),
        (lambda m: m.complete([["a", "b"]]), "each prompt must be a text"),
        (lambda m: m.complete([10**9]), "prompt[0] must be"),
        (lambda m: m.logprobs([5, -1]), "prompt[1] must be"),
        (lambda m: m.score([5, 6], start=3), "start must be"),
        (lambda m: m.score([[5, 6]], start=[1, 1]), "one for each prompt"),
        (lambda m: m.tokenize(b"Hi"), "text must be a str"),
        (lambda m: m.tokenize("\ud800"), "text holds U+D800"),
        (lambda m: m.detokenize([2**32 + 5]), "tokens[0] must be"),
        (lambda m: m.detokenize("Hi"), "tokens: "),
        (lambda m: m.embed(["a"] * 2050 + [None]), "texts[2050] "),
        (lambda m: m.embed("a", pooling="none"), "hidden_states()"),
        (lambda m: m.hidden_states("a", layer=99), "layer must be"),
        (lambda m: m.rerank("a", "b"), "documents must be a list"),
        (lambda m: m.rerank("a", ["b"]), "was not trained to rank"),
    ],
)
def test_a_wrong_call(llama, call, message):
    assert message in message_of(lambda: call(llama))


def test_a_prompt_that_is_too_long(llama):
    assert "raise ctx_size" in message_of(lambda: llama.complete([5] * 2000), TooLongError)


def test_a_model_of_another_kind(oracles):
    with Model(oracles / "bert") as model:
        assert "use embed(), or a chat model" in message_of(lambda: model.complete("Hi"))


def test_the_engine_reads_every_option_that_the_types_offer(llama):
    switched_on = {"dry_multiplier": 1, "xtc_probability": 0.5, "mirostat": 1, "max_tokens": 1}
    for name in ChatOptions.__optional_keys__:
        options = {**switched_on, name: [[None]]}
        assert name in message_of(lambda options=options: llama.chat("Hi", **options))
    for name in EmbedOptions.__optional_keys__:
        assert name in message_of(lambda name=name: llama.embed("Hi", **{name: [[None]]}))


def test_a_model_is_not_copied(llama):
    with pytest.raises(TypeError, match="open one in each process"):
        copy.copy(llama)
