"""How much of a long conversation a recurrent model computes again. See docs/caching.md."""

import os
import random
from pathlib import Path

import pytest

SLACK = 64
PUBLISHED = ["Qwen3.5-4B", "Qwen3-Coder", "GLM-4.7-Flash", "LFM2.5-8B-A1B"]
CITY = {"type": "object", "properties": {"city": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": CITY}}]


def words(seed, count):
    return " ".join(
        random.Random(seed).choices(["lathe", "turns", "wood", "and", "brass"], k=count)
    )


def user(text):
    return {"role": "user", "content": text}


def reply(seed):
    return {"role": "assistant", "content": words(seed, 40), "reasoning_content": words(-seed, 60)}


def call_and_result(seed):
    function = {"name": "weather", "arguments": '{"city": "Oslo"}'}
    calls = [{"id": f"call{seed}", "type": "function", "function": function}]
    result = {"role": "tool", "tool_call_id": f"call{seed}", "content": words(seed, 50)}
    return [{**reply(seed), "tool_calls": calls}, result]


def tokens_of(server, messages):
    _, rendered = server.call("/apply-template", {"messages": messages, "tools": TOOLS})
    return server.call("/tokenize", {"content": rendered["prompt"]})[1]["tokens"]


def ask(server, messages, **fields):
    request = {"messages": messages, "tools": TOOLS, "max_tokens": 8, "seed": 1, "logprobs": True}
    status, answer = server.call("/v1/chat/completions", {**request, **fields})
    assert status == 200, answer
    return answer


def long_chat(server, length):
    messages = [{"role": "system", "content": words(0, length // 30)}, user(words(1, 30))]
    while len(tokens_of(server, messages)) < length:
        messages += [reply(len(messages)), user(words(len(messages), 30))]
    return [*messages, *call_and_result(1), *call_and_result(2)]


def sequels(chat):
    """Those that lengthen the chat come last, since they move its end and thin its snapshots."""
    last = max(i for i, message in enumerate(chat) if message["role"] == "user")
    earlier = last // 8 * 6 + 1
    return {
        "retry": chat,
        "last message": [*chat[:last], user("Something else")],
        "new chat": [chat[0], user("Another subject")],
        "earlier message": [*chat[:earlier], user("Changed"), *chat[earlier + 1 :]],
        "result": [*chat, *call_and_result(3)],
        "turn": [*chat, reply(3), user("And then?")],
    }


def computed_by(server, chat, name):
    """Checks the bound. The next request may begin anywhere past what it shares with the chat."""
    before, after = tokens_of(server, chat), tokens_of(server, sequels(chat)[name])
    changed = len(after) - len(os.path.commonprefix([before, after]))
    computed = ask(server, sequels(chat)[name])["timings"]["prompt_n"]
    print(f"{name}: computed {computed} of {len(after)}, of which {changed} follow the change")
    assert computed <= (2 * changed if name == "earlier message" else changed + SLACK), name
    return computed


@pytest.fixture(params=["forgetful", *PUBLISHED])
def setup(request, oracles):
    """The template, and how many tokens the chat has."""
    if request.param not in PUBLISHED:
        return oracles.parent / f"templates/{request.param}.jinja", 3000
    if "LATHE_TEMPLATES" not in os.environ:
        pytest.skip("needs LATHE_TEMPLATES, a folder of published chat templates")
    return Path(os.environ["LATHE_TEMPLATES"]) / f"{request.param}.jinja", 10000


# The second has a window as well as a state.
@pytest.mark.parametrize("oracle", ["qwen35", "deepseek-v4"])
def test_the_next_request_computes_little_even_after_a_restart(
    serving, oracles, tmp_path, setup, oracle
):
    template, length = setup
    command = [oracles / oracle, "-c", 2 * length, "--chat-template-file", template]
    with serving(*command, "--cache-dir", tmp_path) as server:
        chat = long_chat(server, length)
        ask(server, chat)
    with serving(*command) as server:
        ask(server, chat)
        warm = {name: computed_by(server, chat, name) for name in sequels(chat)}
        cold = ask(server, sequels(chat)["turn"], cache_prompt=False)["choices"][0]["logprobs"]
    with serving(*command, "--cache-dir", tmp_path) as server:
        assert {name: computed_by(server, chat, name) for name in sequels(chat)} == warm
        assert ask(server, sequels(chat)["turn"])["choices"][0]["logprobs"] == cold
