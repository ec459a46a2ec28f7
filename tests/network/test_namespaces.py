"""Runs two_hosts.py in namespaces of its own, where it may make a network and cut it."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from e2e.ranks import needs_mpi

# All processes within end with the first.
UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]

TWO_HOSTS = """
mount -t tmpfs tmpfs /run
ip netns add far
ip link add name near0 type veth peer name far0 netns far
ip address add 10.77.0.1/24 dev near0
ip -n far address add 10.77.0.2/24 dev far0
for device in lo near0; do ip link set $device up; done
for device in lo far0; do ip -n far link set $device up; done
exec "$@"
"""


@needs_mpi
def test_two_hosts():
    if not (shutil.which("unshare") and shutil.which("ip")):
        pytest.skip("needs util-linux and iproute2")
    within = [*UNSHARE, "sh", "-ec", TWO_HOSTS, "sh"]
    trial = subprocess.run([*within, "true"], capture_output=True, text=True, check=False)
    if trial.returncode != 0:
        pytest.skip(f"network namespaces cannot be made here: {trial.stderr.strip()}")
    tests = [sys.executable, "-m", "pytest", "-s", Path(__file__).with_name("two_hosts.py")]
    assert subprocess.run([*within, *tests], check=False).returncode == 0
