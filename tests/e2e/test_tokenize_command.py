"""What `lathe tokenize` takes, prints and refuses."""

import json

import pytest
from tokenizers import Tokenizer
from trained_tokenizers import byte_level, gguf_of, ids, samples, tokenize, write_folder


@pytest.mark.parametrize(
    ("stage", "component", "named"),
    [
        ("model", {"type": "WordLevel", "vocab": {"a": 0}}, "WordLevel"),
        ("model", {"type": "BPE", "end_of_word_suffix": "</w>"}, "end_of_word_suffix"),
        ("normalizer", {"type": "Sequence", "normalizers": [{"type": "NFKC"}]}, "NFKC"),
        ("pre_tokenizer", {"type": "Whitespace"}, "Whitespace"),
        ("pre_tokenizer", {"type": "Split", "behavior": "Removed"}, "Removed"),
        ("post_processor", {"type": "OtherProcessing"}, "OtherProcessing"),
        ("decoder", {"type": "WordPiece"}, "WordPiece"),
    ],
)
def test_unsupported_components_are_refused_by_name(
    lathe, oracles, tmp_path, stage, component, named
):
    document = json.loads((oracles / "llama/tokenizer.json").read_bytes())
    result = tokenize(
        lathe, write_folder(tmp_path, {"tokenizer.json": {**document, stage: component}}), "a"
    )
    assert (result.returncode, result.stdout) == (1, b"")
    for part in ("tokenizer.json: ", named, "not supported"):
        assert part in result.stderr.decode()


def test_a_strange_gguf_without_pre_is_refused_with_the_flag_that_settles_it(lathe, tmp_path):
    tokenizer = byte_level()
    file = gguf_of(tokenizer, tmp_path, {"model": "gpt2"})
    result = tokenize(lathe, file, "a")
    assert (result.returncode, result.stdout) == (1, b"")
    assert b"--override-kv tokenizer.ggml.pre=str:NAME" in result.stderr
    text = samples()[-1]
    named = ids(lathe, file, text, "--override-kv", "tokenizer.ggml.pre=str:gpt-2")
    assert named == tokenizer.encode(text).ids


def test_each_way_to_give_the_text(lathe, oracles, tmp_path):
    model = oracles / "llama/model.gguf"
    expected = Tokenizer.from_file(str(oracles / "llama/tokenizer.json")).encode("[it, is]\n").ids
    (file := tmp_path / "text").write_text("[it, is]\n", "utf-8-sig")
    for result in (
        tokenize(lathe, model, "[it, is]\n"),
        tokenize(lathe, "-m", model, "[it, is]\n"),
        tokenize(lathe, model, "-f", file),
        tokenize(lathe, model, text=b"[it, is]\n"),
    ):
        assert result.stdout.decode() == " ".join(map(str, expected)) + "\n"
    assert tokenize(lathe, model, "", text=b"unread").stdout == b"\n"
    assert tokenize(lathe, model, "a", "-f", file).returncode == 2
    for unreadable in (tmp_path, tmp_path / "absent"):
        result = tokenize(lathe, model, "-f", unreadable)
        assert result.returncode == 1 and bytes(unreadable) in result.stderr


def test_pieces_show_any_bytes_safely(lathe, oracles):
    text = b"<|im_end|> a\n\x1b\xe4"
    lines = tokenize(lathe, oracles / "llama", "--pieces", text=text).stdout.decode().splitlines()
    shown = [line.split(maxsplit=1)[1] for line in lines]
    assert shown == ['"<|im_end|>"', '" a"', r'"\n"', r'"\x1b"', r'"\xe4"']
    tokens = json.loads(tokenize(lathe, oracles / "llama", "--pieces", "--json", text=text).stdout)[
        "tokens"
    ]
    assert [token["id"] for token in tokens] == [int(line.split()[0]) for line in lines]
    assert [token["piece"] for token in tokens] == ["<|im_end|>", " a", "\n", "\x1b", [0xE4]]
