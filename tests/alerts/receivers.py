"""A webhook and a mail server on loopback."""

import email
import email.policy
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import StreamRequestHandler, ThreadingTCPServer

SECRET = "s3cr3t-t0ken"


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.asked.append(body)
        self.server.answering.wait()
        if (status := self.server.status) == 200:
            self.server.taken.append(body)
        answer = b"ok" if status == 200 else self.path.encode()  # Services do quote the URL in their errors.
        self.send_response(status)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *args):
        pass


class Mail(StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                raw = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.taken.append(email.message_from_bytes(raw, policy=email.policy.default))
            self.wfile.write(b"250 ok\r\n")


@contextmanager
def receiver(handler):
    """Set its `status` to make it fail, and clear `answering` to make it hang."""
    with (ThreadingHTTPServer if handler is Webhook else ThreadingTCPServer)(("127.0.0.1", 0), handler) as server:
        server.asked, server.taken, server.status, server.answering = [], [], 200, threading.Event()
        server.answering.set()
        server.address = f"127.0.0.1:{server.server_address[1]}"
        server.url = f"json://{server.address}/{SECRET}"
        server.patient_url = f"{server.url}?cto=60&rto=60"  # An answer later than 4 s would have it sent again.
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.answering.set()
            server.shutdown()
