"""`lathe perplexity` on the tiny models."""

import json
import shutil
import subprocess

import gguf
import pytest

TEXT = "".join(f"Line {n} says that {n} times {n} is {n * n}.\n" for n in range(60))

# What llama-perplexity prints for TEXT with -c 128, as (perplexity, error).
LLAMA_CPP = {False: (5156.6627, 369.64751), True: (4759.5104, 339.07519)}


@pytest.fixture
def perplexity(lathe, oracles, tmp_path):
    def run(model, *flags, text=None, status=0):
        path = tmp_path / "text.txt"
        path.write_bytes(TEXT.encode() if text is None else text)
        command = [lathe, "perplexity", "-m", oracles / model, "-f", path, *flags]
        if "-c" not in flags:
            command += ["-c", "128"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stderr
        if status != 0:
            return done.stderr
        return json.loads(done.stdout) if "json" in flags else done.stdout

    return run


@pytest.mark.parametrize("add_bos", [False, True])
def test_agrees_with_llama_cpp(perplexity, oracles, tmp_path, add_bos):
    model = shutil.copy(oracles / "llama/model.gguf", tmp_path)
    field = gguf.GGUFReader(model, "r+").get_field("tokenizer.ggml.add_bos_token")
    field.parts[field.data[0]][0] = add_bos
    result = perplexity(model, "-o", "json")
    figures = (result["perplexity"], result["perplexity_error"])
    assert figures == pytest.approx(LLAMA_CPP[add_bos], rel=1e-3)
    assert result["scored_tokens"] == 63 * result["chunks"]


def test_a_model_does_not_diverge_from_itself(perplexity, oracles):
    flags = ["--base", oracles / "llama", "--base-args", "-b 5 -t 1", "--chunks", "3"]
    result = perplexity("llama", *flags, "-o", "json")
    assert result["chunks"] == 3
    assert (result["kl_mean"], result["kl_p99"], result["top_token_agreement"]) == (0, 0, 1)
    assert "top-token agreement  100.00%" in perplexity("llama", *flags)


@pytest.mark.parametrize("flags", ["-ctk q8_0", "--loops 3", "--exit-threshold 0.5 --exit-skip"])
def test_a_flag_that_changes_answers_is_not_the_bases(perplexity, oracles, flags):
    compare = ["ouro", *flags.split(), "--base", oracles / "ouro", "-o", "json"]
    assert perplexity(*compare)["kl_mean"] > 0
    assert perplexity(*compare, "--base-args", flags)["kl_mean"] == 0


def test_a_base_leaves_each_perplexity_unchanged(perplexity, oracles):
    both = perplexity("qwen2", "--base", oracles / "llama", "-o", "json")
    assert both["perplexity"] == perplexity("qwen2", "-o", "json")["perplexity"]
    assert both["base_perplexity"] == perplexity("llama", "-o", "json")["perplexity"]
    assert both["perplexity_ratio"] == pytest.approx(both["perplexity"] / both["base_perplexity"])
    assert both["kl_p99"] > both["kl_mean"] > 1


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_scores_the_same(perplexity, encoding):
    saved = TEXT.replace("\n", "\r\n").encode(encoding)
    assert perplexity("llama", text=saved) == perplexity("llama")


def test_bad_input_is_explained(perplexity, oracles):
    assert "one chunk takes 128" in perplexity("llama", text=b"short", status=1)
    assert "has 0 tokens" in perplexity("llama", text=b"", status=1)
    assert "line 2: byte 4 is not UTF-8" in perplexity("llama", text=b"a\ncaf\xe9", status=1)
    assert "at least 4" in perplexity("llama", "-c", "0", status=2)
    flags = ["--base", oracles / "llama", "--base-args", "--fast"]
    assert "--base-args: " in perplexity("llama", *flags, status=2)
