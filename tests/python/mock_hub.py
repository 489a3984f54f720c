"""A Hugging Face hub on loopback, with one repository and faults on request."""

import hashlib
import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote

REPOSITORY = "owner/name"


def is_lfs(name):
    return name.endswith((".gguf", ".safetensors"))


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    port: int
    first_byte: int
    authorization: str | None


class MockHub:
    """Like the real one, it sends LFS files to another origin and others to a relative address."""

    def __init__(self, files):
        self.files = files
        self.commit = "c" * 40
        self.redirects = True
        self.honours_ranges = True
        self.refusal = None  # A status to answer everything with.
        self.tags = {}  # Checksums to announce in place of the true ones.
        # What goes wrong with the next downloads of LFS files: a status, "cut", "stall", "corrupt"
        # or "excess". A cut or a stall comes after `piece` bytes.
        self.faults = []
        self.piece = 1000
        self.released = threading.Event()  # Ends a stall.
        self.requests = []
        self.servers = [ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2)]
        self.url, self.storage_url = (f"http://127.0.0.1:{s.server_port}" for s in self.servers)
        for server in self.servers:
            server.hub = self
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.released.set()
        for server in self.servers:
            server.shutdown()
            server.server_close()

    def tag(self, name):
        data = self.files[name]
        if is_lfs(name):
            return self.tags.get(name, hashlib.sha256(data).hexdigest())
        return self.tags.get(name, hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest())

    def downloads(self, name):
        """The first byte of each download of the file."""
        path = f"/content/{name}"
        return [r.first_byte for r in self.requests if (r.method, r.path) == ("GET", path)]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        hub, path = self.server.hub, unquote(self.path)
        first = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
        token = self.headers.get("Authorization")
        hub.requests.append(Request(self.command, path, self.server.server_port, first, token))
        if hub.refusal:
            self.answer(hub.refusal, b"<html>")
        elif path == f"/api/models/{REPOSITORY}":
            listing = {"sha": hub.commit, "siblings": [{"rfilename": name} for name in hub.files]}
            self.answer(200, json.dumps(listing).encode())
        elif path.startswith(f"/{REPOSITORY}/resolve/") and path.split("/", 5)[5] in hub.files:
            self.resolve(hub, path.split("/", 5)[5], first)
        elif path.startswith("/content/"):
            self.send_file(hub, path.removeprefix("/content/"), first)
        else:
            self.answer(404)

    def do_HEAD(self):
        self.do_GET()

    def resolve(self, hub, name, first):
        linked = {"X-Repo-Commit": hub.commit, "X-Linked-ETag": f'"{hub.tag(name)}"'}
        target = f"/content/{quote(name)}"
        if not hub.redirects:
            self.send_file(hub, name, first)
        elif is_lfs(name):
            size = {"X-Linked-Size": len(hub.files[name])}
            self.answer(302, b"Found", linked | size | {"Location": hub.storage_url + target})
        else:
            self.answer(307, b"Redirecting", linked | {"Location": target})

    def send_file(self, hub, name, first):
        is_storage = self.server is hub.servers[1]
        tag = "0" * 64 if is_storage else hub.tag(name)
        headers = {"ETag": f'W/"{tag}"', "X-Repo-Commit": hub.commit}
        data, status = hub.files[name], 200
        if first and hub.honours_ranges:
            headers["Content-Range"] = f"bytes {first}-{len(data) - 1}/{len(data)}"
            data, status = data[first:], 206

        may_fail = hub.faults and is_lfs(name) and self.command == "GET"
        fault = hub.faults.pop(0) if may_fail else None
        if isinstance(fault, int):
            self.answer(fault, b"Try later")
        elif fault in ("cut", "stall"):
            self.answer(status, data[: hub.piece], headers | {"Content-Length": len(data)})
            if fault == "stall":
                hub.released.wait(60)
            self.close_connection = True
        else:
            damaged = {"corrupt": data[::-1], "excess": data + b"more"}
            self.answer(status, damaged.get(fault, data), headers)

    def answer(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass
