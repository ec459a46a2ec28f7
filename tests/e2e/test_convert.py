"""`lathe convert`, against the gguf package and the oracles."""

import hashlib
import json
import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import gguf
import numpy as np
import pytest
from conftest import ROOT
from e2e.oracle_models import check_oracle
from safetensors.numpy import load_file, save_file

TYPES = ["f32", "f16", "bf16", "q8_0", "q6_k", "q5_k_m", "q4_k_m", "q4_k_s", "q3_k_m", "q4_0"]
TEXT = "".join(f"Line {i} tells of {i * i} quick brown foxes.\n" for i in range(40))
DOWN = "model.layers.1.mlp.down_proj.weight"
COMMIT = "0123456789abcdef0123456789abcdef01234567"
BENCH = ["-p", 4, "-n", 0, "-r", 1, "-o", "json"]


def make_model(folder, width=256, **settings):
    """A random Llama with the oracles' tokenizer, whose norms make some inputs far larger."""
    folder.mkdir(parents=True)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copyfile(ROOT / "tests/data/oracles/llama" / name, folder / name)
    config = {
        "model_type": "llama",
        "vocab_size": 328,
        "hidden_size": width,
        "intermediate_size": 256,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 64,
        **settings,
    }
    (folder / "config.json").write_text(json.dumps(config))
    random = np.random.default_rng(3)
    shapes = {"model.embed_tokens": (328, width), "model.norm": (width,)}
    if not config.get("tie_word_embeddings"):
        shapes["lm_head"] = (328, width)
    keys = 64 * config["num_key_value_heads"]
    for layer in range(config["num_hidden_layers"]):
        block = {
            "input_layernorm": (width,),
            "post_attention_layernorm": (width,),
            "self_attn.q_proj": (256, width),
            "self_attn.k_proj": (keys, width),
            "self_attn.v_proj": (keys, width),
            "self_attn.o_proj": (width, 256),
            "mlp.gate_proj": (256, width),
            "mlp.up_proj": (256, width),
            "mlp.down_proj": (width, 256),
        }
        shapes |= {f"model.layers.{layer}.{name}": shape for name, shape in block.items()}
    tensors = {}
    for name, shape in shapes.items():
        values = random.standard_normal(shape, dtype=np.float32)
        tensors[f"{name}.weight"] = np.exp(values - 1) if len(shape) == 1 else values / 16
        if config.get("attention_bias") and name[-6:] in ("q_proj", "k_proj", "v_proj"):
            tensors[f"{name}.bias"] = values[:, 0].copy()
    save_file(tensors, folder / "model.safetensors")
    return folder


def set_weight(folder, value):
    tensors = load_file(folder / "model.safetensors")
    tensors[DOWN][200, 7] = value
    save_file(tensors, folder / "model.safetensors")


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def keys_of(path):
    return {name: field.contents() for name, field in gguf.GGUFReader(path).fields.items()}


def tensors_of(*paths):
    return {tensor.name: tensor for path in paths for tensor in gguf.GGUFReader(path).tensors}


def values_of(tensor):
    return gguf.dequantize(tensor.data, tensor.tensor_type)


def contents_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def model(tmp_path):
    return make_model(tmp_path / "tiny")


@pytest.fixture
def text(tmp_path):
    (tmp_path / "text.txt").write_text(TEXT)
    return tmp_path / "text.txt"


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out/model.gguf"


@pytest.fixture
def convert(run, out):
    def call(source, kind, *flags, **options):
        return run("convert", source, "-o", out, "--type", kind, "--force", *flags, **options)

    return call


@pytest.fixture
def divergence(run, text):
    def measure(candidate, base):
        flags = ["-f", text, "-c", 128, "--chunks", 2]
        report = run("perplexity", candidate, "--base", base, *flags).stdout
        return float(report.split("mean KL")[1].split()[0])

    return measure


@pytest.mark.parametrize("family", ["llama", "mistral3", "smollm3", "qwen2", "qwen3"])
def test_an_oracle_passes_as_f16_and_matches_the_reference_gguf(
    lathe, convert, oracles, out, family
):
    convert(oracles / family, "f16")
    check_oracle(lathe, family, "-m", out)

    reference = oracles / family / "model.gguf"
    ours, theirs = tensors_of(out), tensors_of(reference)
    assert ours.keys() == theirs.keys()
    for name, tensor in theirs.items():
        np.testing.assert_allclose(values_of(ours[name]), values_of(tensor), rtol=1e-6, atol=1e-7)
    keys, expected = keys_of(out), keys_of(reference)
    for key in ("ggml.tokens", "ggml.merges", "ggml.pre", "ggml.eos_token_id", "chat_template"):
        assert keys[f"tokenizer.{key}"] == expected[f"tokenizer.{key}"]


@pytest.mark.parametrize("kind", TYPES)
def test_the_gguf_package_reads_each_type_and_threads_change_no_byte(convert, model, out, kind):
    assert convert(model, kind.upper(), "-t", 1).stdout == f"{out}\n"
    first = out.read_bytes()
    convert(model, kind, "-t", 3)
    assert out.read_bytes() == first

    file_type = gguf.LlamaFileType(keys_of(out)["general.file_type"])
    assert file_type.name.split("_", 1)[1] == kind.upper()
    weights = load_file(model / "model.safetensors")["model.layers.0.mlp.up_proj.weight"]
    error = values_of(tensors_of(out)["blk.0.ffn_up.weight"]) - weights
    bits = int(kind[1]) if kind[0] == "q" else 10
    assert error.std() / weights.std() < 1.6 / 2**bits * (2 if kind == "bf16" else 1)


YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32}


@pytest.mark.parametrize(
    "settings",
    [
        {"rope_scaling": {"rope_type": "linear", "factor": 4.0}},
        {"rope_scaling": YARN},
        {"rope_scaling": YARN | {"attention_factor": 1.5, "beta_fast": 4, "beta_slow": 2}},
        {"model_type": "mistral", "sliding_window": 16},
        {"attention_bias": True, "tie_word_embeddings": True, "rope_theta": 500.0},
    ],
    ids=["linear", "yarn", "tuned-yarn", "window", "bias-tied"],
)
def test_settings_survive(convert, divergence, tmp_path, out, settings):
    folder = make_model(tmp_path / "tiny", **settings)
    convert(folder, "f32", "--lathe-only")
    assert divergence(out, folder) < 1e-6


@pytest.mark.parametrize(
    ("oracle", "settings", "named"),
    [
        ("qwen3", {"rope_scaling": YARN | {"beta_fast": 8}}, "rope_scaling.beta_fast"),
        ("qwen3", {"rope_scaling": YARN | {"truncate": False}}, "rope_scaling.truncate"),
        ("gpt-oss", {"swiglu_limit": 5}, "swiglu_limit"),
        ("llama", {"model_type": "mistral", "sliding_window": 16}, "sliding_window"),
        ("gemma3", {"query_pre_attn_scalar": 7}, "query_pre_attn_scalar"),
    ],
)
def test_a_file_that_llama_cpp_would_run_otherwise_needs_a_flag(
    convert, run, oracles, tmp_path, out, oracle, settings, named
):
    folder = shutil.copytree(oracles / oracle, tmp_path / "m", copy_function=shutil.copyfile)
    edit_json(folder / "config.json", **settings)
    message = convert(folder, "f16", status=1).stderr
    assert named in message and "--lathe-only" in message and not out.exists()
    run("bench", folder, "--quantize", "f16", *BENCH)


def test_settings_that_a_gguf_lacks_are_refused(convert, oracles, tmp_path):
    folder = shutil.copytree(oracles / "qwen3", tmp_path / "q", copy_function=shutil.copyfile)
    edit_json(folder / "config.json", use_sliding_window=True, max_window_layers=1)
    assert "cannot express" in convert(folder, "f16", status=1).stderr


def test_the_vocabulary_is_padded_and_templates_and_endings_are_kept(convert, run, model, out):
    templates = [{"name": "default", "template": "a"}, {"name": "tool_use", "template": "b"}]
    edit_json(model / "tokenizer_config.json", chat_template=templates, pad_token="<|user|>")
    edit_json(model / "config.json", eos_token_id=[2, 0, 5])
    convert(model, "f16")
    keys = keys_of(out)
    assert keys["tokenizer.ggml.tokens"][320:] == [f"[PAD{i}]" for i in range(320, 328)]
    assert keys["tokenizer.chat_template"] == "a"
    assert keys["tokenizer.chat_template.tool_use"] == "b"
    ids = [keys[f"tokenizer.ggml.{name}_token_id"] for name in ("eos", "eot", "padding")]
    assert ids == [2, 5, 3]
    sample = "<|im_start|>Café 1234  x\n\n[PAD321]"
    assert run("tokenize", out, sample).stdout == run("tokenize", model, sample).stdout


def test_a_sentencepiece_tokenizer_keeps_its_ids(convert, run, model, out):
    pieces = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    pieces += ["▁", "a", "b", "ab", "▁a", "▁ab"]
    spaces = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
    tokenizer = {
        "added_tokens": [{"id": i, "content": pieces[i], "special": True} for i in range(3)],
        "normalizer": {
            "type": "Sequence",
            "normalizers": [{"type": "Prepend", "prepend": "▁"}, spaces],
        },
        "model": {
            "type": "BPE",
            "byte_fallback": True,
            "unk_token": "<unk>",
            "vocab": {piece: i for i, piece in enumerate(pieces)},
            "merges": ["▁ a", "a b", "▁a b"],
        },
    }
    (model / "tokenizer.json").write_text(json.dumps(tokenizer))
    (model / "tokenizer_config.json").write_text('{"bos_token": "<s>", "add_bos_token": true}')
    convert(model, "f16")
    sample = "ab bab é</s>a"
    assert run("tokenize", out, sample).stdout == run("tokenize", model, sample).stdout
    keys = keys_of(out)
    assert keys["tokenizer.ggml.scores"][262:265] == [-1, 0, -2]
    assert keys["tokenizer.ggml.token_type"][3] == gguf.TokenType.BYTE


def test_fallbacks_are_named(convert, tmp_path, out):
    log = convert(make_model(tmp_path / "narrow", width=96), "q4_k_m").stderr
    assert "Q4_K falls back to Q5_0 where the row length, 96, is not a multiple" in log
    assert "not a multiple of 256: 2 attn_k" in log
    assert tensors_of(out)["output.weight"].tensor_type.name == "Q8_0"


def test_a_column_of_small_weights_is_spared_without_calibration(convert, model, out):
    tensors = load_file(model / "model.safetensors")
    tensors[DOWN][:, 7] /= 10
    save_file(tensors, model / "model.safetensors")
    convert(model, "q4_k_s")
    errors = (values_of(tensors_of(out)["blk.1.ffn_down.weight"]) - tensors[DOWN]).std(axis=0)
    assert errors[7] < 0.6 * np.median(errors)


def test_requantising_warns_and_copies_blocks_of_the_same_type(convert, model, out, tmp_path):
    assert "warning" not in convert(model, "q6_k").stderr
    source = out.rename(tmp_path / "six.gguf")
    assert "quantised already" in convert(source, "q4_k_m").stderr
    heads = [tensors_of(path)["output.weight"].data for path in (source, out)]
    assert np.array_equal(*heads)
    keys = keys_of(out)
    assert (keys["general.source.name"], keys["lathe.convert.source"]) == ("tiny", "six.gguf")


def test_calibration_lowers_the_divergence_on_other_text(convert, divergence, model, out, tmp_path):
    convert(model, "q4_k_m")
    plain = divergence(out, model)
    other = tmp_path / "other.txt"
    other.write_text("".join(f"Who saw {i} lazy dogs? Nobody did!\n" for i in range(20)))
    convert(model, "q4_k_m", "--calibrate", other)
    assert divergence(out, model) < 0.85 * plain


def test_calibration_ignores_threads_a_bom_and_crlf(convert, model, text, out):
    flags = ["--calibrate", text, "--calibrate-chunks", 1]
    convert(model, "q4_0", *flags, "-t", 1)
    first = out.read_bytes()
    text.write_bytes(TEXT.replace("\n", "\r\n").encode("utf-8-sig"))
    convert(model, "q4_0", *flags, "-t", 3)
    assert out.read_bytes() == first
    keys = keys_of(out)
    assert keys["lathe.convert.calibration_sha256"] == hashlib.sha256(TEXT.encode()).hexdigest()
    assert keys["lathe.convert.options"] == "--type q4_0 --calibrate text.txt --calibrate-chunks 1"
    assert os.fsencode(text.parent) not in first


def make_hub_model(hf_home):
    repo = hf_home / "hub/models--org--tiny"
    snapshot = make_model(repo / "snapshots" / COMMIT)
    (snapshot / "README.md").write_bytes(
        b"\xef\xbb\xbf---\r\nlicense: 'mit'\r\n---\r\nlicense_name: x"
    )
    (repo / "refs").mkdir()
    (repo / "refs/main").write_text(COMMIT)
    return "org/tiny"


def test_a_hub_model_records_its_origin(convert, hf_home, out):
    hub_model = make_hub_model(hf_home)
    convert(hub_model, "q8_0")
    keys = keys_of(out)
    assert (keys["general.source.name"], keys["general.source.revision"]) == (hub_model, COMMIT)
    assert (keys["general.name"], keys["general.license"]) == ("tiny", "mit")
    assert "general.license.name" not in keys


def test_parts_keep_to_their_size_and_merge_back(convert, model, out, tmp_path):
    convert(model, "q8_0")
    whole = out.rename(tmp_path / "whole.gguf")
    listed = convert(whole, "q8_0", "--split-max-size", "0.2M").stdout.split()
    parts = sorted(out.parent.iterdir())
    assert list(map(str, parts)) == listed
    assert parts[0].name == f"model-00001-of-{len(parts):05}.gguf"
    assert all(50_000 < part.stat().st_size <= 200_000 for part in parts)
    assert (
        "the source itself"
        in convert(parts[0], "q8_0", "--split-max-size", "0.2M", status=2).stderr
    )

    convert(parts[0], "q8_0")
    assert "split.count" not in keys_of(out)
    merged = tensors_of(out)
    assert all(np.array_equal(merged[name].data, t.data) for name, t in tensors_of(whole).items())
    parts[2].unlink()
    assert f"{parts[2].name} is missing" in convert(parts[0], "q4_0", status=1).stderr


@pytest.fixture(params=[[], ["--split-max-size", "300K"]], ids=["whole", "split"])
def over_old_output(request, convert, model, out):
    """Flags for a conversion that must fail and leave an earlier one's files as they were."""
    convert(model, "q8_0", *request.param)
    for path in out.parent.iterdir():
        path.write_text("precious")
    before = contents_of(out.parent)
    yield request.param
    assert contents_of(out.parent) == before


@pytest.mark.parametrize(
    ("value", "cause"),
    [(np.nan, "NaN"), (-np.inf, "infinity"), (1e5, "100000, which is too large")],
)
def test_a_bad_weight_is_named(convert, model, over_old_output, value, cause):
    set_weight(model, value)
    assert f"{DOWN} holds {cause}" in convert(model, "q8_0", *over_old_output, status=1).stderr


def test_a_bad_weight_is_named_before_calibration(convert, model, text):
    set_weight(model, np.nan)
    assert f"{DOWN} holds NaN" in convert(model, "q8_0", "--calibrate", text, status=1).stderr


def test_a_failed_write_harms_nothing(convert, model, over_old_output):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000))

    done = convert(model, "q8_0", *over_old_output, status=1, preexec_fn=limit_files)
    assert "cannot write" in done.stderr


def test_an_interrupt_harms_nothing(lathe, model, out, text, over_old_output):
    text.write_text(TEXT * 100)
    # A shell starts its background jobs with SIGINT ignored.
    command = [
        "env",
        "--default-signal=INT",
        lathe,
        "convert",
        model,
        "-o",
        out,
        "--type",
        "q8_0",
        "--calibrate",
        text,
        "--force",
    ]
    with subprocess.Popen(
        command + over_old_output,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        # The model is loaded for calibration once all parts are open.
        assert any("of weights" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert "interrupted" in process.stderr.read()
    assert process.returncode == -signal.SIGINT


def test_a_source_that_changes_meanwhile_gives_no_output(lathe, model, out, text):
    text.write_text(TEXT * 4)
    command = [lathe, "convert", model, "-o", out, "--type", "q8_0", "--calibrate", text]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert any("of weights" in line for line in process.stderr)
        with (model / "model.safetensors").open("r+b") as file:
            file.seek(-4, os.SEEK_END)
            file.write(bytes(4))
        assert "model.safetensors" in process.stderr.read()
    assert process.returncode == 1 and not contents_of(out.parent)


def test_a_missing_shard_is_named(convert, model, out):
    names = load_file(model / "model.safetensors")
    (model / "model.safetensors").rename(model / "one.safetensors")
    index = {"weight_map": dict.fromkeys(names, "one.safetensors") | {DOWN: "two.safetensors"}}
    (model / "model.safetensors.index.json").write_text(json.dumps(index))
    assert "two.safetensors" in convert(model, "f16", status=1).stderr
    assert not contents_of(out.parent)


@pytest.mark.parametrize(
    ("oracle", "flags"),
    [("llama", []), ("llama", ["--split-max-size", "100K"]), ("idefics3", ["--mmproj"])],
)
def test_an_output_is_replaced_only_when_forced(run, oracles, out, oracle, flags):
    command = ["convert", oracles / oracle, "-o", out, "--type", "f16", *flags]
    *others, last = map(Path, run(*command).stdout.splitlines())
    for path in others:
        path.unlink()
    last.write_text("precious")
    assert "--force" in run(*command, status=2).stderr
    assert contents_of(out.parent) == {last.name: b"precious"}
    run(*command, "--force")
    assert last.read_bytes().startswith(b"GGUF")


@pytest.mark.parametrize(
    ("private", "mode"),
    [
        (None, 0o644),
        ("model.safetensors", 0o600),
        ("tokenizer_config.json", 0o600),
        (".", 0o600),
        ("../format.jinja", 0o600),
    ],
)
def test_an_output_is_as_private_as_its_sources(convert, model, out, private, mode):
    template = model.parent / "format.jinja"
    template.write_text("{{ messages }}")
    for path in (template, model, *model.iterdir()):
        path.chmod(0o755)
    if private:
        (model / private).chmod(0o750)
    out.touch()
    out.chmod(0o644)
    convert(model, "f16", "--chat-template-file", template, umask=0o022)
    assert out.stat().st_mode & 0o777 == mode


def test_a_projector_and_a_cached_copy_are_private_too(convert, run, oracles, out, hf_home):
    folder = shutil.copytree(oracles / "idefics3", out.parent / "model")
    out.parent.chmod(0o700)
    run("bench", folder, "--quantize", "f16", *BENCH, umask=0o022)
    assert [path.parent.stat().st_mode & 0o777 for path in cached_files(hf_home)] == [0o700]
    (folder / "model.safetensors").chmod(0o600)
    convert(folder, "f16", "--mmproj", umask=0o022)
    assert out.stat().st_mode & 0o777 == 0o600


def test_the_source_is_never_replaced(convert, model, out, tmp_path):
    convert(model, "f16")
    before = contents_of(out.parent)
    (tmp_path / "link.gguf").symlink_to(out)
    for source in (out, tmp_path / "link.gguf"):
        assert "the source itself" in convert(source, "q4_0", status=2).stderr
    assert contents_of(out.parent) == before


def test_wrong_usage_is_explained(convert, run, model, text, out):
    assert "q4_k_m" in convert(model, "q9", status=2).stderr
    assert "no effect" in convert(model, "f16", "--calibrate", text, status=2).stderr
    for size in ("4", "-1G", "big", "1e99G", "4X", "nan"):
        assert "500M" in convert(model, "f16", f"--split-max-size={size}", status=2).stderr
    assert ".gguf" in run("convert", model, "-o", text, "--type", "f16", status=2).stderr
    text.write_text("Too short.")
    assert "at least 128" in convert(model, "q4_0", "--calibrate", text, status=1).stderr
    assert not contents_of(out.parent)


def cached_files(hf_home):
    return list(hf_home.glob("assets/**/*.gguf"))
