"""The Python snippets of the docs, on real models. A page's snippets run in order, as one program."""

import re
import shutil
import subprocess
import sys

import pytest
from conftest import reason_not_to_download
from library.built import ROOT, child_environment, use_built_library

# Ouro's weights are too large to fetch here.
STAND_INS = {"ByteDance/Ouro-1.4B": str(ROOT / "tests/data/oracles/ouro")}
SNIPPET = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
# A comment such as `# prints: 3` after a call of print.
PRINTED = re.compile(r"# prints: (.*)")


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_its_snippets_run_and_print_what_they_say(page, tmp_path):
    source = "\n".join(SNIPPET.findall((ROOT / page).read_text()))
    assert "import lathe" in source
    for name, stand_in in STAND_INS.items():
        source = source.replace(name, stand_in)
    for repo in set(re.findall(r'Model\("([\w-]+/[^"]+)"', source)):
        if reason := reason_not_to_download(repo):
            pytest.skip(f"needs a network, to download {repo}: {reason}")
    shutil.copy(ROOT / "tests/data/real/sign.png", tmp_path)
    use_built_library()
    done = subprocess.run(
        [sys.executable, "-c", source],
        cwd=tmp_path,
        env=child_environment(),
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    lines = iter(done.stdout.splitlines())
    assert done.stdout.strip()
    for promised in PRINTED.findall(source):
        assert promised in lines, done.stdout
