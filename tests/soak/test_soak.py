"""Many clients at once, good and bad, for a long time: `pytest tests/soak [--soak-seconds N]`."""

import contextlib
import json
import random
import re
import statistics
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from traffic import damaged, events_of, meaning_of, valid_request

CLIENTS = 32
# These recur, so that checking them alone is quick. Every other prompt and schema is new, which
# would show a cache that has no bound.
SEEDED_REQUESTS = 350
# Requests queue, and evict each other's pages.
FLAGS = ["-c", 2048, "-np", 8, "-b", 128, "-n", 32, "-t", 2, "--cache-ram", 1]
BROKEN_HTTP = [
    b"not http\r\n\r\n",
    b"POST /v1/messages HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
    b"POST /api/chat HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n",
    b"POST /completion HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n",
    b"GET /nothing HTTP/1.0\r\n\r\n",
]


def post(connection, path, data):
    connection.request("POST", path, data)
    reply = connection.getresponse()
    return reply.status, events_of(reply.read())


def ask(connection, number, seeded):
    path, body = valid_request(number, seeded)
    status, events = post(connection, path, json.dumps(body))
    assert status == 200, (number, path, events)
    assert not any(
        event.get("error") or event.get("type") == "response.failed" for event in events
    ), (number, events)
    assert meaning_of(events), (number, events)
    return meaning_of(events)


class Client:
    """Keeps one connection for as long as it can. Each public method is one thing that it may do."""

    def __init__(self, server, number):
        self._connection = server.connect()
        self._random = random.Random(number)
        self.done = Counter()
        self.replies = []

    def _new_request(self):
        return valid_request(self._random.randrange(2**40), seeded=False)

    def seeded(self):
        number = self._random.randrange(SEEDED_REQUESTS)
        self.replies.append((number, ask(self._connection, number, seeded=True)))

    def unseeded(self):
        ask(self._connection, self._random.randrange(2**40), seeded=False)

    def status(self):
        self._connection.request("GET", self._random.choice(["/health", "/metrics", "/props", "/"]))
        reply = self._connection.getresponse()
        assert reply.status == 200
        assert reply.read()

    def malformed(self):
        path, body = self._new_request()
        data = damaged(body, self._random)
        status, events = post(self._connection, path, data)
        assert status in (200, 400), (path, data, events)

    def broken_http(self):
        self._connection.close()
        self._connection.send(self._random.choice(BROKEN_HTTP))
        assert self._connection.sock.recv(10) == b"HTTP/1.1 4"
        self._connection.close()

    def disconnect(self):
        path, body = self._new_request()
        data = json.dumps(body).encode()
        sent = self._random.choice([data, data, data, data[: len(data) // 2]])
        self._connection.request("POST", path, sent, {"Content-Length": str(len(data))})
        time.sleep(self._random.choice([0, 0.005, 0.05, 0.5]))
        self._connection.close()

    def run(self, stop):
        actions = [self.seeded] * 4 + [self.unseeded, self.malformed, self.disconnect] * 2
        actions += [self.status, self.broken_http]
        try:
            while not stop.wait(self._random.uniform(0, 0.2)):
                action = self._random.choice(actions)
                action()
                self.done[action.__name__] += 1
        finally:
            stop.set()  # one failure ends the run
            self._connection.close()


def resident_bytes(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmRSS:\s*(\d+) kB", status)[1]) * 1024


def threads_and_files(server):
    return [
        len(list(Path(f"/proc/{server.process.pid}/{kind}").iterdir())) for kind in ("task", "fd")
    ]


def test_a_crowd_changes_nothing(serving, oracles, pytestconfig):
    seconds = pytestconfig.getoption("--soak-seconds")
    with serving(oracles / "glm5v", *FLAGS) as server:
        idle = threads_and_files(server)
        clients = [Client(server, number) for number in range(CLIENTS)]
        stop, memory = threading.Event(), []
        with ThreadPoolExecutor(CLIENTS) as pool:
            runs = [pool.submit(client.run, stop) for client in clients]
            try:
                while len(memory) < 100 and not stop.wait(seconds / 100):
                    assert server.process.poll() is None, server.log()[-2000:]
                    memory.append(resident_bytes(server))
            finally:
                stop.set()
        for run in runs:
            run.result()
        assert " error: " not in server.log()
        deadline = time.monotonic() + 10
        while threads_and_files(server) != idle and time.monotonic() < deadline:
            time.sleep(0.1)
        assert threads_and_files(server) == idle

    replies = [reply for client in clients for reply in client.replies]
    with (
        serving(oracles / "glm5v", *FLAGS) as fresh,
        contextlib.closing(fresh.connect()) as connection,
    ):
        alone = {number: ask(connection, number, seeded=True) for number in dict(replies)}
    for number, reply in replies:
        assert reply == alone[number], valid_request(number, seeded=True)

    done = sum((client.done for client in clients), Counter())
    early, late = statistics.median(memory[30:50]), statistics.median(memory[80:])
    print(f"{dict(done)}; resident memory went from {early / 1e6:.1f} to {late / 1e6:.1f} MB")
    assert len(done) == 6
    assert late < early * 1.1
