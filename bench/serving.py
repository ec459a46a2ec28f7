"""Runs `lathe serve` for the scripts in this folder."""

import contextlib
import json
import re
import subprocess
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextlib.contextmanager
def serving(lathe: str, model: Path, flags: list[str]) -> Iterator[str]:
    command = [lathe, "serve", "-m", str(model), "--port", "0", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            for line in server.stderr or ():
                if found := re.search(r"serving .* on (http://\S+)", line):
                    yield found[1]
                    return
            raise SystemExit(f"{' '.join(command)} did not start")
        finally:
            server.terminate()


def post_completion(url: str, request: dict[str, Any]) -> Any:
    with OPENER.open(f"{url}/v1/completions", json.dumps(request).encode()) as reply:
        return json.load(reply)
