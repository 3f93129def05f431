"""A frozen model behind HTTP on loopback, which records its requests and can be made to fail."""

import json
import re
import threading
import time
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.request import urlopen

from dat_spark import from_texts
from tests.services.processes import HOST


def capitalised(texts):
    """Each run of capitalised words inside a sentence: a place after "in" or "to", or a person."""
    runs = re.compile(r"(?<=\w )[A-Z][a-z]+(?: [A-Z][a-z]+)*")
    return [
        [
            {"start": run.start(), "end": run.end(), "score": 0.9}
            | {"label": "LOC" if text.endswith((" in ", "flew to "), 0, run.start()) else "PER"}
            for run in runs.finditer(text)
        ]
        for text in texts
    ]


limited = from_texts(capitalised, batch_size=4, max_length=200, concurrency=2)


def posted(url, texts):
    with urlopen(url, json.dumps({"texts": texts}).encode()) as response:
        return json.load(response)


class Request(NamedTuple):
    time: float
    body: dict
    status: int


class Service(ThreadingHTTPServer):
    """`fault` gives a request's status and headers, or None to let `answer` give its body."""

    request_queue_size = 256

    def __init__(self, answer, fault, seconds):
        super().__init__((HOST, 0), _Handler)
        self.answer, self.fault, self.seconds = answer, fault, seconds
        self.requests, self.at_once, self.most_at_once, self.lock = [], 0, 0, threading.Lock()
        self.url = f"http://{HOST}:{self.server_port}"
        self.function = partial(posted, self.url)

    @property
    def paid(self):
        """Each text that was answered, as often as it was."""
        return [text for r in self.requests if r.status == 200 for text in r.body["texts"]]

    def most_within(self, seconds):
        times = [request.time for request in self.requests]
        return max(sum(start <= time < start + seconds for time in times) for start in times)

    def handle_error(self, *_):
        """A client that was killed reads no answer."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            status, headers = server.fault(body) or (200, {})
            server.requests.append(Request(time.monotonic(), body, status))
            server.at_once += 1
            server.most_at_once = max(server.most_at_once, server.at_once)
        time.sleep(server.seconds)
        answer = json.dumps(server.answer(body) if status == 200 else {}).encode()
        with server.lock:
            server.at_once -= 1
        self.send_response(status)
        for name, value in (headers | {"Content-Type": "application/json"}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass


@contextmanager
def service(answer=lambda body: capitalised(body["texts"]), fault=lambda body: None, seconds=0):
    with Service(answer, fault, seconds) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()
