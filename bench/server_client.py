"""Starts `idaten serve`, and times streams from it.

The client shares the cores with the workers, so it only notes when bytes come, and parses later.
"""

import bisect
import contextlib
import http.client
import json
import re
import selectors
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.engines import BenchError

PATIENCE_SECONDS = 600


@dataclass
class Reply:
    """Times count from when the requests were sent."""

    data: bytearray = field(default_factory=bytearray)
    sizes: list[int] = field(default_factory=list)  # Of the data at each of the times.
    times: list[float] = field(default_factory=list)

    def events(self) -> Iterator[tuple[float, Any]]:
        # The server never cuts an event into several chunks.
        for line in re.finditer(rb"^data: (\{.*)$", self.data, re.MULTILINE):
            yield self.times[bisect.bisect_left(self.sizes, line.end())], json.loads(line[1])

    def pieces(self) -> list[tuple[float, str]]:
        return [
            (seconds, text)
            for seconds, event in self.events()
            for choice in event.get("choices", [])
            if (text := choice.get("text") or choice.get("delta", {}).get("content"))
        ]

    @property
    def text(self) -> str:
        return "".join(text for _, text in self.pieces())

    @property
    def usage(self) -> Any:
        for _, event in self.events():
            if event.get("usage"):
                return event["usage"]
        raise BenchError(f"the server's reply is incomplete: {bytes(self.data[-300:])!r}")

    @property
    def first_token_seconds(self) -> float:
        return self.pieces()[0][0]

    @property
    def decode_rate(self) -> float:
        seconds = self.times[-1] - self.first_token_seconds
        return float(self.usage["completion_tokens"] - 1) / seconds


@dataclass(frozen=True)
class Client:
    port: int

    def call(self, path: str, bodies: list[Any]) -> list[Reply]:
        """Posts them all at once, each on a connection of its own."""
        replies = [Reply() for _ in bodies]
        with selectors.DefaultSelector() as selector, contextlib.ExitStack() as stack:
            start = time.perf_counter()
            for body, reply in zip(map(json.dumps, bodies), replies, strict=True):
                link = stack.enter_context(socket.create_connection(("127.0.0.1", self.port)))
                link.sendall(
                    f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1:{self.port}\r\nConnection: close\r\n"
                    f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
                    f"{body}".encode()
                )
                selector.register(link, selectors.EVENT_READ, (link, reply))
            while selector.get_map():
                if not (ready := selector.select(PATIENCE_SECONDS)):
                    raise BenchError(f"the server was silent for {PATIENCE_SECONDS} s")
                for link, reply in (key.data for key, _ in ready):
                    data = link.recv(65536)
                    reply.data += data
                    reply.sizes.append(len(reply.data))
                    reply.times.append(time.perf_counter() - start)
                    if not data:
                        selector.unregister(link)
        return replies

    def stream(self, path: str, bodies: list[dict[str, Any]]) -> list[Reply]:
        options = {"stream": True, "stream_options": {"include_usage": True}, "temperature": 0}
        return self.call(path, [body | options for body in bodies])

    def chat(self, messages: list[Any], **options: object) -> Reply:
        return self.stream("/v1/chat/completions", [{"messages": messages, **options}])[0]

    def post(self, path: str, body: Any) -> Any:
        (reply,) = self.call(path, [body])
        head, _, content = reply.data.decode().partition("\r\n\r\n")
        if not head.startswith("HTTP/1.1 200"):
            raise BenchError(f"the server refuses {path}: {content}")
        return json.loads(content)

    def count_tokens(self, messages: list[Any]) -> int:
        return int(self.post("/v1/messages/count_tokens", {"messages": messages})["input_tokens"])

    def is_ready(self) -> bool:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as link:
            link.request("GET", "/health")
            return link.getresponse().status == 200


@contextlib.contextmanager
def serving(idaten: Path, model: Path, threads: int, *flags: str) -> Iterator[Client]:
    """A fresh server on loopback."""
    options = ["--port", "0", "-t", str(threads), *flags]
    command = [str(idaten), "serve", str(model), *options]
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(command, stdout=log, stderr=log) as process,
    ):
        try:
            while True:
                text = Path(log.name).read_text()
                if process.poll() is not None:
                    raise BenchError(f"idaten serve ended with status {process.poll()}:\n{text}")
                if address := re.search(r"127\.0\.0\.1:(\d+)\D", text):
                    client = Client(int(address[1]))
                    if client.is_ready():
                        break
                time.sleep(0.002)
            yield client
        finally:
            process.terminate()
