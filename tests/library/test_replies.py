"""Tools, reasoning and schemas, as Python's objects."""

import json
from typing import Literal

import pydantic
import pytest
from lathe import Error, InvalidError, Model

CALL = "<tool_call>\n" + json.dumps({"name": "weather", "arguments": {"city": "Oslo"}})
SCRIPTS = {
    "Plan": ["Let me look.", CALL[:-5], CALL[-5:] + "\n</tool_call>"],
    "21 degrees": ["It is", " warm."],
    "Ponder": ["<think>Hm", "m.</th", "ink>Forty", "-two."],
}
CITY = {"type": "object", "properties": {"city": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": CITY}}]


class Weather(pydantic.BaseModel):
    sky: Literal["clear", "grey"]
    windy: bool


@pytest.fixture(scope="module")
def model(scripted_folder):
    with Model(scripted_folder, ctx_size=4096, temp=0) as opened:
        yield opened


@pytest.mark.parametrize("stream", [False, True])
def test_a_tool_round_trip(model, stream):
    messages = [{"role": "user", "content": "Plan my trip"}]
    reply = model.chat(messages, tools=TOOLS, stream=stream)
    reply = reply.reply if stream else reply
    [call] = reply.tool_calls
    assert (call.name, call.arguments) == ("weather", {"city": "Oslo"})
    assert (reply.text, reply.finish_reason) == ("Let me look.", "tool_calls")
    messages += [reply.message, {"role": "tool", "tool_call_id": call.id, "content": "21 degrees"}]
    assert '{"city": "Oslo"}' in model.apply_template(messages, tools=TOOLS)
    assert model.chat(messages, tools=TOOLS).text == "It is warm."


def test_reasoning_is_apart_from_the_answer(model):
    pieces = list(model.chat("Ponder", stream=True))
    assert "".join(pieces) == "".join(piece.text for piece in pieces) == "Forty-two."
    assert "".join(piece.reasoning for piece in pieces) == "Hmm."
    reply = model.chat("Ponder")
    assert (reply.text, reply.reasoning) == ("Forty-two.", "Hmm.")


def test_a_schema_as_a_class_or_a_dict(llama):
    typed = llama.chat("Hi", schema=Weather, seed=1).parsed
    assert isinstance(typed, Weather)
    assert llama.chat("Hi", schema=Weather.model_json_schema(), seed=1).parsed == typed.model_dump()
    assert llama.chat("Hi", schema=Weather, seed=1, stream=True).reply.parsed == typed
    assert llama.complete("Hi", schema={"enum": [7]}).parsed == 7


def test_parsed_says_why_there_is_nothing(llama):
    with pytest.raises(Error, match="raise max_tokens"):
        _ = llama.chat("Hi", schema=Weather, max_tokens=2).parsed
    with pytest.raises(InvalidError, match="asked for with schema"):
        _ = llama.chat("Hi", max_tokens=2).parsed
