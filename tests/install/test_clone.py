"""Building from a git URL, which compiles everything again."""

import os
import shutil

from e2e.conftest import ROOT
from installed import call, check_page_and_vision_suite


def test_what_a_clone_installs_outlives_it(tmp_path):
    call("git", "clone", "--quiet", ROOT.as_uri(), "clone")
    call("make", "-C", "clone", "build", env={**os.environ, "SKIP_PACKAGES": "1"})
    call("cmake", "--install", "clone/build", "--prefix", tmp_path / "prefix")
    shutil.rmtree("clone")
    check_page_and_vision_suite([tmp_path / "prefix/bin/lathe"])
