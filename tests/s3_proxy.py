"""A loopback proxy in front of an S3 server, which counts what passes and fails on demand."""

import http.client
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Request(BaseHTTPRequestHandler):
    """One request. A fault is one of the methods that end it."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append((self.command, self.path, self.headers, self.body[:1000]))
        with suppress(ConnectionError):  # the client has stopped waiting
            (self.server.choose_fault(self) or Request.forward)(self)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    def forward(self, share=1):
        upstream = http.client.HTTPConnection("127.0.0.1", self.server.upstream_port)
        headers = {name: value for name, value in self.headers.items() if name != "Expect"}
        upstream.request(self.command, self.path, self.body, headers)
        answer = upstream.getresponse()
        content = answer.read()
        upstream.close()
        headers = dict(answer.getheaders())
        headers.pop("Transfer-Encoding", None)
        headers.setdefault("Content-Length", len(content))
        self.server.fetched_bytes += len(content)
        self.answer(answer.status, headers, content[: int(share * len(content))])

    def drop(self):
        self.close_connection = True

    def cut_short(self):
        self.forward(share=0.5)
        self.drop()

    def stall(self):
        time.sleep(60)
        self.drop()

    def refuse(self, status=403, code="AccessDenied"):
        content = f"<Error><Code>{code}</Code><Message>user/someone</Message></Error>".encode()
        self.answer(status, {"Content-Length": len(content)}, content)

    def answer_503(self):
        self.refuse(503, "ServiceUnavailable")

    def answer(self, status, headers, content):
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else content)

    def log_message(self, *_):
        pass


class S3Proxy(ThreadingHTTPServer):
    def __init__(self, s3):
        super().__init__(("127.0.0.1", 0), Request)
        self.upstream_port = s3.ports["s3.port"]
        self.environment = s3.environment | {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.server_port}"
        }
        self.reset()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reset(self):
        self.seen, self.fetched_bytes = [], 0
        self.choose_fault = lambda request: None

    def fail(self, fault, when, times=None):
        """End the requests for which `when` is true by `fault`, at most so many times."""
        self.failed = 0

        def choose_fault(request):
            if when(request) and self.failed != times:
                self.failed += 1
                return fault
            return None

        self.choose_fault = choose_fault

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
