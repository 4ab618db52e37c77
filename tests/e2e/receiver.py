"""A caller's own HTTP server on loopback, which holds inputs and takes webhooks."""

import contextlib
import json
import subprocess
import threading
import time
from collections import namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import ROOT

Call = namedtuple("Call", "method path headers body time")

VERIFY = """
import json, sys
from standardwebhooks import Webhook
for body, headers in json.load(sys.stdin):
    Webhook(sys.argv[1]).verify(body, headers)
"""


def verifies(secret, calls):
    """Asks the standardwebhooks package, which `make test` installs."""
    command = [ROOT / "build/webhook-tools/bin/python", "-c", VERIFY, secret]
    messages = json.dumps([(call.body.decode(), call.headers) for call in calls])
    done = subprocess.run(command, input=messages, text=True, capture_output=True)
    assert done.returncode == 0 or "WebhookVerificationError" in done.stderr, done.stderr
    return done.returncode == 0


class Receiver(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.calls = []
        self.answer = lambda call: (204, {}, b"")  # the status, headers and body
        threading.Thread(target=self.serve_forever, args=[0.02]).start()

    def close(self):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        length = int(self.headers.get("Content-Length", 0))
        with contextlib.suppress(ConnectionError):
            if len(body := self.rfile.read(length)) < length:
                return
            call = Call(self.command, self.path, dict(self.headers), body, time.monotonic())
            self.server.calls.append(call)
            status, headers, reply = self.server.answer(call)
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply)

    do_POST = do_GET
