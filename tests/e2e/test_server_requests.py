"""Requests that are bad or merely odd. Either way the server carries on."""

import json
import random
import shutil

import pytest

CHAT, TEXT = "/v1/chat/completions", "/v1/completions"
USER = {"role": "user", "content": "Hello"}
GOOD = {CHAT: {"messages": [USER], "max_tokens": 2}, TEXT: {"prompt": "Hello", "max_tokens": 2}}
TOOL = {"type": "function", "function": {"name": "f", "parameters": {}}}
CALL = {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}

BAD_IN_BOTH = {
    "temperature": ["hot", -1, 1e300, True],
    "top_p": [1.5, -0.1],
    "top_k": [-2, 0.5],
    "min_p": [2],
    "repeat_penalty": [0, -1],
    "repeat_last_n": [-2],
    "presence_penalty": [[]],
    "frequency_penalty": ["1"],
    "seed": ["1", 1.5, 1e30],
    "max_tokens": [-2, 1.5, "9", 2**64],
    "max_completion_tokens": [-2],
    "n": [0, 129],
    "stop": [5, ["x"] * 65, "x" * 1025],
    "logit_bias": [5, {"320": 1}, {"-1": 1}, {"1x": "y"}, {"": 1}],
    "stream": ["yes"],
    "stream_options": [True],
    "ignore_eos": [1],
    "cache_prompt": ["no"],
    "response_format": [{"type": "xml"}, {"type": "json_schema"}, "json"],
    "json_schema": [5],
    "grammar": ["root ::= a", 5],
}
BAD_IN_CHAT = {
    "messages": [None, [], "Hello", [{"role": "user", "content": "\x01" * 600}]],
    "tools": [[{"function": {"name": ""}}], 5],
    "tool_choice": ["required", "any", TOOL],
    "parallel_tool_calls": ["no"],
    "reasoning_effort": [5],
    "reasoning_budget": [-2],
    "functions": [[TOOL["function"]]],
    "modalities": [["text", "audio"]],
    "logprobs": [1],
    "top_logprobs": [3, -1, 101],
    "chat_template_kwargs": ["x"],
    "enable_thinking": ["false"],
}
BAD_IN_TEXT = {
    "prompt": [None, "", [], 5, [20] * 600, ["a"] * 129],
    "suffix": ["end"],
    "best_of": [2],
    "logprobs": [True, -1, 101],
    "echo": ["yes"],
}
BAD = [
    (path, {name: value}, name)
    for path, own in [(CHAT, BAD_IN_CHAT), (TEXT, BAD_IN_TEXT)]
    for name, values in (BAD_IN_BOTH | own).items()
    for value in values
] + [
    (CHAT, {"messages": [USER, "Hello"]}, "messages[1]"),
    (CHAT, {"messages": [{"content": "Hello"}]}, "messages[0].role"),
    (CHAT, {"messages": [USER | {"role": "<|im_end|>"}]}, "messages[0].role"),
    (CHAT, {"messages": [USER | {"content": None}]}, "messages[0].content"),
    (CHAT, {"messages": [USER | {"content": [IMAGE]}]}, "messages[0].content[0]"),
    (CHAT, {"messages": [USER | {"tool_calls": [5]}]}, "messages[0].tool_calls[0]"),
    (CHAT, {"chat_template_kwargs": {"messages": []}}, "chat_template_kwargs.messages"),
    (TEXT, {"prompt": [20, 320]}, "prompt[1]"),
    (TEXT, {"prompt": [20, ["a"]]}, "prompt[1]"),
    (TEXT, {"prompt": {}}, "prompt.prompt_string"),
    (TEXT, {"prompt": ["a", 20]}, "prompt[1]"),
    (TEXT, {"prompt": [[20], [-1]]}, "prompt[1][0]"),
    (TEXT, {"stop": ["a", 5]}, "stop[1]"),
    (TEXT, {"logit_bias": {"5": "x"}}, "logit_bias.5"),
    (TEXT, {"logit_bias": [[5]]}, "logit_bias[0]"),
]

HARMLESS = [
    {"store": False, "user": "me", "model": 5, "unheard_of": {"a": [1]}},
    dict.fromkeys((BAD_IN_BOTH | BAD_IN_CHAT).keys() - {"messages", "max_tokens"}),
    {"tools": [], "tool_choice": "auto", "response_format": {"type": "text"}},
    {"tools": [TOOL, TOOL], "tool_choice": "none"},
    {"max_tokens": 2.0, "top_k": -1, "seed": -1, "repeat_last_n": -1, "top_logprobs": 0},
    {"seed": 2**64 - 1, "n": 2, "logit_bias": [[5, False], [6, 1.5]]},
    {"messages": [USER | {"content": "half an emoji \ud83d and a NUL \0"}]},
    {
        "messages": [
            USER,
            {"role": "assistant", "content": None, "tool_calls": [CALL]},
            {"role": "tool", "tool_call_id": "1", "content": "42"},
        ]
    },
]


@pytest.fixture(scope="module")
def server(serving, oracles):
    with serving(oracles / "llama", "-c", 512, "-n", 4) as server:
        yield server


def refusal(server, path, body=None, headers=None):
    """Returns the status and the error, once a good request has followed."""
    status, reply = server.call(path, body, headers)
    assert server.call(CHAT, GOOD[CHAT])[0] == 200
    assert reply["error"].keys() >= {"message", "type", "param", "code"}
    return status, reply["error"]


@pytest.mark.parametrize(("path", "fields", "name"), BAD)
def test_a_bad_field_is_named(server, path, fields, name):
    for stream in (False, True):
        status, error = refusal(server, path, GOOD[path] | {"stream": stream} | fields)
        assert (status, error["param"]) == (400, name)
        assert name in error["message"] or error["code"] == "context_length_exceeded"


@pytest.mark.parametrize("fields", HARMLESS)
def test_harmless_oddities_are_served(server, fields):
    status, reply = server.call(CHAT, GOOD[CHAT] | fields)
    assert status == 200, reply


@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"[]", b"null", b'{"a":1e999}', b'{"a":"\xff"}', b"[" * 100_000],
    ids=lambda body: repr(body[:12]),
)
def test_a_body_must_be_a_json_object(server, body):
    status, error = refusal(server, CHAT, body)
    assert status == 400
    assert "the request body" in error["message"]


def test_refusals_of_http_are_json_too(server):
    assert refusal(server, "/v1/nothing")[0] == 404
    assert refusal(server, CHAT)[0] == 405
    assert refusal(server, "/v1/models", {})[0] == 405
    assert refusal(server, CHAT, b" " * ((64 << 20) + 1))[0] == 413
    assert refusal(server, "/health", headers={"Padding": "x" * (33 << 10)})[0] == 431
    assert refusal(server, "/health", headers={"Host": "other.test"})[0] == 403
    assert refusal(server, CHAT, GOOD[CHAT], {"Origin": "https://other.test"})[0] == 403
    assert server.call(CHAT, GOOD[CHAT], {"Origin": server.url})[0] == 200


def test_a_reply_of_too_many_logprobs_is_refused(server):
    body = {"prompt": [20] * 100, "echo": True, "logprobs": 100, "max_tokens": 0, "n": 128}
    status, error = refusal(server, TEXT, body)
    assert (status, error["param"]) == (400, "logprobs")


def test_no_mix_of_values_is_a_server_error(server):
    values = [None, True, 0, 1, -1, 2, 1e-40, 3e38, -3e38, 2**63 - 1, "", "a", [], {}, [None], [[]]]
    values += [[USER], {"type": None}, {"5": 3e38}, [[5, -3e38]], [{"role": "assistant"}]]
    names = sorted(BAD_IN_BOTH | BAD_IN_CHAT | BAD_IN_TEXT)
    names.remove("stream")
    generator = random.Random(1)
    statuses = set()
    for _ in range(500):
        path = generator.choice([CHAT, TEXT])
        body = GOOD[path] | {name: generator.choice(values) for name in generator.sample(names, 2)}
        status, reply = server.call(path, body)
        assert status in (200, 400), (body, reply)
        statuses.add(status)
    assert statuses == {200, 400}


def with_tokenizer_config(oracles, folder, **changes):
    shutil.copytree(oracles / "llama", folder, ignore=shutil.ignore_patterns("*.gguf"))
    path = folder / "tokenizer_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    return folder


def test_variables_reach_the_template_and_its_refusal_is_a_400(serving, oracles, tmp_path):
    template = "{# messages #}{{ raise_exception('saw ' ~ enable_thinking ~ ' and ' ~ mood) }}"
    with serving(with_tokenizer_config(oracles, tmp_path / "m", chat_template=template)) as server:
        for fields, expected in [
            ({"enable_thinking": False, "chat_template_kwargs": {"mood": 3}}, "saw False and 3"),
            ({"chat_template_kwargs": {"enable_thinking": True, "mood": "x"}}, "saw True and x"),
        ]:
            status, reply = server.call(CHAT, GOOD[CHAT] | fields)
            assert (status, reply["error"]["param"]) == (400, "messages")
            assert expected in reply["error"]["message"]


def test_a_model_without_a_template_still_completes_text(serving, oracles, tmp_path):
    with serving(with_tokenizer_config(oracles, tmp_path / "m", chat_template=None)) as server:
        status, reply = server.call(CHAT, GOOD[CHAT])
        assert status == 400
        assert "template" in reply["error"]["message"]
        assert server.call(TEXT, GOOD[TEXT])[0] == 200


def test_bos_is_added_once_to_text_and_never_to_ids(serving, oracles, tmp_path):
    template = "{{ bos_token }}{{ messages[0].content }}"
    model = with_tokenizer_config(
        oracles, tmp_path / "m", add_bos_token=True, chat_template=template
    )
    with serving(model) as server:

        def echoed(prompt):
            body = {"prompt": prompt, "echo": True, "logprobs": 0, "max_tokens": 0}
            (choice,) = server.call(TEXT, body)[1]["choices"]
            return choice["text"], choice["logprobs"]["tokens"], choice["logprobs"]["text_offset"]

        bos = "<|endoftext|>"
        assert echoed("a") == ("a", [bos, "a"], [0, 0])
        assert echoed(bos + "a") == (bos + "a", [bos, "a"], [0, len(bos)])
        assert echoed([1]) == ("<|im_start|>", ["<|im_start|>"], [0])
        body = GOOD[CHAT] | {"messages": [USER | {"content": "a"}]}
        assert server.call(CHAT, body)[1]["usage"]["prompt_tokens"] == 2
