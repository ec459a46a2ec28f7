"""The package's unit under a running systemd, in an emulated machine without a network."""

import re
import shutil
from pathlib import Path

from installed import call, installing, make_debian, needs_root, require

STEPS_UNIT = """[Unit]
SuccessAction=poweroff
FailureAction=poweroff
[Service]
ExecStart=sh /srv/steps.sh
StandardOutput=tty
TTYPath=/dev/ttyS0
"""


def boot(root, folder):
    """Returns what the machine wrote to its serial port before it switched itself off."""
    disk = folder / "disk"
    call(require("mke2fs"), "-q", "-t", "ext4", "-d", root, disk, "2G")
    machine = [require("qemu-system-x86_64"), "-accel", "tcg", "-cpu", "max", "-smp", 2, "-m", 2048]
    machine += ["-nodefaults", "-nic", "none", "-display", "none", "-serial", "stdio", "-no-reboot"]
    machine += ["-drive", f"file={disk},format=raw,if=virtio"]
    machine += ["-kernel", root / "vmlinuz", "-initrd", root / "initrd.img"]
    try:
        line = "root=/dev/vda rw panic=-1 systemd.wants=steps.service"
        return call(*machine, "-append", line, timeout=600)
    finally:
        disk.unlink()


@needs_root
def test_the_service_serves_saves_restarts_and_stops(packages, oracles, tmp_path):
    root = tmp_path / "root"
    system = "--include=curl,linux-image-cloud-amd64,systemd-sysv,udev"
    make_debian(root, "bookworm", system, *installing(packages["lathe"]))
    shutil.copytree(oracles / "llama", root / "srv/model")
    shutil.copy(Path(__file__).with_name("service_steps.sh"), root / "srv/steps.sh")
    (root / "etc/systemd/system/steps.service").write_text(STEPS_UNIT)

    output = boot(root, tmp_path)
    shutil.rmtree(root)
    seen = dict(re.findall(r"^(\w+)=(.*)$", output, re.MULTILINE))
    assert seen.get("enabled") == "enabled", output
    assert int(seen["user"]) != 0
    assert (seen["without_key"], seen["with_key"]) == ("401", "200"), output
    assert seen["stop"] == "success 0"
    assert int(seen["saved_pages"]) > 0
    assert seen["after_kill"] == "1 200"
    assert seen["wrong_usage"] == "0 2"
    assert "warning" not in output, output
