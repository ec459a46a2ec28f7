"""Each native format of reasoning and calls, from a scripted model through the server."""

import json
import os
from pathlib import Path
from typing import NamedTuple

import openai
import pytest
from e2e.scripted_model import write_scripted_model

PROPERTIES = {"city": {"type": "string", "enum": ["Oslo"]}, "days": {"enum": [1, 2]}}
PARAMETERS = {"type": "object", "properties": PROPERTIES, "required": ["city", "days"]}
FUNCTION = {"name": "weather", "description": "A forecast", "parameters": PARAMETERS}
TOOLS = [{"type": "function", "function": FUNCTION}]
ARGUMENTS = '{"city": "Oslo", "days": 2}'


class Format(NamedTuple):
    markers: str  # its special tokens
    call: str  # with ! for the reasoning
    answer: str  # with ? for the answer too
    end: str = ""  # a token of its own that ends an answer
    start: str = ""  # which some of its templates leave to the model
    is_off: bool = False  # whether reasoning is switched off, which the template would open


DEEPSEEK = "<｜tool▁calls▁begin｜> <｜tool▁calls▁end｜> <｜tool▁call▁begin｜> <｜tool▁call▁end｜>"
DEEPSEEK += " <｜tool▁sep｜>"
SEEK_CALL = "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>%s<｜tool▁call▁end｜><｜tool▁calls▁end｜>"
DSML_CALL = """!</think>

<｜DSML｜{0}>
<｜DSML｜invoke name="weather">
<｜DSML｜parameter name="city" string="true">Oslo</｜DSML｜parameter>
<｜DSML｜parameter name="days" string="false">2</｜DSML｜parameter>
</｜DSML｜invoke>
</｜DSML｜{0}>"""
FORMATS = {
    "gemma4": Format(
        '<|channel> <channel|> <|tool_call> <tool_call|> <|"|> <|tool_response> <turn|>',
        '<|channel>thought\n!<channel|><|tool_call>call:weather{city:<|"|>Oslo<|"|>,days:2}'
        "<tool_call|><|tool_response>and on",
        "<|channel>thought\n!<channel|>?",
        end="<turn|>",
    ),
    "harmony": Format(
        "<|start|> <|channel|> <|message|> <|constrain|> <|end|> <|call|> <|return|>",
        "<|channel|>analysis<|message|>!<|end|><|start|>assistant<|channel|>commentary "
        f"to=functions.weather <|constrain|>json<|message|>{ARGUMENTS}<|call|>and on",
        "<|channel|>analysis<|message|>!<|end|><|start|>assistant<|channel|>final<|message|>?",
        end="<|return|>",
    ),
    "deepseek-v3": Format(
        DEEPSEEK, SEEK_CALL % f"function<｜tool▁sep｜>weather\n```json\n{ARGUMENTS}\n```", "?"
    ),
    "deepseek-v3.1": Format(DEEPSEEK, SEEK_CALL % f"weather<｜tool▁sep｜>{ARGUMENTS}", "?"),
    "deepseek-v3.2": Format("｜DSML｜", DSML_CALL.format("function_calls"), "!</think>?"),
    "deepseek-v4": Format("｜DSML｜", DSML_CALL.format("tool_calls"), "!</think>?"),
    "kimi-k2": Format(
        "<|tool_calls_section_begin|> <|tool_calls_section_end|> <|tool_call_begin|> "
        "<|tool_call_argument_begin|> <|tool_call_end|>",
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.weather:0"
        f"<|tool_call_argument_begin|>{ARGUMENTS}<|tool_call_end|><|tool_calls_section_end|>",
        "?",
    ),
    "mistral": Format(
        "[THINK] [/THINK] [TOOL_CALLS] [ARGS]",
        f"[THINK]![/THINK][TOOL_CALLS]weather[ARGS]{ARGUMENTS}",
        "[THINK]![/THINK]?",
    ),
    "mistral-list": Format(
        "[TOOL_CALLS]", f'[TOOL_CALLS][{{"name": "weather", "arguments": {ARGUMENTS}}}]', "?"
    ),
    "lfm2": Format(
        "<|tool_call_start|> <|tool_call_end|>",
        '<|tool_call_start|>[weather(city="Oslo", days=2)]<|tool_call_end|>',
        "?",
    ),
    "muse": Format(
        "<|start|> <|message|> <|eom|> <|eot|>",
        " to=self<|message|>!<|eom|><|start|>assistant to=weather<|message|><atem:function_calls>\n"
        '<atem:invoke name="weather">\n<atem:parameter name="city">Oslo</atem:parameter>\n'
        '<atem:parameter name="days">2</atem:parameter>\n</atem:invoke>\n</atem:function_calls>'
        "<|eot|>and on",
        " to=self<|message|>!<|eom|><|start|>assistant to=user<|message|>?",
    ),
    "inkling": Format(
        "<|message_model|> <|content_thinking|> <|content_text|> <|content_invoke_tool_json|> "
        "<|end_message|> <|content_model_end_sampling|>",
        "<|content_thinking|>!<|end_message|><|message_model|>weather<|content_invoke_tool_json|>"
        f'{{"name":"weather","args":{ARGUMENTS}}}<|end_message|>',
        "<|content_thinking|>!<|end_message|><|message_model|><|content_text|>?<|end_message|>",
        end="<|content_model_end_sampling|>",
        start="<|message_model|>",
    ),
}
PLAIN_MISTRAL = Format(
    "[TOOL_CALLS] [CALL_ID] [ARGS]", f"[TOOL_CALLS]weather[CALL_ID]a1b2c3d4e[ARGS]{ARGUMENTS}", "?"
)
PUBLISHED = {
    "Mistral-Small-3.2-24B-Instruct-2506": PLAIN_MISTRAL,
    "unsloth-mistral-Devstral-Small-2507": PLAIN_MISTRAL,
    "mistralai-Ministral-3-14B-Reasoning-2512": FORMATS["mistral"],
    "mistralai-Mistral-Nemo-Instruct-2407": FORMATS["mistral-list"],
    "LFM2-8B-A1B": FORMATS["lfm2"],
    "LFM2.5-8B-A1B": FORMATS["lfm2"],
    "Kimi-K2-Instruct": FORMATS["kimi-k2"],
    "Kimi-K2-Thinking": FORMATS["kimi-k2"],
    "google-gemma-4-31B-it": FORMATS["gemma4"],
    "openai-gpt-oss-120b": FORMATS["harmony"],
    "deepseek-ai-DeepSeek-R1-Distill-Qwen-32B": FORMATS["deepseek-v3"]._replace(is_off=True),
    "deepseek-ai-DeepSeek-V3.1": FORMATS["deepseek-v3.1"],
    "deepseek-ai-DeepSeek-V3.2": FORMATS["deepseek-v3.2"],
    "deepseek-ai-DeepSeek-V4": FORMATS["deepseek-v4"],
    "moonshotai-Kimi-K2": FORMATS["kimi-k2"],
    "muse-glimmer": FORMATS["muse"],
    "thinkingmachines-Inkling": FORMATS["inkling"]._replace(start=""),
    "thinkingmachines-Inkling-2-Small": FORMATS["inkling"],
}
OPEN_THINK = {
    "llama-cpp-deepseek-r1": Format(DEEPSEEK, "!" + FORMATS["deepseek-v3"].call, "?"),
    "deepseek-ai-DeepSeek-R1-Distill-Llama-8B": Format(
        DEEPSEEK, "!" + FORMATS["deepseek-v3"].call, "?"
    ),
    "Qwen3.5-4B": Format(
        "<tool_call> </tool_call>",
        "!\n\n<tool_call>\n<function=weather>\n<parameter=city>\nOslo\n</parameter>\n"
        "<parameter=days>\n2\n</parameter>\n</function>\n</tool_call>",
        "?",
    ),
}


def scripts_for(form):
    """A token has one successor, so a marker is its own token only the first time that it occurs."""
    unused = form.markers.split()

    def pieces(text):
        found = sorted((text.index(marker), marker) for marker in unused if marker in text)
        result = []
        for _, marker in found:
            unused.remove(marker)
            before, _, text = text.partition(marker)
            result += [before, marker]
        return [piece for piece in [*result, text] if piece]

    def answer(reasoning, text):
        return form.start + form.answer.replace("!", reasoning).replace("?", text)

    return {
        "Forecast": pieces(form.start + form.call.replace("!", "Look it up.")),
        "Wet": pieces(answer("Say so.", "It rains.") + (form.end and f"{form.end}and so on")),
        "Count": pieces(answer("Two.", "[1, 2]")),
    }


class Served(NamedTuple):
    form: Format
    server: object
    model: Path

    def ask(self, messages, **fields):
        """The whole reply and the streamed one, which must agree."""
        client = openai.OpenAI(base_url=f"{self.server.url}/v1", api_key="none", max_retries=0)
        fields = {"temperature": 0, "max_tokens": 600} | fields
        fields["extra_body"] = fields.get("extra_body", {}) | self.switch()
        with client:
            create = client.chat.completions.create
            (choice,) = create(model="any", messages=messages, **fields).choices
            chunks = create(model="any", messages=messages, stream=True, **fields)
            deltas = [chunk.choices[0].delta.to_dict() for chunk in chunks if chunk.choices]
        message = choice.message.to_dict()
        for field in ("content", "reasoning_content"):
            assert "".join(delta.get(field) or "" for delta in deltas) == (message.get(field) or "")
        arguments = [
            "".join(
                c["function"]["arguments"] for each in source for c in each.get("tool_calls", [])
            )
            for source in (deltas, [message])
        ]
        assert arguments[0] == arguments[1]
        return message, choice.finish_reason

    def switch(self):
        reasons = "!" in self.form.call
        return {"enable_thinking": reasons} if reasons or self.form.is_off else {}

    def reasoning(self, text):
        return text if "!" in self.form.call else None


@pytest.fixture(scope="module", params=[*FORMATS, *PUBLISHED])
def served(request, serving, oracles, tmp_path_factory):
    name = request.param
    folder = oracles.parent / "templates" if name in FORMATS else os.environ.get("LATHE_TEMPLATES")
    if not folder:
        pytest.skip("needs LATHE_TEMPLATES, a folder of published chat templates")
    form = (FORMATS | PUBLISHED | OPEN_THINK)[name]
    model = write_scripted_model(
        tmp_path_factory.mktemp("formats") / "model",
        oracles,
        scripts_for(form),
        template=(Path(folder) / f"{name}.jinja").read_text(),
        markers=form.markers.split(),
    )
    with serving(model, "-c", 8192) as server:
        yield Served(form, server, model)


def user(text):
    return {"role": "user", "content": text}


def test_a_tool_round_trip(served):
    messages = [user("Forecast, please")]
    message, finish = served.ask(messages, tools=TOOLS)
    (call,) = message["tool_calls"]
    assert (finish, call["function"]["name"]) == ("tool_calls", "weather")
    assert json.loads(call["function"]["arguments"]) == json.loads(ARGUMENTS)
    assert not message["content"]
    assert message.get("reasoning_content") == served.reasoning("Look it up.")

    messages += [message, {"role": "tool", "tool_call_id": call["id"], "content": "Wet"}]
    body = {"messages": messages, "tools": TOOLS, **served.switch()}
    prompt = served.server.call("/apply-template", body)[1]["prompt"]
    history = prompt.partition("Forecast, please")[2]
    assert "Oslo" in history and "<tool_call>" not in history
    assert (served.reasoning("Look it up.") or "") in history

    message, finish = served.ask(messages, tools=TOOLS)
    assert (message["content"], finish) == ("It rains.", "stop")
    assert message.get("reasoning_content") == served.reasoning("Say so.")


def test_stop_strings_apply_to_the_answer_alone(served):
    message, _ = served.ask([user("Wet")], stop=["so", "assistant", "ains"])
    assert message["content"] == "It r"
    assert message.get("reasoning_content") == served.reasoning("Say so.")


def test_a_json_answer(served):
    schema = {"name": "numbers", "schema": {"type": "array", "items": {"type": "integer"}}}
    form = {"type": "json_schema", "json_schema": schema}
    message, finish = served.ask([user("Count")], response_format=form)
    assert (message["content"], finish) == ("[1, 2]", "stop")
    assert message.get("reasoning_content") == served.reasoning("Two.")


def test_a_model_without_a_script_is_held_to_a_budget_and_a_call(served):
    fields = {"tools": TOOLS, "tool_choice": "required", "parallel_tool_calls": False}
    fields |= {"temperature": 1, "seed": 1, "extra_body": {"reasoning_budget": 2}}
    message, finish = served.ask([user("Anything")], **fields)
    (call,) = message["tool_calls"]
    assert (finish, json.loads(call["function"]["arguments"])["city"]) == ("tool_calls", "Oslo")
    assert not message["content"]


@pytest.mark.parametrize("served", OPEN_THINK, indirect=True)
def test_a_call_ends_reasoning_that_the_model_left_open(served):
    message, finish = served.ask([user("Forecast, please")], tools=TOOLS)
    assert (finish, message["reasoning_content"]) == ("tool_calls", "Look it up.")
    assert json.loads(message["tool_calls"][0]["function"]["arguments"]) == json.loads(ARGUMENTS)


@pytest.mark.parametrize("served", ["harmony"], indirect=True)
def test_the_terminal_shows_no_markers(served, run):
    shown = run("run", served.model, "Wet", "--temp", 0).stdout
    assert shown == "<think>Say so.</think>\n\nIt rains.\n"
