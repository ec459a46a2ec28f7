"""GLM and other expert models: the files that people have, converting, and weights left mapped."""

import json
import re
import shutil

import gguf
import numpy as np
import pytest
from e2e.oracle_models import assert_close, check_oracle
from safetensors.numpy import save_file
from test_models import PROMPT, copy_folder, prompt_logprobs, read_bf16

FAMILIES = ["glm-dsa", "glm-flash", "qwen3-moe"]
PARTS = "model-{:05}-of-00009.gguf"


def floats(tensor):
    return gguf.dequantize(tensor.data, tensor.tensor_type).reshape(tensor.shape[::-1])


@pytest.fixture
def edited(oracles, tmp_path):
    """A copy of an oracle's GGUF, with some keys replaced or dropped and its tensors changed."""

    def write(family, keys=None, change=lambda tensors: None, name="edited.gguf"):
        reader = gguf.GGUFReader(oracles / family / "model.gguf")
        architecture = reader.fields["general.architecture"].contents()
        writer = gguf.GGUFWriter(tmp_path / name, architecture)
        keys = {f"{architecture}.{key}": value for key, value in (keys or {}).items()}
        for key, field in reader.fields.items():
            if key.startswith((f"{architecture}.", "tokenizer.")) and key not in keys:
                writer.add_key_value(key, field.contents(), field.types[0])
        for key, value in keys.items():
            if value is not None:
                writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
        tensors = {tensor.name: floats(tensor) for tensor in reader.tensors}
        change(tensors)
        for tensor, values in tensors.items():
            writer.add_tensor(tensor, np.ascontiguousarray(values))
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return tmp_path / name

    return write


@pytest.fixture(scope="module")
def expected(serving, oracles):
    return {name: prompt_logprobs(serving, oracles / name / "model.gguf") for name in FAMILIES}


def copy_block(tensors, source, target, part=""):
    for name in [name for name in tensors if name.startswith(f"blk.{source}.{part}")]:
        tensors[name.replace(f"blk.{source}.", f"blk.{target}.")] = tensors[name]


def add_spares(tensors):
    for block in (1, 3):
        copy_block(tensors, 0, block, "indexer.")
    copy_block(tensors, 3, 4)
    tensors["blk.4.nextn.eh_proj.weight"] = np.ones((64, 128), np.float32)


WITH_PREDICTION = {"block_count": 5, "nextn_predict_layers": 1}


@pytest.mark.parametrize(
    "family", [*FAMILIES, "deepseek-v3", "deepseek-v32", "gpt-oss", "gpt-oss-mxfp4", "inkling"]
)
def test_converting_gives_llama_cpps_tensors_and_passes_the_oracle(
    lathe, run, oracles, tmp_path, family
):
    converted = tmp_path / "model.gguf"
    run("convert", oracles / family, "-o", converted, "--type", "bf16")
    ours, theirs = (
        {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}
        for path in (converted, oracles / family / "model.gguf")
    )
    assert ours.keys() == theirs.keys()
    for name, tensor in theirs.items():
        assert ours[name].tensor_type == tensor.tensor_type, name
        np.testing.assert_array_equal(floats(ours[name]), floats(tensor), name)
    check_oracle(lathe, family, "-m", converted)


def test_quantising_keeps_routers_as_floats_and_spare_tensors(run, serving, edited, tmp_path):
    source = edited("glm-dsa", WITH_PREDICTION, add_spares)
    run("convert", source, "-o", tmp_path / "q8.gguf", "--type", "q8_0")
    types = {t.name: t.tensor_type.name for t in gguf.GGUFReader(tmp_path / "q8.gguf").tensors}
    assert types.keys() == {tensor.name for tensor in gguf.GGUFReader(source).tensors}
    assert {types[f"blk.{block}.ffn_gate_inp.weight"] for block in (1, 4)} == {"F32"}
    assert types["blk.1.ffn_up_exps.weight"] == types["blk.1.attn_k_b.weight"] == "Q8_0"
    exact, rounded = (prompt_logprobs(serving, path) for path in (source, tmp_path / "q8.gguf"))
    assert np.median(np.abs(np.subtract(exact, rounded))) < 0.1


@pytest.mark.parametrize("change", [add_spares, lambda tensors: None])
def test_the_prediction_layer_and_spare_indexers_change_nothing(serving, edited, expected, change):
    model = edited("glm-dsa", WITH_PREDICTION, change)
    assert prompt_logprobs(serving, model) == expected["glm-dsa"]


def test_a_folder_may_hold_a_prediction_layer(serving, oracles, tmp_path, expected):
    folder = copy_folder(oracles / "glm-dsa", tmp_path / "model")
    tensors = read_bf16(folder / "model.safetensors")
    tensors["model.layers.4.eh_proj.weight"] = np.ones((64, 128), np.float32)
    save_file(tensors, folder / "model.safetensors")
    config = json.loads((folder / "config.json").read_text()) | {"num_nextn_predict_layers": 1}
    (folder / "config.json").write_text(json.dumps(config))
    assert prompt_logprobs(serving, folder) == expected["glm-dsa"]


@pytest.mark.parametrize(
    ("context", "base", "padding", "indexed"),
    [
        (4096, 1e4, "absent", {0, 2, 3, 7}),
        (4096, 8e6, "copied", {0, 1, 2, 6}),
        (1 << 20, 8e6, "copied", {0, 1, 2, 5}),
        (1 << 20, 1e6, "none", set(range(8))),
        (1 << 20, 8e6, "random", {0, 1, 2, 6}),
    ],
    ids=["faithful", "shortened-5.2", "pruned-5.2", "lengthened-5.1", "padded-5.2"],
)
def test_without_the_key_the_weights_say_which_layers_share(
    serving, edited, context, base, padding, indexed
):
    def deepen(tensors):
        for block in range(4, 8):
            copy_block(tensors, 1 + 2 * (block % 2), block)
        random = np.random.default_rng(1)
        index = {name[6:]: values for name, values in tensors.items() if "0.indexer." in name}
        for block in range(8):
            if block in indexed or padding == "random":
                index = {name: random.permutation(values) for name, values in index.items()}
            for name, values in index.items():
                tensors.pop(f"blk.{block}.{name}", None)
                if block in indexed or padding != "absent":
                    tensors[f"blk.{block}.{name}"] = values

    def logprobs(indexed):
        types = indexed and [block in indexed for block in range(8)]
        keys = {"block_count": 8, "context_length": context, "rope.freq_base": base}
        model = edited("glm-dsa", keys | {"attention.indexer.types": types}, deepen)
        return prompt_logprobs(lambda path: serving(path, "-c", 2048), model)

    assert logprobs(None) == logprobs(indexed) != logprobs(indexed - {2})


def test_early_files_of_deepseek_v3_are_known_by_their_sizes(score, edited):
    def enlarge(tensors):
        random = np.random.default_rng(1)
        tensors["token_embd.weight"] = np.resize(tensors["token_embd.weight"], (129280, 32))
        del tensors["output.weight"]
        for name, values in tensors.items():
            if "_exps" in name:
                tensors[name] = np.resize(values, (256, *values.shape[1:]))
            elif "ffn_gate_inp" in name or "exp_probs_b" in name:
                tensors[name] = random.normal(0, 0.1, (256, *values.shape[1:])).astype(np.float32)

    def scores(groups, used):
        keys = {"expert_group_count": groups, "expert_group_used_count": used}
        keys |= {"vocab_size": 129280, "expert_count": 256, "expert_used_count": 8}
        return score(edited("deepseek-v3", keys, enlarge))

    assert scores(None, None) == scores(8, 4) != scores(1, 1)


def test_kimi_k2_is_deepseek_v3_and_unusual_yarn_survives_converting(score, run, oracles, tmp_path):
    folder, out = copy_folder(oracles / "deepseek-v3", tmp_path / "kimi"), tmp_path / "out.gguf"
    config = json.loads((folder / "config.json").read_text()) | {"model_type": "kimi_k2"}
    (folder / "config.json").write_text(json.dumps(config))
    assert score(folder) == score(oracles / "deepseek-v3")
    config["rope_parameters"] |= {"beta_fast": 1, "mscale": 0.5, "mscale_all_dim": 0.8}
    (folder / "config.json").write_text(json.dumps(config))
    assert "mscale" in run("convert", folder, "-o", out, "--type", "f32", status=1).stderr
    run("convert", folder, "-o", out, "--type", "f32", "--lathe-only")
    assert_close(score(out), score(folder))


def test_older_and_fused_layouts(serving, edited, expected):
    def join(tensors):
        for block in (f"blk.{i}." for i in range(3)):
            keys, values = (tensors.pop(f"{block}attn_{x}_b.weight") for x in "kv")
            both = np.concatenate([keys.transpose(0, 2, 1), values], axis=1)
            tensors[f"{block}attn_kv_b.weight"] = both.reshape(-1, 32)
            if block != "blk.0.":
                halves = [tensors.pop(f"{block}ffn_{x}_exps.weight") for x in ("gate", "up")]
                tensors[f"{block}ffn_gate_up_exps.weight"] = np.concatenate(halves, axis=1)

    keys = {
        "attention.key_length": 32,
        "attention.value_length": 40,
        "attention.key_length_mla": None,
        "attention.value_length_mla": None,
        "expert_gating_func": None,
    }
    assert prompt_logprobs(serving, edited("glm-flash", keys, join)) == expected["glm-flash"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"expert_used_count": 9}, "more than the 8 experts"),
        ({"expert_group_count": 3}, "into equal groups"),
        ({"expert_group_count": 4, "expert_gating_func": 1}, "as in DeepSeek-V2"),
        ({"expert_gating_func": 3}, "1 for softmax or 2 for sigmoid"),
        ({"attention.temperature_scale": 0.1}, "without a temperature"),
        ({"attention.indexer.types": [False, True, True, True]}, "the first attention layer"),
        ({"attention.indexer.types": [True, True, True, True]}, "blk.1.indexer.attn_q_b.weight"),
        ({"attention.kv_lora_rank": 2048}, "1024 at most"),
        ({"nextn_predict_layers": 4}, "leaves no layer"),
    ],
)
def test_settings_that_cannot_run_are_named(run, edited, keys, message):
    assert message in run("run", edited("glm-dsa", keys), "hello", status=1).stderr


@pytest.mark.parametrize("model", ["glm-dsa", "glm-dsa/split/" + PARTS.format(7)])
def test_mapped_weights_give_the_same_bits(serving, oracles, expected, model):
    with serving(oracles / model, "--weights-budget", 0) as server:
        request = {"prompt": PROMPT, "max_tokens": 0, "echo": True, "logprobs": 0}
        _, reply = server.call("/v1/completions", request)
    assert reply["choices"][0]["logprobs"]["token_logprobs"][1:] == expected["glm-dsa"]
    assert re.search(r"resident, .* mapped\), context 2048 .* no GPU", server.log())
    assert re.search(r"\d+ of the 24 experts were used", server.log())


@pytest.mark.parametrize("damage", ["missing", "truncated", "foreign"])
def test_a_bad_part_is_named_before_anything_loads(run, oracles, tmp_path, damage):
    folder = shutil.copytree(oracles / "glm-dsa/split", tmp_path / "split")
    part = folder / PARTS.format(5)
    data = part.read_bytes()
    part.unlink()
    if damage != "missing":
        foreign = (oracles / "llama/model.gguf").read_bytes()
        part.write_bytes(data[:-100] if damage == "truncated" else foreign)
    message = run("serve", "-m", folder / PARTS.format(1), "--port", 0, status=1).stderr
    assert part.name in message
    assert "of weights" not in message


def test_inspect_gives_the_plan_and_a_forecast(run, oracles):
    flags = ["-c", 524288, "--weights-budget", "400K"]
    report = run("inspect", oracles / "glm-dsa/model.gguf", *flags).stdout
    for line in (
        r"context +524288",
        r"placement +.* resident, .* mapped",
        r"cache +768 (B|bytes) a token",
        r"GPU +none is used",
        r"decode +at most [\d.]+ tokens/s: .* a token at .*/s",
        r"prompt +about .* for 10000 tokens",
    ):
        assert re.search(f"^{line}", report, re.MULTILINE), report


def test_bench_says_when_the_cache_is_random(run, oracles):
    flags = ["-m", oracles / "glm-dsa", "-p", 0, "-n", 2, "-d", 5000, "-r", 1, "--random-cache"]
    assert "tg2 @ d5000, random cache" in run("bench", *flags).stdout
