"""Runs `idaten serve` on a free port, for as long as a test needs it."""

import contextlib
import http.client
import os
import re
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

PATIENCE = 60  # Seconds. Only a failing test waits this long.


def wait_for(condition):
    """Returns its first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value


@dataclass
class Server:
    url: str  # Such as http://127.0.0.1:40123
    process: subprocess.Popen
    log_path: Path

    @property
    def address(self):
        parts = urlsplit(self.url)
        return parts.hostname, parts.port

    @property
    def log(self):
        """Standard error so far."""
        return self.log_path.read_text()

    def request(self, method, path, body=None, headers=None):
        """On a connection of its own. The response has its bytes in `body`."""
        connection = http.client.HTTPConnection(*self.address, timeout=PATIENCE)
        with contextlib.closing(connection):
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            response.body = response.read()
        return response

    def metrics(self, headers=None):
        """By names such as `idaten_requests_total{route="/health",status="200"}`."""
        response = self.request("GET", "/metrics", headers=headers)
        assert response.status == 200
        lines = (line.rsplit(" ", 1) for line in response.body.decode().splitlines())
        return {name: float(value) for name, value in lines if not name.startswith("#")}

    def is_ready(self):
        assert self.process.poll() is None, self.log
        with contextlib.suppress(ConnectionError):
            return self.request("GET", "/health").status == 200
        return False


@contextlib.contextmanager
def serving(idaten_path, model, *args, env=None, wait=True, **popen_options):
    """`env` adds to the environment. A server that the test leaves running must exit cleanly."""
    inherited = {name: value for name, value in os.environ.items() if name != "IDATEN_API_KEY"}
    with tempfile.TemporaryDirectory() as folder:
        log_path = Path(folder, "log")
        with log_path.open("wb") as log:
            process = subprocess.Popen(
                [idaten_path, "serve", model, "--port", "0", *map(str, args)],
                env=inherited | {"ASAN_OPTIONS": "detect_leaks=1"} | (env or {}),
                **{"stdout": subprocess.PIPE, "stderr": log} | popen_options,
            )
        with process:
            try:
                first_line = re.fullmatch(
                    r"Listening on (\S+)\n", process.stdout.readline().decode()
                )
                assert first_line, log_path.read_text()
                server = Server(first_line[1], process, log_path)
                if wait:
                    wait_for(server.is_ready)
                yield server
                if process.returncode is None:
                    process.terminate()
                    assert process.wait(PATIENCE) == 0, server.log
            finally:
                process.kill()
