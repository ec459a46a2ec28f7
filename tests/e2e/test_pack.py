"""`lathe pack`: its files and card, judged by sha256sum, a YAML parser and a Markdown parser."""

import os
import random
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from releases import MIT, ReleaseTest, card, contents, manifest, sha256, write, write_gguf


class TestFiles(ReleaseTest):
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

    def test_a_private_file_stays_private(self, pack):
        os.chmod("model.gguf", 0o600)
        pack("model.gguf", "--license", "APACHE")
        assert os.stat("out/model.gguf").st_mode & 0o777 == 0o600
        assert os.stat("out/LICENSE").st_mode == os.stat("APACHE").st_mode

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


class TestCard(ReleaseTest):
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
        assert shown[: len(texts) + 1] == [odd.replace("\n", " ") + " (F32)", *texts]
        kinds = {part.type for line in lines for part in line}
        assert kinds == {"text", "code_inline", "link_open", "link_close"}
        assert [token.type for token in tokens].count("fence") == 2 and tokens[-1].type == "fence"

    def test_its_command_makes_the_release_again(self, lathe, pack):
        pack("model.gguf", "--license", "APACHE", "--name", "it's $HOME\n`x`")
        command = next(line for line in card().text.split("\n") if line.startswith("lathe pack"))
        subprocess.run(["bash", "-c", '"$0"' + command.removeprefix("lathe"), lathe], check=True)
        assert contents("release") == contents("out")


class TestConversion(ReleaseTest):
    def test_the_card_names_the_quantisation_and_its_command_runs(self, lathe, run, pack, oracles):
        run("convert", oracles / "llama", "-o", "it's tiny.gguf", "--type", "q8_0")
        pack("it's tiny.gguf", "--license", "APACHE", "--name", "Tiny")
        lines = card().text.replace("\\_", "_").split("\n")
        assert "# Tiny (Q8_0)" in lines
        command = next(line for line in lines if line.startswith("lathe run"))
        script = 'cd out && "$0"' + command.removeprefix("lathe") + " -n 1 Hello </dev/null"
        subprocess.run(["bash", "-c", script, lathe], check=True)

    @pytest.mark.parametrize(
        "flags",
        [
            ["--stop", "### User"],
            ["--stop", 'a" --loops 2', "--stop", "\n\\é'", "--stop=--x", "--stop", " "],
            ["--override-kv", "rope_theta=float:5000"],
            ["--chat-template-file", "my --own.jinja", "--split-max-size", "100K"],
        ],
    )
    def test_the_cards_command_rebuilds_the_same_bytes(self, lathe, run, pack, oracles, flags):
        shutil.copytree(oracles / "llama", "source")
        write("my --own.jinja", "{{ messages[0].content }}")
        files = run("convert", "source", "-o", "tiny.gguf", "--type", "q8_0", *flags).stdout.split()
        pack(*files, "--license", "APACHE")
        for file in files:
            os.remove(file)
        command = next(line for line in card().text.split("\n") if line.startswith("lathe convert"))
        subprocess.run(["bash", "-c", '"$0"' + command.removeprefix("lathe"), lathe], check=True)
        assert all(sha256(file) == sha256(f"out/{file}") for file in files)


class TestAtomicity(ReleaseTest):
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
