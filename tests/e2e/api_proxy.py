"""A proxy in front of the test cluster's API server, which notes each request and can spoil it."""

import base64
import json
import socket
import ssl
import threading
import time
from contextlib import closing, suppress
from dataclasses import dataclass, field
from http.client import HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

STALL = object()


def unverified():
    """As for the kubelet's probes."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname = False
    tls.verify_mode = ssl.CERT_NONE
    return tls


@dataclass
class Request:
    method: str
    path: str
    query: dict
    token: str
    time: float = field(default_factory=time.monotonic)
    status: int = 0
    answer_start: bytes = b""

    def __post_init__(self):
        """`topic` is such as ("node", "resourceslices"): whose service account asks, about what."""
        account = json.loads(base64.urlsafe_b64decode(self.token.split(".")[1] + "=="))["sub"]
        self.topic = (
            account.rpartition("gpucarve-")[2],
            self.path.split("/")[-2 if self.verb == "get" else -1],
        )

    @property
    def verb(self):
        return "watch" if "watch" in self.query else "list" if "limit" in self.query else self.method.lower()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError, HTTPException):
            super().handle()

    def log_message(self, *_):
        pass

    def serve(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        request = Request(self.command, url.path, dict(parse_qsl(url.query)), token)
        with self.server.lock:
            verdict = self.server.rule(request)
            self.server.requests.append(request)
        if verdict is STALL:
            self.rfile.read()
            self.close_connection = True
        elif isinstance(verdict, bytes):
            self.answer(request, 200, verdict)
        elif verdict:
            status = {"kind": "Status", "code": verdict, "message": "refused by the test"}
            self.answer(request, verdict, json.dumps(status).encode())
        else:
            self.forward(request, body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def answer(self, request, status, body):
        request.status = status
        self.send_response(status)
        self.send_header("Retry-After", "1")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def forward(self, request, body):
        headers = {**self.headers, "Authorization": f"Bearer {request.token}"}
        with closing(self.server.dial()) as upstream:
            if request.verb == "watch":
                upstream.sock.settimeout(None)
                self.server.watches.append(upstream.sock)
            upstream.request(request.method, f"{request.path}?{urlencode(request.query)}", body, headers)
            response = upstream.getresponse()
            request.status = response.status
            self.send_response(response.status)
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            read = response.readline if request.verb == "watch" else response.read1
            while chunk := read():
                request.answer_start = request.answer_start or chunk[:1000]
                if request.verb == "watch" and self.server.hide and self.server.hide in chunk:
                    continue
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            self.wfile.write(b"0\r\n\r\n")


class ApiProxy(ThreadingHTTPServer):
    """`rule` sees each request, and may change it. It returns a status to refuse it with, bytes to answer
    it with, STALL to leave it unanswered, or None to pass it on. The proxy has the API server's certificate.
    """

    def __init__(self, cluster):
        super().__init__(None, Handler, bind_and_activate=False)
        self.rule = lambda request: None
        self.hide = b""  # Watches leave out the events that have these bytes.
        self.requests = []
        self.watches = []
        self.lock = threading.Lock()

        pki = cluster.folder / "pki"
        trust = ssl.create_default_context(cafile=pki / "ca.crt")
        self.dial = lambda: cluster.connect("127.0.0.1", 6443, trust)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(pki / "server.crt", pki / "server.key")
        self.socket.close()
        self.socket = tls.wrap_socket(cluster.new_socket(), server_side=True, do_handshake_on_connect=False)
        self.socket.bind(("127.0.0.1", 0))
        self.socket.listen(128)
        self.port = self.socket.getsockname()[1]
        threading.Thread(target=self.serve_forever, args=(0.05,)).start()

    def seen(self, **wanted):
        return [r for r in self.requests if all(getattr(r, key) == value for key, value in wanted.items())]

    def cut_watches(self):
        while self.watches:
            with suppress(OSError):
                socket.socket.shutdown(self.watches.pop(), socket.SHUT_RDWR)

    def close(self):
        self.shutdown()
        self.server_close()
        self.cut_watches()
