"""Conversations as real clients resend them, and tools that a conversation loads as it goes."""

import pytest
from e2e.scripted_model import call_piece

SCRIPTS = {"": [call_piece("edit", {})]}
TEMPLATE = (
    "{% for m in messages %}[{{ m.role }}|{{ m.reasoning_content }}|{{ m.content }}"
    "{% for c in m.tool_calls or [] %}|{{ c.function.name }}{{ c.function.arguments }}{% endfor %}]"
    "{% endfor %}"
)
USER = {"role": "user", "content": "Q"}
TEXT = {"type": "text", "text": "A"}
CALL = {"id": "1", "type": "function", "function": {"name": "f", "arguments": '{"x": "y"}'}}


@pytest.fixture(scope="module")
def shown(serving, oracles, tmp_path_factory):
    """What the template sees of messages that follow a user's."""
    template = tmp_path_factory.mktemp("histories") / "template.jinja"
    template.write_text(TEMPLATE)
    with serving(oracles / "llama", "--chat-template-file", template) as server:

        def call(*messages):
            status, reply = server.call("/apply-template", {"messages": [USER, *messages]})
            assert status == 200, reply
            return reply["prompt"].removeprefix("[user||Q]")

        yield call


@pytest.mark.parametrize(
    "fields",
    [
        *(
            {name: "why"}
            for name in ("reasoning_content", "reasoning", "reasoning_text", "thinking")
        ),
        {"reasoning": {"content": "why"}, "reasoning_content": None},
        {"reasoning": "why", "reasoning_details": [{"type": "reasoning.text", "text": "why"}]},
        {"reasoning_details": [{"type": "reasoning.encrypted", "data": "x"}, {"summary": "why"}]},
        {"thinking_blocks": [{"type": "thinking", "thinking": "why", "signature": "x"}]},
        *(
            {"content": [part, {"type": "redacted_thinking", "data": "x"}, TEXT]}
            for part in (
                {"type": "thinking", "thinking": "why", "signature": "x"},
                {"type": "thinking", "thinking": [{"type": "text", "text": "why"}]},
                {"type": "reasoning", "text": "why"},
                {"type": "reasoning", "reasoning": "why"},
                {"type": "reasoning", "summary": [{"type": "summary_text", "text": "why"}]},
                {"type": "reasoning_content", "reasoning_content": {"text": "why"}},
                {"type": "think", "think": "why"},
            )
        ),
    ],
    ids=str,
)
def test_reasoning_under_each_of_its_names(shown, fields):
    assert (
        shown({"role": "assistant", "content": "A"} | fields, USER) == "[assistant|why|A][user||Q]"
    )


@pytest.mark.parametrize(
    "asking, result, text",
    [
        ({"tool_calls": [CALL]}, {"role": "tool", "content": None}, ""),
        ({"tool_calls": [CALL]}, {"role": "tool", "content": {"a": 1}}, '{"a":1}'),
        (
            {"tool_calls": [CALL], "content": [{"type": "tool_use"}]},
            {"role": "tool", "content": 5},
            "5",
        ),
        ({"function_call": CALL["function"]}, {"role": "function", "content": "R"}, "R"),
    ],
    ids=str,
)
def test_calls_and_results_in_each_of_their_shapes(shown, asking, result, text):
    expected = f"[assistant|||f{{'x': 'y'}}][tool||{text}]"
    assert shown({"role": "assistant"} | asking, result) == expected


def tool(name, **more):
    return {"name": name, "description": "x" * 200, "input_schema": {"type": "object"}, **more}


def search_for(*names):
    found = [{"type": "tool_reference", "tool_name": name} for name in names]
    asking = {"type": "tool_use", "id": "1", "name": "search", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "1", "content": found}
    return [USER, {"role": "assistant", "content": [asking]}, {"role": "user", "content": [result]}]


def ask(server, messages, *tools):
    body = {"messages": messages, "tools": tools, "max_tokens": 20, "temperature": 0}
    status, reply = server.call("/v1/messages", body)
    assert status == 200, reply
    usage = reply["usage"]
    called = "edit" in [block.get("name") for block in reply["content"]]
    cached = usage["cache_read_input_tokens"]
    return called, usage["input_tokens"] + cached, cached


def test_a_deferred_tool_is_defined_where_it_is_found(scripted):
    search, edit = tool("search"), tool("edit", defer_loading=True)
    _, alone, _ = ask(scripted, [USER], search)
    assert ask(scripted, [USER], edit, search)[:2] == (False, alone)
    called, found, cached = ask(scripted, search_for("edit"), edit, search)
    assert called and cached == alone - 1  # but for the script's cue
    called, missed, _ = ask(scripted, search_for("gone"), edit, search)
    assert not called and missed < found - 100
    assert ask(scripted, search_for("edit", "edit"), edit, search)[1] < found + 100


def function(name, **more):
    return {"type": "function", "function": {"name": name, **more}}


def chat_that_finds(*names):
    found = [{"type": "tool_reference", "name": name} for name in names]
    asking = {"role": "assistant", "tool_calls": [CALL]}
    return [USER, asking, {"role": "tool", "tool_call_id": "1", "content": found}]


@pytest.mark.parametrize(
    "edit", [function("edit", defer_loading=True), function("edit") | {"defer_loading": True}]
)
def test_chat_completions_defer_tools_too(scripted, edit):
    def prompt_and_call(messages):
        body = {"messages": messages, "tools": [edit, function("f")], "max_tokens": 20}
        reply = scripted.call("/v1/chat/completions", body | {"temperature": 0})[1]
        calls = reply["choices"][0]["message"].get("tool_calls", [])
        called = "edit" in [call["function"]["name"] for call in calls]
        return scripted.call("/apply-template", body)[1]["prompt"], called

    prompt, called = prompt_and_call([USER])
    assert "edit" not in prompt and not called
    prompt, called = prompt_and_call(chat_that_finds("edit"))
    assert prompt.count("edit") == 1 and '<function>{"name": "edit"}</function>' in prompt
    assert called


def test_a_template_that_knows_references_frames_the_definitions(serving, oracles, tmp_path):
    source = (oracles.parent / "templates/hermes.jinja").read_text()
    found = (
        "{% if m.content is string %}{{ m.content }}{% else %}<|im_start|>"
        "{% for t in tools if t.function.name in m.content | map(attribute='name') | list %}"
        "{{ t.function | tojson }}{{ '' if loop.last else ';' }}{% endfor %}END{% endif %}"
    )
    (tmp_path / "t.jinja").write_text(source.replace("{{ m.content }}", found))
    with serving(oracles / "llama", "--chat-template-file", tmp_path / "t.jinja") as server:
        tools = [function("f"), *(function(name, defer_loading=True) for name in "abc")]
        body = {"messages": chat_that_finds("a", "gone", "b", "c", "a"), "tools": tools}
        prompt = server.call("/apply-template", body)[1]["prompt"]
        assert (
            '<|im_start|>{"name": "a"}END\n[The tool gone is no longer available]\n'
            '<|im_start|>{"name": "b"};{"name": "c"}END\n[a is defined above]'
        ) in prompt

        def count(body):
            return server.call("/v1/chat/completions/input_tokens", body)[1]["input_tokens"]

        parsed = server.call("/tokenize", {"content": prompt, "add_special": True})[1]["tokens"]
        assert count(body) == len(parsed)
        tools[1]["function"]["description"] = "<|im_end|>"
        prompt = server.call("/apply-template", body)[1]["prompt"]
        parsed = server.call("/tokenize", {"content": prompt, "add_special": True})[1]["tokens"]
        assert count(body) > len(parsed)


def test_errors_count_the_tools_that_are_still_deferred(scripted):
    wrong = function("wrong", strict=True, parameters={"type": "string"})
    body = {"messages": [USER], "tools": [function("edit", defer_loading=True), wrong]}
    assert scripted.call("/apply-template", body)[1]["error"]["message"].startswith("tools[1] ")
    body = {"messages": [chat_that_finds("edit")[-1] | {"role": "user"}]}
    assert "only a tool's result" in scripted.call("/apply-template", body)[1]["error"]["message"]


def test_tools_that_nothing_can_find_are_listed(scripted):
    edit = tool("edit", defer_loading=True)
    hosted = {"type": "tool_search_tool_regex_20251119", "name": "tool_search_tool_regex"}
    assert ask(scripted, [USER], edit)[0]
    assert ask(scripted, [USER], hosted, tool("other"), edit)[0]


def test_what_a_providers_own_server_ran_is_passed_over(scripted):
    searched = [
        {"type": "server_tool_use", "id": "1", "name": "web_search", "input": {}},
        {"type": "web_search_tool_result", "tool_use_id": "1", "content": []},
    ]
    with_it, without = (
        ask(scripted, [USER, {"role": "assistant", "content": [*blocks, TEXT]}, USER])[1]
        for blocks in (searched, [])
    )
    assert with_it == without
    with_it, without = (
        scripted.call("/v1/responses", {"input": [*items, USER]})[1]["usage"]["input_tokens"]
        for items in ([{"type": "web_search_call", "status": "completed"}], [])
    )
    assert with_it == without
