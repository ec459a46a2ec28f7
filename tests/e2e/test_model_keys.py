"""--override-kv, and the defaults that a model's files state."""

import json

import pytest
from e2e.ranks import launch, needs_mpi
from safetensors.numpy import save_file
from test_convert import edit_json, keys_of
from test_models import PROMPT, copy_folder, prompt_logprobs, read_bf16


def scores(serving, model, *flags):
    with serving(model, *flags) as server:
        request = {"prompt": PROMPT, "max_tokens": 0, "echo": True, "logprobs": 0}
        _, reply = server.call("/v1/completions", request)
    return reply["choices"][0]["logprobs"]["token_logprobs"][1:]


def test_an_override_is_as_good_as_an_edit_and_reaches_copies(serving, run, oracles, tmp_path):
    folder = copy_folder(oracles / "qwen2", tmp_path / "model")
    flags = ["--override-kv", "rope_theta=float:50", "--override-kv", "rms_norm_eps=float:0.1"]
    plain = scores(serving, folder, "--quantize", "f32")
    overridden = scores(serving, folder, *flags)
    copied = scores(serving, folder, "--quantize", "f32", *flags)
    assert scores(serving, folder, "--quantize", "f32") == plain != copied

    run("convert", folder, "-o", tmp_path / "out.gguf", "--type", "f32", *flags)
    assert prompt_logprobs(serving, tmp_path / "out.gguf") == copied
    recorded = keys_of(tmp_path / "out.gguf")["lathe.convert.options"]
    assert recorded.endswith('--override-kv "rms_norm_eps=float:0.1,rope_theta=float:50"')

    edit_json(folder / "config.json", rope_theta=50, rms_norm_eps=0.1)
    assert prompt_logprobs(serving, folder) == overridden == pytest.approx(copied, abs=0.02)


def test_an_override_reaches_a_ggufs_tokenizer(serving, oracles):
    def count(value):
        flag = f"--override-kv=tokenizer.ggml.add_bos_token=bool:{value}"
        with serving(oracles / "llama/model.gguf", flag) as server:
            _, reply = server.call("/v1/completions", {"prompt": "Hello", "max_tokens": 1})
        return reply["usage"]["prompt_tokens"]

    assert count("true") == count("false") + 1


@pytest.mark.parametrize(
    ("model", "override", "message"),
    [
        ("llama", "llama.context_length=int:8", "keys of its config.json"),
        ("llama/model.gguf", "qwen2.context_length=int:8", "would have no effect"),
        ("llama/model.gguf", "llama.context_length=8", "expected KEY=TYPE:VALUE"),
    ],
)
def test_a_useless_override_is_refused(run, oracles, model, override, message):
    assert message in run("inspect", oracles / model, "--override-kv", override, status=2).stderr


@needs_mpi
def test_ranks_must_share_their_overrides(lathe, run, oracles):
    command = ["run", oracles / "qwen2", "Hello", "--raw", "-n", 20, "--seed", 1]
    flags = ["--override-kv", "rope_theta=float:50"]
    done = launch("-np", 1, lathe, *command, ":", "-np", 1, lathe, *command, *flags)
    assert done.returncode == 1
    assert "differ in their --override-kv" in done.stderr
    command += [*flags, "--quantize", "f32"]
    assert launch("-np", 2, lathe, *command).stdout == run(*command).stdout


def test_converting_keeps_the_sampling_defaults(run, oracles, tmp_path):
    folder = copy_folder(oracles / "qwen3", tmp_path / "model")
    stated = {"temperature": 0.5, "top_k": 20, "top_p": 0.75, "repetition_penalty": 1.25}
    (folder / "generation_config.json").write_text(json.dumps(stated))
    run("convert", folder, "-o", tmp_path / "out.gguf", "--type", "f16")
    keys = keys_of(tmp_path / "out.gguf")
    names = ["temp", "top_k", "top_p", "penalty_repeat"]
    assert [keys[f"general.sampling.{name}"] for name in names] == list(stated.values())


def test_suppressed_tokens_are_never_sampled(serving, run, oracles, tmp_path):
    def reply(model, **fields):
        request = {"prompt": PROMPT, "max_tokens": 12, "temperature": 0, **fields}
        with serving(model) as server:
            return server.call("/v1/completions", request)[1]["choices"][0]["text"]

    folder = copy_folder(oracles / "qwen3", tmp_path / "model")
    banned = list(range(0, 300, 2))
    expected = reply(folder, logit_bias=[[token, False] for token in banned])
    assert expected != reply(folder)
    stated = {"suppress_tokens": [*banned, 10**6]}
    (folder / "generation_config.json").write_text(json.dumps(stated))
    run("convert", folder, "-o", tmp_path / "out.gguf", "--type", "f32")
    assert reply(folder) == reply(tmp_path / "out.gguf") == expected


def test_a_bare_embedding_model_loads_and_keeps_its_pooling(serving, run, oracles, tmp_path):
    folder = copy_folder(oracles / "qwen3", tmp_path / "model")
    tensors = read_bf16(folder / "model.safetensors")
    bare = {name[6:]: values for name, values in tensors.items() if name.startswith("model.")}
    save_file(bare, folder / "model.safetensors")
    edit_json(folder / "config.json", tie_word_embeddings=False)
    assert "lm_head.weight is missing" in run("inspect", folder, status=1).stderr

    modules = [{"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"}]
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text('{"pooling_mode_lasttoken": true}')
    run("convert", folder, "-o", tmp_path / "out.gguf", "--type", "f32")
    assert keys_of(tmp_path / "out.gguf")["qwen3.pooling_type"] == 3

    def embed(model):
        with serving(model) as server:
            _, reply = server.call(
                "/v1/embeddings", {"input": PROMPT, "pooling": "last", "normalize": False}
            )
        return reply["data"][0]["embedding"]

    assert embed(folder) == embed(tmp_path / "out.gguf") == embed(oracles / "qwen3")
