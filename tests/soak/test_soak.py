"""Many clients at once, good and bad, for a long time: `pytest tests/soak [--soak-seconds N]`."""

import contextlib
import itertools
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
FLAGS = ["-c", 2048, "-np", 8, "-b", 128, "-n", 32, "-t", 2, "--cache-ram", 1, "--embeddings"]
# Windows, recurrent states, experts and five projectors. The contexts make them about equally large.
CONTEXTS = {
    "gemma3-vision": 2048,
    "gemma4-vision": 4096,
    "idefics3": 2048,
    "qwen35-vision": 2048,
    "qwen4-moe-vision": 2048,
}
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


def ask(connection, request):
    path, body = request
    status, events = post(connection, path, json.dumps(body))
    assert status == 200, (request, events)
    assert not any(
        event.get("error") or event.get("type") == "response.failed" for event in events
    ), (request, events)
    assert meaning_of(events), (request, events)
    return meaning_of(events)


class Client:
    """Keeps one connection for as long as it can. Each public method is one thing that it may do."""

    def __init__(self, server, number, models):
        self._models = models
        self._connection = server.connect()
        self._random = random.Random(number)
        self.done = Counter()
        self.replies = []

    def _new_request(self):
        return valid_request(self._random.randrange(2**40), False, self._models)

    def seeded(self):
        number = self._random.randrange(SEEDED_REQUESTS)
        self.replies.append(
            (number, ask(self._connection, valid_request(number, True, self._models)))
        )

    def unseeded(self):
        ask(self._connection, self._new_request())

    def status(self):
        model = self._random.choice(self._models)
        paths = ["/health", "/", "/v1/models", "/api/ps", f"/props?model={model}"]
        self._connection.request(
            "GET", self._random.choice(paths + ["/metrics"] * (model == "any"))
        )
        reply = self._connection.getresponse()
        assert reply.status == 200
        assert reply.read()

    def malformed(self):
        path, body = self._new_request()
        data = damaged(body, self._random)
        status, events = post(self._connection, path, data)
        assert status in (200, 400, 404), (path, data, events)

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


def run_crowd(server, models, seconds):
    """Returns the seeded replies, with their numbers."""
    idle = threads_and_files(server)
    clients = [Client(server, number, models) for number in range(CLIENTS)]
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

    done = sum((client.done for client in clients), Counter())
    early, late = statistics.median(memory[30:50]), statistics.median(memory[80:])
    print(f"{dict(done)}; resident memory went from {early / 1e6:.1f} to {late / 1e6:.1f} MB")
    assert len(done) == 6
    assert late < early * 1.1
    return [reply for client in clients for reply in client.replies]


def assert_same_alone(fresh, replies, models, only=None):
    """Asks again for the replies that came from the model `only`, or for all."""
    alone = {}
    with contextlib.closing(fresh.connect()) as connection:
        for number, reply in replies:
            request = valid_request(number, True, models)
            if only not in (None, request[1]["model"]):
                continue
            if number not in alone:
                alone[number] = ask(connection, request)
            assert reply == alone[number], request
    assert alone


def test_a_crowd_changes_nothing(serving, oracles, pytestconfig):
    with serving(oracles / "glm5v", *FLAGS) as server:
        replies = run_crowd(server, ["any"], pytestconfig.getoption("--soak-seconds"))
    with serving(oracles / "glm5v", *FLAGS) as fresh:
        assert_same_alone(fresh, replies, ["any"])


def test_a_crowd_switches_among_five_models_of_which_two_fit(
    serving, oracles, pytestconfig, tmp_path
):
    presets = tmp_path / "presets.ini"
    presets.write_text(
        "".join(
            f"[{name}]\nmodel = {oracles / name}\nc = {context}\n"
            for name, context in CONTEXTS.items()
        )
    )
    models = list(CONTEXTS)
    flags = [*FLAGS, "--models-preset", presets]
    with serving(None, *flags) as server:
        for name in models:
            server.call("/api/generate", {"model": name})
        sizes = sorted(model["size"] for model in server.call("/api/ps")[1]["models"])
    budget = sum(sizes[:3]) - 1
    assert len(sizes) == 5 and sum(sizes[3:]) < budget

    # They leave soon after the last request, so that threads and files can be counted.
    with serving(None, *flags, "--models-memory", budget, "--keep-alive", 3) as server:
        server.call("/api/generate", {"model": models[0], "keep_alive": "1ms"})  # starts the pool
        server.wait_for_log("unloaded ")
        replies = run_crowd(server, models, pytestconfig.getoption("--soak-seconds"))
        steps = [
            1 if word == "loading" else -1
            for word in re.findall(r" (loading|unloaded) ", server.log())
        ]
    print(f"{steps.count(1)} loads")
    assert max(itertools.accumulate(steps)) == 2
    assert steps.count(1) > 2 * len(models)
    for name, context in CONTEXTS.items():
        with serving(oracles / name, *FLAGS[2:], "-c", context) as fresh:
            assert_same_alone(fresh, replies, models, only=name)
