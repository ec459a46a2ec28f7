"""Claude Code, with a model that follows a script."""

import concurrent.futures
import contextlib
import json
import time

import pytest
from e2e.scripted_model import call_piece, write_scripted_model
from held_engine import held_engine

# With these, Claude Code connects to nothing but its base URL.
OFFLINE = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_AUTOUPDATER": "1",
    "DISABLE_ERROR_REPORTING": "1",
    "DISABLE_TELEMETRY": "1",
}
# Each step comes only if the result of the one before has reached the prompt.
SCRIPTS = {
    "Read the note": ["Reading.", call_piece("Bash", {"command": "cat note.txt"})],
    "list your timers": [call_piece("ToolSearch", {"query": "select:CronList", "max_results": 1})],
    '<function>{"name": "CronList"': [call_piece("CronList", {})],
    "No scheduled jobs": ["There are", " none."],
}
# The tiny vocabulary makes so many tokens of a prompt that Claude Code would compact a smaller one.
CONTEXT = 131072
PREFILL_SECONDS = 20 * 60


@pytest.fixture
def claude(environment, bundled, snippet, client):
    """`claude(server, prompt)` gives the messages of a session."""

    def call(server, prompt, **options):
        script = snippet("Claude Code", server).strip().replace("65536", str(CONTEXT))
        script += ' --print --verbose --output-format stream-json --allowedTools Bash -- "$0"'
        env = environment(bundled("claude_agent_sdk/_bundled/claude"), **OFFLINE)
        output = client(["sh", "-c", script, prompt], env, **options)
        return [json.loads(line) for line in output.splitlines()]

    return call


def blocks_of(session):
    replies = [line["message"] for line in session if line["type"] == "assistant"]
    return [block for reply in replies for block in reply["content"]]


def test_a_round_trip_and_a_tool_search_keep_the_cache(
    serving, scripted_folder, claude, assert_full_reuse, tmp_path
):
    (tmp_path / "note.txt").write_text("Now list your timers.\n")
    with serving(scripted_folder, "-c", CONTEXT) as server:
        session = claude(server, "Read the note")
    calls = [block["name"] for block in blocks_of(session) if block["type"] == "tool_use"]
    assert (calls, session[-1]["result"]) == (["Bash", "ToolSearch", "CronList"], "There are none.")
    assert_full_reuse(server, requests=4)


def test_it_waits_twenty_minutes_for_a_prefill(serving, oracles, claude, tmp_path):
    """One model reasons and one does not, since each gets another kind of block meanwhile."""
    plain = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}"
    models = {
        "plain": (plain, ["At", " last."]),
        "reasoning": (plain + "<think>", ["Slowly.", "</think>", "At", " last."]),
    }
    with contextlib.ExitStack() as stack:
        servers = []
        for name, (template, pieces) in models.items():
            model = write_scripted_model(tmp_path / name, oracles, {"": pieces}, template)
            servers.append(stack.enter_context(serving(model, "-c", CONTEXT, "-t", 1)))
        pool = stack.enter_context(concurrent.futures.ThreadPoolExecutor())
        with held_engine(servers[0]), held_engine(servers[1]):
            waiting = [pool.submit(claude, s, "Hi", timeout=2 * PREFILL_SECONDS) for s in servers]
            for server in servers:
                server.wait_for_metric("requests_deferred", lambda count: count == 1)
            time.sleep(PREFILL_SECONDS)
            assert not any(each.done() for each in waiting)
            # A request that had been dropped and sent again would still be in the queue.
            assert [server.metric("requests_deferred") for server in servers] == [1, 1]
        sessions = [each.result() for each in waiting]
    kinds = [[block["type"] for block in blocks_of(session)] for session in sessions]
    assert kinds == [["text"], ["thinking", "text"]]
    for session in sessions:
        assert session[-1]["result"] == "At last."
        assert not [line for line in session if line.get("subtype") == "api_retry"]
