"""gpt-oss: MXFP4 experts in both containers, and its unrounded YaRN."""

import json
import struct

import gguf
import pytest
from e2e.oracle_models import check_oracle
from safetensors import deserialize
from test_experts import edited  # noqa: F401
from test_models import copy_folder

DOWN = "model.layers.0.mlp.experts.down_proj"


def expert_blocks(path):
    tensors = [t for t in gguf.GGUFReader(path).tensors if t.name.endswith("_exps.weight")]
    return {t.name: (t.tensor_type.name, t.data.tobytes()) for t in tensors}


def write_tensors(path, tensors):
    header, data = {}, b""
    for name, tensor in tensors.items():
        offsets = [len(data), len(data) + len(tensor["data"])]
        header[name] = {"dtype": tensor["dtype"], "shape": tensor["shape"], "data_offsets": offsets}
        data += tensor["data"]
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


@pytest.fixture
def folder(oracles, tmp_path):
    return copy_folder(oracles / "gpt-oss-mxfp4", tmp_path / "model")


@pytest.fixture
def tensors(folder):
    return dict(deserialize((folder / "model.safetensors").read_bytes()))


@pytest.mark.parametrize("oracle", ["gpt-oss", "gpt-oss-mxfp4"])
def test_containers_and_placements_give_the_same_bits(score, oracles, oracle):
    folder, file = oracles / oracle, oracles / oracle / "model.gguf"
    assert score(folder) == score(folder, "--weights-budget", 0) == score(file)
    assert score(file, "--weights-budget", 0) == score(file)


@pytest.mark.parametrize("container", ["", "model.gguf"])
def test_quantising_copies_the_experts(run, oracles, tmp_path, container):
    oracle, out = oracles / "gpt-oss-mxfp4", tmp_path / "out.gguf"
    done = run("convert", oracle / container, "-o", out, "--type", "q8_0")
    assert "quantised already" not in done.stderr
    assert expert_blocks(out) == expert_blocks(oracle / "model.gguf")
    assert {kind for kind, _ in expert_blocks(out).values()} == {"MXFP4"}
    biases = [t for t in gguf.GGUFReader(out).tensors if t.name.endswith(".bias")]
    assert {tensor.tensor_type.name for tensor in biases} == {"F32"}


def test_blocks_and_scales_may_lie_in_different_shards(score, folder, tensors):
    expected = score(folder)
    (folder / "model.safetensors").unlink()
    places = {name: f"{name.endswith('_scales')}.safetensors" for name in tensors}
    for shard in set(places.values()):
        write_tensors(folder / shard, {k: v for k, v in tensors.items() if places[k] == shard})
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    assert score(folder) == expected


@pytest.mark.parametrize("damage", ["no scales", "no blocks", "other scales", "stray bytes"])
def test_a_broken_pair_is_named(run, folder, tensors, damage):
    if damage == "other scales":
        tensors[f"{DOWN}_scales"] = tensors[f"{DOWN}_scales".replace("down", "gate_up")]
    elif damage == "stray bytes":
        tensors[f"{DOWN}_zeros"] = tensors[f"{DOWN}_scales"]
    else:
        del tensors[f"{DOWN}_{damage.removeprefix('no ')}"]
    write_tensors(folder / "model.safetensors", tensors)
    message = run("inspect", folder, status=1).stderr
    assert DOWN in message and "matching pair of MXFP4" in message


def test_a_file_that_does_not_say_has_an_unrounded_ramp(score, edited):  # noqa: F811
    def scores(rounds):
        return score(edited("gpt-oss", {"rope.scaling.yarn_truncate": rounds}))

    assert scores(None) == scores(False) != scores(True)


@pytest.mark.usefixtures("emulated_cards")
@pytest.mark.parametrize("streamed", ["20", "10000"])
def test_experts_in_ram_beside_a_card(lathe, streamed):
    check_oracle(lathe, "gpt-oss-mxfp4", "-ngl", "all", "--cpu-moe", "--stream-experts", streamed)
