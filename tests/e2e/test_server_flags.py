"""A llama-server command line or environment starts the server, or is told why not."""

import json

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
        ("-ag", ["-ag is not a flag"]),
        ("-devd none", ["-devd is not a flag"]),
        ("--rpc 1", ["--rpc"]),
        ("--no-jinja", ["--no-jinja"]),
        ("-fa maybe", ["--flash-attn", "auto"]),
        ("-ub 0", ["--ubatch-size"]),
        ("--pooling cls", ["cls", "mean", "last"]),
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
    assert "MODEL is required" in run("serve", status=2).stderr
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
