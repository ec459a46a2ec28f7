"""A tiny model that says what a test tells it to, through the whole engine.

Its layer adds nothing, so each token depends on the one before alone. Every piece of a script is a
token of its own, and the chat template starts a script by ending the prompt with that script's cue.
"""

import itertools
import json
import shutil

import numpy as np
from safetensors.numpy import save_file

WIDTH = 64  # that of the oracles, so that their projector fits
END = "<|im_end|>"

# Tools in the manner of Hermes. As many templates do, it takes only one system message, the first.
TEMPLATE = """\
{%- macro text_of(message) %}
{%- if message.content is string %}{{ message.content }}
{%- else %}{% for part in message.content or [] %}
{%- if part.type == 'text' %}{{ part.text }}
{%- else %}<|begin_of_image|><|image|><|end_of_image|>{% endif %}
{%- endfor %}{% endif %}
{%- endmacro %}
{%- if tools %}<|im_start|>system
<tools>
{% for tool in tools %}{{ tool | tojson }}
{% endfor %}</tools>
Call one as <tool_call>
{"name": NAME, "arguments": ARGUMENTS}
</tool_call><|im_end|>
{% endif %}
{%- for message in messages %}
{%- if message.role == 'system' and not loop.first %}
{{- raise_exception('a system message must come first') }}
{%- endif %}<|im_start|>{{ message.role }}
{{ text_of(message) }}
{%- for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{% set last = text_of(messages[-1]) %}{% if false %}CUES{% endif %}
{%- endif %}"""
ENDING = "{%- set last = messages[-1].content %}{% if not add_generation_prompt %}CUES{% endif %}"


def byte_level_name(piece):
    """How a byte-level vocabulary spells these bytes."""
    shown = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in shown]
    data = piece.encode() if isinstance(piece, str) else piece
    return "".join(chr(byte if byte in shown else 256 + hidden.index(byte)) for byte in data)


def weights_for(successors, size, end):
    embedding, head = np.zeros((2, size, WIDTH), np.float32)
    embedding[:, 0] = 1
    head[end, 0] = 8
    for axis, (token, successor) in enumerate(successors.items(), start=1):
        embedding[token] = np.eye(WIDTH)[axis]
        head[successor, axis] = 8
    ones, nothing = np.ones(WIDTH, np.float32), np.zeros((WIDTH, WIDTH), np.float32)
    layer = {f"self_attn.{name}_proj": nothing for name in "qkvo"}
    layer |= {f"mlp.{name}_proj": nothing for name in ("gate", "up", "down")}
    layer |= {"input_layernorm": ones, "post_attention_layernorm": ones}
    weights = {f"model.layers.0.{name}": value for name, value in layer.items()}
    weights |= {"model.embed_tokens": embedding, "model.norm": ones, "lm_head": head}
    return {f"{name}.weight": value for name, value in weights.items()}


def write_scripted_model(folder, oracles, scripts, template=None, markers=()):
    """`scripts` maps a phrase to the pieces of the reply to a last message that holds it.

    The first phrase that matches counts, and with none the reply is empty. No piece may occur twice.
    `template` takes the place of the usual one, and `markers` are further special tokens.
    """
    shutil.copytree(oracles / "llama", folder, ignore=shutil.ignore_patterns("model.*", "expect*"))
    names = ("tokenizer.json", "tokenizer_config.json", "config.json")
    tokenizer, settings, config = (json.loads((folder / name).read_text()) for name in names)
    vocabulary = tokenizer["model"]["vocab"]

    def add_token(name):
        assert name not in vocabulary, name
        return vocabulary.setdefault(name, len(vocabulary))

    def add_marker(name, special):
        marker = {"id": add_token(name), "content": name, "special": special}
        tokenizer["added_tokens"].append(tokenizer["added_tokens"][0] | marker)
        return marker["id"]

    add_marker("</think>", special=False)
    known = {marker: add_marker(marker, special=True) for marker in markers}

    def token_for(piece):
        if piece in known:
            return known[piece]
        name = byte_level_name(piece)
        return vocabulary[name] if template and name in vocabulary else add_token(name)

    successors, cues = {}, ""
    for number, (phrase, pieces) in enumerate(scripts.items()):
        # White space leaves another template's prompt ending as it did.
        cue = "\t " * (number + 1) + "\t\t" if template else f"<|script{number}|>"
        tokens = [add_marker(cue, special=True), *map(token_for, pieces)]
        successors |= itertools.pairwise(tokens)
        cues += f"{{% elif {json.dumps(phrase)} in last %}}{cue}"

    settings["chat_template"] = (template + ENDING if template else TEMPLATE).replace("CUES", cues)
    # The window keeps an agent's long prompt cheap.
    config |= {"model_type": "mistral", "sliding_window": 8, "rope_scaling": None}
    config |= {"vocab_size": len(vocabulary), "max_position_embeddings": 1 << 17}
    config |= {"num_hidden_layers": 1, "intermediate_size": WIDTH}
    config |= {"num_attention_heads": 1, "num_key_value_heads": 1}
    for name, document in zip(names, (tokenizer, settings, config), strict=True):
        (folder / name).write_text(json.dumps(document))
    weights = weights_for(successors, len(vocabulary), vocabulary[END])
    save_file(weights, folder / "model.safetensors")
    return folder


def call_piece(name, arguments):
    """A whole call, in the form that the template shows."""
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"
