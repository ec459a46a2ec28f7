"""The official clients of the four chat APIs behind one interface, so that tests can compare them."""

import base64
import dataclasses
import json

import anthropic
import ollama
import openai

# Loading certificates would take longer than a request, and these clients use none.
PLAIN_HTTP = {"trust_env": False, "verify": False}


@dataclasses.dataclass
class Reply:
    reasoning: str
    text: str
    calls: list  # of (name, arguments)
    is_cut: bool
    prompt_tokens: int
    turn: list = dataclasses.field(compare=False, repr=False)  # what a client adds to its history
    call_ids: list = dataclasses.field(compare=False)


def encoded(image):
    return base64.b64encode(image).decode()


def data_uri(image):
    return "data:image/png;base64," + encoded(image)


def openai_client(server):
    http_client = openai.DefaultHttpxClient(**PLAIN_HTTP)
    return openai.OpenAI(
        base_url=server.url + "/v1", api_key="none", max_retries=0, http_client=http_client
    )


def anthropic_client(server):
    http_client = anthropic.DefaultHttpxClient(**PLAIN_HTTP)
    return anthropic.Anthropic(
        base_url=server.url, api_key="none", max_retries=0, http_client=http_client
    )


def ollama_client(server):
    return ollama.Client(server.url, **PLAIN_HTTP)


class Api:
    """`ask` takes tools as name, description and parameters. `fields` are lathe's own."""

    def user(self, text, image=None):
        return {"role": "user", "content": self.content(text, image)}


class ChatCompletions(Api):
    connect = staticmethod(openai_client)

    def content(self, text, image):
        if image is None:
            return text
        picture = {"type": "image_url", "image_url": {"url": data_uri(image)}}
        return [picture, {"type": "text", "text": text}]

    def results(self, reply, text, image=None):
        message = {"role": "tool", "content": self.content(text, image)}
        return [message | {"tool_call_id": call_id} for call_id in reply.call_ids]

    def ask(self, client, messages, stream, tools, forces, schema, limit, fields):
        ask = {"model": "any", "messages": messages, "max_completion_tokens": limit}
        ask["tools"] = [{"type": "function", "function": tool} for tool in tools]
        if forces:
            ask |= {"tool_choice": "required", "parallel_tool_calls": False}
        if schema:
            wanted = {"name": "answer", "schema": schema}
            ask["response_format"] = {"type": "json_schema", "json_schema": wanted}
        if stream:
            ask |= {"stream": True, "stream_options": {"include_usage": True}}
        reply = client.chat.completions.create(**ask, extra_body=fields)
        if stream:
            *chunks, last = reply
            usage, finish = last.usage, chunks[-1].choices[0].finish_reason
            message = self.joined([chunk.choices[0].delta for chunk in chunks])
        else:
            usage, finish = reply.usage, reply.choices[0].finish_reason
            message = reply.choices[0].message.model_dump(exclude_none=True)
        calls = message.get("tool_calls", []) if finish != "length" else []
        assert (finish == "tool_calls") == bool(calls)
        return Reply(
            message.get("reasoning_content", ""),
            message.get("content", ""),
            [(c["function"]["name"], json.loads(c["function"]["arguments"])) for c in calls],
            finish == "length",
            usage.prompt_tokens,
            [message],
            [call["id"] for call in calls],
        )

    @staticmethod
    def joined(deltas):
        message = {"role": deltas[0].role, "tool_calls": []}
        for name in ("content", "reasoning_content"):
            message[name] = "".join(getattr(delta, name, None) or "" for delta in deltas)
        for call in (call for delta in deltas for call in delta.tool_calls or []):
            if call.id:
                message["tool_calls"].append(call.model_dump(exclude={"index"}))
            else:
                message["tool_calls"][-1]["function"]["arguments"] += call.function.arguments
            assert call.index == len(message["tool_calls"]) - 1
        return message


class Responses(Api):
    connect = staticmethod(openai_client)

    def content(self, text, image):
        picture = [{"type": "input_image", "image_url": data_uri(image)}] if image else []
        return [*picture, {"type": "input_text", "text": text}]

    def results(self, reply, text, image=None):
        item = {"type": "function_call_output", "output": self.content(text, image)}
        return [item | {"call_id": call_id} for call_id in reply.call_ids]

    def ask(self, client, messages, stream, tools, forces, schema, limit, fields):
        ask = {"model": "any", "input": messages, "max_output_tokens": limit, "extra_body": fields}
        ask["tools"] = [{"type": "function"} | tool for tool in tools]
        if forces:
            ask |= {"tool_choice": "required", "parallel_tool_calls": False}
        if schema:
            ask["text"] = {"format": {"type": "json_schema", "name": "answer", "schema": schema}}
        reply = self.streamed(client, ask) if stream else client.responses.create(**ask)
        thoughts = [item.content[0].text for item in reply.output if item.type == "reasoning"]
        calls = [i for i in reply.output if i.type == "function_call" and i.status == "completed"]
        return Reply(
            "".join(thoughts),
            reply.output_text,
            [(call.name, json.loads(call.arguments)) for call in calls],
            reply.status == "incomplete",
            reply.usage.input_tokens,
            [item.model_dump(exclude_none=True, warnings=False) for item in reply.output],
            [call.call_id for call in calls],
        )

    @staticmethod
    def streamed(client, ask):
        with client.responses.stream(**ask) as stream:
            events = list(stream)
        assert [event.sequence_number for event in events] == list(range(len(events)))
        response = events[-1].response
        done = [event.item for event in events if event.type == "response.output_item.done"]
        assert [item.id for item in done] == [item.id for item in response.output]
        for item in [*done, *response.output]:
            text = "".join(e.delta for e in events if "delta" in e.type and e.item_id == item.id)
            assert text == (
                item.arguments if item.type == "function_call" else item.content[0].text
            )
        return response


class Messages(Api):
    connect = staticmethod(anthropic_client)

    def content(self, text, image):
        if image is None:
            return text
        source = {"type": "base64", "media_type": "image/png", "data": encoded(image)}
        return [{"type": "image", "source": source}, {"type": "text", "text": text}]

    def results(self, reply, text, image=None):
        block = {"type": "tool_result", "content": self.content(text, image)}
        blocks = [block | {"tool_use_id": call_id} for call_id in reply.call_ids]
        return [{"role": "user", "content": blocks}]

    def ask(self, client, messages, stream, tools, forces, schema, limit, fields):
        ask = {"model": "any", "messages": messages, "max_tokens": limit, "extra_body": fields}
        ask["tools"] = [
            {"name": t["name"], "description": t["description"], "input_schema": t["parameters"]}
            for t in tools
        ]
        if forces:
            ask["tool_choice"] = {"type": "any", "disable_parallel_tool_use": True}
        if schema:
            ask["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        if stream:
            with client.messages.stream(**ask) as events:
                reply = events.get_final_message()
        else:
            reply = client.messages.create(**ask)
        is_cut = reply.stop_reason == "max_tokens"
        calls = [block for block in reply.content if block.type == "tool_use" and not is_cut]
        assert (reply.stop_reason == "tool_use") == bool(calls)
        return Reply(
            "".join(block.thinking for block in reply.content if block.type == "thinking"),
            "".join(block.text for block in reply.content if block.type == "text"),
            [(call.name, call.input) for call in calls],
            is_cut,
            reply.usage.input_tokens + reply.usage.cache_read_input_tokens,
            [{"role": reply.role, "content": reply.content}],
            [call.id for call in calls],
        )


class Ollama(Api):
    connect = staticmethod(ollama_client)

    def user(self, text, image=None):
        return {"role": "user", "content": text, "images": [image] if image else []}

    def results(self, reply, text, image=None):
        message = self.user(text, image) | {"role": "tool"}
        return [message | {"tool_name": name} for name, _ in reply.calls]

    def ask(self, client, messages, stream, tools, forces, schema, limit, fields):
        assert not forces, "Ollama's API has no tool_choice"
        tools = [{"type": "function", "function": tool} for tool in tools]
        options = {"num_predict": limit} | fields
        reply = client.chat(
            "any", messages, tools=tools, format=schema, options=options, stream=stream
        )
        lines = list(reply) if stream else [reply]
        assert [line.done for line in lines] == [False] * (len(lines) - 1) + [True]
        message = ollama.Message(
            role="assistant",
            content="".join(line.message.content for line in lines),
            thinking="".join(line.message.thinking or "" for line in lines),
            tool_calls=[call for line in lines for call in line.message.tool_calls or []],
        )
        return Reply(
            message.thinking,
            message.content,
            [(call.function.name, call.function.arguments) for call in message.tool_calls],
            lines[-1].done_reason == "length",
            lines[-1].prompt_eval_count,
            [message],
            [],
        )


APIS = [ChatCompletions(), Responses(), Messages(), Ollama()]


def ask(api, server, messages, stream=False, tools=(), forces=False, schema=None, limit=16, **more):
    with api.connect(server) as client:
        return api.ask(client, messages, stream, tools, forces, schema, limit, {"seed": 1} | more)
