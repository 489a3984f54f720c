"""Runs one command, or one request to a fresh server, and notes what it cost."""

import http.client
import json
import os
import resource
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bench.random_model import TYPE_MIXES, Shape, write_model

MOST_SECONDS = 20  # Of CPU time.
TINY = Shape(1, 32, 32, heads=1, kv_heads=1, head_size=32, vocabulary=300, context=1 << 20)


@dataclass(frozen=True)
class Job:
    arguments: list[object]
    route: str = ""  # Below /v1. With one, the arguments start a server.
    body: Any = None  # The JSON of the request, or else the text of standard input.


@dataclass(frozen=True)
class Outcome:
    error: str  # Empty if the job was done.
    seconds: float
    peak_bytes: int


def tiny_model(folder: Path, layers: int = 1) -> Path:
    path = folder / f"tiny-{layers}.gguf"
    if not path.exists():
        write_model(path, replace(TINY, layers=layers), TYPE_MIXES["q4_0"])
    return path


def written(path: Path, contents: str | bytes) -> Path:
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return path


def request(folder: Path, route: str, body: Any) -> Job:
    return Job(["serve", tiny_model(folder), "--port", 0, "--kv-tokens", 1 << 18], route, body)


def ask(url: str, job: Job) -> tuple[str, float]:
    connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=600)

    def exchange(method: str, path: str, body: str | None = None) -> str:
        connection.request(method, path, body)
        response = connection.getresponse()
        text = response.read().decode()
        return "" if response.status == 200 else f"{response.status} {text}"

    while exchange("GET", "/health"):
        time.sleep(0.01)
    body = json.dumps(job.body)
    start = time.perf_counter()
    error = exchange("POST", f"/v1/{job.route}", body)
    connection.close()
    return error, time.perf_counter() - start


def run_job(idaten: Path, job: Job, most_bytes: int | None = None) -> Outcome:
    """`most_bytes` caps the address space."""

    def limit() -> None:
        resource.setrlimit(resource.RLIMIT_CPU, (MOST_SECONDS, MOST_SECONDS))
        if most_bytes:
            resource.setrlimit(resource.RLIMIT_AS, (most_bytes, most_bytes))

    threads = [] if job.arguments[0] == "tokenize" else ["-t", "1"]
    with tempfile.TemporaryDirectory() as folder:
        peak, log = Path(folder, "peak"), Path(folder, "log")
        source = written(Path(folder, "input"), "" if job.route else job.body or "")
        # A child of this process would start with its peak.
        command = ["time", "-q", "-f", "%M", "-o", peak, idaten, *job.arguments, *threads]
        start = time.perf_counter()
        with (
            source.open() as stdin,
            log.open("w") as stderr,
            subprocess.Popen(
                list(map(str, command)),
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=stderr,
                preexec_fn=limit,
            ) as process,
        ):
            assert process.stdout
            answer = None
            if job.route:
                try:
                    answer = ask(process.stdout.readline().decode().split()[-1], job)
                finally:
                    children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
                    for server in children.read_text().split():
                        os.kill(int(server), signal.SIGTERM)
            process.stdout.read()
        error, seconds = answer or ("", time.perf_counter() - start)
        failure = f"{process.returncode} {log.read_text()}" if process.returncode else ""
        return Outcome(failure or error, seconds, int(peak.read_text()) << 10)
