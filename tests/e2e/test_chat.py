"""Tools, reasoning and images through each kind of chat template."""

import base64
import json
import os
import shutil
from pathlib import Path

import pytest
from transformers import AutoTokenizer

CHAT = "/v1/chat/completions"
OWN = ["hermes", "qwen3-coder", "llama3", "glm"]
PUBLISHED = [
    "GLM-5.2",
    "GLM-4.6",
    "Qwen-Qwen3-0.6B",
    "Qwen-QwQ-32B",
    "Qwen3-Coder",
    "Qwen3.5-4B",
    "NousResearch-Hermes-3-Llama-3.1-8B-tool_use",
    "meta-llama-Llama-3.1-8B-Instruct",
    "meta-llama-Llama-3.2-3B-Instruct",
]
PROPERTIES = {
    "city": {"type": "string", "enum": ["Oslo", "12"], "description": "Where"},
    "days": {"type": "integer", "minimum": 1, "maximum": 9, "description": "How long"},
}
PARAMETERS = {"type": "object", "properties": PROPERTIES, "required": ["city", "days"]}
FUNCTION = {"name": "weather", "description": "A forecast", "parameters": PARAMETERS}
TOOLS = [{"type": "function", "function": FUNCTION}]
QUESTION = {"role": "user", "content": "Rain in Zürich?"}


def call(arguments, number=0):
    function = {"name": "weather", "arguments": arguments}
    return {"id": f"call{number}", "type": "function", "function": function}


def result(number=0):
    return {"role": "tool", "tool_call_id": f"call{number}", "content": f"result {number}"}


def published(name):
    folder = os.environ.get("LATHE_TEMPLATES")
    if not folder:
        pytest.skip("needs LATHE_TEMPLATES, a folder of published chat templates")
    return Path(folder) / f"{name}.jinja"


@pytest.fixture(scope="module", params=OWN + PUBLISHED)
def template(request, oracles):
    name = request.param
    return oracles.parent / f"templates/{name}.jinja" if name in OWN else published(name)


@pytest.fixture(scope="module")
def server(serving, oracles, template):
    with serving(oracles / "llama", "-c", 8192, "--chat-template-file", template) as server:
        yield server


@pytest.fixture(scope="module")
def reference(oracles):
    return AutoTokenizer.from_pretrained(oracles / "llama")


def answer(server, path, **body):
    status, reply = server.call(path, body)
    assert status == 200, reply
    return reply


def prompt_of(server, messages, **fields):
    return answer(server, "/apply-template", messages=messages, **fields)["prompt"]


def test_the_prompt_is_that_of_transformers(server, template, reference):
    asking = {"role": "assistant", "content": "", "reasoning_content": "Look it up."}
    arguments = {"city": "Zürich", "days": 2}
    opening = [{"role": "system", "content": "Be brief."}, QUESTION]
    sent = [*opening, asking | {"tool_calls": [call(json.dumps(arguments))]}, result()]
    parsed = [*opening, asking | {"tool_calls": [call(arguments)]}, result()]
    # Unlike transformers, lathe has a default for this.
    day = {"date_string": "05 Mar 2026"}
    for variables in ({}, {"enable_thinking": True, "reasoning_effort": "high"}):
        expected = reference.apply_chat_template(
            parsed,
            tools=TOOLS,
            chat_template=template.read_text(),
            tokenize=False,
            add_generation_prompt=True,
            # llama.cpp's copy of QwQ's template counts on the server to switch reasoning on.
            **({"enable_thinking": True} if "QwQ" in template.stem else {}) | variables | day,
        )
        prompt = prompt_of(server, sent, tools=TOOLS, chat_template_kwargs=day, **variables)
        assert prompt == expected


def test_a_random_model_makes_a_valid_call_that_renders_again(server):
    fields = {"tools": TOOLS, "tool_choice": "required", "parallel_tool_calls": False}
    fields |= {"reasoning_budget": 4, "seed": 1, "max_tokens": 400}
    (choice,) = answer(server, CHAT, messages=[QUESTION], **fields)["choices"]
    message = choice["message"]
    (made,) = message["tool_calls"]
    arguments = json.loads(made["function"]["arguments"])
    assert (choice["finish_reason"], made["function"]["name"]) == ("tool_calls", "weather")
    assert arguments["city"] in ("Oslo", "12") and arguments["days"] in range(1, 10)
    assert not message["content"]
    later = prompt_of(server, [QUESTION, message, result()], tools=TOOLS)
    assert arguments["city"] in later.partition(QUESTION["content"])[2] and "result 0" in later


def test_an_untidy_history_is_rendered_in_order(server, template):
    calls = [call('{"city": "Bergen"}', 0), call('{"city": "Troms', 1)]
    messages = [QUESTION, {"role": "assistant", "content": None, "tool_calls": calls}]
    messages += [result(0), result(1), {"role": "system", "content": "A late rule."}]
    bare = [{"type": "function", "function": {"name": "weather"}}]
    prompt = prompt_of(server, messages, tools=bare)
    # GLM-4.6's template chooses to show a malformed call without its arguments.
    malformed = [] if template.stem == "GLM-4.6" else ["Troms"]
    places = [prompt.index(text) for text in ("Bergen", *malformed, "result 1", "A late rule.")]
    assert places == sorted(places) and "result 0" in prompt


@pytest.mark.parametrize(
    "name, shown",
    [
        ("CohereForAI-c4ai-command-r-plus-tool_use", "def weather(city: str, days: int)"),
        ("deepseek-ai-DeepSeek-R1-Distill-Qwen-32B", "<think>\n$"),
        ("HuggingFaceTB-SmolLM3-3B", "<tools>\n"),
    ],
)
def test_llama_cpps_copies_of_templates(serving, oracles, name, shown):
    with serving(oracles / "llama", "--chat-template-file", published(name)) as server:
        assert shown in prompt_of(server, [QUESTION], tools=TOOLS) + "$"


@pytest.mark.parametrize("name", ["glm", "GLM-5.2", "GLM-5.2 without images"])
def test_glm_gets_an_images_delimiters_and_no_reminder(serving, oracles, tmp_path, name):
    path = oracles.parent / "templates/glm.jinja" if name == "glm" else published("GLM-5.2")
    source = path.read_text()
    if name.endswith("without images"):
        # The stock template counts images among the media that the model cannot take.
        source = source.replace("in ['image', 'image_url']", "in []")
        source = source.replace("in ['video',", "in ['image', 'image_url', 'video',")
    (tmp_path / "chat.jinja").write_text(source)
    data = base64.b64encode((oracles / "glm5v/84x56.png").read_bytes()).decode()
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}
    messages = [{"role": "user", "content": [image, {"type": "text", "text": "<|image|>?"}]}]
    with serving(oracles / "glm5v", "--chat-template-file", tmp_path / "chat.jinja") as server:
        framing = f"<|begin_of_image|>{'<|image|>' * 6}<|end_of_image|>"
        ending = f"<|user|>{framing}<|image|>?<|assistant|><think>"
        assert prompt_of(server, messages).rstrip().endswith(ending)
        assert answer(server, CHAT, messages=messages, max_tokens=1)["choices"]


def test_every_declared_token_ends_a_reply_from_either_container(run, oracles, tmp_path):
    folder = shutil.copytree(
        oracles / "llama", tmp_path / "model", ignore=shutil.ignore_patterns("*.gguf")
    )
    endings = {"<|endoftext|>": 0, "<|user|>": 3, "<|observation|>": 5, "6": 6, "7": 7}
    (folder / "generation_config.json").write_text(
        json.dumps({"eos_token_id": [*endings.values()]})
    )
    run("convert", folder, "-o", tmp_path / "model.gguf", "--type", "f32")
    for model in (folder, tmp_path / "model.gguf"):
        for token, length in [*((token, 1) for token in endings.values()), (4, 3)]:
            log = run("run", model, "Hello", "-n", 3, "--temp", 0, "-l", f"{token}+100").stderr
            assert f"wrote {length}" in log
