"""`lathe tokenize` against the `tokenizers` and `sentencepiece` packages."""

import io
import json
import random
import shutil
import subprocess

import gguf
import numpy as np
import pytest
import sentencepiece
from safetensors import deserialize
from safetensors.numpy import save_file
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre

LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
TEKKEN = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+"
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
GPT4O = TEKKEN.replace(r"]+|[^\r", rf"]+{CONTRACTIONS}|[^\r").replace(
    r"]*|\p{N}|", rf"]*{CONTRACTIONS}|\p{{N}}{{1,3}}|"
)
QWEN35 = (
    LLAMA3.replace("{1,3}", "")
    .replace(r"\p{L}+", r"[\p{L}\p{M}]+")
    .replace(r"[^\s\p{L}", r"[^\s\p{L}\p{M}")
)
SEED = LLAMA3.replace("{1,3}", "").replace(r"\p{N}]+[\r\n]*", r"\p{N}\r\n]+")
DEEPSEEK_CODER = [
    "[\r\n]",
    r"\s?\p{L}+",
    r"\s?\p{P}+",
    "[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+",
]
DEEPSEEK_LLM = [
    "[\r\n]",
    r"\s?[\p{Lu}\p{Ll}\p{Lt}]+",  # its own list of letters agrees on those that the samples have
    "\\s?[!-/:-~\uff01-\uff0f\uff1a-\uff5e\u2018-\u201f\u3000-\u3002]+",
    r"\s+$",
    DEEPSEEK_CODER[-1],
]
DEEPSEEK_V3 = [
    r"\p{N}{1,3}",
    "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
    (
        "[!\"#$%&'()*+,\\-./:;<=>?@\\[\\\\\\]^_`{|}~][A-Za-z]+"
        "|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*"
        "|\\s*[\r\n]+|\\s+(?!\\S)|\\s+"
    ),
]
KIMI = r"[\p{Han}]+|" + GPT4O.replace(r"\p{M}]", r"\p{M}&&[^\p{Han}]]").replace("/", "")
SPECIALS = ["<unk>", "<s>", "</s>", "<｜end▁of▁sentence｜>"]
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
WORDS = """
    the The THE theTheme a an in is I Việt naïve Straße ǅ привет 你好 世界 ひらがな 한국어
    مرحبا हिन्दी ไทย 🙂 's 'S 'ſ 'll 'RE 1 23 4567 ² ½ ٣ Ⅷ . ,, ?! / // _ < > ▁ Ġ
"""
FRAGMENTS = [
    *WORDS.split(),
    *[" "] * 12,
    *["  ", "    ", "\n", "\n\n", "\r\n", "\t", "\v", "\0", "\x04", "\x1c", "\x85", "\xa0"],
    *["\u180e", "\u2003", "\u2028", "\u200b", "\u3000", "\ufeff", "\ufffd"],
    *["e\u0301", "\u0323", "\u0307", "\u212b", "\u0958", "\u1100\u1161", "\u11a8", "\u11a7"],
]
# Blocks that are the same in every Unicode version that either side may have.
BLOCKS = [(0, 0x52F), (0x1E00, 0x206F), (0x3041, 0x30FF), (0x4E00, 0x9FA5), (0x1F600, 0x1F64F)]


def random_text(rng, length, extras=()):
    def fragment():
        if rng.random() < 0.1:
            return chr(rng.randint(*rng.choice(BLOCKS)))
        return rng.choice(extras if extras and rng.random() < 0.15 else FRAGMENTS)

    return "".join(fragment() for _ in range(length))


def samples(extras=()):
    rng = random.Random(1)
    lengths = [0, *[3] * 8, 3000]
    edges = [" a", "a ", *(f"{x}a {x} a{x}" for x in extras[:2])]
    return edges + [random_text(rng, length, extras) for length in lengths]


def corpus():
    rng = random.Random(0)
    return [random_text(rng, 30) for _ in range(500)]


def edited(tokenizer, edit):
    document = json.loads(tokenizer.to_str())
    edit(document)
    return Tokenizer.from_str(json.dumps(document))


def train(splitter, missing=None):
    """Learns merges across word boundaries too, so that a wrong split changes the ids."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = splitter
    byte_level = isinstance(splitter, pre.ByteLevel)
    alphabet = [c for c in pre.ByteLevel.alphabet() if c != missing] if byte_level else []
    trainer = trainers.BpeTrainer(
        vocab_size=1500,
        special_tokens=SPECIALS if byte_level else SPECIALS + BYTES,
        initial_alphabet=alphabet,
        limit_alphabet=len(alphabet) or 150,
        show_progress=False,
    )
    tokenizer.train_from_iterator(corpus(), trainer)
    return edited(tokenizer, lambda d: d.update(added_tokens=d["added_tokens"][: len(SPECIALS)]))


def byte_level(*steps, nfc=False, ignore_merges=False, missing=None):
    tokenizer = train(pre.ByteLevel(add_prefix_space=False, use_regex=False), missing)
    use_regex = not any(isinstance(step, pre.Split) for step in steps)
    last = pre.ByteLevel(add_prefix_space=False, use_regex=use_regex)
    tokenizer.pre_tokenizer = pre.Sequence([*steps, last])
    if nfc:
        tokenizer.normalizer = normalizers.NFC()
    if ignore_merges:  # leaves tokens that only a whole word can reach
        merges = json.loads(tokenizer.to_str())["model"]["merges"][::2]
        return edited(tokenizer, lambda d: d["model"].update(ignore_merges=True, merges=merges))
    return tokenizer


def metaspace(scheme, split=False):
    tokenizer = train(pre.Metaspace(split=False))
    tokenizer.pre_tokenizer = pre.Metaspace(prepend_scheme=scheme, split=split)
    options = {"byte_fallback": True, "fuse_unk": True, "unk_token": "<unk>"}
    return edited(tokenizer, lambda d: d["model"].update(options))


def legacy():
    tokenizer = edited(metaspace("never"), lambda d: d.update(pre_tokenizer=None))
    steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    tokenizer.normalizer = normalizers.Sequence(steps)
    return tokenizer


def isolate(pattern):
    return pre.Split(Regex(pattern), "isolated")


# How to build each family, and its GGUF keys if GGUF can describe it.
FAMILIES = {
    "gpt2": (byte_level, {"model": "gpt2", "pre": "gpt-2"}),
    "llama3": (
        lambda: byte_level(isolate(LLAMA3), ignore_merges=True),
        {"model": "gpt2", "pre": "llama-bpe"},
    ),
    "tekken": (
        lambda: byte_level(isolate(TEKKEN), ignore_merges=True),
        {"model": "gpt2", "pre": "tekken"},
    ),
    "qwen2": (
        lambda: byte_level(isolate(LLAMA3.replace("{1,3}", "")), nfc=True),
        {"model": "gpt2", "pre": "qwen2"},
    ),
    "qwen35": (
        lambda: byte_level(isolate(QWEN35), nfc=True),
        {"model": "gpt2", "pre": "qwen35"},
    ),
    "smollm": (
        lambda: byte_level(pre.Digits(individual_digits=True), missing="Ą"),
        {"model": "gpt2", "pre": "smollm"},
    ),
    "llama2": (legacy, {"model": "llama"}),
    "metaspace-never": (lambda: metaspace("never"), {"model": "llama", "add_space_prefix": False}),
    "metaspace-first": (lambda: metaspace("first"), None),
    "metaspace-always": (lambda: metaspace("always"), None),
    "metaspace-split": (lambda: metaspace("always", split=True), None),
}


def write_folder(path, files):
    (path / "config.json").write_text('{"model_type": "llama"}')
    save_file({"weight": np.zeros(1, np.float32)}, path / "model.safetensors")
    for name, data in files.items():
        (path / name).write_bytes(data if isinstance(data, bytes) else json.dumps(data).encode())
    return path


def folder_of(tokenizer, path):
    return write_folder(path, {"tokenizer.json": tokenizer.to_str().encode()})


def write_gguf(path, keys):
    writer = gguf.GGUFWriter(path / "vocab.gguf", "llama")
    for key, value in keys.items():
        writer.add_key_value(f"tokenizer.ggml.{key}", value, gguf.GGUFValueType.get_type(value))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path / "vocab.gguf"


def gguf_of(tokenizer, path, keys):
    tokens = [tokenizer.id_to_token(id) for id in range(tokenizer.get_vocab_size())]
    types = [6 if token in BYTES else 1 for token in tokens]
    for id, added in tokenizer.get_added_tokens_decoder().items():
        types[id] = 3 if added.special else 4
    merges = [" ".join(pair) for pair in json.loads(tokenizer.to_str())["model"]["merges"]]
    return write_gguf(path, {**keys, "tokens": tokens, "token_type": types, "merges": merges})


@pytest.fixture(scope="module")
def run(lathe):
    def call(*arguments, text=b""):
        command = [lathe, "tokenize", *arguments]
        return subprocess.run(command, input=text, capture_output=True, timeout=60, check=False)

    return call


@pytest.fixture(scope="module")
def ids(run):
    def call(model, text, *flags):
        result = run(model, *flags, text=text.encode())
        assert result.returncode == 0, result.stderr
        return [int(id) for id in result.stdout.split()]

    return call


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


@pytest.mark.parametrize("family", FAMILIES)
def test_ids_equal_the_reference_from_both_containers(ids, tmp_path, family):
    build, keys = FAMILIES[family]
    tokenizer = build()
    tokenizer.add_tokens([AddedToken("</think>", normalized=False)])
    paths = [
        folder_of(tokenizer, tmp_path),
        *([gguf_of(tokenizer, tmp_path, keys)] if keys else []),
    ]
    for text in samples([*SPECIALS, "</think>"]):
        for path in paths:
            assert ids(path, text, "--no-bos") == tokenizer.encode(text).ids, (path, text)


@pytest.mark.parametrize(
    "family", ["gpt2", "qwen2", "llama2", "metaspace-first", "metaspace-always"]
)
def test_options_of_added_tokens_and_spaces_survive_conversion(ids, converted, family):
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
            assert ids(path, text) == tokenizer.encode(text).ids, (path, text)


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
def test_further_names_of_pre_tokenizers(ids, tmp_path, name, patterns, ignore_merges):
    tokenizer = byte_level(*map(isolate, patterns), ignore_merges=ignore_merges)
    file = gguf_of(tokenizer, tmp_path, {"model": "gpt2", "pre": name})
    text = samples()[-1]
    assert ids(file, text, "--no-bos") == tokenizer.encode(text).ids


@pytest.mark.parametrize(
    ("name", "patterns", "ignore_merges"),
    [("gpt-4o", [GPT4O], True), ("deepseek-v3", DEEPSEEK_V3, False)],
)
def test_converting_names_the_pre_tokenizer(ids, converted, name, patterns, ignore_merges):
    tokenizer = byte_level(*map(isolate, patterns), ignore_merges=ignore_merges)
    _, file = converted(tokenizer)
    fields = gguf.GGUFReader(file).fields
    assert fields["tokenizer.ggml.pre"].contents() == name
    assert ("lathe.tokenizer.ignore_merges" in fields) == ignore_merges
    text = samples()[-1]
    assert ids(file, text, "--no-bos") == tokenizer.encode(text).ids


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
    ids, converted, oracles, build, options
):
    tokenizer = build(oracles, **options)
    tokenizer.add_tokens(["Straße"])
    paths = converted(tokenizer)
    for text in samples([*SPECIALS[1:], "ＡＢ", "ﬁ\u0301", "i\u0308", "İ", "a" * 101]):
        for path in paths:
            expected = tokenizer.encode(text, add_special_tokens=False).ids
            assert ids(path, text, "--no-bos") == expected, (path, text)


def test_markers_as_text_leave_added_white_space_alone(ids, tmp_path):
    tokenizer = byte_level()
    tokenizer.add_tokens(["  ", "    "])
    plain = edited(tokenizer, lambda d: d.update(added_tokens=d["added_tokens"][len(SPECIALS) :]))
    tokenizer.add_tokens(["<tool_call>"])
    folder = folder_of(tokenizer, tmp_path)
    for text in samples([*SPECIALS, "<tool_call>"]):
        assert ids(folder, text, "--no-parse-special") == plain.encode(text).ids, text


def test_merges_as_strings_in_a_file_with_a_bom(ids, tmp_path):
    tokenizer = byte_level()
    document = json.loads(tokenizer.to_str())
    document["model"]["merges"] = [" ".join(pair) for pair in document["model"]["merges"]]
    data = json.dumps(document, indent=1, sort_keys=True).replace("\n", "\r\n").encode("utf-8-sig")
    text = samples()[-1]
    assert ids(write_folder(tmp_path, {"tokenizer.json": data}), text) == tokenizer.encode(text).ids


def test_ids_equal_sentencepieces(run, ids, tmp_path):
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
            assert ids(path, text) == reference.encode(text, add_bos=True), (path, text)
    assert ids(tmp_path, "</s><new>") == [1, 2, 1200]

    write_folder(tmp_path, {"tokenizer.model": model.getvalue()[:5000]})
    assert b"tokenizer.model: not a whole SentencePiece model" in run(tmp_path, "a").stderr


@pytest.mark.parametrize("name", ["gpt-2", "llama-spm"])
def test_published_vocabularies(ids, shared, name):
    model = shared / f"tokenizers/ggml-vocab-{name}.gguf"
    texts = model.with_suffix(".gguf.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")
    lines = model.with_suffix(".gguf.out").read_text().splitlines()
    assert len(lines) == 46
    for text, line in zip(texts[:46], lines, strict=True):
        assert ids(model, text, "--no-bos", "--no-parse-special") == list(map(int, line.split()))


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
def test_a_megabyte_run(ids, tmp_path, family, unit):
    """Quadratic time would pass the time-out many times over."""
    tokenizer = FAMILIES[family][0]()
    text = unit * (2**20 // len(unit.encode()))
    assert ids(folder_of(tokenizer, tmp_path), text) == tokenizer.encode(text).ids


def test_bos_of_the_post_processor_is_added_once(ids, tmp_path):
    tokenizer = byte_level()
    template = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    folder = folder_of(tokenizer, tmp_path)
    assert ids(folder, "the") == ids(folder, "<s>the") == tokenizer.encode("the").ids
    assert ids(folder, "the", "--no-bos") == tokenizer.encode("the").ids[1:]


@pytest.mark.parametrize(
    ("single", "standard_eos"),
    [("$A </s>", 2), (f"<s> $A {SPECIALS[3]}", 3), ("$A <unk> </s>", None)],
)
def test_tokens_after_the_text_are_added_and_converted(ids, converted, single, standard_eos):
    tokenizer = byte_level()
    specials = [(token, id) for id, token in enumerate(SPECIALS)]
    tokenizer.post_processor = processors.TemplateProcessing(single, special_tokens=specials)
    folder, file = converted(tokenizer)
    for path in (folder, file):
        for text in ("", "the", "the</s>"):
            assert ids(path, text) == tokenizer.encode(text).ids
        assert ids(path, "the", "--no-bos") == tokenizer.encode("the", add_special_tokens=False).ids
    if standard_eos:  # which other engines can then append too
        fields = gguf.GGUFReader(file).fields
        assert fields["tokenizer.ggml.add_eos_token"].contents()
        assert fields["tokenizer.ggml.eos_token_id"].contents() == standard_eos


def test_add_eos_token_in_the_settings_is_followed(ids, converted):
    tokenizer = byte_level()
    for path in converted(tokenizer, {"add_eos_token": True, "eos_token": "</s>"}):
        assert ids(path, "the") == [*tokenizer.encode("the").ids, 2]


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
    run, oracles, tmp_path, stage, component, named
):
    document = json.loads((oracles / "llama/tokenizer.json").read_bytes())
    result = run(write_folder(tmp_path, {"tokenizer.json": {**document, stage: component}}), "a")
    assert (result.returncode, result.stdout) == (1, b"")
    for part in ("tokenizer.json: ", named, "not supported"):
        assert part in result.stderr.decode()


def test_a_gguf_without_pre_is_known_by_its_vocabulary(ids, shared, tmp_path):
    model = shared / "tokenizers/ggml-vocab-gpt-2.gguf"
    unnamed = tmp_path / "unnamed.gguf"
    unnamed.write_bytes(model.read_bytes().replace(b"tokenizer.ggml.pre", b"tokenizer.ggml.xyz"))
    assert ids(unnamed, samples()[-1]) == ids(model, samples()[-1])


def test_a_strange_gguf_without_pre_is_refused_with_the_flag_that_settles_it(run, ids, tmp_path):
    tokenizer = byte_level()
    file = gguf_of(tokenizer, tmp_path, {"model": "gpt2"})
    result = run(file, "a")
    assert (result.returncode, result.stdout) == (1, b"")
    assert b"--override-kv tokenizer.ggml.pre=str:NAME" in result.stderr
    text = samples()[-1]
    named = ids(file, text, "--override-kv", "tokenizer.ggml.pre=str:gpt-2")
    assert named == tokenizer.encode(text).ids


def test_each_way_to_give_the_text(run, oracles, tmp_path):
    model = oracles / "llama/model.gguf"
    expected = Tokenizer.from_file(str(oracles / "llama/tokenizer.json")).encode("[it, is]\n").ids
    (file := tmp_path / "text").write_text("[it, is]\n", "utf-8-sig")
    for result in (
        run(model, "[it, is]\n"),
        run("-m", model, "[it, is]\n"),
        run(model, "-f", file),
        run(model, text=b"[it, is]\n"),
    ):
        assert result.stdout.decode() == " ".join(map(str, expected)) + "\n"
    assert run(model, "", text=b"unread").stdout == b"\n"
    assert run(model, "a", "-f", file).returncode == 2
    for unreadable in (tmp_path, tmp_path / "absent"):
        result = run(model, "-f", unreadable)
        assert result.returncode == 1 and bytes(unreadable) in result.stderr


def test_pieces_show_any_bytes_safely(run, oracles):
    text = b"<|im_end|> a\n\x1b\xe4"
    lines = run(oracles / "llama", "--pieces", text=text).stdout.decode().splitlines()
    shown = [line.split(maxsplit=1)[1] for line in lines]
    assert shown == ['"<|im_end|>"', '" a"', r'"\n"', r'"\x1b"', r'"\xe4"']
    tokens = json.loads(run(oracles / "llama", "--pieces", "--json", text=text).stdout)["tokens"]
    assert [token["id"] for token in tokens] == [int(line.split()[0]) for line in lines]
    assert [token["piece"] for token in tokens] == ["<|im_end|>", " a", "\n", "\x1b", [0xE4]]
