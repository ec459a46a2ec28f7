"""The scale of an adapter: in a request, through /lora-adapters, and in flags and presets."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from adapters import adapt_every_matrix, merged_tensors
from e2e.oracle_models import CACHE_ROUNDING, assert_close
from e2e.ranks import LOCAL_MPIRUN, needs_mpi, serving_job
from safetensors.numpy import save_file
from several_models import HELLO
from test_lora import CASES, PROMPT, write_case
from test_models import copy_folder, read_bf16

ADAPTERS = "/lora-adapters"
SUCCESS = (200, {"success": True})


def at(scale):
    return [{"id": 0, "scale": scale}]


def scores(server, headers=None, **fields):
    body = {"prompt": PROMPT, "max_tokens": 0, "echo": True, "logprobs": 0} | fields
    status, reply = server.call("/v1/completions", body, headers)
    assert status == 200, reply
    return reply["choices"][0]["logprobs"]["token_logprobs"][1:]


def scale_of(server, query="", headers=None):
    (entry,) = server.call(ADAPTERS + query, None, headers)[1]
    return entry["scale"]


def complaint(server, path, body):
    status, reply = server.call(path, body)
    assert status == 400, reply
    return reply["error"]["message"]


@pytest.fixture(scope="module")
def base(oracles):
    return oracles / "llama"


@pytest.fixture(scope="module")
def adapter(base, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scales") / "tuned"
    return adapt_every_matrix(folder, read_bf16(base / "model.safetensors"))


@pytest.fixture(scope="module")
def server(serving, base, adapter):
    with serving(base, "--lora", adapter) as server:
        yield server


@pytest.mark.parametrize("scale", [0.3, -1, 1.5])
def test_a_scale_gives_what_merged_weights_give(server, score, base, tmp_path, scale):
    merged = copy_folder(base, tmp_path / "merged")
    tensors = merged_tensors(read_bf16(base / "model.safetensors"), alpha=2 * scale)
    save_file(tensors, merged / "model.safetensors")
    expected = score(merged)
    assert scores(server) != pytest.approx(expected, abs=0.2)
    assert_close(scores(server, lora=at(scale)), expected, CACHE_ROUNDING)


def test_zero_gives_the_base_and_an_empty_list_the_default(server, score, base):
    assert scores(server, lora=at(0)) == scores(server, lora=at(-0.0)) == score(base)
    assert scores(server, lora=[]) == scores(server, lora=at(1)) == scores(server)


@pytest.mark.parametrize(
    ("path", "body", "result"),
    [
        ("/v1/chat/completions", {"messages": HELLO}, lambda reply: reply["choices"]),
        ("/v1/responses", {"input": "Hello"}, lambda reply: reply["output"][0]["content"]),
        ("/v1/messages", {"messages": HELLO}, lambda reply: reply["content"]),
        ("/api/chat", {"messages": HELLO, "stream": False}, lambda reply: reply["message"]),
        ("/completion", {"prompt": "Hello"}, lambda reply: reply["content"]),
        ("/v1/embeddings", {"input": "Hello"}, lambda reply: reply["data"]),
    ],
)
def test_every_api_takes_it(server, serving, base, path, body, result):
    body = body | {"max_tokens": 12, "temperature": 0}
    with serving(base) as plain:
        expected = result(plain.call(path, body)[1])
    assert result(server.call(path, body)[1]) != expected
    assert result(server.call(path, body | {"lora": at(0)})[1]) == expected


@pytest.mark.parametrize(
    ("oracle", "draft"),
    [
        ("llama", "oracles/llama"),
        ("glm-dsa", "heads/glm-dsa/mtp.gguf"),
        ("qwen35-moe", "heads/qwen35-moe/mtp.gguf"),
    ],
)
def test_drafted_replies_at_mixed_scales_are_those_alone(serving, oracles, tmp_path, oracle, draft):
    def reply(server, scale):
        body = {"prompt": PROMPT, "n_predict": 150, "n_probs": 2, "ignore_eos": True, "seed": 1}
        return server.call("/completion", body | {"lora": at(scale)})[1]

    tensors = read_bf16(oracles / oracle / "model.safetensors")
    chosen = {name: tensors[name] for name in tensors if name.endswith("_attn.o_proj.weight")}
    flags = [oracles / oracle, "--lora", adapt_every_matrix(tmp_path / "adapter", chosen, alpha=8)]
    scales = [0, 0.5, 1, 0.5]
    with serving(*flags, "--draft", "off") as plain:
        alone = [reply(plain, scale)["completion_probabilities"] for scale in scales]
    assert alone[0] != alone[1] != alone[2]
    flags += ["-md", oracles.parent / draft, "--draft", "always"]
    with serving(*flags) as drafting, ThreadPoolExecutor(len(scales)) as pool:
        together = list(pool.map(lambda scale: reply(drafting, scale), scales))
    assert [each["completion_probabilities"] for each in together] == alone
    assert all(each["timings"]["draft_n"] > 0 for each in together)


def test_each_scale_has_its_own_cache_also_on_disk(serving, base, adapter, tmp_path):
    def cached(server, scale):
        body = {"prompt": list(range(20, 220)), "n_predict": 1, "lora": at(scale)}
        return server.call("/completion", body)[1]["timings"]["cache_n"]

    flags = ["--lora", adapter, "--cache-dir", tmp_path / "cache"]
    with serving(base, *flags) as server:
        assert [cached(server, scale) for scale in (1, 0.5, 1, 0.5)] == [0, 0, 199, 199]
        assert server.metric("kv_cache_tokens") >= 400
        assert server.metric("prompt_tokens_cached_total") == 398
    with serving(base, *flags) as server:
        assert cached(server, 0.25) == 0
        assert cached(server, 0.5) >= 192


def test_a_posted_scale_is_the_default_of_its_key_alone(server, serving, base, adapter):
    ours, theirs = ({"Authorization": f"Bearer {key}"} for key in "ab")
    with serving(base, "--lora", adapter, "--api-key", "a,b", "--share-cache") as keyed:
        entry = {"id": 0, "path": "tuned", "scale": 1, "task_name": "", "prompt_prefix": ""}
        assert keyed.call(ADAPTERS, None, ours) == (200, [entry])
        assert keyed.call(ADAPTERS, at(0.3), ours) == SUCCESS
        assert (scale_of(keyed, headers=ours), scale_of(keyed, headers=theirs)) == (0.3, 1)
        assert scores(keyed, ours) == scores(server, lora=at(0.3))
        assert scores(keyed, theirs) == scores(keyed, ours, lora=at(1)) == scores(server)
        assert keyed.call(ADAPTERS, [], ours) == SUCCESS
        assert scores(keyed, ours) == scores(server, lora=at(0))
        assert keyed.call(ADAPTERS, at(1))[0] == 401


def test_flags_set_the_default(server, score, base, adapter, tmp_path):
    named = shutil.copytree(adapter, tmp_path / "a:b,c")
    assert score(base, "--lora-scaled", f"{named}:0.3") == scores(server, lora=at(0.3))
    assert score(base, "--lora", adapter, "--lora-init-without-apply") == score(base)
    assert score(base, "--lora-init-without-apply") == score(base)


def test_presets_have_scales_that_outlast_unloading(server, serving, base, adapter, tmp_path):
    shutil.copytree(adapter, tmp_path / "beside")
    presets = tmp_path / "presets.ini"
    presets.write_text(
        f"[*]\nlora-scaled = beside:0.3\n[some]\nmodel = {base}\n"
        f"[whole]\nmodel = {base}\nlora = beside\n"
        f"[off]\nmodel = {base}\nlora-init-without-apply = true\n"
    )
    with serving(None, "--models-preset", presets) as several:
        for name, scale in [("some", 0.3), ("whole", 1), ("off", 0)]:
            assert scale_of(several, f"?model={name}") == scale
            assert scores(several, model=name) == scores(server, lora=at(scale))
        assert several.call(f"{ADAPTERS}?model=off", at(2)) == SUCCESS
        assert several.call("/models/unload", {"model": "off"}) == SUCCESS
        assert scores(several, model="off") == scores(server, lora=at(2))
        assert scale_of(several, "?model=some") == 0.3


@pytest.mark.parametrize(
    ("lora", "message"),
    [
        ({"id": 0, "scale": 1}, "lora must be a list"),
        ([{"id": 1, "scale": 1}], "lora[0].id must be 0, since the model has one adapter"),
        ([{"id": 0}], "lora[0].scale is required"),
        ([0.5], "lora[0] must be an object"),
        (at("1"), "lora[0].scale must be a number"),
        (at(101), "lora[0].scale must be from -100 to 100"),
        (at(1) * 2, "at most one adapter"),
    ],
)
def test_a_wrong_list_is_refused_and_changes_nothing(server, lora, message):
    assert message in complaint(server, "/completion", {"prompt": "Hi", "lora": lora})
    assert message in complaint(server, ADAPTERS, lora)
    assert scale_of(server) == 1


def test_without_an_adapter_the_list_is_empty(serving, base):
    with serving(base) as plain:
        assert plain.call(ADAPTERS) == (200, [])
        assert plain.call(ADAPTERS, []) == SUCCESS
        assert "start the server with --lora" in complaint(plain, ADAPTERS, at(1))
        assert "--lora" in complaint(plain, "/completion", {"prompt": "Hi", "lora": at(1)})


def test_an_adapter_that_cannot_be_scaled_says_why(serving, run, oracles, tmp_path):
    looped = oracles / "ouro"
    with_gate = adapt_every_matrix(tmp_path / "gate", read_bf16(looped / "model.safetensors"))
    replacing = next(name for name, case in CASES.items() if case["config"].get("modules_to_save"))
    for base, adapter, reason in [
        (looped, with_gate, "exit_gate.weight is merged on loading"),
        (oracles / CASES[replacing]["oracle"], write_case(tmp_path, replacing), "adapter replaces"),
    ]:
        with serving(base, "--lora", adapter) as server:
            assert reason in complaint(server, "/completion", {"prompt": "Hi", "lora": at(0)})
            assert reason in complaint(server, ADAPTERS, [])
            assert scores(server, lora=at(1)) == scores(server)
        flags = ["--port", 0, "--lora-scaled", f"{adapter}:0.5"]
        assert reason in run("serve", "-m", base, *flags, status=1).stderr


@needs_mpi
def test_ranks_take_only_the_trained_strength(server, lathe, base, adapter, tmp_path):
    launcher = [*LOCAL_MPIRUN, "-np", 2]
    with serving_job(launcher, lathe, ["-m", base, "--lora", adapter], tmp_path) as job:
        assert "several ranks" in complaint(job, "/completion", {"prompt": "Hi", "lora": at(0.5)})
        assert scores(job, lora=at(1)) == scores(server)
        job.finish()


def test_an_embedding_model_takes_only_the_trained_strength(serving, base, adapter):
    flags = ["--lora", adapter, "--override-kv", "llama.pooling_type=int:1"]
    with serving(base / "model.gguf", *flags) as server:
        assert server.call("/v1/embeddings", {"input": "Hi"})[0] == 200
        body = {"input": "Hi", "lora": at(0)}
        assert "trained to embed" in complaint(server, "/v1/embeddings", body)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--lora-scaled", "a.gguf"], "takes PATH:SCALE"),
        (["--lora-scaled", "a.gguf:much"], "a number from -100 to 100"),
        (["--lora-scaled", "a.gguf:1,b.gguf:1"], "takes one adapter"),
        (["--lora-scaled", "a.gguf:1", "--lora", "b.gguf"], "excludes"),
    ],
)
def test_wrong_flags(run, base, flags, message):
    assert message in run("serve", "-m", base, *flags, status=2).stderr
