"""pull, list and rm against a mock hub."""

import json
import os
import shutil
import struct
import subprocess
import sys
import time
from pathlib import Path

import gguf
import pytest
from e2e.oracle_models import MODELS, ORACLES
from mock_hub import MockHub, checksum

WEIGHTS = "model.safetensors"
GGUF = (ORACLES / "llama/model.gguf").read_bytes()
GGUFS = {
    "README.md": b"# A model",
    "m-Q4_K_M.gguf": GGUF + b"medium",
    "m-Q4_K.gguf": GGUF + b"plain",
    "Q8_0/m #1-Q8_0-00001-of-00002.gguf": GGUF + b"first",
    "Q8_0/m #1-Q8_0-00002-of-00002.gguf": GGUF + b"second",
    "mmproj-Q8_0.gguf": b"projector",
}


@pytest.fixture
def folder(oracles):
    names = ("config.json", "tokenizer.json", "tokenizer_config.json", WEIGHTS)
    return {name: (oracles / "llama" / name).read_bytes() for name in names}


@pytest.fixture(autouse=True)
def hub(hf_home, folder, monkeypatch):
    with MockHub() as server:
        server.publish(folder)
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for name in ("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE", "HF_TOKEN_PATH"):
            monkeypatch.delenv(name, raising=False)
        yield server


@pytest.fixture
def repo(hf_home):
    return hf_home / "hub/models--org--repo"


@pytest.fixture
def cli(lathe, tmp_path):
    """Runs lathe, and returns its output or, if it is meant to fail, its message."""

    def run(*arguments, status=0, **env):
        done = subprocess.run(
            [lathe, *arguments],
            env={**os.environ, **env},
            cwd=tmp_path,
            input="",
            capture_output=True,
            text=True,
            timeout=60,
            check=False,
        )
        assert done.returncode == status, done.stderr
        assert "\x1b" not in done.stderr
        return done.stderr if status else done.stdout.strip()

    return run


def contents(folder):
    files = [path for path in Path(folder).rglob("*") if path.is_file()]
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def listed(cli):
    return [(line.split()[0], line.split()[-1]) for line in cli("list").splitlines()[1:]]


def huggingface_hub(expression, **env):
    """In a process of its own, since it reads the environment on import."""
    code = f"from huggingface_hub import *; print({expression})"
    env = {**os.environ, "HF_HUB_DISABLE_TELEMETRY": "1", **env}
    return subprocess.check_output([sys.executable, "-c", code], env=env, text=True).strip()


def sharded(folder):
    shards = {"a.safetensors": b"first", "b.safetensors": b"second"}
    index = json.dumps({"weight_map": {name[0]: name for name in shards}}).encode()
    rest = {name: data for name, data in folder.items() if name != WEIGHTS}
    return {**rest, **shards, "model.safetensors.index.json": index}


def starts_asked_for(hub):
    """Each request for the weights must name their last byte."""
    ranges = [seen.range.removeprefix("bytes=").split("-") for seen in hub.downloads(WEIGHTS)]
    assert all(int(last) == len(hub.files[WEIGHTS]) - 1 for _, last in ranges)
    return [int(first) for first, _ in ranges]


def with_block_type(data, number):
    """A GGUF whose first query matrix claims another type."""
    place = data.index(b"attn_q.weight") + len(b"attn_q.weight") + 4 + 2 * 8
    return data[:place] + struct.pack("<I", number) + data[place + 4 :]


def cut_after(count):
    return lambda reply, data: reply.send(200, data[:count], {"Content-Length": len(data)})


def redirect_to(url):
    return lambda reply, data: reply.send(302, b"moved", {"Location": url})


def test_pulls_only_what_the_model_needs(cli, hub, repo, folder):
    needed = {**sharded(folder), "LICENSE": b"", "README.md": b"Hi", "chat_template.jinja": b"x"}
    extra = ["consolidated.safetensors", "onnx/config.json", "original/LICENSE", "m-F16.gguf"]
    hub.publish({**needed, **dict.fromkeys(extra, b"unwanted")})
    snapshot = Path(cli("pull", "org/repo"))
    assert snapshot == repo / "snapshots" / hub.commit
    assert contents(snapshot) == needed
    assert (repo / "refs/main").read_text() == hub.commit
    for name, data in needed.items():
        assert os.readlink(snapshot / name) == f"../../blobs/{checksum(name, data)}"
    assert len(os.listdir(repo / "blobs")) == len(needed)


def test_huggingface_hub_reads_our_cache(cli):
    snapshot = cli("pull", "org/repo")
    found = "snapshot_download('org/repo'), scan_cache_dir().warnings"
    assert huggingface_hub(found, HF_HUB_OFFLINE="1") == f"{snapshot} []"


def test_we_read_huggingface_hubs_cache(cli, hub):
    snapshot = huggingface_hub("snapshot_download('org/repo')")
    hub.requests.clear()
    assert cli("pull", "org/repo", HF_HUB_OFFLINE="1") == snapshot
    assert cli("pull", "org/repo") == snapshot
    assert not hub.downloads(WEIGHTS)


def test_run_downloads_once_and_then_needs_no_network(cli, hub, oracles):
    flags = ("Hello", "--temp", "0", "-n", "8")
    expected = cli("run", oracles / "llama", *flags)
    assert cli("run", "org/repo", *flags) == expected
    hub.requests.clear()
    assert cli("run", "org/repo", *flags) == cli("run", "ORG/Repo", *flags) == expected
    assert not hub.requests


def test_pull_fetches_only_what_a_new_revision_changed(cli, hub, folder):
    old = cli("pull", "org/repo")
    hub.publish({**folder, "README.md": b"new"})
    new = cli("pull", "org/repo")
    assert new != old and contents(new) == hub.files
    assert len(hub.downloads(WEIGHTS)) == 1
    assert listed(cli) == [("org/repo", hub.commit[:7])]


@pytest.mark.parametrize("lost", ["b.safetensors", "tokenizer.json", "tokenizer_config.json"])
def test_a_part_is_never_taken_for_the_whole(cli, hub, repo, folder, lost):
    hub.publish(sharded(folder))
    snapshot = cli("pull", "org/repo")
    (repo / "blobs" / checksum(lost, hub.files[lost])).unlink()
    assert listed(cli) == [("org/repo", "partial")]
    assert "unset HF_HUB_OFFLINE" in cli("pull", "org/repo", HF_HUB_OFFLINE="true", status=1)
    assert contents(cli("pull", "org/repo")) == contents(snapshot) == hub.files


def test_a_file_that_the_hub_lacks_too_is_not_missed(cli, hub, folder):
    hub.publish({name: data for name, data in folder.items() if name != "tokenizer_config.json"})
    assert cli("pull", "org/repo") == cli("pull", "org/repo", HF_HUB_OFFLINE="1")


def test_retries_from_where_the_connection_broke(cli, hub, folder):
    hub.faults[WEIGHTS] = [cut_after(1000), lambda reply, data: reply.send(503, b"busy")]
    assert contents(cli("pull", "org/repo")) == folder
    assert starts_asked_for(hub) == [0, 1000, 1000]


def test_asks_for_bounded_ranges_and_takes_shorter_ones(cli, hub, folder):
    hub.longest_part = len(folder[WEIGHTS]) // 10
    assert contents(cli("pull", "org/repo")) == folder
    assert starts_asked_for(hub) == list(range(0, len(folder[WEIGHTS]), hub.longest_part))


def test_waits_as_long_as_the_rate_limit_says(cli, hub, folder):
    limit = {"RateLimit": '"resolvers";r=0;t=1'}
    hub.faults[WEIGHTS] = [lambda reply, data: reply.send(429, b"slow down", limit)]
    start = time.monotonic()
    assert contents(cli("pull", "org/repo")) == folder
    assert time.monotonic() - start >= 2


def test_starts_again_if_the_server_ignores_ranges(cli, hub, folder):
    hub.faults[WEIGHTS] = [cut_after(1000), lambda reply, data: reply.send(200, data)]
    assert contents(cli("pull", "org/repo")) == folder
    assert len(hub.downloads(WEIGHTS)) == 2


@pytest.mark.parametrize(
    ("partial", "ranges"),
    [
        (lambda data: data[:500], [500]),
        (lambda data: data, []),
        (lambda data: b"x" * 500, [500, 0]),
        (lambda data: data + b"x", [0]),
    ],
    ids=["started", "unverified", "damaged", "overlong"],
)
def test_resumes_an_earlier_download(cli, hub, repo, folder, partial, ranges):
    (repo / "blobs").mkdir(parents=True)
    name = checksum(WEIGHTS, folder[WEIGHTS]) + ".incomplete"
    (repo / "blobs" / name).write_bytes(partial(folder[WEIGHTS]))
    assert contents(cli("pull", "org/repo")) == folder
    assert starts_asked_for(hub) == ranges
    assert not list(repo.glob("blobs/*.incomplete"))


@pytest.mark.parametrize("name", [WEIGHTS, "tokenizer.json", "config.json"])
@pytest.mark.parametrize("damage", [lambda data: data[::-1], lambda data: data + b" "])
def test_wrong_bytes_are_never_kept(cli, hub, repo, folder, name, damage):
    hub.faults[name] = [lambda reply, data: reply.send(200, damage(data))]
    assert name in cli("pull", "org/repo", status=1)
    assert not list(repo.glob(f"blobs/{checksum(name, folder[name])}*"))
    cli("pull", "org/repo", HF_HUB_OFFLINE="1", status=1)
    assert contents(cli("pull", "org/repo")) == folder


def test_pulls_at_the_same_time_share_the_download(lathe, hub, repo, folder):
    pulls = [subprocess.Popen([lathe, "pull", "org/repo"]) for _ in range(4)]
    assert [pull.wait(60) for pull in pulls] == [0] * 4
    assert contents(repo / "snapshots" / hub.commit) == folder
    assert len(hub.downloads(WEIGHTS)) == 1


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"quantization_config": {"quant_method": "awq"}}, "AWQ"),
        ({"model_type": "t5"}, "t5"),
        ({"num_local_experts": 8}, "Mixtral"),
    ],
)
def test_refuses_a_model_that_cannot_run_before_its_weights(cli, hub, repo, folder, change, named):
    config = json.dumps(json.loads(folder["config.json"]) | change).encode()
    hub.publish({**folder, "config.json": config})
    assert named in cli("pull", "org/repo", status=1)
    assert hub.downloads() == hub.downloads("config.json") and not repo.exists()


def test_pulls_the_plain_tokenizer_of_a_model_whose_own_is_code(cli, hub, folder):
    folder["tokenizer-compat/tokenizer.json"] = folder.pop("tokenizer.json")
    folder["tokenizer-compat/chat_template.jinja"] = b"{{ messages[0].content }}"
    hub.publish(folder | {"tokenization.py": b"code"})
    assert contents(cli("pull", "org/repo")) == folder


def test_refuses_a_folder_without_a_tokenizer_before_its_weights(cli, hub, repo, folder):
    folder["tekken.json"] = folder.pop("tokenizer.json")
    hub.publish(folder)
    assert "neither tokenizer.json nor" in cli("pull", "org/repo", status=1)
    assert hub.downloads() == hub.downloads("config.json") and not repo.exists()


@pytest.mark.parametrize("command", [["pull"], ["run", "Hi"]])
@pytest.mark.parametrize(
    ("parts", "named"),
    [
        ([with_block_type(GGUF, gguf.GGMLQuantizationType.Q8_K)], "Q8_K"),
        ([GGUF, with_block_type(GGUF, gguf.GGMLQuantizationType.Q8_1)], "Q8_1"),
        ([GGUF.replace(b"\5\0\0\0\0\0\0\0llama", b"\5\0\0\0\0\0\0\0mamba")], "mamba"),
        ([GGUF.replace(b"gpt-2", b"xpt-2")], "xpt-2"),
        ([b"<html>"], "not a GGUF"),
    ],
    ids=["type", "type-in-a-later-part", "architecture", "pre-tokenizer", "no-gguf"],
)
def test_refuses_a_gguf_from_its_header(cli, hub, repo, command, parts, named):
    name = "m-Q4_0-{:05}-of-{:05}.gguf"
    hub.publish({name.format(i + 1, len(parts)): p + bytes(10**6) for i, p in enumerate(parts)})
    assert named in cli(command[0], "org/repo", *command[1:], status=1)
    assert {seen.range for seen in hub.downloads()} == {"bytes=0-262143"}
    assert not repo.exists()


def test_an_override_settles_what_the_header_leaves_open(cli, hub):
    hub.publish({"m-Q4_0.gguf": GGUF.replace(b"gpt-2", b"xpt-2")})
    cli("pull", "org/repo", "--override-kv", "tokenizer.ggml.pre=str:gpt-2")


@pytest.mark.parametrize("ignores_ranges", [False, True])
def test_reads_a_long_header_in_several_requests(cli, hub, ignores_ranges):
    tensors, keys = struct.unpack_from("<QQ", GGUF, 8)
    long_key = struct.pack("<Q", 12) + b"general.note" + struct.pack("<IQ", 8, 10**6) + bytes(10**6)
    model = GGUF[:8] + struct.pack("<QQ", tensors, keys + 1) + long_key + GGUF[24:]
    hub.publish({"m.gguf": with_block_type(model, gguf.GGMLQuantizationType.Q8_K) + bytes(10**6)})
    hub.faults["m.gguf"] = [lambda reply, data: reply.send(200, data)] * 3 * ignores_ranges
    assert "Q8_K" in cli("pull", "org/repo", status=1)
    assert len(hub.downloads()) == 3


@pytest.mark.parametrize(
    "model", [*MODELS, "glm5v", "idefics3", "bert", "xlm-roberta/model.gguf", "nomic-bert"]
)
def test_the_early_check_passes_every_family(cli, hub, model):
    path = ORACLES / model
    files = path.iterdir() if path.is_dir() else path.parent.glob("model*.gguf")
    hub.publish({file.name: file.read_bytes() for file in files if file.is_file()})
    assert Path(cli("pull", "org/repo")).exists()


def test_pulls_the_sampling_and_pooling_settings(cli, hub, folder):
    names = ["generation_config.json", "modules.json", "1_Pooling/config.json"]
    names += ["sentence_bert_config.json", "config_sentence_transformers.json"]
    names += ["2_Dense/config.json", "2_Dense/model.safetensors", "1_LogitScore/config.json"]
    hub.publish(folder | dict.fromkeys(names, b"{}"))
    assert contents(cli("pull", "org/repo")) == hub.files


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"lfs": {"oid": "../" * 20 + "name", "size": 1}}, "no valid checksum"),
        ({"lfs": {"oid": "*" * 64, "size": 1}}, "is gated"),
        ({"lfs": {"oid": "0" * 64, "size": -1}}, "no valid size"),
        ({"lfs": {"oid": "0" * 64, "size": 2**63}}, "no valid size"),
        ({"path": "../m-Q4_0.gguf"}, "unsafe name"),
        ({"path": "m-Q4_0-00001-of-00002.gguf"}, "1 of its 2 parts"),
        ({"path": "pytorch_model.bin"}, "neither a GGUF"),
    ],
)
def test_refuses_a_bad_listing(cli, hub, hf_home, entry, message):
    hub.publish({"m-Q4_0.gguf": b"x"})
    hub.edit_entry = lambda listed: listed.update(entry)
    assert message in cli("pull", "org/repo", status=1)
    assert not os.listdir(hf_home)


def test_refuses_a_bad_commit(cli, hub):
    hub.commit = "../elsewhere"
    assert "no valid commit" in cli("pull", "org/repo", status=1)


def test_refuses_an_oversized_side_file(cli, hub):
    hub.edit_entry = lambda entry: entry.update(size=10**9)
    assert "over the limit" in cli("pull", "org/repo", status=1)


def test_checks_for_free_space_first(cli, hub, hf_home):
    space = os.statvfs(hf_home)
    parts = space.f_bavail * space.f_frsize // 10**12 + 2
    hub.publish({f"m-{i + 1:05}-of-{parts:05}.gguf": b"" for i in range(parts)})
    hub.edit_entry = lambda entry: entry["lfs"].update(size=10**12)
    assert "make room" in cli("pull", "org/repo", status=1)
    assert not hub.downloads()


def test_the_token_does_not_follow_a_redirect_to_another_origin(cli, hub, folder):
    path = f"/org/repo/resolve/main/{WEIGHTS}"
    with MockHub() as storage:
        storage.publish(folder)
        hub.faults[WEIGHTS] = [redirect_to(path), redirect_to(storage.url + path)]
        assert contents(cli("pull", "org/repo", HF_TOKEN="secret")) == folder
    assert {seen.token for seen in hub.requests} == {"Bearer secret"}
    assert [seen.token for seen in storage.requests] == [None]


def test_redirects_are_few_and_stay_on_http(cli, hub, folder, tmp_path):
    (tmp_path / WEIGHTS).write_bytes(folder[WEIGHTS])
    hub.faults[WEIGHTS] = [redirect_to((tmp_path / WEIGHTS).as_uri())]
    assert "not followed" in cli("pull", "org/repo", status=1)
    hub.faults[WEIGHTS] = [redirect_to(WEIGHTS)] * 11
    assert "redirected more than" in cli("pull", "org/repo", status=1)


def test_a_gated_model_needs_a_token(cli, hub, hf_home):
    hub.gate = "secret"
    message = cli("pull", "org/repo", status=1)
    assert f"accept its terms at {hub.url}/org/repo" in message and "HF_TOKEN" in message
    (hf_home / "token").write_bytes(b"secret\r\n")
    assert "your token" in cli("pull", "org/repo", HF_TOKEN="other", status=1)
    assert "one word" in cli("pull", "org/repo", HF_TOKEN="a\nb", status=1)
    cli("pull", "org/repo")


def test_a_missing_repository_or_hub_says_what_to_do(cli):
    assert "check the spelling" in cli("pull", "org/typo", status=1)
    assert "org/repo" in cli("pull", "repo", status=2)
    with MockHub() as gone:
        pass
    assert "check the network" in cli("pull", "org/repo", HF_ENDPOINT=gone.url, status=1)


@pytest.mark.parametrize("path", ["models/x.gguf", "here/model", "./org/repo", "x.gguf"])
def test_a_mistyped_path_is_not_sent_to_the_hub(cli, hub, tmp_path, path):
    (tmp_path / "here").mkdir()
    assert f"{path}: no such file" in cli("run", path, "Hello", status=1)
    assert not hub.requests


@pytest.mark.parametrize(
    ("env", "root"),
    [
        ({"HF_HUB_CACHE": "~/a", "HF_HOME": "~/b"}, "a"),
        ({"HF_HOME": "~/b", "XDG_CACHE_HOME": "~/c"}, "b/hub"),
        ({"HF_HOME": "", "XDG_CACHE_HOME": "~/c"}, "c/huggingface/hub"),
        ({"HF_HOME": "", "XDG_CACHE_HOME": ""}, ".cache/huggingface/hub"),
    ],
)
def test_finds_the_cache(cli, tmp_path, env, root):
    assert Path(cli("pull", "org/repo", HOME=str(tmp_path), **env)).parents[2] == tmp_path / root


def test_a_quant_picks_its_files(cli, hub, repo):
    hub.publish(GGUFS)
    assert cli("pull", "org/repo").endswith("/m-Q4_K_M.gguf")
    assert cli("pull", "org/repo:q8_0").endswith("/Q8_0/m #1-Q8_0-00001-of-00002.gguf")
    wanted = {name: data for name, data in GGUFS.items() if name != "m-Q4_K.gguf"}
    assert contents(repo / "snapshots" / hub.commit) == wanted
    assert "it has Q8_0, Q4_K, Q4_K_M" in cli("pull", "org/repo:Q5_K", status=1)


def test_a_quant_is_still_found_after_main_moves_on(cli, hub):
    hub.publish(GGUFS)
    path, old = cli("pull", "org/repo:Q4_K"), hub.commit
    hub.publish({**GGUFS, "README.md": b"new"})
    cli("pull", "org/repo:Q8_0")
    assert cli("pull", "org/repo:Q4_K", HF_HUB_OFFLINE="1") == path
    assert listed(cli) == [("org/repo:Q4_K", old[:7]), ("org/repo:Q8_0", hub.commit[:7])]


def test_another_branch_is_not_taken_for_main(cli, repo):
    cli("pull", "org/repo")
    (repo / "refs/main").rename(repo / "refs/draft")
    cli("pull", "org/repo", HF_HUB_OFFLINE="1", status=1)


def test_rm_frees_one_quant_and_keeps_shared_blobs(cli, hub, repo):
    hub.publish({**GGUFS, "m-Q4_0.gguf": GGUFS["m-Q4_K.gguf"]})
    paths = {quant: cli("pull", f"org/repo:{quant}") for quant in ("Q8_0", "Q4_K", "Q4_0")}
    cli("rm", "org/repo:q8_0")
    cli("rm", "org/repo:q4_0")
    kept = ("README.md", "m-Q4_K.gguf", "mmproj-Q8_0.gguf")
    assert set(contents(repo / "blobs").values()) == {GGUFS[name] for name in kept}
    assert cli("pull", "org/repo:Q4_K", HF_HUB_OFFLINE="1") == paths["Q4_K"]
    assert "not in the cache" in cli("rm", "org/repo:q8_0", status=1)
    cli("rm", "org/repo:Q4_K")
    assert not repo.exists() and cli("list") == ""


@pytest.mark.parametrize("name", ["org/repo", "org/repo:Q4_K_M"])
@pytest.mark.parametrize("moved", ["blobs", "snapshots", "blobs/*"])
def test_rm_follows_no_link_out_of_the_repository(cli, hub, repo, tmp_path, name, moved):
    hub.publish(GGUFS)
    cli("pull", "org/repo")
    (tmp_path / "blobs").mkdir()
    for path in list(repo.glob(moved)):
        target = tmp_path / path.relative_to(repo)
        path.replace(target)
        path.symlink_to(target)
    if moved == "snapshots":
        (tmp_path / "blobs").rmdir()
        (tmp_path / "blobs").symlink_to(repo / "blobs")
    outside = sorted(tmp_path.glob("snapshots/*/*" if moved == "snapshots" else "blobs/*"))
    cli("rm", name)
    assert outside and all(os.path.lexists(path) for path in outside)


def test_rm_of_a_local_folder_spares_the_download_of_that_name(cli, hub, oracles, tmp_path):
    flags = ["Hi", "--raw", "-n", "0", "--quantize", "q8_0"]
    cli("run", "org/repo", *flags)
    downloaded = listed(cli)
    (tmp_path / "org").mkdir()
    shutil.copytree(oracles / "llama", tmp_path / "org/repo")
    for name in ("org/repo", "org/repo+q8_0"):
        cli("run", "org/repo", *flags)
        assert len(listed(cli)) == len(downloaded) + 1
        cli("rm", name)
        assert "lathe rm --hub" in cli("rm", name, status=1)
        assert listed(cli) == downloaded
    cli("run", "org/repo", *flags)
    cli("rm", "--hub", "org/repo")
    assert listed(cli) == [(f"{tmp_path}/org/repo+q8_0", "converted")]


def test_rm_takes_only_hub_names(cli):
    for name in ("..", "org/..", "org/repo/blobs", "org/repo:"):
        assert "not a hub name" in cli("rm", name, status=2)
