"""These tests install the build in LATHE_BUILD, or build/, in each way that there is."""

import os
from pathlib import Path

import pytest
from e2e.conftest import ROOT, _session_hub, oracles
from installed import call

__all__ = ["_session_hub", "oracles"]


@pytest.fixture(scope="session")
def build():
    folder = Path(os.environ.get("LATHE_BUILD", ROOT / "build")).resolve()
    if not (folder / "lathe").is_file():
        pytest.fail(f"{folder}/lathe does not exist; run `make build` or set LATHE_BUILD")
    return folder


@pytest.fixture(scope="session")
def packages(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    call("cpack", "--config", build / "CPackConfig.cmake", "-B", folder)
    return {file.name.partition("_")[0]: file for file in folder.glob("*.deb")}


@pytest.fixture(autouse=True)
def _outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
