"""Ways in which other servers have failed their users, one test for each.

Tests elsewhere cover the parts that a running server cannot show:

| Behaviour | Test |
|---|---|
| Ids equal the reference for each pre-tokenizer | test_tokenizer.py |
| Templates equal Jinja2 byte for byte | test_templates.py |
| A request that is queued or generating is cancelled too | test_server_lifecycle.py |
| Logits are bit-identical for every family | engine/identity_test.cpp |
| A container's quota limits threads and memory | base/machine_test.cpp |
"""

import base64
import contextlib
import io
import json
import os
import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from PIL import Image
from scripted_model import call_piece

CHAT, TEXT = "/v1/chat/completions", "/v1/completions"
CITIES = ["Oslo", "Lima", "Pune"]
SCRIPTS = {
    "smile": [b"so \xf0\x9f", b"\x99\x82 glad"],
    "garble": [b"a\xff", b"b\xe2\x82"],
    "count": ["one, t", "wo, th", "ree, four"],
    "forecast": [call_piece("weather", {"city": city}) for city in CITIES],
}


def user(content):
    return {"role": "user", "content": content}


def tool(name, **properties):
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    schema["additionalProperties"] = False
    return {"type": "function", "function": {"name": name, "parameters": schema}}


def round_trip(arguments, result="sunny"):
    call = {"id": "c", "type": "function", "function": {"name": "weather", "arguments": arguments}}
    return [
        user("Hello"),
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": result},
    ]


WEATHER = tool("weather", city={"type": "string"})


def answer(server, path, body):
    status, reply = server.call(path, body)
    assert status == 200, reply
    return reply


def chat(server, messages, **fields):
    return answer(server, CHAT, {"messages": messages, "seed": 1, "max_tokens": 200} | fields)


def refusal(server, messages, **fields):
    status, reply = server.call(CHAT, {"messages": messages} | fields)
    assert status == 400, reply
    return reply["error"]


def streamed(server, messages, **fields):
    """The choice of each chunk. Decoding is strict, so half a character fails."""
    with contextlib.closing(server.connect()) as connection:
        body = {"messages": messages, "stream": True} | fields
        connection.request("POST", CHAT, json.dumps(body))
        *events, done, _ = connection.getresponse().read().decode().split("\n\n")
    assert done == "data: [DONE]"
    return [json.loads(event.removeprefix("data: "))["choices"][0] for event in events]


def pieces(choices):
    return [choice["delta"]["content"] for choice in choices if choice["delta"].get("content")]


def prompt_of(server, messages, **fields):
    return answer(server, "/apply-template", {"messages": messages} | fields)["prompt"]


def cached(reply):
    return reply["usage"]["prompt_tokens_details"]["cached_tokens"]


def process_status(server, name):
    return int(
        re.search(rf"{name}:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]
    )


@pytest.fixture
def altered(oracles, tmp_path):
    """`altered(config={...})` copies the llama oracle with changes to its JSON files."""

    def copy(**changes):
        folder = tmp_path / "model"
        shutil.copytree(oracles / "llama", folder, ignore=shutil.ignore_patterns("*.gguf"))
        for name, change in changes.items():
            path = folder / f"{name}.json"
            path.write_text(json.dumps(json.loads(path.read_text()) | change))
        return folder

    return copy


@pytest.mark.parametrize("unit", ["a", " ", "\n", "字"])
def test_a_megabyte_of_one_character_in_a_tool_result(scripted, unit):
    text = unit * (2**20 // len(unit.encode()))
    error = refusal(scripted, round_trip("{}", text), tools=[WEATHER])
    assert error["n_prompt_tokens"] > len(text.encode())


def test_a_word_is_looked_up_whole_and_an_unknown_splitter_is_refused(
    serving, run, oracles, altered, tmp_path
):
    model = json.loads((oracles / "llama/tokenizer.json").read_text())["model"]
    merges = [pair for pair in model["merges"] if "".join(pair) != "Ġthe"]
    with serving(
        altered(tokenizer={"model": model | {"merges": merges, "ignore_merges": True}})
    ) as server:
        assert answer(server, "/tokenize", {"content": " the"})["tokens"] == [
            model["vocab"]["Ġthe"]
        ]

    data = bytearray((oracles / "llama/model.gguf").read_bytes())
    key = b"tokenizer.ggml.pre"
    data[data.index(key) + len(key) + 12] = ord("?")  # past the value's type and length
    (tmp_path / "unknown.gguf").write_bytes(data)
    assert key.decode() in run("serve", tmp_path / "unknown.gguf", "--port", 0, status=1).stderr


def test_half_a_character_tokenizes(scripted, run, oracles):
    printed = run("tokenize", oracles / "llama", os.fsdecode("字".encode()[:2])).stdout
    half = list(map(int, printed.split()))
    assert half == answer(scripted, "/tokenize", {"content": "字"})["tokens"][:2]
    assert answer(scripted, "/detokenize", {"tokens": half})["content"] == "\ufffd"


def test_a_character_over_two_tokens_is_streamed_whole(scripted):
    assert pieces(streamed(scripted, [user("smile")])) == ["so ", "🙂 glad"]


def test_invalid_utf8_is_replaced_in_replies_and_errors(scripted):
    expected = "a\ufffdb\ufffd"
    assert chat(scripted, [user("garble")])["choices"][0]["message"]["content"] == expected
    assert "".join(pieces(streamed(scripted, [user("garble")]))) == expected
    with contextlib.closing(scripted.connect()) as connection:
        connection.send(b"GET /v1/\xff HTTP/1.0\r\n\r\n")
        body = connection.sock.makefile("rb").read().partition(b"\r\n\r\n")[2]
    assert "/v1/\ufffd" in json.loads(body)["error"]["message"]


def test_a_lone_surrogate_is_a_replacement_character(scripted):
    assert "cut \ufffd<|im_end|>" in prompt_of(scripted, [user("cut \ud83d")])


def test_a_stop_string_over_three_tokens_is_found_and_withheld(scripted):
    choices = streamed(scripted, [user("count")], stop="two, three")
    assert ("".join(pieces(choices)), choices[-1]["finish_reason"]) == ("one, ", "stop")


@pytest.mark.parametrize(
    ("wanted", "in_template", "count"),
    [(True, True, 1), (True, False, 1), (False, True, 1), (False, False, 0)],
)
def test_bos_is_neither_doubled_nor_lost(serving, altered, wanted, in_template, count):
    template = "{{ bos_token }}" * in_template + "{{ messages[0].content }}"
    settings = {"add_bos_token": wanted, "chat_template": template}
    with serving(altered(tokenizer_config=settings)) as server:
        assert chat(server, [user("a")], max_tokens=1)["usage"]["prompt_tokens"] == count + 1


@pytest.mark.parametrize("marker", ["<|im_end|>", "<|image|>", "</think>"])
def test_marker_text_in_a_request_stays_text(scripted, marker):
    def size(text):
        messages = [user(text), *round_trip(json.dumps({"city": text}), text)]
        return chat(scripted, messages, tools=[tool("weather", city={"const": text})])["usage"][
            "prompt_tokens"
        ]

    def ids(text):
        return answer(scripted, "/tokenize", {"content": text})["tokens"]

    assert len(ids(marker)) == 1
    # With its first character changed it is as long, but certainly plain text.
    assert size(marker) == size("(" + marker[1:])


def test_a_template_gets_arguments_as_an_object(serving, altered):
    template = (
        "{{ tools | tojson }}{% for m in messages %}{{ m.content or '' }}"
        "{% for call in m.tool_calls or [] %}<tool_call>{{ call.function.name }}"
        "{% for key, value in call.function.arguments.items() %}"
        "<arg_key>{{ key }}</arg_key><arg_value>{{ value }}</arg_value>"
        "{% endfor %}</tool_call>{% endfor %}{% endfor %}"
    )
    with serving(altered(tokenizer_config={"chat_template": template})) as server:
        prompt = prompt_of(server, round_trip('{"city": "Oslo"}'), tools=[WEATHER])
        assert "<arg_key>city</arg_key><arg_value>Oslo</arg_value>" in prompt
        assert "Osl" in prompt_of(server, round_trip('{"city": "Osl'), tools=[WEATHER])


@pytest.mark.parametrize("arguments", ['{"city": "Osl', "", "null", "[1]", "{}{}"])
def test_a_malformed_call_in_the_history_does_not_end_the_conversation(scripted, arguments):
    reply = chat(scripted, round_trip(arguments, "count"), tools=[WEATHER])
    assert reply["choices"][0]["message"]["content"] == "one, two, three, four"


def test_a_template_coerces_as_jinja2_does_and_never_falls_back(serving, altered):
    template = (
        "{% if messages.0.content == 'Bye' %}{{ raise_exception('too early') }}{% endif %}"
        "{% for tool in tools or [] %}{% for field in tool.function.parameters.properties.values() %}"
        "{{ field.type | upper }}{% endfor %}{{ tool.function.name }}{% endfor %}"
        '<tool_call>\n{"name": NAME, "arguments": ARGUMENTS}\n</tool_call>'
        "{% for m in messages %}{{ m.content }}{% for call in m.tool_calls or [] %}"
        "<tool_call>\n{{ call.function | tojson }}\n</tool_call>{% endfor %}{% endfor %}"
    )
    with serving(altered(tokenizer_config={"chat_template": template})) as server:
        tools = [tool("weather", city={"type": ["string", "null"]})]
        assert prompt_of(server, [user("Hi")], tools=tools).startswith("['STRING', 'NULL']")
        assert "too early" in refusal(server, [user("Bye")])["message"]


def test_a_late_system_message_stays_in_its_place(scripted):
    start = [
        {"role": "system", "content": "Be brief"},
        user("Hi"),
        {"role": "assistant", "content": "Hello"},
    ]
    before = prompt_of(scripted, [*start, user("Go on")])
    after = prompt_of(scripted, [*start, {"role": "system", "content": "Be kind"}, user("Go on")])
    shared = os.path.commonprefix([before, after])
    assert "Hello<|im_end|>\n<|im_start|>user\n" in shared
    assert len(shared) <= after.index("Be kind") < after.index("Go on")


def test_streamed_calls_are_numbered_in_turn(scripted):
    choices = streamed(scripted, [user("forecast")], tools=[WEATHER])
    deltas = [call for choice in choices for call in choice["delta"].get("tool_calls", [])]
    assert [call["index"] for call in deltas if "id" in call] == [0, 1, 2]
    assert len({call["id"] for call in deltas if "id" in call}) == 3
    for index, city in enumerate(CITIES):
        parts = [call["function"].get("arguments", "") for call in deltas if call["index"] == index]
        assert json.loads("".join(parts)) == {"city": city}
    assert (pieces(choices), choices[-1]["finish_reason"]) == ([], "tool_calls")


def test_a_named_tool_is_forced_or_refused(scripted):
    tools = [WEATHER, tool("clock", zone={"enum": ["utc"]})]
    named = {"type": "function", "function": {"name": "clock"}}
    (choice,) = chat(scripted, [user("forecast")], tools=tools, tool_choice=named)["choices"]
    (call,) = choice["message"]["tool_calls"]
    assert call["function"]["name"] == "clock"
    assert json.loads(call["function"]["arguments"]) == {"zone": "utc"}
    error = refusal(scripted, [user("forecast")], tools=[WEATHER], tool_choice=named)
    assert error["param"].startswith("tool_choice")
    assert "clock" in error["message"]


def test_a_hundred_tools_with_huge_bounds_and_odd_keywords(scripted):
    text = {"type": "string", "maxLength": 1_000_000}
    tools = [tool(f"f{i}", text=text | {"maxLength": 500_000 + i}) for i in range(98)]
    tools += [tool("odd", value={"not": {"multipleOf": 0.3}}), tool("weather", city=text)]
    (choice,) = chat(scripted, [user("forecast")], tools=tools)["choices"]
    calls = [json.loads(call["function"]["arguments"]) for call in choice["message"]["tool_calls"]]
    assert calls == [{"city": city} for city in CITIES]


@pytest.mark.parametrize("stream", [False, True])
def test_a_schema_that_cannot_be_enforced_is_refused(scripted, stream):
    schema = {"type": "object", "properties": {"tags": {"type": "array", "maxContains": 1}}}
    wanted = {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}
    message = refusal(scripted, [user("Hi")], response_format=wanted, stream=stream)["message"]
    assert "maxContains" in message
    assert re.search("properties.tags", message)


@pytest.mark.parametrize(
    "path",
    [CHAT, TEXT, "/completion", "/v1/responses", "/v1/messages", "/api/chat", "/api/generate"],
)
def test_an_oversize_prompt_is_never_cut(scripted, path):
    text = "7" * 33000
    body = {"model": "any", "messages": [user(text)], "input": text}
    body |= {} if path == "/v1/responses" else {"prompt": text}
    status, reply = scripted.call(path, body | {"max_tokens": 1, "stream": False})
    assert status == 400
    assert re.search("exceeds the available context size|prompt is too long", json.dumps(reply))


def test_a_changing_billing_header_leaves_the_cache_intact(scripted):
    def usage(stamp):
        texts = [f"x-anthropic-billing-header: cc_version=2.1; cch={stamp};", "Be exact. " * 50]
        body = {"system": [{"type": "text", "text": text} for text in texts]}
        body |= {"model": "any", "max_tokens": 1, "messages": [user("Hi")]}
        return answer(scripted, "/v1/messages", body)["usage"]

    assert usage("1a2b3")["input_tokens"] > 300
    assert usage("9f8e7")["input_tokens"] == 1


def test_a_sliding_window_rewinds_to_any_message(serving, altered):
    config = {"model_type": "mistral", "rope_scaling": None, "sliding_window": 9}
    history = [user("1234 " * 40), {"role": "assistant", "content": "5678 " * 40}]
    fields = {"max_tokens": 8, "logprobs": True}
    with serving(altered(config=config)) as server:
        chat(server, [*history, user("9 " * 100)], **fields)
        edited = chat(server, [*history, user("Again")], **fields)
        cold = chat(server, [*history, user("Again")], cache_prompt=False, **fields)
    assert cached(edited) > 400
    assert edited["choices"] == cold["choices"]


def test_side_requests_leave_the_conversation_cached(serving, oracles):
    conversation = [user("1234 " * 100)]
    with serving(oracles / "llama", "-np", 1) as server:
        first = chat(server, conversation, max_tokens=4)
        for task in ("Give a title to ", "Give tags to ", "Suggest what follows "):
            chat(server, [user(task + "1234 " * 40)], max_tokens=4)
        again = chat(server, conversation, max_tokens=4)
    assert cached(again) == first["usage"]["prompt_tokens"] - 1


def test_no_conversation_gets_anothers_state(serving, oracles):
    def ask(number, **fields):
        # All have prompts of one length, and pairs of them differ only in their pixels.
        file = io.BytesIO()
        Image.new("RGB", (56, 56), (255 * (number % 2), 90, 0)).save(file, "PNG")
        url = "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
        parts = [{"type": "text", "text": "0" * 70 + str(number // 2)}]
        parts += [
            {"type": "image_url", "image_url": {"url": url}},
            {"type": "text", "text": "9" * 70},
        ]
        return chat(server, [user(parts)], max_tokens=4, logprobs=True, **fields)

    flags = ["-mm", oracles / "glm5v/mmproj-glm5v.gguf", "-np", 3, "-c", 768, "--cache-ram", 0]
    with serving(oracles / "llama", *flags) as server:
        cold = [ask(number, cache_prompt=False)["choices"] for number in range(6)]
        with ThreadPoolExecutor(6) as pool:
            loaded = list(pool.map(ask, [*range(6)] * 3))
    assert len(set(map(json.dumps, cold))) == 6
    assert any(map(cached, loaded))
    assert [reply["choices"] for reply in loaded] == cold * 3


@pytest.mark.parametrize("stream", [False, True])
def test_a_disconnect_stops_the_prefill_and_keeps_its_work(serving, oracles, stream):
    context = 1 << 15
    with serving(oracles / "llama", "-np", 1, "-c", context, "-b", 64, "-t", 1) as server:
        with contextlib.closing(server.connect()) as connection:
            body = {"prompt": [20] * (context - 1), "stream": stream}
            connection.request("POST", TEXT, json.dumps(body))
            server.wait_for_metric("kv_cache_tokens", lambda tokens: tokens > 200)
        assert cached(answer(server, TEXT, {"prompt": [20] * 129, "max_tokens": 1})) == 128
        assert server.metric("kv_cache_tokens") < context / 2


def test_greedy_output_is_the_same_for_any_slots_batch_and_threads(serving, oracles):
    def ask(length):
        fields = {"temperature": 0, "max_tokens": 12, "ignore_eos": True, "logprobs": True}
        return chat(server, [user("word " * length)], **fields)["choices"]

    replies = []
    for slots, batch, threads in [(1, 512, 1), (4, 7, 3)]:
        flags = ["-np", slots, "-b", batch, "-t", threads]
        with serving(oracles / "llama", *flags) as server, ThreadPoolExecutor(4) as pool:
            replies.append(list(pool.map(ask, [1, 9, 30, 70])))
    assert replies[0] == replies[1]


def test_threads_follow_the_usable_cores_and_sleep_when_idle(serving, oracles):
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        with serving(oracles / "llama") as server:
            assert "on 1 thread\n" in server.log()
    finally:
        os.sched_setaffinity(0, cores)

    with serving(oracles / "llama", "-t", 8) as server:
        chat(server, [user("Hello " * 50)], max_tokens=4)
        tasks = Path(f"/proc/{server.process.pid}/task")
        time.sleep(0.5)
        states = [stat.read_text().rpartition(") ")[2][0] for stat in tasks.glob("*/stat")]
    assert len(states) >= min(8, len(cores))
    assert set(states) == {"S"}


def test_the_instruction_set_is_chosen_at_run_time(serving, oracles, lathe):
    with serving(oracles / "llama") as server:
        assert re.search(r"(portable|avx\w+|neon) on \d+ thread", server.log())
    with serving(oracles / "llama", "--isa", "portable") as server:
        assert "portable on" in server.log()
        chat(server, [user("Hi")], max_tokens=1)
    commands = lathe.parent / "compile_commands.json"
    if not commands.exists():
        pytest.skip("the flags of the build are not beside the binary")
    for unit in json.loads(commands.read_text()):
        is_shipped = "lathe_cuda_emulated" not in unit["command"]
        if is_shipped and re.search(" -m(arch|cpu|avx|fma)", unit["command"]):
            assert Path(unit["file"]).parent.parent.name == "kernels"


def test_the_default_context_fits_memory_and_is_committed_lazily(serving, altered):
    trained = 2**30  # half a terabyte of cache
    with serving(altered(config={"max_position_embeddings": trained})) as server:
        (model,) = answer(server, "/v1/models", None)["data"]
        context = model["max_model_len"]
        assert f"context {context} " in server.log()
        cache_bytes = context * 512
        assert cache_bytes < os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        assert context >= 65536
        chat(server, [user("Hi")], max_tokens=1)
        assert process_status(server, "VmRSS") * 1024 < cache_bytes / 2


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda data: data[:-100], "bytes"),
        (lambda data: b"<!DOCTYPE html><title>Sign in</title>", "HTML"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "LFS"),
    ],
    ids=["cut", "page", "pointer"],
)
def test_a_damaged_shard_is_named_at_load(run, oracles, tmp_path, damage, complaint):
    parts = sorted(shutil.copytree(oracles / "glm-dsa/split", tmp_path / "split").iterdir())
    parts[6].write_bytes(damage(parts[6].read_bytes()))
    message = run("serve", "-m", parts[0], "--port", 0, status=1).stderr
    assert parts[6].name in message
    assert complaint in message
