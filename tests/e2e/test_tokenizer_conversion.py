"""A tokenizer gives the same ids from its folder and from the GGUF that `convert` makes of it."""

import json
import shutil
import subprocess

import gguf
import numpy as np
import pytest
from safetensors import deserialize
from safetensors.numpy import save_file
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre
from trained_tokenizers import (
    DEEPSEEK_V3,
    FAMILIES,
    GPT4O,
    SPECIALS,
    byte_level,
    corpus,
    edited,
    ids,
    isolate,
    samples,
)


@pytest.fixture
def converted(lathe, oracles, tmp_path):
    """A model with the tokenizer, as a folder and as the GGUF that `convert` makes of it."""

    def make(tokenizer, settings=None):
        folder = tmp_path / "model"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        size = tokenizer.get_vocab_size()
        tensors = deserialize((oracles / "qwen2/model.safetensors").read_bytes())
        weights = {name: np.ones(tensor["shape"], np.float32) for name, tensor in tensors}
        for name in {"model.embed_tokens.weight", "lm_head.weight"} & weights.keys():
            weights[name] = np.resize(weights[name], (size, weights[name].shape[1]))
        save_file(weights, folder / "model.safetensors")
        config = json.loads((oracles / "qwen2/config.json").read_text())
        config |= {"vocab_size": size, "bos_token_id": 1, "eos_token_id": 2}
        (folder / "config.json").write_text(json.dumps(config))
        (folder / "tokenizer_config.json").write_text(json.dumps(settings or {}))
        tokenizer.save(str(folder / "tokenizer.json"))
        command = [lathe, "convert", folder, "-o", folder / "out.gguf", "--type", "f16"]
        result = subprocess.run(command, capture_output=True, timeout=60, check=False)
        assert result.returncode == 0 and b"warning" not in result.stderr, result.stderr
        return folder, shutil.move(folder / "out.gguf", tmp_path / "out.gguf")

    return make


@pytest.mark.parametrize(
    "family", ["gpt2", "qwen2", "llama2", "metaspace-first", "metaspace-always"]
)
def test_options_of_added_tokens_and_spaces_survive_conversion(lathe, converted, family):
    tokenizer = FAMILIES[family][0]()
    added = [
        AddedToken(f"[{option}{normalized:d}]", normalized=normalized, **{option: True})
        for option in ("lstrip", "rstrip", "single_word", "special")
        for normalized in (True, False)
    ]
    added += [AddedToken(text) for text in ("[special0]the", "[e\u0301 x]", "[a]", "[a][a]")]
    tokenizer.add_tokens(added)
    for path in converted(tokenizer):
        for text in samples([token.content for token in added] + ["[\xe9 x]"]):
            assert ids(lathe, path, text) == tokenizer.encode(text).ids, (path, text)


@pytest.mark.parametrize(
    ("name", "patterns", "ignore_merges"),
    [("gpt-4o", [GPT4O], True), ("deepseek-v3", DEEPSEEK_V3, False)],
)
def test_converting_names_the_pre_tokenizer(lathe, converted, name, patterns, ignore_merges):
    tokenizer = byte_level(*map(isolate, patterns), ignore_merges=ignore_merges)
    _, file = converted(tokenizer)
    fields = gguf.GGUFReader(file).fields
    assert fields["tokenizer.ggml.pre"].contents() == name
    assert ("lathe.tokenizer.ignore_merges" in fields) == ignore_merges
    text = samples()[-1]
    assert ids(lathe, file, text, "--no-bos") == tokenizer.encode(text).ids


def word_piece(oracles, **options):
    tokenizer = Tokenizer(models.WordPiece(unk_token="<unk>"))
    tokenizer.normalizer = normalizers.BertNormalizer(**options)
    tokenizer.pre_tokenizer = pre.BertPreTokenizer()
    trainer = trainers.WordPieceTrainer(
        vocab_size=2000, special_tokens=SPECIALS, show_progress=False
    )
    tokenizer.train_from_iterator([text.replace("▁", "") for text in corpus()], trainer)
    tokenizer.post_processor = processors.BertProcessing(("</s>", 2), ("<s>", 1))
    return tokenizer


def unigram(oracles, steps=(), splitter=None):
    """It has the oracle's compiled rules of normalisation."""
    tokenizer = Tokenizer(models.Unigram())
    rules = Tokenizer.from_file(str(oracles / "xlm-roberta/tokenizer.json")).normalizer[0]
    tokenizer.normalizer = normalizers.Sequence([rules, *steps])
    tokenizer.pre_tokenizer = splitter or pre.Metaspace()
    trainer = trainers.UnigramTrainer(
        vocab_size=1500, special_tokens=SPECIALS, unk_token="<unk>", show_progress=False
    )
    tokenizer.train_from_iterator(corpus()[:200], trainer)
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 1))

    # Scores that sum exactly, so that neither side's rounding breaks a tie.
    def round_scores(document):
        for entry in document["model"]["vocab"]:
            entry[1] = round(entry[1] * 1024) / 1024

    return edited(tokenizer, round_scores)


SPACES = Regex(" {2,}")


@pytest.mark.parametrize(
    ("build", "options"),
    [
        (word_piece, {}),
        (word_piece, {"lowercase": False}),
        (word_piece, {"strip_accents": False, "handle_chinese_chars": False}),
        (unigram, {"splitter": pre.Sequence([pre.WhitespaceSplit(), pre.Metaspace()])}),
        (unigram, {"steps": [normalizers.Replace(SPACES, " ")]}),
        (unigram, {"steps": [normalizers.Strip(left=False), normalizers.Replace(SPACES, "▁")]}),
    ],
)
def test_encoders_ids_equal_the_reference_from_both_containers(
    lathe, converted, oracles, build, options
):
    tokenizer = build(oracles, **options)
    tokenizer.add_tokens(["Straße"])
    paths = converted(tokenizer)
    for text in samples([*SPECIALS[1:], "ＡＢ", "ﬁ\u0301", "i\u0308", "İ", "a" * 101]):
        for path in paths:
            expected = tokenizer.encode(text, add_special_tokens=False).ids
            assert ids(lathe, path, text, "--no-bos") == expected, (path, text)


@pytest.mark.parametrize(
    ("single", "standard_eos"),
    [("$A </s>", 2), (f"<s> $A {SPECIALS[3]}", 3), ("$A <unk> </s>", None)],
)
def test_tokens_after_the_text_are_added_and_converted(lathe, converted, single, standard_eos):
    tokenizer = byte_level()
    specials = [(token, id) for id, token in enumerate(SPECIALS)]
    tokenizer.post_processor = processors.TemplateProcessing(single, special_tokens=specials)
    folder, file = converted(tokenizer)
    for path in (folder, file):
        for text in ("", "the", "the</s>"):
            assert ids(lathe, path, text) == tokenizer.encode(text).ids
        assert (
            ids(lathe, path, "the", "--no-bos")
            == tokenizer.encode("the", add_special_tokens=False).ids
        )
    if standard_eos:  # which other engines can then append too
        fields = gguf.GGUFReader(file).fields
        assert fields["tokenizer.ggml.add_eos_token"].contents()
        assert fields["tokenizer.ggml.eos_token_id"].contents() == standard_eos


def test_add_eos_token_in_the_settings_is_followed(lathe, converted):
    tokenizer = byte_level()
    for path in converted(tokenizer, {"add_eos_token": True, "eos_token": "</s>"}):
        assert ids(lathe, path, "the") == [*tokenizer.encode("the").ids, 2]
