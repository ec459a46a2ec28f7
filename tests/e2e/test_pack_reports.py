"""The reports that `lathe pack` attaches and sums up."""

import json
import os
import shutil
from pathlib import Path

import pytest
from releases import MIT, ReleaseTest, card, manifest, sha256, write


class TestReports(ReleaseTest):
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
