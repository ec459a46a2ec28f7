"""`lathe pack` and `lathe verify`, judged by sha256sum, a YAML parser and a Markdown parser."""

import hashlib
import json
import os
import random
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import gguf
import numpy as np
import pytest
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

FIXTURE = Path(__file__).resolve().parents[1] / "data/releases/v1"
APACHE = "Stands in for the Apache License.\n"
MIT = "Stands in for the MIT License.\n"
COMMIT = "c0ffee" + "0" * 34
MANIFEST = "lathe-release.json"


def write(path, text):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def write_gguf(path, architecture="llama", keys=None, parts=1):
    writer = gguf.GGUFWriter(path, architecture, split_max_tensors=1 if parts > 1 else 0)
    for key, value in (keys or {}).items():
        writer.add_string(key, value)
    for index in range(parts):
        writer.add_tensor(f"weight{index}", np.ones(8, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def sha256(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def card():
    return ModelCard.load("out/README.md")


def manifest():
    return json.loads(Path("out", MANIFEST).read_text())


def put_in_cache(hf_home, files, commit=COMMIT):
    repo = hf_home / "hub/models--org--tiny"
    (repo / "blobs").mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        blob = repo / "blobs" / hashlib.sha256(data).hexdigest()
        blob.write_bytes(data)
        link = repo / "snapshots" / commit / name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(os.path.relpath(blob, link.parent))
    return repo / "snapshots" / commit


@pytest.fixture(autouse=True)
def _workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("APACHE", APACHE)
    write("MIT.txt", MIT)
    write_gguf("model.gguf", keys={"general.license": "apache-2.0"})
    write_gguf("mmproj.gguf", "clip", {"general.license": "mit"})


@pytest.fixture
def pack(run):
    """Packs into `out`, which both checkers must accept. Returns the log."""

    def call(*words):
        log = run("pack", "-o", "out", *words).stderr
        check = ["sha256sum", "--strict", "-c", "SHA256SUMS"]
        subprocess.run(check, cwd="out", check=True, stdin=subprocess.DEVNULL, capture_output=True)
        run("verify", "out")
        return log

    return call


@pytest.fixture
def refuse(run):
    """A pack that must fail and leave nothing. Returns the message."""

    def call(*words, status=1, **options):
        before = set(Path().rglob("*"))
        message = run("pack", "-o", "out", *words, status=status, **options).stderr
        assert set(Path().rglob("*")) == before
        return message

    return call


class TestFiles:
    def test_any_part_brings_the_others_once(self, pack):
        write_gguf("big.gguf", parts=3)
        parts = [f"big-0000{number}-of-00003.gguf" for number in (1, 2, 3)]
        pack(parts[1], parts[2], "--license", f"{parts[2]}=APACHE")
        assert [one["files"] for one in manifest()["components"]] == [parts]
        assert all(sha256(part) == sha256(f"out/{part}") for part in parts)

    def test_damaged_models_are_refused(self, refuse):
        write_gguf("big.gguf", parts=2)
        os.remove("big-00002-of-00002.gguf")
        message = refuse("big-00001-of-00002.gguf", "--license", "APACHE")
        assert "big-00002-of-00002.gguf is missing" in message
        os.truncate("model.gguf", os.path.getsize("model.gguf") - 8)
        assert "model.gguf" in refuse("model.gguf", "--license", "APACHE")

    def test_a_projector_needs_no_text_model(self, pack):
        pack("mmproj.gguf", "--license", "MIT.txt")
        assert manifest()["components"][0]["kind"] == "projector"
        assert card().data.license == "mit"
        assert "without the text model" in card().text

    def test_a_folder_is_its_own_source(self, pack):
        for name, text in {"w.bin": "w", "LICENSE": MIT, ".git/config": "private"}.items():
            write(f"adapter/{name}", text)
        pack("adapter/")
        assert manifest()["components"][0]["files"] == ["adapter/LICENSE", "adapter/w.bin"]
        assert Path("out/LICENSE").read_text() == MIT

    def test_odd_names(self, pack):
        names = ["a b", " a", "a ", "*a", "-", "a\\b", "a\nb", "a\rb", "é|#?.bin", "a=b", "...x"]
        for name in names:
            write(name, name)
        pack("--license", "APACHE", *(f"./{name}" for name in names))
        assert {name: name.encode() for name in names}.items() <= contents("out").items()

    @pytest.mark.parametrize("name", ["other/MODEL.gguf", "readme.md", "SHA256SUMS", "LICENSE"])
    def test_names_may_not_collide(self, refuse, name):
        Path(name).parent.mkdir(exist_ok=True)
        shutil.copy("model.gguf", name)
        assert "the same name as" in refuse("model.gguf", name, "--license", "APACHE")

    def test_the_same_input_gives_the_same_bytes(self, run, pack, tmp_path):
        words = [tmp_path / "model.gguf", "--license", tmp_path / "APACHE"]
        pack(*words)
        os.utime("model.gguf", (0, 0))
        run("pack", *words, "-o", "elsewhere")
        assert contents("out") == contents("elsewhere")
        assert not any(str(tmp_path).encode() in data for data in contents("out").values())


class TestLicences:
    def test_every_missing_one_is_named_with_the_remedy(self, refuse):
        write("LICENSE", "Whose this is, nothing says.")
        message = refuse("model.gguf", "mmproj.gguf")
        assert "--license model.gguf=PATH" in message
        assert "--license mmproj.gguf=PATH" in message

    @pytest.mark.parametrize(
        ("flags", "status", "cause"),
        [
            (["--license", "empty"], 1, "empty is empty"),
            (["--license", "apache-2.0"], 2, "--license-id"),
            (["--license", "modle.gguf=APACHE"], 2, "'modle.gguf' is none of the files"),
            (["--license", "APACHE", "--notice", "gone"], 1, "cannot open gone"),
            (["--license", "MIT.txt", "--license", "model.gguf=APACHE"], 2, "applies to no file"),
            (["--license", "APACHE", "--source", "gone"], 2, "neither a folder nor a hub name"),
            (["--license", "APACHE", "--report", ""], 2, "empty"),
            (["--source", "linked"], 1, "LICENSE is a link that leaves the folder"),
        ],
    )
    def test_slips(self, refuse, flags, status, cause):
        write("empty", "\n")
        os.mkdir("linked")
        os.symlink("../APACHE", "linked/LICENSE")
        assert cause in refuse("model.gguf", *flags, status=status)

    def test_from_a_source_folder(self, pack):
        write_gguf("plain.gguf")
        write("source/License.md", MIT)
        write("source/NOTICE", "A notice.")
        write("source/README.md", "\ufeff---\r\nlicense: other\r\nlicense_name: Own Terms\r\n---\n")
        pack("plain.gguf", "--source", "source")
        assert (card().data.license, card().data.license_name) == ("other", "own-terms")
        assert contents("out")["LICENSE"] == MIT.encode()
        assert contents("out")["NOTICE"] == b"A notice."

    def test_from_the_recorded_revision_in_the_cache(self, pack, refuse, hf_home):
        keys = {
            "general.source.name": "org/tiny",
            "general.source.revision": COMMIT,
            "lathe.convert.source": "org/tiny",
            "lathe.convert.version": "0.0.9",
            "lathe.convert.options": "--type q8_0 --calibrate my text.txt",
        }
        write_gguf("tiny.gguf", keys=keys)
        put_in_cache(hf_home, {"LICENSE": MIT.encode()}, commit="1" * 40)
        assert "org/tiny, is not at hand" in refuse("tiny.gguf")
        readme = b"---\nlicense: apache-2.0\n---\n"
        put_in_cache(hf_home, {"LICENSE": APACHE.encode(), "README.md": readme})
        pack("tiny.gguf")
        assert (card().data.license, card().data.base_model) == ("apache-2.0", ["org/tiny"])
        assert Path("out/LICENSE").read_text() == APACHE
        assert f"at {COMMIT}" in card().text
        command = "lathe convert org/tiny -o tiny.gguf --type q8_0 --calibrate 'my text.txt'"
        assert f"{command}  # lathe 0.0.9" in card().text

    def test_a_converted_hub_model_needs_no_flags(self, run, pack, oracles, hf_home):
        files = contents(oracles / "llama") | {"LICENSE": MIT.encode()}
        del files["model.gguf"]
        snapshot = put_in_cache(hf_home, files | {"README.md": b"---\nlicense: mit\n---\n"})
        run("convert", snapshot, "-o", "tiny.gguf", "--type", "f16")
        pack("tiny.gguf")
        assert card().data.license == "mit"
        assert manifest()["components"][0]["sources"] == [{"name": "org/tiny", "revision": COMMIT}]
        assert "lathe convert org/tiny -o tiny.gguf --type f16" in card().text

    def test_different_ones_make_other(self, pack):
        write("NOTICE", "For the projector.")
        scoped = ["--license", "mmproj.gguf=MIT.txt", "--notice", "mmproj.gguf=NOTICE"]
        pack("model.gguf", "--license", "APACHE", "mmproj.gguf", *scoped)
        assert (card().data.license, card().data.license_name) == ("other", "mixed")
        assert [(one["licenses"], one["notices"]) for one in manifest()["components"]] == [
            (["licenses/model/APACHE"], []),
            (["licenses/mmproj/MIT.txt"], ["licenses/mmproj/NOTICE"]),
        ]
        assert "licenses/mmproj/MIT.txt" in Path("out/LICENSE").read_text()

    def test_copies_of_one_text_are_one_licence(self, pack):
        write("extra.bin", "x")
        write("WINDOWS", "\ufeff" + APACHE.replace("\n", "\r\n"))
        pack("model.gguf", "extra.bin", "--license", "APACHE", "--license", "extra.bin=WINDOWS")
        assert card().data.license == "apache-2.0"
        assert not Path("out/licenses").exists()

    @pytest.mark.parametrize(
        ("flags", "licence"), [([], "other"), (["--license-id", "MIT"], "mit")]
    )
    def test_a_text_that_contradicts_the_declaration(self, pack, flags, licence):
        log = pack("model.gguf", "--license", "MIT.txt", *flags)
        assert card().data.license == licence
        assert ("declares apache-2.0" in log) == (licence == "other")


class TestReports:
    @pytest.fixture
    def gate(self, run, oracles):
        """Writes gate.json and gate.html, about tiny.gguf."""
        shutil.copy(oracles / "llama/model.gguf", "tiny.gguf")
        write("text.txt", " ".join(f"word {number}" for number in range(300)))
        words = ["--base", oracles / "llama", "--candidate", "tiny.gguf", "--text", "text.txt"]
        words += ["--chunk-size", "32", "-r", "0", "--report", "gate", "-t", "1"]
        run("gate", *words)

    @pytest.mark.parametrize("name", ["gate", "gate.json", "gate.html"])
    def test_a_gate_report_and_its_twin(self, gate, pack, name):
        os.rename("tiny.gguf", "renamed.gguf")
        pack("renamed.gguf", "--license", "APACHE", "--report", name)
        assert "the candidate is [renamed.gguf]" in card().text
        assert "**accepted**" in card().text
        assert "\nlathe gate --base " in card().text
        for file in ("gate.json", "gate.html"):
            assert sha256(f"out/reports/{file}") == sha256(file)

    def test_one_about_another_file_is_flagged(self, gate, pack):
        os.replace("model.gguf", "tiny.gguf")
        log = pack("tiny.gguf", "--license", "APACHE", "--report", "gate")
        assert "about none of the packed files" in log
        assert "**This report is not about the files in this release" in card().text
        assert manifest()["reports"][0]["candidate_packed"] == []

    def test_a_rejection_and_a_partial_match_show_from_inside_a_folder(self, gate, pack):
        report = json.loads(Path("gate.json").read_text()) | {"verdict": "reject"}
        report["inputs"].append({"role": "candidate", "path": "lora.gguf", "sha256": "0" * 64})
        write("results/a.json", json.dumps(report))
        pack("tiny.gguf", "--license", "APACHE", "--report", "results")
        assert "**rejected**" in card().text
        assert "and lacks lora.gguf" in card().text

    def test_a_damaged_or_misplaced_one_is_refused(self, gate, refuse):
        words = ["tiny.gguf", "--license", "APACHE"]
        assert "pass it with --report" in refuse("gate.json", *words, status=2)
        os.truncate("gate.json", 200)
        assert "gate.json is not valid JSON at line" in refuse(*words, "--report", "gate")
        write("gate.json", '{"format": "lathe-gate-report", "version": 1}')
        assert "damaged gate report" in refuse(*words, "--report", "gate")

    def test_a_projector_with_its_vision_scores(self, run, pack, refuse, serving, oracles):
        source = shutil.copytree(oracles / "idefics3", "source")
        write("source/LICENSE", MIT)
        run("convert", source, "-o", "mmproj.gguf", "--mmproj")
        with serving(source, "--mmproj", "mmproj.gguf", "--image-max-tokens", 4) as server:
            flags = ["--url", server.url, "--runs", 1, "-n", 2, "--report", "vision"]
            run("eval", "vision", *flags)
        words = ["mmproj.gguf", "--source", source, "--report", "vision"]
        pack(*words)
        assert Path("out/LICENSE").read_text() == MIT
        assert "| overall | 0.0% |" in card().text
        assert "lathe convert source -o mmproj.gguf --mmproj --type f16" in card().text
        files = ["reports/vision.json", "reports/vision.html"]
        assert manifest()["reports"] == [{"name": files[0], "kind": "vision", "files": files}]
        write("out/reports/vision.json", "{}")
        assert "reports/vision.json: does not match" in run("verify", "out", status=1).stdout

        shutil.rmtree("out")
        report = json.loads(Path("vision.json").read_text())
        write("vision.json", json.dumps(report | {"summary": [{}]}))
        assert "damaged eval vision report" in refuse(*words)
        write("vision.json", json.dumps(report | {"complete": False}))
        assert "interrupted" in pack(*words)
        assert "**This run was interrupted.**" in card().text

    def test_unknown_kinds_are_attachments(self, pack):
        write("a/scores.json", '{"score": NaN}')
        write("b/scores.json", '{"format": "lathe-gate-report", "version": 2}')
        write("vision/raw/1.jsonl", "{}")
        reports = ["--report", "a/scores.json", "--report", "b/scores.json", "--report", "vision"]
        pack("model.gguf", "--license", "APACHE", *reports)
        assert [(one["kind"], one["files"]) for one in manifest()["reports"]] == [
            ("attachment", [f"reports/{name}"])
            for name in ("scores.json", "scores-2.json", "vision/raw/1.jsonl")
        ]


class TestCard:
    def test_text_stays_text(self, pack):
        pieces = [*"\\`*_[]()<>|&~#!$:\"'-+=.", " ", "a", "1", "<b>", "&amp;", "---", "```"]
        chance = random.Random(1)
        texts = ["".join(chance.choices(pieces, k=chance.randint(1, 6))) for _ in range(500)]
        texts = [text.strip() for text in texts if text.strip()]
        odd = 'x"\n---\nlicense: mit\n```\n<script> | [a](b)'
        keys = ("general.name", "general.source.name", "general.source.revision")
        keys += ("lathe.convert.source", "lathe.convert.options", "lathe.convert.version")
        write_gguf("odd.gguf", odd, dict.fromkeys(keys, odd))
        flags = ["--license-id", odd, "--command", odd, "--description=" + "\n\n".join(texts)]
        pack("odd.gguf", "--license", "APACHE", *flags)

        assert card().data.license == "other"
        assert card().data.license_name == "x-license-mit-script-a-b"
        tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(card().text)
        lines = [token.children for token in tokens if token.type == "inline"]
        shown = ["".join(part.content for part in line) for line in lines]
        assert shown[: len(texts) + 1] == [odd.replace("\n", " "), *texts]
        kinds = {part.type for line in lines for part in line}
        assert kinds == {"text", "code_inline", "link_open", "link_close"}
        assert [token.type for token in tokens].index("fence") == len(tokens) - 1

    def test_its_command_makes_the_release_again(self, lathe, pack):
        pack("model.gguf", "--license", "APACHE", "--name", "it's $HOME\n`x`")
        command = next(line for line in card().text.split("\n") if line.startswith("lathe pack"))
        subprocess.run(["bash", "-c", '"$0"' + command.removeprefix("lathe"), lathe], check=True)
        assert contents("release") == contents("out")


class TestAtomicity:
    def test_an_existing_folder_is_spared_and_an_empty_one_filled(self, pack, refuse):
        write("out/mine", "mine")
        assert "already exists" in refuse("model.gguf", "--license", "APACHE")
        assert contents("out") == {"mine": b"mine"}
        os.remove("out/mine")
        pack("model.gguf", "--license", "APACHE")

    def test_a_failed_write_leaves_nothing(self, refuse):
        def limit():
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

        assert "cannot write" in refuse("model.gguf", "--license", "APACHE", preexec_fn=limit)

    def test_ctrl_c_leaves_nothing(self, lathe):
        write("big.bin", "")
        os.truncate("big.bin", 1 << 30)
        before = set(os.listdir())
        # A shell's background job, as this may be, ignores SIGINT.
        command = ["env", "--default-signal=INT", lathe, "pack", "big.bin", "--license", "APACHE"]
        process = subprocess.Popen([*command, "-o", "out"], stderr=subprocess.PIPE)
        while set(os.listdir()) == before and process.poll() is None:
            time.sleep(0.001)
        process.send_signal(signal.SIGINT)
        assert b"interrupted; nothing was written" in process.communicate(timeout=60)[1]
        assert process.returncode == -signal.SIGINT
        assert set(os.listdir()) == before


class TestVerify:
    """Works on a copy of a version 1 release, which must never be made again."""

    @pytest.fixture(autouse=True)
    def _release(self, _workplace):
        shutil.copytree(FIXTURE, "out")

    @pytest.fixture
    def faults(self, run):
        return lambda folder="out": run("verify", folder, status=1).stdout.splitlines()

    @staticmethod
    def edit(name, old, new):
        """Changes a file and its line in SHA256SUMS."""
        path, sums = Path("out", name), Path("out/SHA256SUMS")
        before, text = sha256(path), path.read_text()
        assert old in text
        path.write_text(text.replace(old, new))
        sums.write_text(sums.read_text().replace(before, sha256(path)))

    def test_version_1_still_verifies(self, run):
        assert "OK, 9 files" in run("verify", FIXTURE).stdout

    def test_every_fault_is_named(self, faults):
        size = os.path.getsize("out/model.gguf")
        os.truncate("out/model.gguf", 10)
        os.remove("out/licenses/mmproj/MIT.txt")
        write("out/sub/.extra", "x")
        self.edit("licenses/mmproj/NOTICE", "notice", "NOTICE")
        with open("out/SHA256SUMS", "a") as sums:
            sums.write(f"\nnonsense\n{'0' * 64}  LICENSE\n")
        assert faults() == [
            "LICENSE: has a second, different checksum in line 12 of SHA256SUMS",
            "SHA256SUMS: line 11 is not a SHA-256 and a file's name",
            "licenses/mmproj/MIT.txt: is missing",
            "licenses/mmproj/NOTICE: does not match the manifest",
            "mmproj.gguf: lacks its licence, licenses/mmproj/MIT.txt",
            f"model.gguf: does not match its checksum (10 bytes, not {size})",
            "sub/.extra: is not listed in SHA256SUMS",
        ]

    @pytest.mark.parametrize("name", ["SHA256SUMS", MANIFEST])
    def test_either_list_alone_finds_damage(self, faults, name):
        os.remove(f"out/{name}")
        write("out/reports/scores.csv", "changed")
        missing, damaged = faults()
        assert missing == f"{name}: is missing"
        assert damaged.startswith("reports/scores.csv: does not match")

    @pytest.mark.parametrize(
        ("name", "old", "new", "fault"),
        [
            ("README.md", "license: other", "license: mit", "does not say `license: other`"),
            (MANIFEST, '"license": "other"', '"license": "mit"', "model.gguf: is not under mit"),
            (MANIFEST, '"version": 1', '"version": 2', "update lathe"),
            (MANIFEST, '"licenses": [', '"licenses": [1,', "'licenses' holds something other"),
            (MANIFEST, '"licenses": [', '"licenses": [], "x": [', "model.gguf: has no licence"),
            (MANIFEST, '"components"', "components", "not valid JSON at line"),
            (MANIFEST, '"licenses/model/APACHE"', '"../APACHE"', "../APACHE: is outside"),
        ],
    )
    def test_claims_are_checked(self, faults, name, old, new, fault):
        self.edit(name, old, new)
        assert fault in "\n".join(faults())

    def test_a_card_may_be_extended(self, run):
        self.edit("README.md", "## Files", "More words.\n\n## Files")
        assert "OK" in run("verify", "out").stdout

    @pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
    def test_checksums_as_windows_saves_them(self, run, encoding):
        lines = Path("out/SHA256SUMS").read_text().splitlines()
        names = [line[66:].replace("/", "\\") for line in lines]
        lines = [f"{line[:64].upper()} *{name} " for line, name in zip(lines, names, strict=True)]
        Path("out/SHA256SUMS").write_bytes("\r\n\r\n".join(lines).encode(encoding))
        assert "OK, 9 files" in run("verify", "out").stdout

    def test_nothing_outside_is_read(self, faults, tmp_path):
        os.rename("out/model.gguf", "moved.gguf")
        os.symlink("../moved.gguf", "out/model.gguf")
        os.symlink("..", "out/up")
        os.mkfifo("out/pipe")
        with open("out/SHA256SUMS", "a") as sums:
            names = ("../APACHE", tmp_path / "APACHE", "up/APACHE", "up", "pipe")
            sums.writelines(f"{sha256('APACHE')}  {name}\n" for name in names)
        assert set(faults()) >= {
            "../APACHE: is outside the folder, and was not read",
            f"{tmp_path}/APACHE: is outside the folder, and was not read",
            "model.gguf: is a link that leaves the folder, and was not read",
            "pipe: is not a regular file, and was not read",
            "up/APACHE: is missing",
        }

    def test_downloads_verify(self, run, faults, hf_home):
        snapshot = put_in_cache(hf_home, contents("out") | {".gitattributes": b"*.gguf lfs"})
        blob, shared = (snapshot / "mmproj.gguf").resolve(), hf_home / "hub/blobs/ab/abcd"
        shared.parent.mkdir(parents=True)
        blob.rename(shared)
        blob.symlink_to(shared)
        assert "OK" in run("verify", snapshot).stdout
        shared.rename(hf_home / "elsewhere")
        shared.symlink_to(hf_home / "elsewhere")
        assert faults(snapshot) == [
            "mmproj.gguf: is a link that leaves the folder, and was not read"
        ]

        write("out/.git/HEAD", "x")
        write("out/.cache/huggingface/download/model.gguf.metadata", "x")
        assert "OK" in run("verify", "out").stdout
