"""A field is honoured, or refused by name, on every route alike."""

import json
import shutil

import gguf
import pytest
from api_clients import anthropic_client, data_uri, openai_client
from scripted_model import call_piece

SCRIPTS = {
    "riddle": ["<think>", "The Question:", " is easy.", "</think>\n\n", "Forty-two.", "Question:!"],
    "count": ["one", ", two", ", three"],
    "forecast": [call_piece("weather", {"city": "Oslo"})],
}
CHATS = ["/v1/chat/completions", "/v1/responses", "/v1/messages", "/api/chat", "/api/generate"]
RAW = ["/v1/completions", "/completion", "/api/generate raw"]
SAMPLERS = [
    {"typical_p": 0.1},
    {"xtc_probability": 1, "xtc_threshold": 0.01},
    {"mirostat": 1, "mirostat_tau": 0.5},
    {"mirostat": 2, "mirostat_tau": 20},
]
WEATHER = {"name": "weather", "parameters": {"type": "object"}}


def ask(server, route, text, /, **fields):
    """Returns the status, and the answer or the error's message."""
    path, _, raw = route.partition(" ")
    body = {"stream": False, "max_tokens": 20, "temperature": 0, "raw": bool(raw)}
    if route in RAW or path == "/api/generate":
        body["prompt"] = text
    else:
        body["input" if path == "/v1/responses" else "messages"] = [
            {"role": "user", "content": text}
        ]
    status, reply = server.call(path, body | fields)
    if status != 200:
        return status, json.dumps(reply["error"])
    return status, {
        "/v1/chat/completions": lambda: reply["choices"][0]["message"]["content"],
        "/v1/completions": lambda: reply["choices"][0]["text"],
        "/v1/responses": lambda: reply["output"][-1]["content"][0]["text"],
        "/v1/messages": lambda: reply["content"][-1]["text"],
        "/api/chat": lambda: reply["message"]["content"],
        "/api/generate": lambda: reply["response"],
        "/completion": lambda: reply["content"],
    }[path]()


def counting(route):
    return "<|script1|>" if route in RAW else "count"


@pytest.fixture(scope="module")
def vocabulary(scripted_folder):
    return json.loads((scripted_folder / "tokenizer.json").read_text())["model"]["vocab"]


@pytest.fixture(scope="module")
def oracle(serving, oracles):
    with serving(oracles / "llama") as server:
        yield server


@pytest.mark.parametrize("route", CHATS + RAW)
class TestEveryRoute:
    def test_refuses_what_it_cannot_honour_unless_it_is_off(self, scripted, route):
        for name, on, off in [
            ("dynatemp_range", 0.5, 0),
            ("min_keep", 2, 0),
            ("top_n_sigma", 1, -1),
            ("min_tokens", 5, 0),
            ("guided_choice", [1], []),
            ("guided_regex", "a**", None),
            ("grammar", "root ::= a", ""),
            ("skip_special_tokens", False, True),
            ("best_of", 3, 1),
        ]:
            status, message = ask(scripted, route, counting(route), **{name: on})
            assert status == 400 and name in message, name
            assert ask(scripted, route, counting(route), **{name: off}) == (200, "one, two, three")

    def test_takes_every_name_for_a_limit_or_a_stop(self, scripted, vocabulary, route):
        for fields in [
            {"max_output_tokens": 2},
            {"num_predict": 2},
            {"stop": ", th"},
            {"stop_sequences": [", th"]},
            {"stop_token_ids": [vocabulary[",Ġthree"]]},
        ]:
            assert ask(scripted, route, counting(route), **fields) == (200, "one, two"), fields

    def test_takes_every_name_for_a_schema(self, oracle, route):
        schema = {"const": 7}
        typed = {"type": "json_schema", "schema": schema}
        for fields in [
            {"guided_json": schema},
            {"guided_json": json.dumps(schema)},
            {"structured_outputs": {"json": schema}},
            {"grammar": 'root ::= "7"'},
            {"guided_regex": "7"},
            {"guided_choice": ["7"]},
            {"json_schema": schema},
            {"format": schema},
            {"response_format": typed},
            {"text": {"format": typed}},
            {"output_config": {"format": typed}},
        ]:
            status, answer = ask(oracle, route, "Hi", **fields)
            assert (status, answer.strip()) == (200, "7"), fields

    def test_takes_repetition_penalty(self, oracle, route):
        text = "the cat and the dog " * 12
        plain = ask(oracle, route, text)
        penalised = ask(oracle, route, text, repetition_penalty=0.2)
        assert plain != penalised == ask(oracle, route, text, repeat_penalty=0.2, repeat_last_n=-1)

    def test_takes_every_sampler(self, oracle, route):
        def answer(**fields):
            seeded = {"temperature": 1, "seed": 1, "max_tokens": 8, "ignore_eos": True}
            status, text = ask(oracle, route, "the cat and the dog " * 3, **seeded | fields)
            assert status == 200, text
            return text

        plain = answer()
        for fields in SAMPLERS:
            assert plain != answer(**fields) == answer(**fields), fields
        assert answer(dry_base=0, mirostat_tau=-1, xtc_threshold=9, typical_p=1) == plain
        looping = {"logit_bias": {"z": 100}}
        assert answer(**looping) == "z" * 8 != answer(**looping, dry_multiplier=500)

    def test_takes_text_in_logit_bias(self, oracle, route):
        for bias in ({"z": 100}, [["z", 100]]):
            assert ask(oracle, route, "Hi", logit_bias=bias, max_tokens=3) == (200, "zzz")

    def test_gives_or_refuses_choices_and_logprobs(self, oracle, route):
        takes_n = route in ("/v1/chat/completions", "/v1/completions")
        assert ask(oracle, route, "Hi", n=2)[0] == (200 if takes_n else 400)
        has_none = route in ("/v1/responses", "/v1/messages")
        assert ask(oracle, route, "Hi", n_probs=2)[0] == (400 if has_none else 200)


@pytest.mark.parametrize("route", CHATS)
class TestEveryChat:
    def test_a_stop_string_does_not_end_the_reasoning(self, scripted, route):
        assert ask(scripted, route, "riddle", stop=["Question:", "\n"]) == (200, "Forty-two.")

    def test_can_leave_out_the_generation_prompt(self, oracle, route):
        def prompt_tokens(**fields):
            counters = ("prompt_tokens_total", "prompt_tokens_cached_total")
            before = sum(map(oracle.metric, counters))
            assert ask(oracle, route, "Hi", **fields)[0] == 200
            return sum(map(oracle.metric, counters)) - before

        assert prompt_tokens(add_generation_prompt=False) < prompt_tokens()


def test_an_empty_bias_keeps_the_servers_bans(serving, scripted_folder, vocabulary):
    with serving(scripted_folder, "--logit-bias", f"{vocabulary['one']}-inf") as server:
        for empty in ({}, []):
            assert "one" not in ask(server, CHATS[0], "count", logit_bias=empty)[1]


def test_a_users_unusable_image_is_refused_after_a_tools_result_too(scripted):
    image = [{"type": "image_url", "image_url": data_uri(b"not an image")}]
    call = {"id": "c", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    history = [{"role": "user", "content": "Look."}, {"role": "assistant", "tool_calls": [call]}]
    history.append({"role": "tool", "tool_call_id": "c", "content": image})
    assert ask(scripted, CHATS[0], "", messages=history)[0] == 200
    history.append({"role": "user", "content": image})
    status, message = ask(scripted, CHATS[0], "", messages=history)
    assert status == 400 and "messages[3].content[0]" in message


def test_codex_may_send_its_tools_as_an_item(scripted):
    tools = [{"type": "function"} | WEATHER]
    item = {"type": "additional_tools", "role": "developer", "tools": tools}
    question = {"role": "user", "content": "forecast"}
    _, listed = scripted.call("/v1/responses", {"input": [question], "tools": tools})
    _, reply = scripted.call("/v1/responses", {"input": [item, question]})
    assert [item["name"] for item in reply["output"]] == ["weather"]
    assert reply["usage"]["input_tokens"] == listed["usage"]["input_tokens"]


@pytest.fixture(scope="module")
def reflecting(serving, oracles, tmp_path_factory):
    """Its template refuses every chat, with what it was given."""
    template = tmp_path_factory.mktemp("template") / "template.jinja"
    template.write_text(
        "{% if messages[-1].content == 'show' %}{{ raise_exception('[thinks=' ~ enable_thinking"
        " ~ ' ' ~ messages | map(attribute='reasoning_content', default='-') | join ~ ']') }}"
        "{% endif %}{% for m in messages %}{{ m.content }}{% endfor %}"
    )
    flags = ["--chat-template-file", template, "--reasoning", "off"]
    with serving(oracles / "llama", *flags) as server:
        yield server


@pytest.mark.parametrize("route", CHATS)
@pytest.mark.parametrize(
    ("fields", "thinks"),
    [
        ({"thinking": {"type": "adaptive"}}, False),
        ({"thinking": {"type": "between_tools"}}, False),
        ({"thinking": {"type": "enabled"}}, True),
        ({"think": True}, True),
        ({"reasoning": {"effort": "high"}}, True),
    ],
    ids=str,
)
def test_only_a_real_wish_overrides_the_servers_reasoning(reflecting, route, fields, thinks):
    assert f"[thinks={thinks} " in ask(reflecting, route, "show", **fields)[1]


def test_continues_thinking_role_is_the_next_answers_reasoning(reflecting):
    turns = [("User", "Hi"), ("thinking", "Hmm"), ("ASSISTANT", "Hello"), ("user", "show")]
    messages = [{"role": role, "content": text} for role, text in turns]
    assert " -Hmm-]" in ask(reflecting, "/api/chat", "", messages=messages)[1]


def test_both_sdks_can_retrieve_the_model(serving, oracles):
    with serving(oracles / "llama", "-a", "org/tiny model", "-c", 256) as server:
        assert openai_client(server).models.retrieve("org/tiny model").id == "org/tiny model"
        models = anthropic_client(server).models
        model = models.retrieve("org/tiny model")
        assert list(models.list()) == [model]
        assert (model.type, model.display_name, model.max_input_tokens) == ("model", model.id, 256)
        assert model.created_at.timestamp() == model.created
        status, reply = server.call("/v1/models/other")
        assert status == 404 and "org/tiny model" in reply["error"]["message"]


def test_no_webui_turns_the_page_off(serving, oracles):
    with serving(oracles / "llama", "--no-webui") as server:
        assert server.call("/", headers={"Accept": "text/html"})[0] == 404
        assert server.call("/js/main.js")[0] == 404
        assert server.call("/health")[0] == 200


def test_an_applications_pages_can_be_allowed_by_their_scheme(serving, oracles):
    flags = ["--cors-origins", "vscode-webview://*", "--allowed-hosts", "0.0.0.0"]
    with serving(oracles / "llama", *flags) as server:
        for headers, status in [
            ({"Origin": "vscode-webview://1a2b"}, 200),
            ({"Host": "0.0.0.0:11434"}, 200),
            ({"Origin": "app://."}, 403),
            ({"Origin": "https://example.org"}, 403),
        ]:
            assert server.call("/api/tags", headers=headers)[0] == status


def test_the_files_sampling_holds_where_no_flag_is_given(serving, run, oracles, tmp_path):
    folder = shutil.copytree(oracles / "llama", tmp_path / "model")
    stored = {"do_sample": True, "temperature": 0.25, "top_k": 1}
    (folder / "generation_config.json").write_text(json.dumps(stored))
    converted = tmp_path / "model.gguf"
    run("convert", folder, "-o", converted, "--type", "f32")
    assert gguf.GGUFReader(converted).fields["general.sampling.top_k"].contents() == 1
    for model in (folder, converted):
        with serving(model, "--temp", 0.8) as server:
            sampling = server.call("/props")[1]["default_generation_settings"]["params"]
        assert (sampling["temperature"], sampling["top_k"], sampling["top_p"]) == (0.8, 1, 0.95)
    replies = {run("run", folder, "Hi", "-n", 8, "--seed", seed).stdout for seed in (1, 2)}
    assert replies == {run("run", folder, "Hi", "-n", 8, "--temp", 0).stdout}
