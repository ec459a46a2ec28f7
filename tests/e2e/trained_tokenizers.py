"""Small tokenizers of each family, texts to try them on, and ways to store and run them."""

import json
import random
import subprocess

import gguf
import numpy as np
from safetensors.numpy import save_file
from tokenizers import Regex, Tokenizer, models, normalizers, trainers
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


def tokenize(lathe, *arguments, text=b""):
    command = [lathe, "tokenize", *arguments]
    return subprocess.run(command, input=text, capture_output=True, timeout=60, check=False)


def ids(lathe, model, text, *flags):
    result = tokenize(lathe, model, *flags, text=text.encode())
    assert result.returncode == 0, result.stderr
    return [int(id) for id in result.stdout.split()]
