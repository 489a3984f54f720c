"""The limits of `idaten serve`, and what it uses at rest."""

import contextlib
import re
import resource
import socket
import time
from pathlib import Path

import pytest

from raw_http import (
    BOTH_DIALECTS,
    CHAT,
    MESSAGES,
    MIB,
    Wire,
    assert_answered,
    assert_refused,
    head,
    post,
    question,
    under_way,
)
from servers import serving, wait_for


def status_of(server, field):
    text = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(rf"^{field}:\s*(\d+)", text, re.MULTILINE)[1])


def is_at_rest(server, seconds=0.05):
    """Whether every thread sleeps for that long without waking."""

    def activity():
        with contextlib.suppress(OSError):  # A thread has just ended.
            tasks = Path(f"/proc/{server.process.pid}/task").glob("*/status")
            return re.findall(r"(?:State|switches):\s*(\w+)", "".join(map(Path.read_text, tasks)))

    before = activity()
    time.sleep(seconds)
    return before and before == activity() and "R" not in before


@pytest.fixture(scope="module")
def server(serve_scripted):
    with serve_scripted("--max-body", 1) as running:
        yield running


def test_a_body_may_reach_the_limit(server):
    body = question(size=MIB)
    assert_answered(server.request("POST", CHAT, body))
    assert_answered(server.request("POST", CHAT, iter([body[:1000], body[1000:]])))


@pytest.mark.parametrize("size", [MIB + 1, 16 * MIB])
@BOTH_DIALECTS
def test_a_client_that_sends_too_much_before_reading_gets_the_413(server, size, path):
    body = question(size=size)
    chunks = (body[start : start + 50_000] for start in range(0, size, 50_000))
    for sent in (body, chunks):
        assert_refused(server.request("POST", path, sent), 413, "1 MiB", path)


def test_a_client_that_expects_100_is_refused_before_it_sends(server):
    with Wire(
        server, head("POST", CHAT, f"Content-Length: {1 << 60}", "Expect: 100-continue")
    ) as wire:
        assert wire.file.readline().startswith(b"HTTP/1.1 413 ")


def test_headers_have_a_limit(server):
    assert server.request("GET", "/health", headers={"Cookie": "a" * 32_000}).status == 200
    for request in (
        head("POST", MESSAGES, "Cookie: " + "a" * 33_000),
        head("POST", MESSAGES, *["A: b"] * 20_000),
        head("POST", MESSAGES, "Transfer-Encoding: chunked") + b"1;" + b"a" * 100_000,
    ):
        with Wire(server, request) as wire:
            assert_refused(wire.response(), 431, "32 KiB", MESSAGES)


def test_headers_that_come_in_pieces_have_the_same_limit(server):
    with Wire(server, b"GET /health HTTP/1.1\r\nA") as wire:
        for _ in range(5):
            time.sleep(0.02)
            wire.send(b": " + b"a" * 8000 + b"\r\nA")
        wire.send(b": a\r\nHost: localhost\r\n\r\n")
        assert_refused(wire.response(), 431)


def test_bodies_share_a_limit_that_small_ones_escape(serve_scripted):
    body = question(size=MIB)
    with serve_scripted("--max-body", 1) as server:
        with contextlib.ExitStack() as stack:
            for _ in range(17):
                stack.enter_context(under_way(server, body)).send(body[:-1])
            wait_for(lambda: is_at_rest(server))
            assert_refused(server.request("POST", CHAT, body), 429, "16 MiB")
            assert_answered(server.request("POST", CHAT, question()))
        wait_for(lambda: server.request("POST", CHAT, body).status == 200)


def test_a_full_server_refuses_work_and_stays_healthy(serve_scripted):
    with serve_scripted("--max-connections", 1) as server:
        wait_for(lambda: is_at_rest(server))
        with under_way(server, question()) as wire:
            assert_refused(
                server.request("POST", MESSAGES, question()), 429, "--max-conn", MESSAGES
            )
            assert server.is_ready()
            wire.send(question())
            assert_answered(wire.response())


def test_idle_connections_give_way_within_the_limit_on_open_files(serve_scripted):
    def restrict():
        resource.setrlimit(resource.RLIMIT_NOFILE, (32, 70))

    with serve_scripted(preexec_fn=restrict) as server, contextlib.ExitStack() as stack:
        assert "allows only 6 connections" in server.log
        busy = stack.enter_context(under_way(server, question()))
        idle = [stack.enter_context(Wire(server, start)) for start in [b"", b"GET / HT"] * 20]
        assert_answered(server.request("POST", CHAT, question()))
        assert idle[0].is_closed()
        busy.send(question())
        assert_answered(busy.response())


def test_slow_and_idle_clients_are_dropped(serve_scripted):
    with serve_scripted("--request-timeout", 0.2, "--idle-timeout", 0.3) as server:
        for start in (
            b"POST /v1/messages HTTP/1.1\r\nA: ",
            head("POST", MESSAGES, "Content-Length: 99999"),
        ):
            with Wire(server, start) as wire:
                # Each byte is in time, and the whole is not.
                seen = server.log.count(" 408 ")
                while server.log.count(" 408 ") == seen:
                    wire.send(b" ")
                    time.sleep(0.01)
                assert_refused(wire.response(), 408, "0.2 s", MESSAGES)
        with Wire(server) as wire:
            assert wire.is_closed()


def test_a_client_that_does_not_read_is_dropped(serve_scripted):
    with serve_scripted("--request-timeout", 0.2) as server, Wire(server) as wire:
        wire.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        with pytest.raises(ConnectionError):
            while True:
                wire.send(head("GET", "/chat.js") * 100)
        assert server.is_ready()


@pytest.mark.parametrize(
    "limit", [resource.RLIMIT_NOFILE, resource.RLIMIT_AS], ids=["files", "threads"]
)
def test_it_survives_running_out(serve_scripted, is_sanitized, limit):
    if is_sanitized:
        pytest.skip("a sanitizer needs files and address space of its own")
    with serve_scripted() as server, contextlib.ExitStack() as stack:
        usual = resource.prlimit(server.process.pid, limit)
        resource.prlimit(server.process.pid, limit, (3, usual[1]))
        wires = [stack.enter_context(Wire(server)) for _ in range(8)]
        wires[-1].send(head("GET", "/health"))
        wires[-1].socket.settimeout(0.3)
        with pytest.raises((TimeoutError, ConnectionError)):
            wires[-1].response()
        resource.prlimit(server.process.pid, limit, usual)
        assert_answered(server.request("POST", CHAT, question()))


def test_at_rest_no_thread_wakes(serve_scripted):
    with serve_scripted("--draft", "off") as server, Wire(server, post(CHAT, question())) as wire:
        assert_answered(wire.response())
        wait_for(lambda: is_at_rest(server, 0.5))


def test_at_rest_no_worker_wakes(idaten_path, scripted_file):
    with serving(idaten_path, scripted_file, "-t", 3) as server:
        assert_answered(server.request("POST", CHAT, question()))
        wait_for(lambda: is_at_rest(server, 0.5))


def test_connections_leave_no_memory_behind(serve_scripted, is_sanitized):
    if is_sanitized:
        pytest.skip("a sanitizer holds on to freed memory")
    with serve_scripted() as server:

        def after(count):
            for _ in range(count):
                assert server.request("POST", CHAT, b" " * 100_000).status == 400
            return status_of(server, "VmRSS")

        before = after(50)
        assert after(400) - before < 2048  # KiB
