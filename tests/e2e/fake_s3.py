"""Enough of S3 for machines without SeaweedFS. It checks signatures as Amazon documents."""

import contextlib
import hashlib
import hmac
import re
import secrets
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, urlsplit

from dependencies import Bucket

PAGE = 2  # so that listings need several


class FakeS3(Bucket):
    def __init__(self):
        super().__init__()
        self.objects, self.uploads, self.is_down = {}, {}, False
        self.latency, self.session_token = 0, None
        self.regions = set()  # that requests were signed for
        self.cut_after = None  # bytes of a reply, at which its connection breaks
        self.interfere = lambda method, key, query: None  # may give a status and an error code
        self.server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        self.server.bucket = self
        threading.Thread(target=self.server.serve_forever).start()

    def keys(self, prefix):
        return [key for key in sorted(self.objects.copy()) if key.startswith(prefix)]

    def close(self):
        self.server.shutdown()
        self.server.server_close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def is_signed(self, path, query):
        pattern = r"Credential=\w+/(.+?), ?SignedHeaders=(.+?), ?Signature=(\w+)"
        scope, names, signature = re.search(pattern, self.headers["Authorization"]).groups()
        self.server.bucket.regions.add(scope.split("/")[1])
        lines = [
            self.command,
            path,
            "&".join(f"{name}={quote(value, safe='')}" for name, value in sorted(query.items())),
            *(f"{name}:{self.headers[name]}" for name in names.split(";")),
            "",
            names,
            self.headers["x-amz-content-sha256"],
        ]
        digest = hashlib.sha256("\n".join(lines).encode()).hexdigest()
        text = "\n".join(["AWS4-HMAC-SHA256", self.headers["x-amz-date"], scope, digest])
        key = f"AWS4{self.server.bucket.secret_key}".encode()
        for step in (*scope.split("/"), text):
            key = hmac.digest(key, step.encode(), "sha256")
        required = {name.lower() for name in self.headers if name.lower().startswith("x-amz-")}
        return key.hex() == signature and required | {"host"} <= set(names.split(";"))

    def multipart(self, key, query, body):
        bucket = self.server.bucket
        if "uploads" in query:
            bucket.uploads[upload := f"{secrets.token_hex(4)}+/="] = {}
            return 200, f"<UploadId>{upload}</UploadId>".encode()
        if self.command == "PUT":
            bucket.uploads[query["uploadId"]][hashlib.md5(body).hexdigest()] = body
            return 200, b""
        parts = bucket.uploads.pop(query["uploadId"])
        if self.command == "POST":
            tags = re.findall(r'<ETag>"(\w+)"', body.decode())
            bucket.objects[key] = b"".join(parts[tag] for tag in tags)
        return 200, b""

    def answer(self, path, query, body):
        bucket, key = self.server.bucket, path.removeprefix("/stems/")
        if bucket.is_down:
            return 503, b"<Code>SlowDown</Code>"
        if not self.is_signed(path, query):
            return 403, b"<Code>SignatureDoesNotMatch</Code>"
        if self.headers["x-amz-security-token"] != bucket.session_token:
            return 400, b"<Code>ExpiredToken</Code>"
        if error := bucket.interfere(self.command, key, query):
            return error[0], f"<Code>{error[1]}</Code>".encode()
        if "prefix" in query:
            keys = bucket.keys(query["prefix"])
            more = f"<IsTruncated>{str(len(keys) > PAGE).lower()}</IsTruncated>"
            return 200, (more + "".join(f"<Key>{key}</Key>" for key in keys[:PAGE])).encode()
        if query:
            return self.multipart(key, query, body)
        if self.command == "PUT":
            bucket.objects[key] = body
            return 200, b""
        if self.command == "DELETE":
            bucket.objects.pop(key, None)
            return 204, b""
        if (content := bucket.objects.get(key)) is None:
            return 404, b"<Code>NoSuchKey</Code>"
        if not self.headers["Range"]:
            return 200, content
        first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
        return 206, memoryview(content)[first : last + 1]

    def do_GET(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, reply = self.answer(url.path, dict(parse_qsl(url.query, True)), body)
        time.sleep(self.server.bucket.latency)
        self.send_response(status)
        self.send_header("Content-Length", str(len(reply)))
        self.send_header("ETag", f'"{hashlib.md5(body).hexdigest()}"')
        self.end_headers()
        sent = reply[: self.server.bucket.cut_after]
        self.close_connection = len(sent) < len(reply)
        self.wfile.write(sent)

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    do_PUT = do_POST = do_DELETE = do_GET
