"""Where `lathe pack` finds licences, and what it says of them."""

import os
from pathlib import Path

import pytest
from releases import (
    APACHE,
    COMMIT,
    MIT,
    ReleaseTest,
    card,
    contents,
    manifest,
    put_in_cache,
    write,
    write_gguf,
)


class TestLicences(ReleaseTest):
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
