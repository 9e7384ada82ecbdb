"""The network between a driver and a cloud's emulator: it counts requests, and delays each."""

import select
import threading
import time
from contextlib import closing, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

LOOPBACK = "127.0.0.1"
ADDED_SECONDS = 0.02

# These belong to one hop.
NOT_PASSED_ON = {"connection", "content-length", "expect", "keep-alive", "transfer-encoding"}


class Proxy(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, emulator_port: int) -> None:
        super().__init__((LOOPBACK, 0), Hop)
        self.emulator_port = emulator_port
        self.requests = 0
        self.counting = threading.Lock()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def server_close(self) -> None:
        self.shutdown()
        super().server_close()


class Hop(BaseHTTPRequestHandler):
    """One connection of a driver, with one to the emulator."""

    server: Proxy
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        self.emulator = HTTPConnection(LOOPBACK, self.server.emulator_port)
        with closing(self.emulator), suppress(ConnectionError):
            super().handle()

    def forward(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with self.server.counting:
            self.server.requests += 1
        time.sleep(ADDED_SECONDS)
        headers = {k: v for k, v in self.headers.items() if k.lower() not in NOT_PASSED_ON}
        self.emulator.request(self.command, self.path, body, headers)
        # The emulator must see that a long poll was given up, or it would hand it messages.
        if self.connection in select.select([self.connection, self.emulator.sock], [], [])[0]:
            raise ConnectionResetError
        reply = self.emulator.getresponse()
        content = reply.read()
        self.send_response_only(reply.status)
        for name, value in reply.getheaders():
            if name.lower() not in NOT_PASSED_ON:
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_DELETE = do_GET = do_PATCH = do_POST = do_PUT = forward
