"""Tool calls as the cards of SmolLM2 and SmolLM3 make them, with none of a server's help.

Neither card goes on after a call. Here the results follow as the user's turn, which is where
SmolLM3's template puts them.
"""

import json
import re
import urllib.request
from pathlib import Path
from typing import Any

from pydantic_ai import messages as parts
from pydantic_ai.models.function import AgentInfo, FunctionModel

OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def post(url: str, body: dict[str, Any]) -> Any:
    request = urllib.request.Request(
        url, json.dumps(body).encode(), {"Content-Type": "application/json"}
    )
    with OPENER.open(request) as reply:
        return json.load(reply)


def read_calls(text: str) -> list[parts.ModelResponsePart]:
    """There are none if any is malformed."""
    try:
        found = [json.loads(each) for each in re.findall("(?s)<tool_call>(.*?)</tool_call>", text)]
        calls = [call for each in found for call in (each if isinstance(each, list) else [each])]
        return [parts.ToolCallPart(call["name"], call["arguments"]) for call in calls]
    except (ValueError, KeyError, TypeError):
        return []


def turn_of(message: parts.ModelMessage) -> dict[str, str]:
    if isinstance(message, parts.ModelResponse):
        return {"role": "assistant", "content": (message.provider_details or {})["text"]}
    texts = [
        part.model_response()
        if isinstance(part, parts.RetryPromptPart)
        else str(getattr(part, "content", ""))
        for part in message.parts
    ]
    return {"role": "user", "content": "\n".join(texts)}


def card_model(url: str, card: Path, max_tokens: int) -> FunctionModel:
    source = card.read_text()
    system = re.search('(?s)system_prompt = Template\\("""(.*?)"""', source)
    if not system and "xml_tools" not in source:
        raise SystemExit(f"{card} shows no way to call tools; give SmolLM2-1.7B's or SmolLM3's")

    def reply(history: list[parts.ModelMessage], info: AgentInfo) -> parts.ModelResponse:
        functions = [
            {"name": t.name, "description": t.description, "parameters": t.parameters_json_schema}
            for t in info.function_tools
        ]
        turns = [turn_of(message) for message in history]
        variables: dict[str, Any] = {"enable_thinking": False}
        if system:
            tools = json.dumps([{"type": "function", "function": each} for each in functions])
            turns.insert(0, {"role": "system", "content": system[1].replace("{{ tools }}", tools)})
        else:
            variables["xml_tools"] = functions
        chat = {"messages": turns, "chat_template_kwargs": variables}
        prompt = post(f"{url}/apply-template", chat)["prompt"]
        request = {"prompt": prompt, "temperature": 0, "max_tokens": max_tokens}
        text = post(f"{url}/v1/completions", request)["choices"][0]["text"]
        return parts.ModelResponse(
            read_calls(text) or [parts.TextPart(text)], provider_details={"text": text}
        )

    return FunctionModel(reply)
