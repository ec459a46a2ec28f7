"""Our Jinja against transformers' own, through the `render_template` test program."""

import json
import os
import shutil
import subprocess
import sys
import unicodedata
from pathlib import Path

import pytest
from template_generator import VARIABLES, Generator
from transformers import AutoTokenizer

HELLO = [{"role": "user", "content": "Hello"}]

AGENT_TEMPLATE = """\
{{- bos_token }}
{%- macro describe(schema, depth=0) %}
    {% for name, field in schema.properties | dictsort %}
{{ '  ' * depth }}{{ name }}{{ '' if name in schema.get('required', []) else '?' }}: \
{{ field.type | upper }}
        {% if field.properties %}{{ describe(field, depth=depth + 1) }}{% endif %}
    {% endfor %}
{% endmacro %}
{% for tool in tools or [] %}
{{ tool.function.name }}({{ describe(tool.function.parameters) | trim }})
{{ tool | tojson(indent=2) }}
{% endfor %}
{% set state = namespace(last_user=-1) %}
{% for message in messages[::-1] if message.role == 'user' %}
    {% set state.last_user = messages.index(message) %}{% break %}
{% endfor %}
{% for message in messages %}
    {% if message.role == 'system' and not loop.first %}{{ raise_exception('late') }}{% endif %}
<|{{ message.role }}|>{{ message.keys() | list }}
    {% if loop.index0 > state.last_user and message.reasoning_content %}
<think>{{ message.thinking.strip() }}</think>
    {% endif %}
    {% if message.content is string %}
{{ message.content | trim if trimmed else message.content }}
    {% else %}
{{ message.content | selectattr('text') | map(attribute='text') | join(' ') }}
    {% endif %}
    {% for call in message.tool_calls %}{{ call.function.arguments }}{% endfor %}
{{ eos_token }}
{% endfor %}
{{ '<|assistant|>' if add_generation_prompt }}{{ documents }}
"""
PLACE = {"type": "object", "properties": {"city": {"type": ["string", "null"]}}}
PARAMETERS = {"properties": {"where": PLACE, "Days": {"maximum": 2**64 - 1}}, "required": ["where"]}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": PARAMETERS}}]
CALL = {"function": {"name": "weather", "arguments": {"where": {"city": "Zürich"}, "Days": 1e-7}}}
CHATS = [
    HELLO,
    [{"role": "system", "content": " Be brief. "}, *HELLO],
    [*HELLO, {"role": "system", "content": "Refused."}],
    [*HELLO, {"role": "assistant", "content": "Well, \n"}],
    [*HELLO, {"role": "assistant", "content": [{"text": "a"}, {"text": "b "}, {"image": 1}]}],
    [*HELLO, {"role": "assistant", "content": None, "reasoning": " Hm ", "tool_calls": [CALL]}],
    [*HELLO, {"role": "assistant", "tool_calls": [CALL]}, {"role": "tool", "content": "21°"}],
]


@pytest.fixture(scope="module")
def reference(oracles):
    return AutoTokenizer.from_pretrained(oracles / "llama")


@pytest.fixture(scope="module")
def render(lathe):
    def run(jobs):
        lines = "".join(json.dumps(job) + "\n" for job in jobs).encode()
        program = lathe.with_name("render_template")
        done = subprocess.run([program], input=lines, stdout=subprocess.PIPE, check=True)
        return [json.loads(line) for line in done.stdout.splitlines()]

    return run


def job(messages=HELLO, variables=VARIABLES, ending="new", **source):
    return {"messages": messages, "variables": variables, "ending": ending, **source}


def expected(tokenizer, job):
    """What transformers renders, or None if it refuses."""
    try:
        return tokenizer.apply_chat_template(
            job["messages"],
            chat_template=job.get("template"),
            tokenize=False,
            add_generation_prompt=job["ending"] == "new",
            continue_final_message=job["ending"] == "continue",
            **job["variables"],
        )
    except Exception:  # noqa: BLE001 (a template can raise any of Python's errors)
        return None


@pytest.fixture(scope="module")
def compare(reference, render):
    """Requires the same text or a refusal from both; returns the results that have text."""

    def run(jobs, may_lack=0):
        jobs = [{**each, "special_tokens": reference.special_tokens_map} for each in jobs]
        results = render(jobs)
        differing = [
            (each["template"], wanted, ours.get("text"), ours.get("error", ""))
            for each, ours in zip(jobs, results, strict=True)
            if (wanted := expected(reference, each)) != ours.get("text")
        ]
        assert [case for case in differing if "not supported" not in case[-1]] == []
        assert len(differing) <= may_lack
        return [result for result in results if "text" in result]

    return run


def assert_marks_follow_their_letters(results):
    for result in results:
        text = result["text"].encode()
        marked = b"".join(text[begin:end] for begin, end in result["from_request"]).decode()
        for letter in ("ж", "Ж", "\\u0436"):
            assert marked.count(letter) == result["text"].count(letter), result
        assert "é" not in marked.lower(), result


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::SyntaxWarning")
def test_generated_expressions(compare):
    generator = Generator(1)
    jobs = [job(template="{{ " + generator.expression() + " }}") for _ in range(3000)]
    results = compare(jobs, may_lack=15)
    assert len(results) > 2000
    assert_marks_follow_their_letters(results)


def test_generated_statements_and_white_space(compare):
    generator = Generator(2)
    results = compare([job(template=generator.program()) for _ in range(500)])
    assert len(results) == 500
    assert_marks_follow_their_letters(results)


def test_conversations_with_tools_and_reasoning(compare):
    jobs = [
        job(chat, variables, ending, template=AGENT_TEMPLATE)
        for chat in CHATS
        for variables in ({}, {"tools": TOOLS, "trimmed": True})
        for ending in ("new", "closed", "continue")
    ]
    # One chat is refused throughout, and one has nothing to continue.
    assert len(compare(jobs)) == len(jobs) - 6 - 2


@pytest.mark.parametrize(
    "family",
    ["google-gemma-4", "openai-gpt-oss", "DeepSeek-V", "Kimi-K2", "muse-glimmer", "Inkling"],
)
def test_published_templates(compare, family, monkeypatch):
    if "LATHE_TEMPLATES" not in os.environ:
        pytest.skip("needs LATHE_TEMPLATES, a folder of published chat templates")
    if family == "Kimi-K2":  # llama.cpp's copies keep a queue, which the sandbox would refuse
        monkeypatch.setattr("jinja2.sandbox.modifies_known_mutable", lambda *_: False)
    paths = list(Path(os.environ["LATHE_TEMPLATES"]).glob(f"*{family}*.jinja"))
    function = TOOLS[0]["function"] | {"description": "A forecast"}
    tools = [{"type": "function", "function": function}]
    asking = {"role": "assistant", "content": "", "reasoning_content": "Hm"}
    asking["tool_calls"] = [CALL | {"id": "a", "type": "function"}]
    round_trip = [*HELLO, asking, {"role": "tool", "tool_call_id": "a", "content": "21°"}]
    chats = [*CHATS, round_trip, [*round_trip, {"role": "assistant", "content": "Warm."}, *HELLO]]
    jobs = [
        job(chat, variables, ending, template=path.read_text())
        for path in paths
        for chat in chats
        for variables in ({}, {"tools": tools, "enable_thinking": True, "reasoning_effort": "high"})
        for ending in ("new", "closed", "continue")
    ]
    assert len(compare(jobs)) > len(jobs) / 2


def test_floats_print_as_in_python(compare):
    random = Generator(3).random
    numbers = [random.uniform(-1, 1) * 10.0 ** random.randint(-320, 308) for _ in range(1000)]
    numbers += [10.0**power for power in range(-7, 24)] + [-0.0, sys.float_info.max, 5e-324]
    assert compare([job(variables={"x": numbers}, template="{{ x }}{{ x | tojson }}")])


def test_case_and_repr_of_characters(compare):
    # Leaves out what depends on the version of Unicode.
    letters = [chr(code) for code in range(0x2200) if unicodedata.category(chr(code)) != "Cn"]
    words = [*letters, "ﬁx", "ΟΔΟΣ Σ ΑΣ'Α", "😀"]
    source = "{% for w in x %}{{ [w, w.upper(), w.lower(), w.title(), w.strip()] }}\n{% endfor %}"
    assert compare([job(variables={"x": words}, template=source)])


def test_dates(compare):
    assert compare(
        [job(template="{{ strftime_now('%Y %%f') }}{{ strftime_now('%d %b') | length }}")]
    )


COUNT = "{{ messages | length }}"  # a model's template must use them
NAMED = [{"name": name, "template": name + COUNT} for name in ("default", "tool_use")]
TOKENS = "{{ bos_token }}|{{ eos_token }}|{{ pad_token }}|{{ unk_token }}|{{ image_token }}"
TOKENS += COUNT
ADDED = {"__type": "AddedToken", "content": "<|im_start|>"}


@pytest.mark.parametrize(
    ("config", "files"),
    [
        ({}, {}),
        ({"chat_template": NAMED}, {}),
        ({"chat_template": NAMED[1:]}, {}),
        ({"chat_template": NAMED}, {"chat_template.jinja": COUNT + "own\r\nfile\r\n"}),
        (
            {},
            {"chat_template.jinja": COUNT, "additional_chat_templates/tool_use.jinja": "b" + COUNT},
        ),
        ({"chat_template": TOKENS, "bos_token": None, "pad_token": ADDED}, {}),
        ({"chat_template": TOKENS, "extra_special_tokens": {"image_token": "<|im_end|>"}}, {}),
        ({"chat_template": TOKENS}, {"special_tokens_map.json": '{"bos_token": "<|im_start|>"}'}),
    ],
)
def test_a_folder_gives_the_template_and_tokens_that_transformers_takes(
    render, oracles, tmp_path, config, files
):
    folder = shutil.copytree(oracles / "llama", tmp_path / "model")
    original = json.loads((folder / "tokenizer_config.json").read_text())
    for name, text in {"tokenizer_config.json": json.dumps(original | config), **files}.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(text.encode())
    tokenizer = AutoTokenizer.from_pretrained(folder)
    jobs = [job(variables={"tools": tools}, model=str(folder)) for tools in (None, [], TOOLS)]
    texts = [result.get("text") for result in render(jobs)]
    assert texts == [expected(tokenizer, each) for each in jobs]
    assert texts[-1] is not None
