"""Writes the oracles of embedding models and rerankers, with what sentence-transformers gives.

Needs PyTorch, sentence-transformers, sentencepiece and protobuf. Each `model.gguf` is then written
by llama.cpp's `convert_hf_to_gguf.py FOLDER --outtype bf16 --sentence-transformers-dense-modules`.
"""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import sentencepiece
import torch
import transformers
from make_expert_oracles import ORACLES
from safetensors.torch import save_file
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentencepiece import sentencepiece_model_pb2
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors
from tokenizers.implementations import BertWordPieceTokenizer

Json = dict[str, Any]

LICENCE = " ".join((ORACLES.parents[2] / "LICENSE").read_text().split())
CORPUS = [*LICENCE.split(". "), "Crème brûlée, naïve café!", "车床加工木头。", "Токарный станок"]
TEXTS = [
    "the software",
    "Permission is hereby granted, free of charge, to any person",
    "CRÈME Brûlée,\tnai\u0308ve  café! ",
    "车床加工木头和金属。ＡＢ ﬁ 🙂🙂 Токарный",
    "",
    LICENCE[:250],
    LICENCE,  # is cut
]
QUERIES = ["who may copy the software?", LICENCE[300:]]
LONGEST = 300  # more than one segment of attention
SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2}
BERT = SIZES | {"num_attention_heads": 2, "max_position_embeddings": 320, "vocab_size": 200}
ROBERTA = BERT | {"type_vocab_size": 1, "layer_norm_eps": 1e-5}
RANKER = {"num_labels": 1}
DECODER = BERT | {"num_key_value_heads": 1, "head_dim": 16, "tie_word_embeddings": True}
PROMPTS = {"query": "the use of: ", "document": "a copy of: "}
RERANK_TEMPLATE = """{% macro said(role) -%}
{{ messages | selectattr("role", "eq", role) | map(attribute="content") | first }}
{%- endmacro %}<|im_start|>user
<Instruct>: {{ said("system") }}
<Query>: {{ said("query") }}
<Document>: {{ said("document") }}<|im_end|>
<|im_start|>assistant
"""


def write_json(path: Path, value: object) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value, ensure_ascii=False) + "\n")


def write_word_piece(folder: Path) -> None:
    tokenizer = BertWordPieceTokenizer()
    tokenizer.train_from_iterator(CORPUS, vocab_size=200, min_frequency=1, show_progress=False)
    transformers.BertTokenizer(vocab=tokenizer.get_vocab()).save_pretrained(folder)


def write_unigram(folder: Path) -> None:
    """Numbered as XLM-RoBERTa's, with a few of its rules of normalisation."""
    rules = {"Ａ": "A", "Ｂ": "B", "ﬁ": "fi", "i\u0308": "ï", "\t": " ", "\n": " "}
    with (
        tempfile.NamedTemporaryFile("w") as table,
        (folder / "sentencepiece.bpe.model").open("wb") as file,
    ):
        for rule in rules.items():
            print(
                *(" ".join(f"{ord(c):X}" for c in side) for side in rule),
                sep="\t",
                file=table,
                flush=True,
            )
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(CORPUS),
            model_writer=file,
            vocab_size=170,
            character_coverage=1,
            normalization_rule_tsv=table.name,
            minloglevel=2,
        )
    model = sentencepiece_model_pb2.ModelProto.FromString(Path(file.name).read_bytes())
    model.normalizer_spec.ClearField("normalization_rule_tsv")
    Path(file.name).write_bytes(model.SerializeToString())
    special = ["<s>", "<pad>", "</s>", "<unk>"]
    pieces = [(name, 0.0) for name in special] + [(p.piece, p.score) for p in model.pieces[3:]]
    tokenizer = Tokenizer(models.Unigram(pieces, unk_id=3))
    tokenizer.add_special_tokens(special)
    tokenizer.normalizer = normalizers.Sequence(
        [
            normalizers.Precompiled(model.normalizer_spec.precompiled_charsmap),
            normalizers.Strip(left=False),
            normalizers.Replace(Regex(" {2,}"), "▁"),
        ]
    )
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    names = dict(zip(("bos_token", "pad_token", "eos_token", "unk_token"), special, strict=True))
    write_json(
        folder / "tokenizer_config.json",
        names
        | {
            "sep_token": "</s>",
            "cls_token": "<s>",
            "tokenizer_class": "PreTrainedTokenizerFast",
            "model_max_length": LONGEST,
        },
    )


def copy_tokenizer(source: str, folder: Path, frame: str | None) -> None:
    for file in (ORACLES / source).glob("tokenizer*"):
        shutil.copy(file, folder)
    settings = json.loads((folder / "tokenizer_config.json").read_text())
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    settings.pop("chat_template", None)
    settings.setdefault("pad_token", settings["eos_token"])
    if frame:
        special = [(name, tokenizer.token_to_id(name)) for name in frame.split() if name != "$A"]
        tokenizer.post_processor = processors.TemplateProcessing(frame, special_tokens=special)
        settings["add_eos_token"] = True
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    write_json(folder / "tokenizer_config.json", settings)


def new_model(name: str, class_name: str, config: Json) -> Path:
    """Its weights are large enough for every part to move the result."""
    folder = ORACLES / name
    shutil.rmtree(folder, ignore_errors=True)
    torch.manual_seed(len(name))
    kind = getattr(transformers, class_name)
    model = kind(kind.config_class(**config))
    for key, weight in model.named_parameters():
        is_gain = "norm" in key.lower() and key.endswith("weight") and "Gemma" not in class_name
        weight.data.normal_(float(is_gain), 0.2)
    model.to(torch.bfloat16).save_pretrained(folder)
    (folder / "generation_config.json").unlink(missing_ok=True)
    return folder


def write_modules(folder: Path, modules: list[tuple[str, Json]], **usage: object) -> None:
    """As the published folders have them."""
    listed = [
        {"idx": 0, "name": "0", "path": "", "type": "sentence_transformers.models.Transformer"}
    ]
    for index, (kind, config) in enumerate(modules, 1):
        path = f"{index}_{kind}"
        package = "cross_encoder.modules" if kind == "LogitScore" else "models"
        listed.append(
            {
                "idx": index,
                "name": str(index),
                "path": path,
                "type": f"sentence_transformers.{package}.{kind}",
            }
        )
        if config:
            write_json(folder / path / "config.json", config)
        if kind == "Dense":
            weights = {"linear.weight": torch.randn(config["out_features"], config["in_features"])}
            if config["bias"]:
                weights["linear.bias"] = torch.randn(config["out_features"])
            save_file(
                {key: (0.2 * value).bfloat16().float() for key, value in weights.items()},
                folder / path / "model.safetensors",
            )
    write_json(folder / "modules.json", listed)
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": LONGEST})
    write_json(folder / "config_sentence_transformers.json", usage)


def pooling(mode: str, **options: object) -> tuple[str, Json]:
    modes = ("mean_tokens", "cls_token", "lasttoken")
    flags = {f"pooling_mode_{each}": each == mode for each in modes}
    return "Pooling", {"word_embedding_dimension": 32, **flags, **options}


def dense(inputs: int, outputs: int, function: str) -> tuple[str, Json]:
    sizes = {"in_features": inputs, "out_features": outputs, "bias": function == "Tanh"}
    module = "activation" if function == "Tanh" else "linear"
    return "Dense", sizes | {"activation_function": f"torch.nn.modules.{module}.{function}"}


def embeddings_of(source: str, texts: list[str]) -> Json:
    model = SentenceTransformer(source, device="cpu", model_kwargs={"dtype": torch.float32})
    names = [None, *(name for name, text in model.prompts.items() if text)]
    cases = []
    for name in names[:2]:
        vectors = model.encode(texts, prompt_name=name).tolist()
        cases.append({"prompt_name": name, "vectors": [[round(x, 5) for x in v] for v in vectors]})
    tokens = [model.tokenizer(text, add_special_tokens=False)["input_ids"] for text in texts]
    return {"texts": texts, "tokens": tokens, "embeddings": cases}


def scores_of(source: str, queries: list[str], texts: list[str]) -> Json:
    model = CrossEncoder(source, device="cpu", model_kwargs={"dtype": torch.float32})
    scores = [model.predict([(query, text) for text in texts]).tolist() for query in queries]
    return {
        "texts": texts,
        "rankings": [{"query": q, "scores": s} for q, s in zip(queries, scores, strict=True)],
    }


def write_embedders() -> list[Path]:
    normalize: tuple[str, Json] = ("Normalize", {})
    bert = new_model("bert", "BertModel", BERT)
    write_word_piece(bert)
    write_modules(bert, [pooling("mean_tokens"), normalize])

    projected = new_model("bert-dense", "BertModel", BERT | {"hidden_act": "gelu_new"})
    write_word_piece(projected)
    write_modules(
        projected,
        [pooling("mean_tokens", include_prompt=False), dense(32, 24, "Tanh")],
        prompts=PROMPTS,
        default_prompt_name="document",
    )

    roberta = new_model("xlm-roberta", "XLMRobertaModel", ROBERTA)
    write_unigram(roberta)
    write_modules(roberta, [pooling("cls_token"), normalize])

    rope = {"rope_parameters": {"rope_type": "default", "rope_theta": 300.0}}
    nomic = new_model("nomic-bert", "NomicBertModel", BERT | rope)
    write_word_piece(nomic)
    write_modules(nomic, [pooling("mean_tokens"), normalize])

    windows = {"sliding_window": 12, "use_bidirectional_attention": True, "num_hidden_layers": 6}
    gemma = new_model(
        "embedding-gemma",
        "Gemma3TextModel",
        DECODER
        | windows
        | {"vocab_size": 400, "query_pre_attn_scalar": 16, "intermediate_size": 32},
    )
    copy_tokenizer("gemma3", gemma, "<bos> $A <eos>")
    write_modules(
        gemma,
        [pooling("mean_tokens"), dense(32, 64, "Identity"), dense(64, 32, "Identity"), normalize],
        prompts=PROMPTS,
    )

    qwen = new_model("qwen3-embedding", "Qwen3Model", DECODER | {"vocab_size": 320})
    copy_tokenizer("qwen3", qwen, "$A <|im_end|>")
    write_modules(qwen, [pooling("lasttoken"), normalize], prompts=PROMPTS)
    return [bert, projected, roberta, nomic, gemma, qwen]


def main() -> None:
    for folder in write_embedders():
        write_json(folder / "expected.json", embeddings_of(str(folder), TEXTS))

    identity = {"sbert_ce_default_activation_function": "torch.nn.modules.linear.Identity"}
    bert = new_model("bert-reranker", "BertForSequenceClassification", BERT | RANKER | identity)
    write_word_piece(bert)
    roberta = new_model(
        "xlm-roberta-reranker", "XLMRobertaForSequenceClassification", ROBERTA | RANKER
    )
    write_unigram(roberta)
    for folder in (bert, roberta):
        write_json(folder / "expected.json", scores_of(str(folder), QUERIES, TEXTS))

    qwen = new_model(
        "qwen3-reranker",
        "Qwen3ForCausalLM",
        DECODER | {"vocab_size": 320, "max_position_embeddings": 1024},
    )
    copy_tokenizer("qwen3", qwen, None)
    (qwen / "chat_template.jinja").write_text(RERANK_TEMPLATE)
    write_modules(
        qwen,
        [("LogitScore", {"true_token_id": 121, "false_token_id": 110})],
        model_type="CrossEncoder",
        prompts={"query": "find it"},
        default_prompt_name="query",
    )
    as_messages = {"method": "forward", "method_output_name": "logits"}
    write_json(
        qwen / "sentence_bert_config.json",
        {
            "transformer_task": "text-generation",
            "modality_config": {"text": as_messages, "message": as_messages | {"format": "flat"}},
            "module_output_name": "causal_logits",
        },
    )
    write_json(qwen / "expected.json", scores_of(str(qwen), QUERIES[:1], TEXTS[:-1]))


if __name__ == "__main__":
    main()
