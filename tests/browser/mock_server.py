"""Serves web/ beside an API whose replies a test writes, piece by piece."""

import contextlib
import json
import mimetypes
import queue
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WEB = ROOT / "web"
SCRIPTS = {
    "/lib/markdown-it.js": Path("/usr/share/javascript/markdown-it/markdown-it.js"),
    "/lib/highlight.js": Path("/usr/share/javascript/highlight.js/highlight.min.js"),
}
PATIENCE = 60  # seconds; only a failing test waits this long
TIMINGS = {
    "cache_n": 1000,
    "prompt_n": 8,
    "predicted_n": 42,
    "predicted_per_second": 12.34,
    "prompt_per_second": 150.2,
}


def real_policy():
    """The Content-Security-Policy that lathe sends, so that every test runs under it."""
    source = (ROOT / "src/server/page.cpp").read_text()
    literals = re.search(r'kPolicy =((?:\s*"[^"]*")+);', source)[1]
    return "".join(re.findall(r'"([^"]*)"', literals))


class Stream:
    """One reply. What a test puts here is sent once the page has asked."""

    def __init__(self):
        self.pieces = queue.Queue()
        self.abandoned = threading.Event()

    def raw(self, data):
        self.pieces.put(data)
        return self

    def event(self, body):
        return self.raw(f"data: {json.dumps(body, ensure_ascii=False)}\n\n".encode())

    def delta(self, **fields):
        return self.event({"choices": [{"delta": fields, "finish_reason": None}]})

    def finish(self, reason="stop"):
        self.event({"choices": [{"delta": {}, "finish_reason": reason}], "timings": TIMINGS})
        self.raw(b"data: [DONE]\n\n").close()

    def close(self):
        self.pieces.put(None)


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def send(self, status, content_type, body=b""):
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("content-security-policy", self.server.policy)
        self.send_header("x-content-type-options", "nosniff")
        self.end_headers()
        self.wfile.write(body)

    def send_json(self, status, body):
        self.send(status, "application/json", json.dumps(body).encode())

    def refuses(self):
        if self.server.loading:
            self.send_json(503, {"error": {"message": "the model is loading"}})
        elif self.server.key and self.headers["authorization"] != f"Bearer {self.server.key}":
            self.send_json(401, {"error": {"message": "wrong key"}})
        else:
            return False
        return True

    def do_GET(self):
        file = self.server.web / (self.path[1:] or "index.html")
        if self.path.startswith("/props"):
            if not self.refuses():
                self.send_json(200, self.server.props)
        elif self.path == "/v1/models":
            if not self.refuses():
                model = {"kind": "chat", "status": {"value": "loaded"}}
                self.send_json(200, {"data": [model | {"id": self.server.props["model_alias"]}]})
        elif self.path in SCRIPTS:
            script = SCRIPTS[self.path].read_bytes() if self.server.has_scripts else b""
            self.send(200, "text/javascript; charset=utf-8", script)
        elif file in self.server.web.rglob("*.*"):
            self.send(200, mimetypes.guess_type(file)[0], file.read_bytes())
        else:
            self.send(404, "text/plain")

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.refuses():
            return
        self.server.requests.append(request)
        reply = self.server.replies.get(timeout=PATIENCE)
        if isinstance(reply, Stream):
            self.relay(reply)
        else:
            self.send_json(*reply)

    def relay(self, stream):
        try:
            self.send(200, "text/event-stream")
            while (piece := self.next_piece(stream)) is not None:
                self.wfile.write(piece)
        except ConnectionError:
            stream.abandoned.set()

    def next_piece(self, stream):
        self.connection.settimeout(0.02)
        while stream.pieces.empty():
            with contextlib.suppress(TimeoutError):
                if not self.connection.recv(1):
                    raise ConnectionError
        self.connection.settimeout(None)
        return stream.pieces.get()


class MockServer(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.web = WEB
        self.policy = real_policy()
        self.has_scripts = True
        self.key = None
        self.loading = False
        self.requests = []
        self.replies = queue.Queue()
        self.props = {
            "model_alias": "tiny",
            "default_generation_settings": {"n_ctx": 4096, "params": {"temperature": 0.8}},
            "reasoning": True,
            "modalities": {"vision": False},
            "chat_template": "{{ messages }}",
            "depth": None,
        }

    def stream(self):
        """Queues a reply that stays open."""
        stream = Stream()
        self.replies.put(stream)
        return stream

    def say(self, text):
        self.stream().delta(content=text).finish()

    def refuse(self, status, **error):
        self.replies.put((status, {"error": error}))
