"""Projectors: against their references through the server, converted, downloaded and refused."""

import base64
import functools
import json
import os
import shutil
import struct

import gguf
import numpy as np
import pytest
from e2e.oracle_models import check_oracle
from mock_hub import MockHub
from PIL import Image
from test_convert import edit_json

NINE_PARTS = "glm-dsa/split/model-00001-of-00009.gguf"
GEMMA4 = ["gemma4-vision", "gemma4-large-vision", "gemma4-unified-vision"]
WITH_LLAMA_CPPS_PROJECTOR = ["qwen35-vision", "gemma3-vision", *GEMMA4, "glm5-next-vision"]
FOLDERS = ["glm5v", "idefics3", "qwen4-moe-vision", *WITH_LLAMA_CPPS_PROJECTOR]


@pytest.fixture
def check(lathe):
    """Runs an oracle's cases with these flags for the server."""
    return functools.partial(check_oracle, lathe)


@pytest.fixture
def convert(run, tmp_path):
    def call(source, *flags, name="mmproj.gguf"):
        done = run("convert", source, "-o", tmp_path / name, "--force", *flags)
        assert done.stdout.endswith(f"{name}\n")
        return tmp_path / name

    return call


@pytest.fixture
def hub(hf_home, monkeypatch):
    with MockHub() as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("HF_HUB_OFFLINE")
        yield server


def read_gguf(path):
    reader = gguf.GGUFReader(path)
    keys = {k: (f.types, f.contents()) for k, f in reader.fields.items() if k.startswith("clip.")}
    return keys, {tensor.name: np.array(tensor.data) for tensor in reader.tensors}


def write_gguf(path, keys, tensors):
    writer = gguf.GGUFWriter(path, "clip")
    for key, (types, value) in keys.items():
        writer.add_key_value(key, value, *types)
    for name, values in tensors.items():
        writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def read_safetensors(path):
    data = path.read_bytes()
    start = 8 + struct.unpack_from("<Q", data)[0]
    header = json.loads(data[8:start])
    del header["__metadata__"]
    return {
        name: (entry["dtype"], entry["shape"], data[start:][slice(*entry["data_offsets"])])
        for name, entry in header.items()
    }


def safetensors(tensors):
    header, data = {}, b""
    for name, (dtype, shape, values) in tensors.items():
        offsets = [len(data), len(data) + len(values)]
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": offsets}
        data += values
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.suffix != ".gguf"}


class TestReferences:
    @pytest.mark.parametrize("oracle", FOLDERS)
    def test_a_folder_needs_no_flag(self, check, oracle):
        check(oracle)

    @pytest.mark.parametrize("label", ["glm5v", "kimik25"])
    def test_a_projector_joins_a_split_text_model(self, check, oracles, label):
        projector = oracles / f"glm5v/mmproj-{label}.gguf"
        check("glm5v", "-m", oracles / NINE_PARTS, "--mmproj", projector)

    @pytest.mark.parametrize("oracle", FOLDERS)
    def test_both_halves_convert(self, check, convert, run, oracles, tmp_path, oracle):
        text = tmp_path / "text.gguf"
        assert "--mmproj" in run("convert", oracles / oracle, "-o", text, "--type", "f32").stderr
        check(oracle, "-m", text, "--mmproj", convert(oracles / oracle, "--mmproj"))

    @pytest.mark.parametrize("oracle", WITH_LLAMA_CPPS_PROJECTOR)
    def test_llama_cpps_files_pass(self, check, oracles, oracle):
        """Two of Gemma 4's also hold an encoder for sound."""
        text = oracles / oracle / "model.gguf"
        model = text if text.exists() else text.parent
        check(oracle, "-m", model, "--mmproj", oracles / oracle / "mmproj.gguf")

    def test_a_default_batch_holds_the_largest_image_that_a_folder_asks_for(
        self, convert, run, oracles, tmp_path
    ):
        folder = shutil.copytree(oracles / "gemma4-unified-vision", tmp_path / "model")
        edit_json(folder / "preprocessor_config.json", max_soft_tokens=1120)
        flags = ["--mmproj", convert(folder, "--mmproj"), "--image", oracles / "glm5v/330x250.png"]
        run("run", folder, "hi", "-n", 1, *flags, errors="replace")
        assert (
            "--batch-size 1102 or more"
            in run("run", folder, "hi", *flags, "-b", 512, status=1).stderr
        )

    def test_small_gemmas_read_an_image_in_any_number_of_passes(self, check):
        check("gemma4-vision", "-b", "16")

    def test_gemmas_vocabulary_may_lack_its_placeholder(self, check, oracles, tmp_path):
        folder = shutil.copytree(oracles / "gemma3-vision", tmp_path / "model")
        for file in folder.glob("tokenizer*.json"):
            file.write_text(file.read_text().replace("<image_soft_token>", "<pad>"))
        check("gemma3-vision", "-m", folder)

    def test_a_quantised_copy_keeps_its_eyes(self, check):
        check("idefics3", "--quantize", "f32")

    def test_older_files_swap_two_names(self, check, convert, oracles, tmp_path):
        keys, tensors = read_gguf(convert(oracles / "idefics3", "--mmproj"))
        swapped = {
            name.replace(*(("up", "down") if "up" in name else ("down", "up"))): values
            for name, values in tensors.items()
        }
        check("idefics3", "--mmproj", write_gguf(tmp_path / "old.gguf", keys, swapped))

    def test_a_tile_may_end_in_pixels_that_no_patch_covers(
        self, serving, convert, oracles, tmp_path
    ):
        """As in SmolVLM 2.2B. The oracle's tile of 32 is the part of a tile of 34 that is seen."""
        pixels = np.random.default_rng(1).integers(256, size=(34, 34, 3), dtype=np.uint8)

        def with_tile(side):
            folder = shutil.copytree(oracles / "idefics3", tmp_path / str(side))
            config = json.loads((folder / "config.json").read_text())
            config["vision_config"]["image_size"] = side
            (folder / "config.json").write_text(json.dumps(config))
            edge = {"longest_edge": side}
            edit_json(folder / "preprocessor_config.json", size=edge, max_image_size=edge)
            return folder

        def answer(side, *model):
            Image.fromarray(pixels[:side, :side]).save(tmp_path / "image.png")
            data = base64.b64encode((tmp_path / "image.png").read_bytes()).decode()
            image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}
            request = {"max_tokens": 3, "temperature": 0, "logprobs": True, "top_logprobs": 5}
            request["messages"] = [{"role": "user", "content": [image]}]
            with serving(*model) as server:
                return server.call("/v1/chat/completions", request)[1]["choices"]

        exact, wider = with_tile(32), with_tile(34)
        projector = convert(wider, "--mmproj", "--type", "f32")
        assert read_gguf(projector)[0]["clip.vision.image_size"][1] == 34
        assert answer(32, exact) == answer(34, wider)
        assert answer(34, wider, "--mmproj", projector) == answer(
            32, exact, "--mmproj", convert(exact, "--mmproj", "--type", "f32", name="exact.gguf")
        )

    def test_text_logits_are_unchanged(self, serving, oracles):
        request = {"prompt": "what is this", "max_tokens": 4, "temperature": 0, "logprobs": 5}
        replies = []
        for flags in ([], ["--mmproj", oracles / "glm5v/mmproj-glm5v.gguf"]):
            with serving(oracles / NINE_PARTS, *flags) as server:
                replies.append(server.call("/v1/completions", request)[1]["choices"])
        assert replies[0] == replies[1]


class TestConvert:
    @pytest.mark.parametrize(
        ("source", "flags", "label"),
        [
            ("", [], "kimik25"),
            ("", ["--projector-type", "GLM5V"], "glm5v"),
            ("mmproj-glm5v.gguf", [], "kimik25"),
        ],
    )
    def test_equals_the_reference_file(self, convert, oracles, source, flags, label):
        keys, tensors = read_gguf(convert(oracles / "glm5v" / source, "--mmproj", *flags))
        wanted_keys, wanted = read_gguf(oracles / f"glm5v/mmproj-{label}.gguf")
        assert keys == wanted_keys
        assert tensors.keys() == wanted.keys()
        for name, values in wanted.items():
            np.testing.assert_array_equal(tensors[name], values, name, strict=True)

    @pytest.mark.parametrize("oracle", WITH_LLAMA_CPPS_PROJECTOR)
    def test_has_all_that_llama_cpp_writes_for_images(self, convert, oracles, oracle):
        def values(path):
            tensors = gguf.GGUFReader(path).tensors
            return {
                one.name: np.nan_to_num(gguf.dequantize(one.data, one.tensor_type))
                for one in tensors
                if not one.name.startswith(("a.", "mm.a."))
            }

        ours = convert(oracles / oracle, "--mmproj", "--type", "f32")
        theirs = oracles / oracle / "mmproj.gguf"
        np.testing.assert_equal(values(ours), values(theirs))
        keys, wanted = read_gguf(ours)[0], read_gguf(theirs)[0]
        keys["clip.vision.projector_type"] = keys["clip.projector_type"]
        wanted = {k: v for k, v in wanted.items() if "audio" not in k and "deepstack" not in k}
        assert {key: keys.get(key) for key in wanted} == wanted

    def test_takes_kimis_names(self, convert, oracles, tmp_path):
        folder = shutil.copytree(oracles / "glm5v", tmp_path / "kimi")
        tensors = {
            name.replace("linear_1", "proj.0").replace("linear_2", "proj.2"): tensor
            for name, tensor in read_safetensors(folder / "model.safetensors").items()
        }
        (folder / "model.safetensors").write_bytes(safetensors(tensors))
        config = folder / "config.json"
        config.write_text(config.read_text().replace('"glm5v"', '"kimi_k25"'))
        wanted = read_gguf(oracles / "glm5v/mmproj-kimik25.gguf")
        np.testing.assert_equal(read_gguf(convert(folder, "--mmproj")), wanted)

    def test_q8_0_keeps_floats_where_it_must(self, convert, run, oracles):
        projector = convert(oracles / "glm5v", "--mmproj", "--type", "q8_0")
        types = {one.name: one.tensor_type.name for one in gguf.GGUFReader(projector).tensors}
        names = ("mm.1", "v.blk.0.ffn_down", "v.patch_embd", "v.position_embd")
        assert [types[f"{name}.weight"] for name in names] == ["Q8_0", "F16", "F32", "F32"]
        flags = ["--mmproj", projector, "--mmproj-int8", "--image", oracles / "glm5v/84x56.png"]
        run("run", oracles / NINE_PARTS, "what is this", "-n", 2, *flags, errors="replace")

    @pytest.mark.parametrize(
        ("source", "flags", "status", "message"),
        [
            ("glm5v", ["--mmproj", "--type", "q4_k_m"], 2, "f16, bf16, f32 or q8_0"),
            ("glm5v", ["--mmproj", "--loops", "2"], 2, "excludes"),
            ("glm5v", ["--projector-type", "glm5v", "--type", "f16"], 2, "requires --mmproj"),
            ("glm5v", [], 2, "--type is required"),
            ("idefics3", ["--mmproj", "--projector-type", "glm5v"], 2, "is idefics3"),
            ("llama", ["--mmproj"], 1, "no vision encoder"),
            ("glm5v/mmproj-glm5v.gguf", ["--type", "f16"], 1, "is a projector"),
        ],
    )
    def test_refuses(self, run, oracles, tmp_path, source, flags, status, message):
        done = run("convert", oracles / source, "-o", tmp_path / "out.gguf", *flags, status=status)
        assert message in done.stderr
        assert os.listdir(tmp_path) == []


class TestHub:
    def test_converting_fetches_only_the_vision_shards(self, hub, convert, run, oracles):
        files = files_of(oracles / "glm5v")
        tensors = read_safetensors(oracles / "glm5v/model.safetensors")
        del files["model.safetensors"]
        packed = {"model.layers.0.mlp.up_proj.weight_scale": ("F8_E4M3", [4], b"1234")}
        shards = {
            "text.safetensors": {"lm_head.weight": ("U8", [2, 2], b"1234")},
            "tower.safetensors": {k: v for k, v in tensors.items() if k.startswith("vision_")},
            "mixed.safetensors": packed | {k: v for k, v in tensors.items() if k.startswith("mm_")},
        }
        index = {"weight_map": {name: file for file, held in shards.items() for name in held}}
        config = json.loads(files["config.json"])
        config["quantization_config"] = {"quant_method": "modelopt", "quant_algo": "NVFP4"}
        files |= {file: safetensors(held) for file, held in shards.items()}
        files["model.safetensors.index.json"] = json.dumps(index).encode()
        files["config.json"] = json.dumps(config).encode()
        files["README.md"] = b"---\nlicense: mit\n---\n"
        hub.publish(files)

        projector = convert("org/repo", "--mmproj")
        wanted = read_gguf(oracles / "glm5v/mmproj-kimik25.gguf")
        np.testing.assert_equal(read_gguf(projector), wanted)
        assert hub.downloads("tower.safetensors") and not hub.downloads("text.safetensors")
        fields = gguf.GGUFReader(projector).fields
        keys = ("general.source.name", "general.source.revision", "general.license")
        assert [fields[key].contents() for key in keys] == ["org/repo", hub.commit, "mit"]

        hub.requests.clear()
        assert convert("org/repo", "--mmproj", name="2.gguf").read_bytes() == projector.read_bytes()
        assert not hub.requests
        assert "NVFP4" in run("run", "org/repo", "hi", status=1).stderr

    def test_a_text_model_is_refused_before_its_weights_come(self, hub, run, oracles, tmp_path):
        hub.publish(files_of(oracles / "llama"))
        done = run("convert", "org/repo", "--mmproj", "-o", tmp_path / "out.gguf", status=1)
        assert "no vision encoder" in done.stderr
        assert not hub.downloads(".safetensors")

    def test_deepstack_is_refused_before_its_weights_come(self, hub, run, oracles):
        files = files_of(oracles / "qwen35-vision")
        config = json.loads(files["config.json"]) | {"model_type": "qwen3_vl"}
        config["vision_config"]["deepstack_visual_indexes"] = [0]
        hub.publish(files | {"config.json": json.dumps(config).encode()})
        done = run("run", oracles / "qwen35-vision", "hi", "--mmproj", "org/repo", status=1)
        assert "Qwen3-VL's deepstack" in done.stderr
        assert not hub.downloads(".safetensors")

    @pytest.mark.parametrize(
        ("oracle", "key", "value"),
        [
            ("gemma4-vision", "num_key_value_heads", 1),
            ("gemma4-vision", "hidden_activation", "silu"),
            ("gemma4-vision", "rope_parameters", {"rope_theta": 10000}),
            ("glm5-next-vision", "hidden_act", "gelu"),
        ],
    )
    def test_a_variant_is_refused_before_its_weights_come(
        self, hub, run, oracles, oracle, key, value
    ):
        files = files_of(oracles / oracle)
        config = json.loads(files["config.json"])
        config["vision_config"][key] = value
        hub.publish(files | {"config.json": json.dumps(config).encode()})
        done = run("run", oracles / oracle, "hi", "--mmproj", "org/repo", status=1)
        assert f"vision_config.{key}" in done.stderr
        assert not hub.downloads(".safetensors")

    def test_a_wrong_pair_is_refused_before_the_model_comes(self, hub, run, oracles):
        hub.publish(files_of(oracles / "qwen3-next"))
        done = run("run", "org/repo", "hi", "--mmproj", oracles / "qwen35-vision", status=1)
        assert "is a qwen3next model" in done.stderr
        assert not hub.downloads(".safetensors")

    def test_a_name_brings_both_halves(self, hub, check, oracles):
        hub.publish(files_of(oracles / "idefics3"))
        check("idefics3", "-m", "org/repo")

    def test_a_gguf_brings_its_projector(self, hub, check, oracles):
        hub.publish(
            {
                "m-BF16.gguf": (oracles / "glm-dsa/model.gguf").read_bytes(),
                "mmproj-m-F16.gguf": (oracles / "glm5v/mmproj-glm5v.gguf").read_bytes(),
                "mmproj-m-Q8_0.gguf": b"not wanted",
            }
        )
        check("glm5v", "-m", "org/repo")
        assert not hub.downloads("Q8_0.gguf")

    def test_a_projector_has_a_name_of_its_own(self, hub, check, oracles):
        hub.publish({"mmproj-f16.gguf": (oracles / "glm5v/mmproj-glm5v.gguf").read_bytes()})
        check("glm5v", "-m", oracles / NINE_PARTS, "--mmproj", "org/repo")

    def test_an_unknown_projector_leaves_a_text_model(self, hub, run, oracles, tmp_path):
        keys = {"clip.projector_type": ([gguf.GGUFValueType.STRING], "pixtral")}
        hub.publish(
            {
                "m-BF16.gguf": (oracles / "llama/model.gguf").read_bytes(),
                "mmproj-F16.gguf": write_gguf(tmp_path / "other.gguf", keys, {}).read_bytes(),
            }
        )
        log = run("run", "org/repo", "hi", "-n", 1, errors="replace").stderr
        assert "take no images" in log and "pixtral" in log


class TestRefusals:
    @pytest.mark.parametrize(
        ("model", "projector", "message"),
        [
            ("idefics3", "glm5v/mmproj-glm5v.gguf", "of width 64, but"),
            ("glm5v", "idefics3", "has width 64"),
            ("qwen35-vision", "gemma3-vision/mmproj.gguf", "a projector for gemma3 models"),
            ("gemma3-vision", "qwen35-vision/mmproj.gguf", "is a gemma3 model"),
            ("gemma3-vision", "gemma4-vision/mmproj.gguf", "a projector for gemma4 models"),
            ("gemma4-vision", "gemma3-vision", "is a gemma4 model"),
            ("qwen35-vision", "gemma4-unified-vision", "a projector for gemma4 models"),
            ("qwen35-vision", "glm5-next-vision/mmproj.gguf", "a projector for glm5-next"),
            ("glm5-next-vision", "glm5v/mmproj-glm5v.gguf", "of width 64, but"),
            ("glm5v", "llama/model.gguf", "no vision encoder"),
            ("glm5v", "absent.gguf", "no such file"),
            ("glm5v/mmproj-glm5v.gguf", "glm5v", "is a projector, not a whole model"),
        ],
    )
    def test_a_wrong_pair(self, run, oracles, model, projector, message):
        done = run("run", oracles / model, "hi", "--mmproj", oracles / projector, status=1)
        assert message in done.stderr

    def test_a_vocabulary_without_delimiters(self, run, oracles, tmp_path):
        folder = shutil.copytree(oracles / "glm5v", tmp_path / "model")
        tokenizer = folder / "tokenizer.json"
        tokenizer.write_text(tokenizer.read_text().replace("<|end_of_image|>", "<|other|>"))
        problem = "lacks the tokens that frame an image"
        assert problem in run("run", folder, "hi", "--mmproj", folder, status=1).stderr
        unasked = run("run", folder, "hi", "-n", 1, errors="replace").stderr
        assert problem in unasked and "takes no images" in unasked

    def test_deepstack_in_a_gguf(self, run, oracles, tmp_path):
        keys, _ = read_gguf(oracles / "qwen35-vision/mmproj.gguf")
        key = "clip.vision.is_deepstack_layers"
        projector = write_gguf(
            tmp_path / "vl.gguf", keys | {key: (keys[key][0], [False, True])}, {}
        )
        done = run("run", oracles / "qwen35-vision", "hi", "--mmproj", projector, status=1)
        assert "Qwen3-VL's deepstack" in done.stderr

    def test_limits_that_cross(self, convert, run, oracles, tmp_path):
        folder = oracles / "gemma4-vision"
        keys, tensors = read_gguf(convert(folder, "--mmproj"))
        tensors["v.blk.1.attn_k.output_min"] = np.float32([9])
        projector = write_gguf(tmp_path / "wrong.gguf", keys, tensors)
        done = run("run", folder, "hi", "--mmproj", projector, status=1)
        assert "v.blk.1.attn_k.output_min is 9" in done.stderr

    def test_a_batch_that_cannot_hold_a_whole_image(self, run, oracles):
        flags = ["--image", oracles / "glm5v/84x56.png", "-b", 35]
        assert (
            "--batch-size 36 or more"
            in run("run", oracles / "gemma3-vision", "hi", *flags, status=1).stderr
        )

    @pytest.mark.parametrize(
        ("key", "value", "dropped", "message"),
        [
            ("projector_type", "glm5v", "mm.input_norm", "tensors of neither MoonViT nor GLM-5.3"),
            ("projector_type", "kimik25", "v.post_ln", "v.post_ln.weight is missing"),
            ("vision.block_count", 1, "-", "v.blk.1.ffn_up.bias has no place"),
            ("vision.attention.head_count", 8, "-", "does not divide into 8 heads"),
            ("vision.patch_size", 0, "-", "must be a whole number"),
            ("vision.projector.scale_factor", 17, "-", "the limit is 16"),
            ("vision.image_std", [0.5, 0.0, 0.5], "-", "must be three numbers"),
        ],
    )
    def test_a_wrong_file(self, run, oracles, tmp_path, key, value, dropped, message):
        keys, tensors = read_gguf(oracles / "glm5v/mmproj-glm5v.gguf")
        keys[f"clip.{key}"] = (keys[f"clip.{key}"][0], value)
        kept = {name: values for name, values in tensors.items() if not name.startswith(dropped)}
        projector = write_gguf(tmp_path / "wrong.gguf", keys, kept)
        assert (
            message in run("run", oracles / "glm5v", "hi", "--mmproj", projector, status=1).stderr
        )
