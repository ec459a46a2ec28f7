"""What each API has of its own: its other routes and fields."""

import json
import re
import shutil

import numpy as np
import ollama
import pytest
from api_clients import anthropic_client, ollama_client, openai_client
from scripted_model import call_piece

HELLO = [{"role": "user", "content": "Hello"}]
PROMPT = "<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n"
STEADY = {"seed": 1, "ignore_eos": True}
FLAG = {"enum": [True, False]}
SCRIPTS = {
    "count": ["one, t", "wo, three"],
    "search": [call_piece("mcp__docs__find", {})],
    "patch": [call_piece("apply_patch", {"input": '+ "line"\n'})],
}


@pytest.fixture(scope="module")
def server(serving, oracles):
    with serving(oracles / "llama", "-a", "tiny", "-c", 1024, "-n", 12, "-np", 2) as server:
        yield server


def answer(server, path, body=None):
    status, reply = server.call(path, body)
    assert status == 200, reply
    return reply


def text_of(server, path, body=None):
    connection = server.connect()
    connection.request("POST" if body else "GET", path, json.dumps(body) if body else None)
    text = connection.getresponse().read().decode()
    connection.close()
    return text


def completion(server, prompt, **fields):
    return answer(server, "/completion", {"prompt": prompt} | STEADY | fields)


def tokens(server, text, **fields):
    return answer(server, "/tokenize", {"content": text} | fields)["tokens"]


def test_every_tool_choice_of_a_chat(server):
    tools = [{"type": "function", "function": {"name": name}} for name in "abc"]

    def called(choice):
        body = {"messages": HELLO, "tools": tools, "tool_choice": choice, "max_tokens": 100}
        reply = answer(
            server, "/chat/completions", body | {"parallel_tool_calls": False, "n": 3, "seed": 1}
        )
        calls = [call for c in reply["choices"] for call in c["message"].get("tool_calls", [])]
        return [call["function"]["name"] for call in calls]

    assert called("none") == []
    assert len(called("required")) == 3
    assert called(tools[1]) == ["b"] * 3
    allowed = {"mode": "required", "tools": [tools[2]]}
    assert called({"type": "allowed_tools", "allowed_tools": allowed}) == ["c"] * 3


def test_a_schema_also_binds_a_plain_prompt(server):
    wanted = {"type": "json_schema", "json_schema": {"schema": FLAG}}
    body = {"prompt": "Hello", "stream": False}
    texts = [
        answer(server, "/v1/completions", body | {"response_format": wanted})["choices"][0]["text"],
        answer(server, "/completion", body | {"json_schema": FLAG})["content"],
        answer(server, "/api/generate", body | {"raw": True, "format": FLAG})["response"],
    ]
    assert all(isinstance(json.loads(text), bool) for text in texts)


def test_the_switches_for_reasoning_reach_the_template(serving, oracles, tmp_path):
    template = tmp_path / "template"
    template.write_text(
        "{# messages #}"
        "{{ raise_exception([enable_thinking | default(0), reasoning_effort | default(0)] | tojson) }}"
    )
    with serving(oracles / "llama", "--chat-template-file", template) as other:
        for path, fields, expected in [
            ("/v1/chat/completions", {}, [0, 0]),
            ("/v1/chat/completions", {"reasoning_effort": "none"}, [False, 0]),
            ("/v1/chat/completions", {"reasoning_effort": "high"}, [True, "high"]),
            ("/v1/responses", {"reasoning": {"effort": "low"}}, [True, "low"]),
            ("/v1/messages", {"thinking": {"type": "disabled"}}, [False, 0]),
            ("/v1/messages", {"thinking": {"type": "enabled", "budget_tokens": 9}}, [True, 0]),
            ("/api/chat", {"think": False}, [False, 0]),
            ("/api/generate", {"think": "medium"}, [True, "medium"]),
        ]:
            body = {"messages": HELLO, "input": "Hello", "prompt": "Hello"} | fields
            error = other.call(path, body)[1]["error"]
            assert json.dumps(expected) in (error if "/api/" in path else error["message"])


@pytest.mark.parametrize("stream", [False, True])
def test_responses_unpacks_namespaces_and_custom_tools(scripted, stream):
    group = {
        "type": "namespace",
        "name": "mcp__docs",
        "tools": [{"type": "function", "name": "find"}],
    }
    tools = [{"type": "web_search"}, group, {"type": "custom", "name": "apply_patch"}]

    def output(items):
        with openai_client(scripted) as client:
            reply = client.responses.create(model="any", input=items, tools=tools, stream=stream)
            return (list(reply)[-1].response if stream else reply).output

    (call,) = output("search")
    assert (call.type, call.namespace, call.name) == ("function_call", "mcp__docs", "find")
    (call,) = output("patch")
    assert (call.type, call.name, call.input) == ("custom_tool_call", "apply_patch", '+ "line"\n')
    result = {"type": "custom_tool_call_output", "call_id": call.call_id, "output": "count"}
    (message,) = output([*HELLO, call, result])
    assert message.content[0].text == "one, two, three"


def test_responses_takes_instructions_and_tells_codex_of_an_overflow(server):
    with openai_client(server) as client:
        ask = {"model": "any", "store": False, "include": ["reasoning.encrypted_content"]}
        reply = client.responses.create(**ask, instructions="Hi", input="Hello", extra_body=STEADY)
        expected = completion(server, "<|im_start|>system\nHi<|im_end|>\n" + PROMPT)
        assert (reply.output_text, reply.usage.output_tokens) == (expected["content"], 12)
        *_, last = client.responses.create(**ask, input="7" * 1100, stream=True)
    assert (last.type, last.response.error.code) == ("response.failed", "context_length_exceeded")
    assert answer(server, "/models")["models"] == []


def test_anthropic_counts_tokens_and_names_the_stop_sequence(scripted):
    ask = {"model": "any", "system": "Be brief", "messages": [{"role": "user", "content": "count"}]}
    with anthropic_client(scripted) as client:
        count = client.messages.count_tokens(**ask).input_tokens
        assert client.beta.messages.create(**ask, max_tokens=9).stop_reason == "end_turn"
        with client.messages.stream(**ask, max_tokens=9, stop_sequences=["no", "two"]) as events:
            reply = events.get_final_message()
    assert (reply.stop_reason, reply.stop_sequence) == ("stop_sequence", "two")
    assert reply.content[0].text == "one, "
    assert (reply.usage.input_tokens, reply.usage.cache_read_input_tokens) == (1, count - 1)


def test_ollama_describes_the_model(server):
    assert re.fullmatch(r"\d+\.\d+\.\d+", answer(server, "/api/version")["version"])
    with ollama_client(server) as client:
        (listed,), (running,) = client.list().models, client.ps().models
        shown = client.show("tiny")
        assert client.generate("tiny").done_reason == client.chat("tiny").done_reason == "load"
    assert listed.model == running.model == running.name == "tiny:latest"
    assert listed.size > 0
    family = shown.modelinfo["general.architecture"]
    assert shown.modelinfo[f"{family}.context_length"] == running.context_length == 1024
    assert (shown.parameters, shown.capabilities) == ("num_ctx 1024", ["completion", "tools"])
    assert ".Suffix" not in shown.template


def test_ollama_generates(server):
    expected = completion(server, PROMPT, return_tokens=True, n_probs=2)
    with ollama_client(server) as client:

        def generate(prompt, **fields):
            options = STEADY | {"num_ctx": 4096, "num_predict": -1, "mirostat": 0}
            return client.generate("any", prompt, options=options, keep_alive="5m", **fields)

        first = generate("Hello", logprobs=True, top_logprobs=2)
        assert first.response == generate(PROMPT, raw=True).response == expected["content"]
        assert "".join(line.response for line in generate("Hello", stream=True)) == first.response
        assert first.context == tokens(server, PROMPT) + expected["tokens"]
        assert first.total_duration > first.eval_duration > 0
        scores = expected["completion_probabilities"]
        assert [entry.logprob for entry in first.logprobs] == [s["logprob"] for s in scores]
        second = generate("Hello", context=first.context)
        assert second.response == completion(server, [*first.context, PROMPT])["content"]
    lines = text_of(server, "/api/generate", {"prompt": "Hello", "options": STEADY}).splitlines()
    assert [json.loads(line)["done"] for line in lines][-2:] == [False, True]


def test_ollama_generates_from_an_image(serving, oracles):
    ask = {"model": "any", "options": STEADY | {"num_predict": 8}}
    images = [oracles / "glm5v/84x56.png"]
    with serving(oracles / "glm5v") as seeing, ollama_client(seeing) as client:
        assert "vision" in client.show("any").capabilities
        assert answer(seeing, "/props")["modalities"]["vision"]
        expected = client.chat(messages=[HELLO[0] | {"images": images}], **ask).message.content
        assert client.generate(prompt="Hello", images=images, **ask).response == expected
        assert client.generate(prompt="Hello", **ask).response != expected


def test_a_model_with_the_markers_fills_in_the_middle(serving, oracles, tmp_path):
    model = shutil.copytree(
        oracles / "llama", tmp_path / "m", ignore=shutil.ignore_patterns("*.gguf")
    )
    text = (model / "tokenizer.json").read_text()
    for old, new in [("user", "prefix"), ("assistant", "suffix"), ("observation", "middle")]:
        text = text.replace(f"<|{old}|>", f"<|fim_{new}|>")
    (model / "tokenizer.json").write_text(text)
    with serving(model, "-n", 8) as other, ollama_client(other) as client:
        expected = completion(other, "<|fim_prefix|>a<|fim_suffix|>b<|fim_middle|>")["content"]
        assert ".Suffix" in client.show("any").template
        assert client.generate("any", "a", suffix="b", options=STEADY).response == expected
        body = {"input_prefix": "a", "input_suffix": "b"} | STEADY
        assert answer(other, "/infill", body)["content"] == expected
        body = {"prompt": "a", "suffix": "b"} | STEADY
        assert answer(other, "/v1/completions", body)["choices"][0]["text"] == expected


def test_llama_servers_completion(server):
    whole = completion(server, "Hello", return_tokens=True)
    openai_form = answer(server, "/v1/completions", {"prompt": "Hello"} | STEADY)
    assert whole["content"] == openai_form["choices"][0]["text"]
    assert (whole["stop_type"], whole["tokens_predicted"]) == ("limit", 12)
    events = text_of(server, "/completions", {"prompt": "Hello", "stream": True} | STEADY)
    parts = [json.loads(event.removeprefix("data: ")) for event in events.split("\n\n")[:-1]]
    assert "".join(part["content"] for part in parts) == whole["content"]
    assert [token for part in parts for token in part["tokens"]] == whole["tokens"]
    assert [part["stop"] for part in parts] == [False] * 12 + [True]
    several = completion(server, ["Hello", [*tokens(server, "H"), "ello"]])
    assert several[0]["content"] == whole["content"]
    assert [result["index"] for result in several] == [0, 1]
    stopped = completion(server, "Hello", stop=[whole["content"][:2]])
    assert (stopped["content"], stopped["stop_type"]) == ("", "word")
    assert stopped["stopping_word"] == whole["content"][:2]


def test_llama_servers_text_routes(server):
    assert answer(server, "/apply-template", {"messages": HELLO}) == {"prompt": PROMPT}
    assert answer(server, "/detokenize", {"tokens": tokens(server, PROMPT)}) == {"content": PROMPT}
    assert tokens(server, "<|im_end|>") == [2]
    assert 2 not in tokens(server, "<|im_end|>", parse_special=False)
    assert [t["piece"] for t in tokens(server, "7é", with_pieces=True)] == ["7", [0xC3], [0xA9]]


def test_props_and_metrics(server, oracles):
    def metrics():
        lines = re.findall(r"^llamacpp:(\w+) (\S+)$", text_of(server, "/metrics"), re.MULTILINE)
        return {name: float(value) for name, value in lines}

    props = answer(server, "/props")
    settings = props["default_generation_settings"]
    assert (props["model_alias"], props["total_slots"], props["depth"]) == ("tiny", 2, None)
    assert (settings["n_ctx"], settings["params"]["temperature"]) == (1024, 0.8)
    assert not props["modalities"]["vision"]
    assert str(oracles) not in json.dumps(props)

    before = metrics()
    completion(server, [20] * 30, cache_prompt=False)
    after = metrics()
    assert after["prompt_tokens_total"] - before["prompt_tokens_total"] == 30
    assert after["tokens_predicted_total"] - before["tokens_predicted_total"] == 12
    assert after["requests_deferred"] == 0


def vectors(server, given, **fields):
    reply = answer(server, "/v1/embeddings", {"input": given} | fields)
    return np.array([entry["embedding"] for entry in reply["data"]])


def test_every_api_gives_the_same_embeddings(server):
    texts = ["Hello", "a", "the end", "7 7", "Hello"]
    expected = vectors(server, texts)
    assert expected.shape == (5, 64)
    assert len(set(map(tuple, expected))) == 4
    assert np.allclose(np.linalg.norm(expected, axis=1), 1)
    ids = [tokens(server, text) for text in texts]
    with openai_client(server) as client:
        for given, form in [(texts, {}), (ids, {"encoding_format": "float"})]:
            reply = client.embeddings.create(model="tiny", input=given, **form)
            assert [entry.embedding for entry in reply.data] == expected.tolist()
            assert reply.usage.prompt_tokens == sum(map(len, ids))
    with ollama_client(server) as client:
        assert client.embed("tiny", texts).embeddings == expected.tolist()
        raw = vectors(server, "Hello", normalize=False)
        assert [client.embeddings("tiny", "Hello").embedding] == raw.tolist()
        first = client.embed("tiny", "Hello", dimensions=8, options={"layer": 1}).embeddings
        assert first == vectors(server, "Hello", dimensions=8, layer=1).tolist()
        with pytest.raises(ollama.ResponseError, match="exceeds the context length"):
            client.embed("tiny", "7" * 1025, truncate=False)
        assert client.embed("tiny", "7" * 1025).prompt_eval_count == 1024
    (result,) = answer(server, "/embedding", {"content": "Hello", "embd_normalize": -1})
    assert result["embedding"] == raw.tolist()


def test_pooling_dimensions_and_layers(server):
    ids = [20, 21, 22]
    (each,) = vectors(server, ids, pooling="none", normalize=False)
    assert np.array_equal(vectors(server, ids, pooling="last", normalize=False)[0], each[-1])
    mean = each.mean(axis=0)
    assert np.allclose(vectors(server, ids, normalize=False)[0], mean, atol=1e-6)
    cut = mean[:8] / np.linalg.norm(mean[:8])
    assert np.allclose(vectors(server, ids, dimensions=8)[0], cut, atol=1e-6)
    by_layer = [tuple(vectors(server, ids, layer=layer)[0]) for layer in range(3)]
    assert len(set(by_layer)) == 3
    assert by_layer[2] == tuple(vectors(server, ids)[0])


def test_a_looped_model_is_probed_after_any_loop(serving, oracles):
    with serving(oracles / "ouro") as looped:
        by_loop = [tuple(vectors(looped, "Hello", loop=loop)[0]) for loop in range(1, 5)]
        assert len(set(by_loop)) == 4
        assert by_loop[3] == tuple(vectors(looped, "Hello")[0])
