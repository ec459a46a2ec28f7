"""What the four chat APIs have in common, through their official clients.

The oracles' weights are random, so two APIs give the same reply only if they built the same prompt.
"""

import json
import random
import re

import anthropic
import ollama
import openai
import pytest
from api_clients import APIS, ask
from scripted_model import call_piece

CHAT, RESPONSES, MESSAGES, OLLAMA = APIS
REFUSALS = (openai.BadRequestError, anthropic.BadRequestError, ollama.ResponseError)
CITIES = ["Oslo", "Lima"]
CITY = {"type": "object", "required": ["city"], "properties": {"city": {"enum": CITIES}}}
CLOSED_CITY = CITY | {"additionalProperties": False}
WEATHER = {"name": "weather", "description": "The forecast", "parameters": CITY}
OSLO = call_piece("weather", {"city": "Oslo"})
SCRIPTS = {
    "Plan my trip": [
        "Let me",
        " look.",
        OSLO[:-18],
        OSLO[-18:],
        "\n" + call_piece("weather", {"city": "Lima"}),
    ],
    "21 degrees": ["It is", " warm."],
    "Ponder": ["<think>Hm", "m, yes.</th", "ink>Forty", "-two."],
}

each_api = pytest.mark.parametrize("api", APIS, ids=lambda api: type(api).__name__)
each_form = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture(scope="module")
def blind(serving, oracles):
    with serving(oracles / "llama", "-c", 1024, "-n", 2) as server:
        yield server


@pytest.fixture(scope="module")
def seeing(serving, oracles):
    with serving(oracles / "glm5v") as server:
        yield server


@pytest.fixture(scope="module")
def images(oracles):
    return [(oracles / "glm5v" / name).read_bytes() for name in ("84x56.png", "100x75.png")]


def after_a_call(api, scripted, image):
    """A history that ends with two results, each of which holds the image."""
    messages = [api.user("Plan my trip")]
    reply = ask(api, scripted, messages, tools=[WEATHER])
    return [*messages, *reply.turn, *api.results(reply, "21 degrees", image)]


@each_api
@each_form
def test_every_api_gives_the_same_reply(blind, api, stream):
    def reply(api, stream):
        history = [api.user("Hello"), {"role": "assistant", "content": "Hi"}, api.user("Go on")]
        return ask(api, blind, history, stream, ignore_eos=True)

    expected = reply(CHAT, False)
    assert expected.text and expected.is_cut
    assert reply(api, stream) == expected


@each_api
@each_form
def test_a_tool_round_trip(scripted, api, stream):
    messages = [api.user("Plan my trip")]
    reply = ask(api, scripted, messages, stream, tools=[WEATHER])
    assert reply.calls == [("weather", {"city": city}) for city in CITIES]
    assert (reply.text, reply.is_cut) == ("Let me look.", False)
    assert len(set(reply.call_ids)) == len(reply.call_ids)

    messages += [*reply.turn, *api.results(reply, "21 degrees")]
    answer = ask(api, scripted, messages, stream, tools=[WEATHER])
    assert (answer.text, answer.calls) == ("It is warm.", [])
    assert answer == ask(CHAT, scripted, after_a_call(CHAT, scripted, None), tools=[WEATHER])


@each_api
@each_form
def test_a_call_that_is_cut_off_finishes_at_the_limit(scripted, api, stream):
    reply = ask(api, scripted, [api.user("Plan my trip")], stream, tools=[WEATHER], limit=3)
    assert (reply.text, reply.calls, reply.is_cut) == ("Let me look.", [], True)


@pytest.mark.parametrize("api", [CHAT, RESPONSES, MESSAGES], ids=lambda api: type(api).__name__)
@each_form
def test_random_weights_make_a_valid_call_when_one_is_required(blind, api, stream):
    tools = [WEATHER | {"parameters": CLOSED_CITY}]
    reply = ask(api, blind, [api.user("Hi")], stream, tools=tools, forces=True, limit=200)
    assert reply.calls in ([("weather", {"city": city})] for city in CITIES)
    assert reply.text == ""


@each_api
@each_form
def test_a_schema_is_enforced(blind, api, stream):
    reply = ask(api, blind, [api.user("Hi")], stream, schema=CLOSED_CITY, limit=100)
    assert json.loads(reply.text) in ({"city": city} for city in CITIES)


@each_api
@each_form
def test_reasoning_is_apart_from_the_answer(scripted, api, stream):
    reply = ask(api, scripted, [api.user("Ponder")], stream)
    assert (reply.reasoning, reply.text, reply.is_cut) == ("Hmm, yes.", "Forty-two.", False)


@each_api
def test_reasoning_in_the_history_reaches_the_template(serving, oracles, scripted, tmp_path, api):
    template = tmp_path / "template"
    template.write_text("{{ raise_exception('saw ' ~ messages[1].reasoning_content) }}")
    messages = [api.user("Ponder")]
    messages += [*ask(api, scripted, messages).turn, api.user("Why?")]
    with (
        serving(oracles / "llama", "--chat-template-file", template) as server,
        pytest.raises(REFUSALS, match="saw Hmm, yes"),
    ):
        ask(api, server, messages)


@each_api
@each_form
def test_an_image_is_seen(seeing, images, api, stream):
    def reply(api, image, stream=False):
        return ask(api, seeing, [api.user("What is it?", image)], stream, ignore_eos=True)

    assert reply(api, images[0], stream) == reply(CHAT, images[0])
    assert len({reply(api, image).text for image in [*images, None]}) == 3


@each_api
def test_an_image_in_a_result_is_seen_or_becomes_a_note(seeing, blind, scripted, images, api):
    def reply(api, server, image):
        return ask(api, server, after_a_call(api, scripted, image), ignore_eos=True, limit=4)

    for server, image in [(seeing, images[0]), (seeing, b"no image"), (blind, images[0])]:
        expected = reply(CHAT, server, image)
        assert reply(api, server, image) == expected
        assert expected.prompt_tokens > reply(api, server, None).prompt_tokens


@each_api
@each_form
def test_an_unusable_image_is_refused(seeing, blind, images, api, stream):
    for server, image, reason in [(blind, images[0], "cannot see"), (seeing, b"text", "PNG")]:
        with pytest.raises(REFUSALS, match=reason):
            ask(api, server, [api.user("What is it?", image)], stream)


def test_depth_can_be_set_through_every_api(serving, oracles):
    with serving(oracles / "ouro") as server:

        def texts(**depth):
            return {
                ask(api, server, [api.user("Hi")], ignore_eos=True, **depth).text for api in APIS
            }

        by_depth = [texts(), texts(loops=1), texts(loops=2)]
        assert [len(found) for found in by_depth] == [1, 1, 1]
        assert len(set.union(*by_depth)) == 3
        assert texts(exit_threshold=0) == by_depth[1]
        body = {"prompt": "Hi", "n_predict": 2, "loops": 3}
        assert server.call("/completion", body)[1]["timings"]["mean_loops"] == 3
        depth = {"loops": 4, "max_loops": 8, "exit_gate": True, "exit_threshold": 1}
        assert server.call("/props")[1]["depth"] == depth


@pytest.mark.parametrize(
    ("api", "wording"),
    [
        (CHAT, "exceeds the available context size"),
        (RESPONSES, "exceeds the available context size"),
        (MESSAGES, r"prompt is too long: 11\d\d tokens > 1023 maximum"),
        (OLLAMA, "the input length exceeds the context length"),
    ],
)
def test_overflow_has_each_apis_wording(blind, api, wording):
    for stream in [False] if api is RESPONSES else [False, True]:
        with pytest.raises(REFUSALS, match=wording) as error:
            ask(api, blind, [api.user("7" * 1100)], stream)
        assert error.value.status_code == 400


def part(**fields):
    return {"messages": [{"role": "user", "content": [fields]}]}


URL = "https://example.test/cat.png"
USER = {"role": "user", "content": "Hi"}
GOOD = {"messages": [USER], "input": "Hi", "prompt": "Hi", "content": "Hi", "stream": False}
BAD = {
    "/v1/chat/completions": [
        (part(type="image_url", image_url={"url": URL}), r"image_url\.url .*fetches no URL"),
        (part(type="image_url", image_url="file:///cat.png"), "fetches no URL or file"),
        (part(type="image_url", image_url={"url": "data:image/png;base64,%%"}), "not valid base64"),
        (part(type="image_url", image_url={"url": "data:video/mp4;base64,AAAA"}), "is video"),
        (part(type="video_url", video_url={"url": URL}), r"content\[0\] is video"),
        (part(type="input_audio", input_audio={}), "is audio"),
        (part(type="file", file={}), "only text and images"),
        ({"tools": [{"type": "custom"}]}, r"tools\[0\]\.type"),
    ],
    "/v1/responses": [
        ({"previous_response_id": "resp_1"}, "previous_response_id"),
        ({"background": True}, "background"),
        ({"truncation": "auto"}, "truncation"),
        ({"input": []}, "input"),
        ({"input": [{"type": "item_reference", "id": "1"}]}, r"input\[0\]"),
        ({"input": part(type="input_image", image_url=URL)["messages"]}, "fetches no URL"),
        ({"text": {"format": {"type": "json_schema"}}}, r"text\.format"),
        ({"tool_choice": {"type": "function", "name": "f"}}, "tool_choice"),
    ],
    "/v1/messages": [
        (part(type="image", source={"type": "url", "url": URL}), "fetches no URL"),
        (part(type="document", source={"type": "base64", "data": ""}), "document"),
        ({"tools": [{"type": "web_search_20250305", "name": "web"}]}, r"tools\[0\]\.type"),
        ({"tool_choice": {"type": "tool"}}, r"tool_choice\.name"),
        ({"thinking": {"type": "on"}}, r"thinking\.type"),
        ({"stop_sequences": [5]}, r"stop_sequences\[0\]"),
        ({"loops": 2}, "loops"),
    ],
    "/api/chat": [
        ({"messages": [USER | {"images": [URL]}]}, r"images\[0\] .*fetches no URL"),
        ({"format": "xml"}, "format"),
        ({"think": 3}, "think"),
        ({"options": {"mirostat": 3}}, r"options\.mirostat"),
        ({"options": {"num_predict": -3}}, r"options\.num_predict"),
    ],
    "/api/generate": [
        ({"template": "{{ .Prompt }}"}, "template"),
        ({"suffix": "end"}, "suffix needs a model"),
        ({"raw": True, "system": "Be brief"}, "system"),
        ({"context": [320]}, r"context\[0\]"),
    ],
    "/api/embed": [({"options": {"pooling": "none"}}, "pooling")],
    "/completion": [
        ({"grammar": "root ::= a"}, "grammar"),
        ({"json_schema": {"maxContains": 1}}, "json_schema .*maxContains"),
        ({"dynatemp_range": 0.8}, "dynatemp_range"),
        ({"n_cmpl": 2}, "n_cmpl"),
        ({"prompt": ["a", 320]}, r"prompt\[1\]"),
    ],
    "/v1/embeddings": [
        ({"input": [""]}, r"input\[0\]"),
        ({"input": "7" * 1025}, "exceeds the available context size"),
        ({"dimensions": 65}, "dimensions"),
        ({"encoding_format": "hex"}, "encoding_format"),
        ({"layer": 3}, "layer"),
        ({"loop": 1}, "loop is for looped models"),
    ],
    "/detokenize": [({"tokens": [-1]}, r"tokens\[0\]")],
}


@pytest.mark.parametrize(
    ("path", "fields", "reason"), [(path, *case) for path in BAD for case in BAD[path]]
)
def test_a_refusal_names_its_cause(blind, path, fields, reason):
    status, reply = blind.call(path, GOOD | fields)
    assert status == 400
    assert re.search(reason, reply["error"] if "/api/" in path else reply["error"]["message"])
    assert (reply.get("type") == "error") == (path == "/v1/messages")


@pytest.mark.parametrize(
    ("content", "reason"),
    [({"type": "image_url", "image_url": URL}, "fetches no URL"), ({"type": "video"}, "is video")],
)
def test_what_a_user_may_not_send_is_a_note_in_a_result(blind, content, reason):
    result = {"role": "tool", "content": [{"type": "text", "text": "Saved"}, content]}
    status, reply = blind.call("/apply-template", {"messages": [USER, result]})
    assert status == 200
    assert re.search(rf"Saved\n\[A part of this result was left out: .*{reason}", reply["prompt"])


def places(value):
    """Every container and key in a JSON value."""
    for key in range(len(value)) if isinstance(value, list) else value:
        yield value, key
        if isinstance(value[key], list | dict):
            yield from places(value[key])


TEXT = [{"type": "text", "text": "Hi"}]
CALL = {"id": "1", "function": {"name": "weather", "arguments": {"city": "Oslo"}}}
CHAT_BODY = {
    "messages": [
        USER,
        {"role": "assistant", "tool_calls": [CALL]},
        {"role": "tool", "content": "7"},
    ],
    "tools": [{"type": "function", "function": WEATHER}],
}
RICH = {
    "/v1/chat/completions": CHAT_BODY | {"tool_choice": {"function": {"name": "weather"}}},
    "/api/chat": CHAT_BODY | {"format": CITY, "think": True, "options": {"stop": ["a"]}},
    "/api/generate": {"prompt": "Hi", "system": "Be brief", "context": [20], "raw": False},
    "/v1/responses": {
        "input": [
            {"role": "user", "content": TEXT},
            {"type": "reasoning", "summary": TEXT},
            {"type": "function_call", "call_id": "1", "name": "weather", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "1", "output": TEXT},
        ],
        "tools": [{"type": "namespace", "name": "n", "tools": [{"type": "function"} | WEATHER]}],
        "reasoning": {"effort": "low"},
    },
    "/v1/messages": {
        "system": TEXT,
        "messages": [
            {"role": "assistant", "content": [{"type": "tool_use", "name": "f", "input": {}}]},
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": "1", "content": TEXT}],
            },
        ],
        "tools": [{"name": "weather", "input_schema": CITY}],
        "thinking": {"type": "enabled", "budget_tokens": 5},
    },
    "/completion": {"prompt": [["a", 20], "b"], "n_probs": 1, "json_schema": CITY},
    "/v1/embeddings": {"input": [[20], "a"], "layer": 1, "dimensions": 3, "pooling": "none"},
    "/api/embed": {"input": ["a"], "truncate": True, "options": {"layer": 0}},
    "/tokenize": {"content": "Hi", "with_pieces": True, "add_special": True},
}


@pytest.mark.parametrize("path", RICH)
def test_no_value_in_any_place_is_a_server_error(blind, path):
    values = [None, True, 0, -1, 2**63, 0.5, "", "a", "assistant", [], {}, [None], [[]], [{}]]
    generator = random.Random(1)
    statuses = set()
    for _ in range(80):
        body = json.loads(json.dumps(RICH[path]))
        container, key = generator.choice(list(places(body)))
        container[key] = generator.choice(values)
        status, reply = blind.call(path, body | {"stream": False})
        assert status in (200, 400), (body, reply)
        statuses.add(status)
    assert statuses == {200, 400}
