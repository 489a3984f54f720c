"""HTTP requests as bytes on a socket, and what the server must answer."""

import http.client
import io
import json
import re
import socket

import pytest

from scripted_model import PLAIN
from servers import PATIENCE

CHAT, MESSAGES = "/v1/chat/completions", "/v1/messages"
BOTH_DIALECTS = pytest.mark.parametrize("path", [CHAT, MESSAGES])
MIB = 1 << 20


def question(text="Hi", size=0, **fields):
    """A body that both dialects take, padded to `size`."""
    body = {"model": "m", "messages": [{"role": "user", "content": text}], "max_tokens": 60000}
    return json.dumps(body | fields).encode().ljust(size)


def head(method, path, *lines, version="1.1"):
    return "\r\n".join(
        [f"{method} {path} HTTP/{version}", "Host: localhost", *lines, "", ""]
    ).encode()


def post(path, body, *lines, **options):
    return head("POST", path, f"Content-Length: {len(body)}", *lines, **options) + body


class Reader(io.BufferedReader):
    def close(self):
        """A response closes its file, whose buffer may hold the next one."""


class Wire:
    """Any bytes go out, and Python's own client parses what comes back."""

    def __init__(self, server, data=b""):
        self.socket = socket.create_connection(server.address, PATIENCE)
        self.file = Reader(self.socket.makefile("rb", buffering=0))
        self.send = self.socket.sendall
        self.send(data)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.file.raw.close()
        self.socket.close()

    def makefile(self, _mode):
        return self.file

    def begin(self, method="POST"):
        response = http.client.HTTPResponse(self, method=method)
        response.begin()
        return response

    def response(self, method="POST"):
        with self.begin(method) as response:
            response.body = response.read()
        return response

    def is_closed(self):
        return self.file.read(1) == b""


def under_way(server, body, path=CHAT):
    """A request whose handler is waiting for the body."""
    wire = Wire(server, post(path, body, "Expect: 100-continue").removesuffix(body))
    assert wire.socket.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    return wire


def assert_refused(response, status, pattern="", path=CHAT):
    body = json.loads(response.body)
    assert response.status == status, body
    assert response.headers["Content-Type"] == "application/json"
    assert re.search(pattern, body["error"]["message"])
    if path == MESSAGES:
        assert (body["type"], set(body["error"])) == ("error", {"type", "message"})
    else:
        assert set(body["error"]) == {"type", "message", "param", "code"}


def assert_answered(response):
    assert response.status == 200, response.body
    assert json.loads(response.body)["choices"][0]["message"]["content"] == PLAIN.text
