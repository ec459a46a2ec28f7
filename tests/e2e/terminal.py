"""A program on a pseudo-terminal."""

import os
import pty
import re
import select
import subprocess
import sys
import termios
import time

# Makes the terminal the controlling one, so that Ctrl-C becomes a signal.
LOGIN = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"


class Terminal:
    def __init__(self, command):
        self.keyboard, self.device = pty.openpty()
        termios.tcsetwinsize(self.device, (24, 80))
        os.set_blocking(self.keyboard, False)
        self.first_mode = termios.tcgetattr(self.device)
        self.unread = b""
        self.process = subprocess.Popen(
            [sys.executable, "-c", LOGIN, *command],
            stdin=self.device,
            env={**os.environ, "TERM": "xterm", "LC_ALL": "C", "NO_COLOR": ""},
        )

    def type(self, text):
        rest = text.encode()
        while rest:
            readable, writable, _ = select.select([self.keyboard], [self.keyboard], [], 60)
            if readable:
                self.unread += os.read(self.keyboard, 65536)
            else:
                assert writable
                rest = rest[os.write(self.keyboard, rest) :]

    def expect(self, pattern):
        """The match, whose `string` is all that was shown since the last one."""
        deadline = time.monotonic() + 20
        while not (match := re.search(pattern, self.unread.decode("latin-1"))):
            assert time.monotonic() < deadline, f"no {pattern!r} in {self.unread!r}"
            if select.select([self.keyboard], [], [], 0.1)[0]:
                self.unread += os.read(self.keyboard, 65536)
            else:
                assert self.process.poll() is None, self.unread
        self.unread = self.unread[match.end() :]
        return match

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.keyboard)
        os.close(self.device)
