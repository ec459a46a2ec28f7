"""What the tests of `lathe pack` and `lathe verify` share."""

import hashlib
import json
import os
import subprocess
from pathlib import Path

import gguf
import numpy as np
import pytest
from huggingface_hub import ModelCard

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


class ReleaseTest:
    """Runs in a folder with two tiny models and their licences."""

    @pytest.fixture(autouse=True)
    def _workplace(self, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        write("APACHE", APACHE)
        write("MIT.txt", MIT)
        write_gguf("model.gguf", keys={"general.license": "apache-2.0"})
        write_gguf("mmproj.gguf", "clip", {"general.license": "mit"})

    @pytest.fixture
    def pack(self, run):
        """Packs into `out`, which both checkers must accept. Returns the log."""

        def call(*words):
            log = run("pack", "-o", "out", *words).stderr
            check = ["sha256sum", "--strict", "-c", "SHA256SUMS"]
            subprocess.run(
                check, cwd="out", check=True, stdin=subprocess.DEVNULL, capture_output=True
            )
            run("verify", "out")
            return log

        return call

    @pytest.fixture
    def refuse(self, run):
        """A pack that must fail and leave nothing. Returns the message."""

        def call(*words, status=1, **options):
            before = set(Path().rglob("*"))
            message = run("pack", "-o", "out", *words, status=status, **options).stderr
            assert set(Path().rglob("*")) == before, "the failed pack left files"
            return message

        return call
