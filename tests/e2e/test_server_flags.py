"""A llama-server command line or environment starts the server, or is told why not."""

import json
import os
import re
import subprocess

import pytest

CHAT = "/v1/chat/completions"
HELLO = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 8, "ignore_eos": True}

WITHOUT_EFFECT = {
    "-fa": "--flash-attn has no effect",
    "-fmoe": "--fused-moe has no effect",
    "-mla 3": "--mla-use has no effect",
    "-amb 512": "--attention-max-batch has no effect",
    "-rtr": "--run-time-repack has no effect",
    "-t 1 -tb 2": "--threads-batch has no effect",
} | {flag: f"{flag} has no effect" for flag in ("--jinja", "--no-warmup", "--metrics")}
WITHOUT_EFFECT |= {
    "--cache-reuse 256": "--cache-reuse has no effect",
    "--no-context-shift": "--no-context-shift has no effect",
    "--keep -1": "--keep has no effect",
    "--threads_http=4": "--threads-http has no effect",
    "-devd none": "--spec-draft-device has no effect",
    "-Cr 0-3": "--cpu-range has no effect",
    "--top-nsigma -1.0": "--top-n-sigma has no effect",
    "--sampling-seq edskypmxt": "--sampler-seq has no effect",
}


@pytest.fixture(autouse=True)
def _no_card(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


def model_of(server, **headers):
    return server.call("/v1/models", headers=headers)[1]["data"][0]


def test_each_flag_without_effect_says_so(serving, oracles):
    with serving(oracles / "llama", *" ".join(WITHOUT_EFFECT).split()) as server:
        for notice in WITHOUT_EFFECT.values():
            assert notice in server.log()
        assert server.call(CHAT, HELLO)[0] == 200


def test_a_llama_server_command_line_takes_effect(serving, oracles, tmp_path):
    flags = "-a -fa -fa on --gpu-layers -1 --ctx_size 700 -tb 3 -b 2048 -ub 16 -np -1 -ctk q8_0"
    flags += " --no-mmap -cram 64 --temperature 0.5 --top_k 7 --seed 3 --predict 5"
    paths = ["--slot-save-path", tmp_path, "-mm", oracles / "glm5v/mmproj-glm5v.gguf"]
    with serving(oracles / "llama", *flags.split(), *paths) as server:
        assert server.call("/props")[1]["modalities"]["vision"]
        model = model_of(server)
        assert (model["id"], model["max_model_len"]) == ("-fa", 700)
        assert "on 3 threads" in server.log()
        default = server.call(CHAT, HELLO | {"max_tokens": None})[1]
        given = server.call(
            CHAT, HELLO | {"temperature": 0.5, "top_k": 7, "seed": 3, "max_tokens": 5}
        )[1]
        assert default["choices"] == given["choices"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("-ctk q4_0", ["q4_0", "f16", "q8_0"]),
        ("-ab", ["-ab is not a flag"]),
        ("-ag", ["--agent is not supported", "no tools"]),
        ("--context-shift", ["--context-shift is not supported", "raise --ctx-size"]),
        ("--rope-scaling yarn", ["--rope-scaling is not supported", "--override-kv"]),
        ("--top-nsigma 1", ["--top-n-sigma is not supported"]),
        ("--ssl-key-file key.pem", ["--ssl-key-file", "reverse proxy"]),
        ("--cache-reuse", ["--cache-reuse needs a value"]),
        ("--swa-full=1", ["--swa-full takes no value"]),
        ("--chat-template vicuna", ["vicuna", "chatml", "--chat-template-file"]),
        ("--chat-template {{messages", ["--chat-template"]),
        ("--hf-file model.gguf", ["--hf-file needs -hf"]),
        ("--mirostat 3", ["--mirostat", "0 to 2"]),
        ("--rpc 1", ["--rpc"]),
        ("--no-jinja", ["--no-jinja"]),
        ("-fa maybe", ["--flash-attn", "auto"]),
        ("-ub 0", ["--ubatch-size"]),
        ("--pooling max", ["max", "mean", "last"]),
        ("--reasoning-format deepseek-legacy", ["deepseek-legacy", "none"]),
        ("--reasoning-budget -2", ["--reasoning-budget"]),
        ("--chat-template-kwargs [1]", ["--chat-template-kwargs must be an object"]),
        ('--chat-template-kwargs {"enable_thinking":"no"}', ["kwargs: enable_thinking"]),
        ("--chat-template-kwargs {", ["--chat-template-kwargs"]),
        ("--no-mmap --weights-budget 1", ["--no-mmap", "--weights-budget"]),
        ("--api-key a,", ["--api-key", "empty"]),
        ("--api-key clé", ["--api-key", "ASCII"]),
        ("--cors-origins app.test", ["--cors-origins", "https://"]),
        ("--cors-origins https://app.test/", ["--cors-origins"]),
        ("--allowed-hosts desk:8080", ["--allowed-hosts", "port"]),
    ],
)
def test_what_cannot_be_honoured_is_wrong_usage(run, oracles, flags, words):
    done = run("serve", "-m", oracles / "llama", "--port", 0, *flags.split(), status=2)
    for word in words:
        assert word in done.stderr


def test_variables_fill_in_for_absent_flags(serving, oracles, monkeypatch):
    variables = {"MODEL": "absent.gguf", "PORT": "junk", "CTX_SIZE": "600", "ALIAS": "from-outside"}
    variables |= {"THREADS": "", "N_GPU_LAYERS": "99", "JINJA": "1", "MMAP": "0", "RPC": "x"}
    for name, value in variables.items():
        monkeypatch.setenv(f"LLAMA_ARG_{name}", value)
    monkeypatch.setenv("LLAMA_API_KEY", "sesame")
    with serving(oracles / "llama", "-a", "mine") as server:
        assert server.call("/v1/models")[0] == 401
        model = model_of(server, Authorization="Bearer sesame")
        assert (model["id"], model["max_model_len"]) == ("mine", 600)
        assert "no GPU is used" in server.log()
        assert "LLAMA_ARG_RPC is ignored" in server.log()


def test_variables_name_the_model_and_are_named_when_bad(run, oracles, monkeypatch, tmp_path):
    monkeypatch.setenv("LLAMA_ARG_MODEL", str(tmp_path / "absent.gguf"))
    assert "absent.gguf" in run("serve", "--port", 0, status=1).stderr
    monkeypatch.setenv("LLAMA_ARG_CTX_SIZE", "many")
    assert "LLAMA_ARG_CTX_SIZE" in run("serve", "--port", 0, status=2).stderr
    run("tokenize", oracles / "llama", "other commands read none of them")


def test_flags_give_the_template_its_defaults(serving, oracles, tmp_path):
    template = tmp_path / "template.jinja"
    template.write_text("{{ mood }} {{ enable_thinking }} {{ messages[0].content }}")
    flags = ["--chat-template-file", template, "-rea", "off", "--pooling", "last"]
    flags += ["--chat-template-kwargs", json.dumps({"mood": "calm"})]
    with serving(oracles / "llama", *flags) as server:
        assert server.call("/apply-template", HELLO)[1]["prompt"] == "calm False Hello"
        own = {"chat_template_kwargs": {"mood": "wild", "enable_thinking": True}}
        assert server.call("/apply-template", HELLO | own)[1]["prompt"] == "wild True Hello"


def test_a_template_may_be_text_or_a_name(serving, oracles):
    chat = {"messages": [{"role": "system", "content": "Hush"}, *HELLO["messages"]]}
    for template, prompt in {
        "{{ reasoning_effort }}{% for m in messages %} {{ m.content }}{% endfor %}": (
            "low Hush Hello"
        ),
        "chatml": "<|im_start|>system\nHush<|im_end|>\n<|im_start|>user\nHello<|im_end|>\n"
        "<|im_start|>assistant\n",
        "phi3": "<|system|>\nHush<|end|>\n<|user|>\nHello<|end|>\n<|assistant|>\n",
    }.items():
        flags = ["--chat-template", template, "--reasoning-effort", "low"]
        with serving(oracles / "llama", *flags) as server:
            assert server.call("/apply-template", chat)[1]["prompt"] == prompt


def test_flags_give_requests_their_defaults(serving, oracles):
    flags = "--typical-p 0.5 --xtc-probability 0.25 --xtc-threshold 0.2 --mirostat 2"
    flags += " --mirostat-ent 3 --mirostat-lr 0.5 --dry-multiplier 0.8 --dry-base 2"
    flags += r" --dry-allowed-length 3 --dry-penalty-last-n 9 --dry-sequence-breaker \n\\"
    flags += r" --dry-sequence-breaker ; --ignore-eos -r User:\t -r Bye --no-cache-prompt -n 1"
    flags += " -a tiny,small --tags chat,test -lm mmap --offline"
    expected = {"typical_p": 0.5, "xtc_probability": 0.25, "xtc_threshold": 0.2, "mirostat": 2}
    expected |= {"mirostat_tau": 3, "mirostat_eta": 0.5, "dry_multiplier": 0.8, "dry_base": 2}
    expected |= {"dry_allowed_length": 3, "dry_penalty_last_n": 9, "ignore_eos": True}
    expected |= {"dry_sequence_breakers": ["\n\\", ";"], "stop": ["User:\t", "Bye"]}
    with serving(oracles / "llama", *flags.split()) as server:
        for fields in ({}, {"stop": ["Own"], "mirostat": 0}):
            reply = server.call("/completion", {"prompt": "the cat and the dog"} | fields)[1]
            assert (expected | fields).items() <= reply["generation_settings"].items()
            assert (reply["model"], reply["tokens_cached"]) == ("tiny", 0)
        model = server.call("/v1/models/small")[1]
        assert (model["aliases"], model["tags"]) == (["tiny", "small"], ["chat", "test"])


def test_a_variable_may_switch_a_flag_off(serving, oracles, monkeypatch):
    monkeypatch.setenv("LLAMA_ARG_ENDPOINT_SLOTS", "disabled")
    monkeypatch.setenv("LLAMA_ARG_UI", "0")
    with serving(oracles / "llama") as server:
        assert (server.call("/slots")[0], server.call("/js/main.js")[0]) == (501, 404)
    with serving(oracles / "llama", "--slots") as server:
        assert server.call("/slots")[0] == 200


def test_a_hub_file_is_sought_in_its_repository(run, monkeypatch):
    flags = ["-hf", "org/repo:Q4_0", "-hff", "tiny.gguf", "--offline", "--port", 0]
    assert "org/repo:tiny.gguf" in run("serve", *flags, status=1).stderr


def test_every_flag_of_llama_server_is_known(lathe):
    peer = os.environ.get("LATHE_LLAMA_SERVER")
    if not peer:
        pytest.skip("needs LATHE_LLAMA_SERVER, the path of llama-server")
    text = subprocess.run([peer, "--help"], capture_output=True, text=True, check=True).stdout
    entries = re.findall(r"^(--?\w[\w.-]*(?:, +-[\w.-]+)*)(?: (\S+))?", text, re.MULTILINE)
    assert len(entries) > 200
    unknown = []
    for spellings, value in entries:
        for flag in re.split(", +", spellings):
            # A bad port ends the command once its flags are read.
            command = [lathe, "serve", flag, *(["1"] if value else []), "--port", "none"]
            done = subprocess.run(command, capture_output=True, text=True, timeout=20, check=False)
            if re.search("is not a flag|not expected|needs a value", done.stderr):
                unknown.append(flag)
    assert not unknown, " ".join(unknown)
