"""HTTP servers on loopback, in a thread: one for files, and a proxy that stands before another server."""

import contextlib
import http.client
import random
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, *_):
        """Clients hang up on purpose."""


@contextlib.contextmanager
def serving(answer, port=0):
    """`answer(request)` gives a status, headers and a body, or None to hang up. Yields the server's URL."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle_any(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, headers, body = answer(self) or (0, {}, b"")
            headers = {"Content-Length": len(body)} | headers
            self.close_connection = not status or (
                self.command != "HEAD" and len(body) < int(headers["Content-Length"])
            )
            if status:
                self.send_response_only(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body * (self.command != "HEAD"))

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = handle_any

        def log_message(self, *_):
            pass

    with _Server(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def file_answer(request, data, has_ranges=True):
    if has_ranges and (asked := re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers.get("Range", ""))):
        return 206, {}, data[int(asked[1]) : int(asked[2]) + 1]
    return 200, {"ETag": f'"{len(data)}"'}, data


def forwarded(request, endpoint):
    """The other server's answer. The request keeps its `Host`, which is signed."""
    with contextlib.closing(http.client.HTTPConnection(urlsplit(endpoint).netloc)) as connection:
        path = re.sub(r"^http://[^/]*", "", request.path)
        connection.request(request.command, path, request.body, dict(request.headers))
        answer = connection.getresponse()
        headers = {name: value for name, value in answer.getheaders() if name != "Transfer-Encoding"}
        return answer.status, headers, answer.read()


def s3_error(status, code):
    return status, {}, f"<Error><Code>{code}</Code><Message>The store says {code}.</Message></Error>".encode()


class Flaky:
    """Fails a share of the requests, in each way in turn, also after the server behind has acted on them."""

    def __init__(self, answer, share):
        self._answer, self._share, self._random = answer, share, random.Random(0)
        self.failures = 0

    def __call__(self, request):
        if self._random.random() >= self._share:
            return self._answer(request)
        self.failures += 1
        way = self.failures % 6
        if way < 4:
            return (s3_error(500, "InternalError"), s3_error(503, "SlowDown"), (502, {}, b"<html>No</html>"), None)[way]
        status, headers, body = self._answer(request)
        return (status, {"Content-Length": len(body)} | headers, body[: len(body) // 2]) if way == 4 else (504, {}, b"")
