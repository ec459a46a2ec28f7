"""A model with random weights writes valid JSON only if the grammar leaves it no other choice."""

import datetime
import decimal
import enum
import json
import re
import uuid
from typing import Annotated, Literal

import jsonschema
import pydantic
import pytest

HELLO = [{"role": "user", "content": "Hello there"}]
SHORT = {"type": "string", "maxLength": 6}
FORMATS = ["date", "ipv4", "ipv6", "uuid"]

PERSON = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "minLength": 2, "maxLength": 8},
        "age": {"type": "integer", "minimum": 18, "exclusiveMaximum": 120},
        "role": {"enum": ["admin", "guest", None]},
        "tags": {"type": "array", "items": SHORT, "minItems": 1, "maxItems": 3},
    },
    "required": ["name", "age", "tags"],
    "additionalProperties": False,
}

SCHEMAS = {
    "record": PERSON,
    "decimals": {"type": "number", "exclusiveMinimum": 0.1, "exclusiveMaximum": 0.3},
    "pattern": {"type": "string", "pattern": r"[A-Z]{2}-\d+\W", "maxLength": 9},
    "formats": {
        "type": "array",
        "prefixItems": [{"type": "string", "format": name} for name in FORMATS],
        "items": False,
        "minItems": len(FORMATS),
    },
    "recursive": {
        "$ref": "#/$defs/list",
        "$defs": {
            "list": {
                "type": "object",
                "properties": {"next": {"anyOf": [{"$ref": "#/$defs/list"}, {"type": "boolean"}]}},
                "required": ["next"],
            }
        },
    },
    "union": {
        "type": "object",
        "oneOf": [
            {"properties": {"kind": {"const": "point"}, "at": {"const": [0, 1]}}},
            {"allOf": [{"properties": {"kind": {"const": "label"}}}, {"properties": {"a": SHORT}}]},
        ],
    },
}


@pytest.fixture(scope="module")
def server(serving, oracles):
    with serving(oracles / "llama", "-c", 2000) as server:
        yield server


def ask(server, schema, **fields):
    response_format = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
    body = {"messages": HELLO, "response_format": response_format, "max_tokens": 400} | fields
    return server.call("/v1/chat/completions", body)


def without_repeats(pairs):
    assert len(dict(pairs)) == len(pairs)
    return dict(pairs)


def validate(text, schema):
    value = json.loads(text, object_pairs_hook=without_repeats)
    jsonschema.validate(value, schema, format_checker=jsonschema.FormatChecker(FORMATS))


@pytest.mark.parametrize("name", SCHEMAS)
def test_replies_finish_and_validate(server, name):
    for seed in range(3):
        status, reply = ask(server, SCHEMAS[name], seed=seed, temperature=2 * seed)
        assert status == 200, reply
        (choice,) = reply["choices"]
        assert choice["finish_reason"] == "stop"
        validate(choice["message"]["content"], SCHEMAS[name])


def test_members_follow_the_schemas_order(server):
    names = ["reasoning", "answer", "confidence"]
    schema = {"type": "object", "properties": dict.fromkeys(names, SHORT), "required": names[::-1]}
    for seed in range(4):
        _, reply = ask(server, schema, seed=seed, temperature=5)
        assert list(json.loads(reply["choices"][0]["message"]["content"])) == names


def test_ollama_format(server):
    body = {"model": "any", "messages": HELLO, "format": PERSON, "stream": False}
    status, reply = server.call("/api/chat", body | {"options": {"seed": 1}})
    assert (status, reply["done_reason"]) == (200, "stop")
    validate(reply["message"]["content"], PERSON)


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ({"properties": {"n": {"maxContains": 3}}}, "`maxContains` at #/properties/n"),
        ({"items": {"pattern": "(?<=a)"}}, "`pattern` at #/items"),
        ({"$ref": "#"}, "`$ref` at #"),
        ({"type": "integer", "minimum": 2, "maximum": 1}, "no value"),
    ],
)
def test_a_schema_that_cannot_be_enforced_is_refused(server, schema, words):
    status, reply = ask(server, schema)
    assert status == 400
    assert words in reply["error"]["message"]


class Colour(enum.Enum):
    RED = "red"
    GREEN = "green"
    BLUE = "blue"


def sized(kind, least, most):
    return Annotated[kind, pydantic.Field(min_length=least, max_length=most)]


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]


class Dog(pydantic.BaseModel):
    kind: Literal["dog"]
    tricks: sized(frozenset[Colour], 3, 3)


EVERYDAY_TYPES = {
    "set of strings": sized(set[Annotated[str, pydantic.Field(pattern="^[ab]{1,2}$")]], 5, 6),
    "set of integers": sized(set[Annotated[int, pydantic.Field(ge=1, le=4)]], 4, 9),
    "literal keys": sized(dict[Literal["x", "y"], bool], 2, 2),
    "enum keys": sized(dict[Colour, bool], 1, 3),
    "uuid keys": sized(dict[uuid.UUID, bool], 1, 2),
    "pattern keys": sized(dict[Annotated[str, pydantic.Field(pattern="^k[0-9]$")], bool], 2, 3),
    "multiple": Annotated[int, pydantic.Field(multiple_of=7, gt=0, lt=1000)],
    "cents": Annotated[float, pydantic.Field(multiple_of=0.01, ge=0, le=100)],
    "tagged union": Annotated[Cat | Dog, pydantic.Field(discriminator="kind")],
    "tuple": tuple[datetime.date, uuid.UUID, Colour | None],
}


@pytest.mark.parametrize("name", EVERYDAY_TYPES)
def test_pydantic_reads_what_is_written_under_its_schemas(server, name):
    adapter = pydantic.TypeAdapter(EVERYDAY_TYPES[name])
    for seed in range(2):
        status, reply = ask(server, adapter.json_schema(), seed=seed, temperature=4)
        assert status == 200, reply
        text = reply["choices"][0]["message"]["content"]
        value = adapter.validate_json(text)
        if isinstance(value, set | dict):  # which would hide a repeat
            assert len(value) == len(json.loads(text, object_pairs_hook=list))


def test_takes_pydantics_unbounded_types(server):
    kinds = [set[str], set[float], dict[str, int], decimal.Decimal, re.Pattern, datetime.timedelta]
    schema = pydantic.TypeAdapter(tuple[*kinds]).json_schema()
    assert ask(server, schema, max_tokens=1)[0] == 200


# As zod 4 writes `z.email()` and `z.iso.duration()`, with their look-aheads.
ZOD_PATTERNS = {
    "email": r"^(?!\.)(?!.*\.\.)([A-Za-z0-9_'+\-\.]*)[A-Za-z0-9_+-]"
    r"@([A-Za-z0-9][A-Za-z0-9\-]*\.)+[A-Za-z]{2,}$",
    "duration": r"^P(?:(\d+W)|(?!.*W)(?=\d|T\d)(\d+Y)?(\d+M)?(\d+D)?"
    r"(T(?=\d)(\d+H)?(\d+M)?(\d+([.,]\d+)?S)?)?)$",
}


@pytest.mark.parametrize("name", ZOD_PATTERNS)
def test_zods_formats(server, name):
    schema = {"type": "string", "format": name, "pattern": ZOD_PATTERNS[name], "maxLength": 16}
    status, reply = ask(server, schema, seed=1, temperature=4)
    assert status == 200, reply
    validate(reply["choices"][0]["message"]["content"], schema)


CHAT = ("/v1/chat/completions", {"messages": HELLO})
TEXT = ("/v1/completions", {"prompt": "Hello"})
GRAMMAR = 'root ::= "(" root ")" | [a-c]{2} "!"'
GRAMMAR_TEXTS = r"(\(*)[a-c]{2}!(\)*)"
REGEX = r"[ A-C]{2}-\d{3}"
CHOICES = ['say "yes"', "no\\\n", "né"]
CHOICE_TEXTS = "|".join(map(re.escape, CHOICES))


@pytest.mark.parametrize(("route", "body"), [CHAT, TEXT])
def test_grammars_patterns_and_choices(server, route, body):
    for seed, (fields, texts) in enumerate(
        [
            ({"grammar": GRAMMAR}, GRAMMAR_TEXTS),
            ({"guided_grammar": GRAMMAR}, GRAMMAR_TEXTS),
            ({"structured_outputs": {"grammar": GRAMMAR}}, GRAMMAR_TEXTS),
            ({"guided_regex": REGEX}, REGEX),
            ({"structured_outputs": {"regex": REGEX, "json": None}}, REGEX),
            ({"guided_choice": CHOICES}, CHOICE_TEXTS),
            ({"structured_outputs": {"choice": CHOICES}}, CHOICE_TEXTS),
        ]
    ):
        status, reply = server.call(route, body | fields | {"seed": seed, "temperature": 4})
        assert status == 200, reply
        (choice,) = reply["choices"]
        text = choice["text"] if "text" in choice else choice["message"]["content"]
        assert choice["finish_reason"] == "stop" and re.fullmatch(texts, text), (fields, text)


UNENFORCEABLE = {"type": "string", "pattern": r"(a)\1"}
TYPED = {"type": "json_schema", "schema": UNENFORCEABLE}


@pytest.mark.parametrize(
    ("route", "body", "fields", "name"),
    [
        (*CHAT, {"response_format": TYPED}, "response_format"),
        (*CHAT, {"guided_json": UNENFORCEABLE}, "guided_json"),
        (*CHAT, {"grammar": "root ::= missing"}, "grammar"),
        (*CHAT, {"structured_outputs": {"regex": "(a"}}, "structured_outputs.regex"),
        (*CHAT, {"guided_choice": ["a", 1]}, "guided_choice[1]"),
        (*CHAT, {"grammar": GRAMMAR, "guided_regex": REGEX}, "guided_regex and grammar"),
        (*TEXT, {"grammar": GRAMMAR, "grammar_lazy": True}, "grammar_lazy"),
        (*TEXT, {"json_schema": UNENFORCEABLE}, "json_schema"),
        ("/v1/responses", {"input": "Hi"}, {"text": {"format": TYPED}}, "text.format"),
        ("/v1/messages", CHAT[1], {"output_config": {"format": TYPED}}, "output_config.format"),
        ("/api/chat", CHAT[1], {"format": UNENFORCEABLE}, "format"),
    ],
)
def test_a_refusal_names_the_field_as_its_api_does(server, route, body, fields, name):
    status, reply = server.call(route, body | fields | {"model": "any", "max_tokens": 5})
    message = reply["error"] if isinstance(reply["error"], str) else reply["error"]["message"]
    assert status == 400 and message.startswith(name + " "), message
