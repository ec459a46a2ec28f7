"""A hub with no models, behind a name server and a certificate of its own."""

import contextlib
import http.server
import socket
import socketserver
import ssl
import threading

from installed import call

NAME = "hub.test"
# resolv.conf cannot name a port, so this takes port 53 of a loopback address that nobody uses.
NAME_SERVER = "127.83.0.1"


class Resolver(socketserver.BaseRequestHandler):
    """Gives 127.0.0.1 for any name, and no other record."""

    def handle(self):
        query, channel = self.request
        question = query[12 : query.index(0, 12) + 5]
        is_for_address = question.endswith(b"\0\1\0\1")
        header = query[:2] + bytes([0x81, 0x80, 0, 1, 0, is_for_address, 0, 0, 0, 0])
        record = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4" + socket.inet_aton("127.0.0.1")
        channel.sendto(header + question + record * is_for_address, self.client_address)


class Refuser(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(404)

    do_POST = do_GET

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def running(server):
    with server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@contextlib.contextmanager
def lone_hub(folder):
    """Yields its URL and its certificate."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    call(
        *("openssl", "req", "-x509", "-newkey", "ed25519", "-noenc", "-subj", f"/CN={NAME}"),
        *("-addext", f"subjectAltName=DNS:{NAME}", "-keyout", key, "-out", certificate),
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    hub = http.server.HTTPServer(("127.0.0.1", 0), Refuser)
    hub.socket = context.wrap_socket(hub.socket, server_side=True)
    with running(hub), running(socketserver.UDPServer((NAME_SERVER, 53), Resolver)):
        yield f"https://{NAME}:{hub.server_port}", certificate.read_text()
