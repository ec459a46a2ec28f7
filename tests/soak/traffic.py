"""Requests for every API, each made from a number, and what their replies say."""

import base64
import functools
import io
import json
import random
from collections import defaultdict

from PIL import Image

WORDS = ["the", "tool", "in", "über", "字", "🙂", "<|im_end|>", "<|image|>", "</think>", "42", "\n"]
# Shared openings, so that requests meet in the prefix cache.
OPENINGS = ["", "Answer briefly. " * 8, "You are a careful assistant. " * 8]
# Images recur, since the caches for them would still be filling at the end of the run.
IMAGES = 40
ODD_VALUES = [None, True, -1, 0, 1.5, 2**63, "", "x", [], {}, [None], [[]], {"type": None}]
# What must not depend on the load. Identifiers, times and cache hits may.
SAID = {
    *("content", "text", "response", "delta", "reasoning_content", "thinking"),
    *("name", "arguments", "partial_json", "input", "embedding", "embeddings", "logprob"),
    *("finish_reason", "stop_reason", "done_reason", "stop_type"),
    *("completion_tokens", "output_tokens", "eval_count", "tokens_predicted"),
}


@functools.cache
def image_file(number):
    generator = random.Random(number)
    size = generator.randint(20, 70), generator.randint(20, 70)
    kind, file = generator.choice(["png", "jpeg", "webp"]), io.BytesIO()
    Image.frombytes("RGB", size, generator.randbytes(size[0] * size[1] * 3)).save(file, kind)
    return f"image/{kind}", base64.b64encode(file.getvalue()).decode()


class Ingredients:
    """The random parts of one request."""

    def __init__(self, number, seeded):
        self.random = generator = random.Random(number)
        words = generator.choices(WORDS, k=generator.randint(1, 12))
        self.text = generator.choice(OPENINGS) + "Say " + " ".join(words)
        self.stream = generator.random() < 0.5
        self.limit = generator.randint(1, 32)
        self.sampling = {"seed": generator.randrange(2**31) if seeded else None}
        self.sampling["temperature"] = generator.choice([0, 0.7, 1])
        properties = {"unit": {"enum": ["c", "f", str(number)]}}
        properties["days"] = {"type": "integer", "minimum": 0, "maximum": generator.randint(1, 999)}
        self.schema = {"type": "object", "properties": properties, "required": ["unit"]}
        self.feature = generator.choice(["plain", "plain", "tools", "schema", "image"])

    def image(self):
        return image_file(self.random.randrange(IMAGES))

    def image_url(self):
        return "data:{};base64,{}".format(*self.image())

    def function(self):
        return {"name": "weather", "parameters": self.schema}


def openai_chat(parts):
    content = [{"type": "text", "text": parts.text}]
    body = {"messages": [{"role": "user", "content": content}], "max_tokens": parts.limit}
    match parts.feature:
        case "image":
            content.append({"type": "image_url", "image_url": {"url": parts.image_url()}})
        case "tools":
            body["tools"] = [{"type": "function", "function": parts.function()}]
            body |= {"tool_choice": parts.random.choice(["auto", "required"]), "max_tokens": 80}
        case "schema":
            body["response_format"] = {
                "type": "json_schema",
                "json_schema": {"schema": parts.schema},
            }
        case _:
            body |= {"logprobs": True, "n": 1 if parts.stream else 2}
    return "/v1/chat/completions", body | parts.sampling


def openai_responses(parts):
    content = [{"type": "input_text", "text": parts.text}]
    body = {"input": [{"role": "user", "content": content}], "max_output_tokens": parts.limit}
    match parts.feature:
        case "image":
            content.append({"type": "input_image", "image_url": parts.image_url()})
        case "tools":
            body |= {"tools": [{"type": "function"} | parts.function()], "tool_choice": "required"}
        case "schema":
            body["text"] = {"format": {"type": "json_schema", "name": "a", "schema": parts.schema}}
    return "/v1/responses", body | parts.sampling


def anthropic_messages(parts):
    content = [{"type": "text", "text": parts.text}]
    body = {"messages": [{"role": "user", "content": content}], "max_tokens": parts.limit}
    if parts.feature == "image":
        kind, data = parts.image()
        content.append(
            {"type": "image", "source": {"type": "base64", "media_type": kind, "data": data}}
        )
    if parts.feature == "tools":
        body["tools"] = [{"name": "weather", "input_schema": parts.schema}]
        body |= {"tool_choice": {"type": "any"}, "max_tokens": 80}
    return "/v1/messages", body | parts.sampling


def ollama(parts):
    body = {"options": parts.sampling | {"num_predict": parts.limit}}
    extras = {"images": [parts.image()[1]]} if parts.feature == "image" else {}
    if parts.feature == "schema":
        body["format"] = parts.schema
    if parts.feature == "tools":
        body["tools"] = [{"type": "function", "function": parts.function()}]
    elif parts.random.random() < 0.5:
        return "/api/generate", body | {"prompt": parts.text} | extras
    return "/api/chat", body | {"messages": [{"role": "user", "content": parts.text} | extras]}


def completion(parts):
    path = parts.random.choice(["/v1/completions", "/completion"])
    return path, {"prompt": parts.text, "n_predict": parts.limit, "stop": ["th"]} | parts.sampling


def embedding(parts):
    parts.stream = None
    return parts.random.choice(["/v1/embeddings", "/api/embed"]), {"input": [parts.text, "Hello"]}


KINDS = [
    openai_chat,
    openai_chat,
    openai_responses,
    anthropic_messages,
    ollama,
    completion,
    embedding,
]


def valid_request(number, seeded, models):
    parts = Ingredients(number, seeded)
    path, body = KINDS[number % len(KINDS)](parts)
    return path, body | {"model": parts.random.choice(models), "stream": parts.stream}


def damaged(body, generator):
    """The body as bytes, cut short, with a byte changed, or with an odd value at any depth."""
    data = bytearray(json.dumps(body).encode())
    match generator.randrange(4):
        case 0:
            return bytes(data[: generator.randrange(len(data))])
        case 1:
            data[generator.randrange(len(data))] = generator.randrange(256)
            return bytes(data)
    holder = body = json.loads(data)
    while True:
        key = generator.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not holder[key] or not isinstance(holder[key], dict | list) or generator.random() < 0.2:
            holder[key] = generator.choice(ODD_VALUES)
            return json.dumps(body).encode()
        holder = holder[key]


def events_of(reply):
    """A reply's JSON documents, be it whole, server-sent events or a document a line."""
    lines = (line.removeprefix("data: ") for line in reply.decode().split("\n"))
    return [json.loads(line) for line in lines if line.startswith("{")]


def meaning_of(events):
    """All that a reply says, by field. Heartbeats and the cuts between chunks leave no trace."""
    said = defaultdict(str)

    def visit(key, value):
        nested = isinstance(value, dict) or isinstance(value, list) and not key.startswith("embed")
        if key in SAID and value and (not nested or key in ("arguments", "input")):
            said[key] += str(value)
        elif isinstance(value, dict):
            for name, item in value.items():
                visit(name, item)
        elif isinstance(value, list):
            for item in value:
                visit(key, item)

    visit("", [event for event in events if event.get("type") != "response.in_progress"])
    return dict(said)
