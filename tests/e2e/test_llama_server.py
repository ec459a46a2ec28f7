"""What llama-server's clients read beyond OpenAI's API, and what the log says of a refusal."""

import contextlib
import copy
import json
from datetime import date

import pytest
from api_clients import openai_client

CHAT = "/v1/chat/completions"
SECRET = "xyzzy"


@pytest.fixture(scope="module")
def server(serving, oracles):
    with serving(oracles / "llama", "-b", 32, "-np", 2, "-c", 4096) as started:
        yield started


def events(server, path, body):
    with contextlib.closing(server.connect()) as connection:
        connection.request("POST", path, json.dumps(body | {"stream": True}))
        lines = connection.getresponse().read().decode().split("\n")
    return [json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: {")]


@pytest.mark.parametrize("path", ["/completion", "/v1/completions", CHAT])
def test_progress_rises_from_the_cache_to_the_whole_prompt(server, path):
    text = f"{path} " + "the cat and the dog " * 20
    body = {"prompt": text, "messages": [{"role": "user", "content": text}], "max_tokens": 3}
    body |= {"return_progress": True, "timings_per_token": True, "ignore_eos": True}
    for is_cached in (False, True):
        stream = events(server, path, body)
        reports = [event["prompt_progress"] for event in stream if "prompt_progress" in event]
        timings = stream[-1]["timings"]
        cached, total = timings["cache_n"], timings["cache_n"] + timings["prompt_n"]
        assert (cached == total - 1) == is_cached
        assert [report["processed"] for report in reports] == [*range(cached, total, 32), total]
        assert {(report["cache"], report["total"]) for report in reports} == {(cached, total)}
        for name in ("prompt_ms", "predicted_n"):
            values = [event["timings"][name] for event in stream]
            assert values == sorted(values) and values[0] == 0 < values[-1]
    quiet = events(server, path, body | {"return_progress": False, "timings_per_token": False})
    assert not any("prompt_progress" in event or "timings" in event for event in quiet[:-1])


def test_a_response_reports_its_progress_too(server):
    body = {"input": "the dog and the cat " * 20, "max_output_tokens": 1, "return_progress": True}
    stream = events(server, "/v1/responses", body)
    reports = [event for event in stream if "prompt_progress" in event]
    assert {event["type"] for event in reports} == {"response.in_progress"}
    assert (
        reports[-1]["prompt_progress"]["processed"]
        == stream[-1]["response"]["usage"]["input_tokens"]
    )


def test_a_response_has_running_timings_if_asked(server):
    body = {"input": "Hi", "max_output_tokens": 3, "logit_bias": {"z": 100}}
    stream = events(server, "/v1/responses", body | {"timings_per_token": True})
    deltas = [event for event in stream if event["type"] == "response.output_text.delta"]
    assert [event["timings"]["predicted_n"] for event in deltas] == [1, 2, 3]
    assert stream[-1]["timings"] == stream[-1]["response"]["timings"]
    assert not any("timings" in event for event in events(server, "/v1/responses", body)[:-1])


def test_batches_are_counted_for_the_key_that_had_a_part_in_them(serving, oracles):
    names = ["n_decode_total", "n_tokens_max", "n_busy_slots_per_decode"]
    first, second, idle = ({"X-Api-Key": key} for key in "abc")
    body = {"n_predict": 4, "ignore_eos": True, "cache_prompt": False}
    with serving(oracles / "llama", "-b", 32, "--draft", "off", "--api-key", "a,b,c") as server:
        server.call("/completion", body | {"prompt": [20] * 70}, first)
        server.call("/completion", body | {"prompt": [[21], [22, 23]]}, second)
        assert [server.metric(name, first) for name in names] == [3 + 3, 74, 1]
        assert [server.metric(name, second) for name in names] == [4, 6, 2]
        assert [server.metric(name, idle) for name in names] == [0, 0, 0]
    with serving(oracles / "bert") as server:
        _, reply = server.call("/v1/embeddings", {"input": ["a", "a"]})
        tokens = reply["usage"]["prompt_tokens"]
        assert [server.metric(name) for name in names] == [1, tokens / 2, 2]


def test_a_run_of_drafted_tokens_counts_as_one_draft(serving, oracles):
    body = {"prompt": [100] * 20, "n_predict": 13, "logit_bias": {"100": 100}}
    with serving(oracles / "llama", "--draft", "always", "--draft-max", 2) as server:
        server.call("/completion", body)
        assert server.metric("spec_decode_num_accepted_tokens_total") == 8
        assert server.metric("spec_decode_num_drafts_total") == 4


def test_a_text_completion_takes_llama_servers_prompts(server):
    def text(prompt):
        body = {"prompt": prompt, "max_tokens": 4, "temperature": 0, "echo": True}
        status, reply = server.call("/v1/completions", body)
        assert status == 200, reply
        return [choice["text"] for choice in reply["choices"]]

    ids = server.call("/tokenize", {"content": "the cat", "add_special": True})[1]["tokens"]
    rest = server.call("/tokenize", {"content": " and"})[1]["tokens"]
    assert text([*ids, " and"]) == text(ids + rest)
    assert text([{"prompt_string": "the cat"}, ids]) == text(ids) * 2
    assert server.call("/v1/completions", {"prompt": ["the cat", 7]})[0] == 400


def test_a_template_is_told_the_date(serving, oracles):
    template = "{{ date_string }}|{{ datetime }}|{{ messages | length }}"
    body = {"messages": [{"role": "user", "content": "Hi"}]}
    with serving(oracles / "llama", "--chat-template", template) as server:
        before = date.today()
        prompt = server.call("/apply-template", body)[1]["prompt"]
        assert prompt in {f"{day:%d %b %Y|%b %d %Y}|1" for day in (before, date.today())}
        body["chat_template_kwargs"] = {"date_string": "then", "datetime": "now"}
        assert server.call("/apply-template", body)[1]["prompt"] == "then|now|1"


def test_progress_leaves_other_replies_alone(server):
    body = {"messages": [{"role": "user", "content": "Hi"}], "input": "Hi", "max_tokens": 2}
    for path in (CHAT, "/v1/responses", "/v1/messages", "/api/chat"):
        assert server.call(path, body | {"return_progress": True, "stream": False})[0] == 200


def test_a_chats_first_chunk_has_only_the_role(server):
    body = {"messages": [{"role": "user", "content": "Hi"}], "logit_bias": {"z": 100}}
    deltas = [
        event["choices"][0]["delta"] for event in events(server, CHAT, body | {"max_tokens": 1})
    ]
    assert deltas[:2] == [{"role": "assistant", "content": ""}, {"content": "z"}]


def test_slots_show_that_they_are_busy_and_nothing_else(serving, oracles):
    with serving(oracles / "llama", "-np", 1, "-c", 100_000, "--api-key", "a,b") as server:
        other = {"X-Api-Key": "b"}
        idle = {"id": 0, "n_ctx": 100_000, "is_processing": False}
        assert server.call("/slots")[0] == 401
        assert server.call("/slots?fail_on_no_slot=1", headers=other) == (200, [idle])
        with contextlib.closing(server.connect()) as connection:
            body = {"prompt": SECRET, "stop": [SECRET], "stream": True, "ignore_eos": True}
            connection.request("POST", "/completion", json.dumps(body), {"X-Api-Key": "a"})
            reply = connection.getresponse()
            reply.readline()
            assert server.call("/slots", headers=other) == (200, [idle | {"is_processing": True}])
            assert server.call("/slots?fail_on_no_slot=1", headers=other)[0] == 503
        status, refusal = server.call("/slots/0?action=save", {}, other)
        assert status == 501 and "--cache-dir" in refusal["error"]["message"]


def test_the_fingerprint_names_what_a_seeded_reply_depends_on(serving, run, oracles):
    expected = run("--version").stdout.strip().replace(" ", "-") + "-portable"
    with serving(oracles / "llama", "--isa", "portable") as server:
        client = openai_client(server)
        asked = {"model": "", "max_tokens": 2}
        chat = asked | {"messages": [{"role": "user", "content": "Hi"}]}
        replies = [client.completions.create(prompt="Hi", **asked)]
        replies += [client.chat.completions.create(**chat)]
        replies += client.chat.completions.create(stream=True, **chat)
        assert {reply.system_fingerprint for reply in replies} == {expected}
        assert server.call("/props")[1]["model_path"] == "llama"


def test_a_completion_gives_the_fields_that_are_asked_for(server):
    names = ["content", "generation_settings/top_k", "has_new_line", "prompt", "content/absent"]
    body = {"prompt": {"prompt_string": "Hi"}, "n_predict": 2, "top_k": 3, "temperature": 0}
    _, reply = server.call(
        "/completion", body | {"response_fields": names, "logit_bias": {"\n": 99}}
    )
    assert reply.pop("prompt").endswith("Hi")
    assert reply == {"content": "\n\n", "generation_settings/top_k": 3, "has_new_line": True}


def test_probabilities_after_sampling_are_those_of_the_draw(server):
    body = {"prompt": "Hi", "n_predict": 4, "n_probs": 5, "post_sampling_probs": True}
    _, reply = server.call("/completion", body | {"top_k": 3, "top_p": 1, "min_p": 0, "seed": 1})
    assert reply["completion_probabilities"]
    for entry in reply["completion_probabilities"]:
        top = entry.pop("top_probs")
        assert len(top) == 3 and entry in top
        assert sum(each["prob"] for each in top) == pytest.approx(1, abs=1e-5)


def test_input_tokens_are_counted_as_a_reply_counts_them(server):
    messages = [{"role": "user", "content": "How many?"}]
    body = {"messages": messages, "input": messages, "max_tokens": 1}
    for path, name in [(CHAT, "prompt_tokens"), ("/v1/responses", "input_tokens")]:
        counted = server.call(f"{path}/input_tokens", body)[1]["input_tokens"]
        assert counted == server.call(path, body)[1]["usage"][name]


@pytest.mark.parametrize(
    "fields",
    [
        {"logit_bias": {"": 1}},
        {"logit_bias": {"-1": 1}},
        {"logit_bias": {"a": "b"}},
        {"logit_bias": [["a" * 1_000_001, 1]]},
        {"typical_p": 2},
        {"mirostat": 3},
        {"xtc_probability": -1},
        {"dry_base": 0.5, "dry_multiplier": 1},
        {"dry_sequence_breakers": ["a" * 65], "dry_multiplier": 1},
        {"response_fields": ["a"] * 129},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_a_bad_value_is_refused_by_name(server, fields):
    status, reply = server.call("/completion", {"prompt": "Hi"} | fields)
    assert (status, reply["error"]["param"]) == (400, next(iter(fields)))


def test_the_log_gives_the_route_and_the_reason(server):
    server.call("/completion", {"prompt": "Hi", "top_p": 7})
    server.call("/v1/messages", {"messages": [{"role": "user"}, 5]})
    server.call(f"/v1/v1/chat/completions/{SECRET}?{SECRET}", {})
    server.call("/api/chat")
    server.call(CHAT, b'{"messages": [' + SECRET.encode())
    for line in [
        "refused POST /completion with status 400: top_p must be from 0 to 1, not 7",
        "refused POST /v1/messages with status 400: messages[",
        "refused POST /v1/v1/chat/completions/* with status 404: there is no such route",
        "refused GET /api/chat with status 405: /api/chat takes only POST",
        f"refused POST {CHAT} with status 400: the request body is not valid JSON at line 1",
    ]:
        assert line in server.log()
    assert SECRET not in server.log()


def keys_of(value):
    if isinstance(value, list):
        return range(len(value))
    return value if isinstance(value, dict) else ()


def with_the_secret_somewhere(value):
    """Copies of `value`, with the secret in turn as each value, and as each key."""
    yield SECRET
    yield {SECRET: SECRET}
    if isinstance(value, list) and value:
        yield value * 2
    for key in keys_of(value):
        for changed in with_the_secret_somewhere(value[key]):
            whole = copy.copy(value)
            whole[key] = changed
            yield whole


def test_no_refusal_puts_the_requests_text_into_the_log(serving, oracles):
    template = "{{ raise_exception(messages | tojson) }}"
    schema = {"type": "object", "properties": {SECRET: {"type": "string", "pattern": f"({SECRET}"}}}
    tool = {"name": SECRET, "parameters": schema, "input_schema": schema, "strict": True}
    parts = [{"type": "text", "text": SECRET}, {"type": "image_url", "image_url": {"url": SECRET}}]
    messages = [{"role": "user", "content": parts[:1]}]
    chat = {"messages": messages, "tools": [{"type": "function", "function": tool}]}
    raw = {"prompt": SECRET, "max_tokens": 0}
    bodies = [
        (CHAT, chat | {"tool_choice": {"type": "function", "function": {"name": SECRET}}}),
        (CHAT, {"messages": [{"role": "user", "content": parts}], "chat_template_kwargs": {}}),
        ("/v1/responses", {"input": [{"type": "message"} | messages[0]], "tools": [tool]}),
        ("/v1/messages", {"messages": messages, "tools": [tool], "system": SECRET}),
        ("/api/chat", chat | {"format": schema}),
        ("/completion", raw | {"json_schema": schema, "logit_bias": {SECRET: 1}}),
        ("/completion", raw | {"grammar": f"root ::= {SECRET}"}),
        ("/v1/completions", raw | {"guided_regex": f"({SECRET}"}),
        ("/v1/embeddings", {"input": SECRET, "model": SECRET}),
    ]
    for flags, count in [(["-v"], None), (["-v", "--chat-template", template], 2)]:
        with serving(oracles / "llama", "-n", 0, "-c", 256, *flags) as server:
            for path, body in bodies[:count]:
                for changed in with_the_secret_somewhere(body):
                    with contextlib.closing(server.connect()) as connection:
                        connection.request("POST", path, json.dumps(changed))
                        connection.getresponse().read()
            assert server.log().count("refused POST") > 50
            assert [line for line in server.log().splitlines() if SECRET in line] == []
