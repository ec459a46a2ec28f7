"""`lathe verify`."""

import os
import shutil
from pathlib import Path

import pytest
from releases import MANIFEST, ReleaseTest, contents, put_in_cache, sha256, write

FIXTURE = Path(__file__).resolve().parents[1] / "data/releases/v1"


class TestVerify(ReleaseTest):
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
