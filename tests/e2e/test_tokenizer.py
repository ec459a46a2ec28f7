"""lathe's ids against those of the `tokenizers` and `sentencepiece` packages."""

import io
import json

import pytest
import sentencepiece
from tokenizers import AddedToken, processors
from trained_tokenizers import (
    DEEPSEEK_CODER,
    DEEPSEEK_LLM,
    DEEPSEEK_V3,
    FAMILIES,
    GPT4O,
    KIMI,
    LLAMA3,
    SEED,
    SPECIALS,
    TEKKEN,
    byte_level,
    corpus,
    edited,
    folder_of,
    gguf_of,
    ids,
    isolate,
    samples,
    tokenize,
    write_folder,
    write_gguf,
)


@pytest.mark.parametrize("family", FAMILIES)
def test_ids_equal_the_reference_from_both_containers(lathe, tmp_path, family):
    build, keys = FAMILIES[family]
    tokenizer = build()
    tokenizer.add_tokens([AddedToken("</think>", normalized=False)])
    paths = [
        folder_of(tokenizer, tmp_path),
        *([gguf_of(tokenizer, tmp_path, keys)] if keys else []),
    ]
    for text in samples([*SPECIALS, "</think>"]):
        for path in paths:
            assert ids(lathe, path, text, "--no-bos") == tokenizer.encode(text).ids, (path, text)


@pytest.mark.parametrize(
    ("name", "patterns", "ignore_merges"),
    [
        ("pixtral", [TEKKEN], True),
        ("falcon3", [LLAMA3], True),
        ("lfm2", [LLAMA3], True),
        ("glm5", [LLAMA3], True),
        ("chatglm-bpe", [LLAMA3], False),
        ("dbrx", [LLAMA3], False),
        ("gpt-4o", [GPT4O], False),
        ("llama4", [GPT4O], False),
        ("granite-docling", [], False),
        ("seed-coder", [SEED], False),
        ("minicpm5", [r"\p{N}{1,3}", LLAMA3.replace("{1,3}", "+")], True),
        ("deepseek-v3", DEEPSEEK_V3, False),
        ("kimi-k2", [KIMI], True),
        ("deepseek-llm", [*DEEPSEEK_LLM, r"\p{N}"], False),
        ("deepseek-coder", [*DEEPSEEK_CODER, r"\p{N}"], False),
    ],
)
def test_further_names_of_pre_tokenizers(lathe, tmp_path, name, patterns, ignore_merges):
    tokenizer = byte_level(*map(isolate, patterns), ignore_merges=ignore_merges)
    file = gguf_of(tokenizer, tmp_path, {"model": "gpt2", "pre": name})
    text = samples()[-1]
    assert ids(lathe, file, text, "--no-bos") == tokenizer.encode(text).ids


def test_markers_as_text_leave_added_white_space_alone(lathe, tmp_path):
    tokenizer = byte_level()
    tokenizer.add_tokens(["  ", "    "])
    plain = edited(tokenizer, lambda d: d.update(added_tokens=d["added_tokens"][len(SPECIALS) :]))
    tokenizer.add_tokens(["<tool_call>"])
    folder = folder_of(tokenizer, tmp_path)
    for text in samples([*SPECIALS, "<tool_call>"]):
        assert ids(lathe, folder, text, "--no-parse-special") == plain.encode(text).ids, text


def test_merges_as_strings_in_a_file_with_a_bom(lathe, tmp_path):
    tokenizer = byte_level()
    document = json.loads(tokenizer.to_str())
    document["model"]["merges"] = [" ".join(pair) for pair in document["model"]["merges"]]
    data = json.dumps(document, indent=1, sort_keys=True).replace("\n", "\r\n").encode("utf-8-sig")
    text = samples()[-1]
    assert (
        ids(lathe, write_folder(tmp_path, {"tokenizer.json": data}), text)
        == tokenizer.encode(text).ids
    )


def test_ids_equal_sentencepieces(lathe, tmp_path):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(corpus()),
        model_writer=model,
        model_type="bpe",
        vocab_size=1200,
        character_coverage=0.98,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        num_threads=1,
        minloglevel=2,
    )
    reference = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    pieces = range(reference.vocab_size())
    keys = {
        "model": "llama",
        "tokens": [reference.id_to_piece(id) for id in pieces],
        "scores": [reference.get_score(id) for id in pieces],
    }
    files = {"tokenizer.model": model.getvalue(), "added_tokens.json": {"<new>": 1200}}
    for path in (write_folder(tmp_path, files), write_gguf(tmp_path, keys)):
        for text in samples():
            assert ids(lathe, path, text) == reference.encode(text, add_bos=True), (path, text)
    assert ids(lathe, tmp_path, "</s><new>") == [1, 2, 1200]

    write_folder(tmp_path, {"tokenizer.model": model.getvalue()[:5000]})
    assert (
        b"tokenizer.model: not a whole SentencePiece model" in tokenize(lathe, tmp_path, "a").stderr
    )


@pytest.mark.parametrize("name", ["gpt-2", "llama-spm"])
def test_published_vocabularies(lathe, shared, name):
    model = shared / f"tokenizers/ggml-vocab-{name}.gguf"
    texts = model.with_suffix(".gguf.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")
    lines = model.with_suffix(".gguf.out").read_text().splitlines()
    assert len(lines) == 46
    for text, line in zip(texts[:46], lines, strict=True):
        assert ids(lathe, model, text, "--no-bos", "--no-parse-special") == list(
            map(int, line.split())
        )


@pytest.mark.parametrize(
    ("family", "unit"),
    [
        *[("llama3", unit) for unit in ("the", " ", "\n", "你好")],
        ("tekken", "THE"),
        ("smollm", " "),
        ("qwen2", "\u0307\u0323"),
        ("llama2", "the"),
    ],
)
def test_a_megabyte_run(lathe, tmp_path, family, unit):
    """Quadratic time would pass the time-out many times over."""
    tokenizer = FAMILIES[family][0]()
    text = unit * (2**20 // len(unit.encode()))
    assert ids(lathe, folder_of(tokenizer, tmp_path), text) == tokenizer.encode(text).ids


def test_bos_of_the_post_processor_is_added_once(lathe, tmp_path):
    tokenizer = byte_level()
    template = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    folder = folder_of(tokenizer, tmp_path)
    assert ids(lathe, folder, "the") == ids(lathe, folder, "<s>the") == tokenizer.encode("the").ids
    assert ids(lathe, folder, "the", "--no-bos") == tokenizer.encode("the").ids[1:]


def test_a_gguf_without_pre_is_known_by_its_vocabulary(lathe, shared, tmp_path):
    model = shared / "tokenizers/ggml-vocab-gpt-2.gguf"
    unnamed = tmp_path / "unnamed.gguf"
    unnamed.write_bytes(model.read_bytes().replace(b"tokenizer.ggml.pre", b"tokenizer.ggml.xyz"))
    assert ids(lathe, unnamed, samples()[-1]) == ids(lathe, model, samples()[-1])
