"""`idaten serve` as an HTTP server: whom it lets in, and what it makes of their bytes."""

import re
import socket
import time
from email.utils import parsedate_to_datetime

import pytest

from raw_http import (
    BOTH_DIALECTS,
    CHAT,
    MESSAGES,
    Wire,
    assert_answered,
    assert_refused,
    head,
    post,
    question,
)
from servers import wait_for

KEY = "open-sesame"
FRIEND = "https://app.example"


@pytest.fixture(scope="module")
def server(serve_scripted):
    with serve_scripted("--max-body", 1) as running:
        yield running


@pytest.fixture(scope="module")
def guarded(serve_scripted):
    options = ["--allow-origin", "HTTPS://App.Example:443/", "--allow-host", "LLM.example"]
    with serve_scripted(*options, env={"IDATEN_API_KEY": KEY + "\r\n"}) as running:
        yield running


# Access


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:1", "127.0.0.1:80", "[::1]:8080"])
def test_loopback_names_and_the_own_page_are_let_in(server, host):
    headers = {"Host": host, "Origin": f"http://{host}"}
    assert_answered(server.request("POST", CHAT, question(), headers))


@pytest.mark.parametrize(
    "host",
    [
        "evil.example",
        "localhost.evil.example",
        "127.0.0.1.evil.example",
        "0.0.0.0",
        "a@localhost",
        "",
    ],
)
@pytest.mark.parametrize("path", ["/", "/health", "/metrics", "/v1/models"])
def test_a_foreign_host_is_refused(server, host, path):
    assert_refused(server.request("GET", path, headers={"Host": host}), 403, "--allow-host")


@pytest.mark.parametrize("origin", [FRIEND, "null", "", "http://127.0.0.1:1", "http://localhost"])
@pytest.mark.parametrize("method", ["POST", "OPTIONS"])
@BOTH_DIALECTS
def test_a_foreign_page_starts_no_work(server, origin, method, path):
    before = server.metrics()["idaten_prompt_tokens_total"]
    headers = {"Origin": origin, "Content-Type": "text/plain"}
    response = server.request(method, path, question(), headers)
    assert_refused(response, 403, "--allow-origin", path)
    assert "Access-Control-Allow-Origin" not in response.headers
    assert server.metrics()["idaten_prompt_tokens_total"] == before


def test_a_named_origin_passes_preflight_and_reads_errors_too(guarded):
    asked = {"Access-Control-Request-Headers": "authorization,x-stainless-os"}
    preflight = guarded.request("OPTIONS", CHAT, headers={"Origin": FRIEND} | asked)
    assert preflight.status == 204
    assert "POST" in preflight.headers["Access-Control-Allow-Methods"]
    assert preflight.headers["Access-Control-Allow-Headers"] == "authorization,x-stainless-os"
    refusal = guarded.request("POST", CHAT, question(), {"Origin": FRIEND})
    answer = guarded.request("POST", CHAT, question(), {"Origin": FRIEND, "x-api-key": KEY})
    huge = guarded.request("POST", CHAT, headers={"Origin": FRIEND, "Content-Length": 1 << 30})
    assert (refusal.status, answer.status, huge.status) == (401, 200, 413)
    for response in (preflight, refusal, answer, huge):
        assert response.headers["Access-Control-Allow-Origin"] == FRIEND
        assert response.headers["Access-Control-Expose-Headers"] == "Retry-After"
    assert guarded.request("OPTIONS", CHAT, headers={"Origin": FRIEND + ".evil"}).status == 403


def test_a_named_host_is_let_in_with_its_page(guarded):
    headers = {"Host": "llm.example", "Origin": "https://llm.example", "x-api-key": KEY}
    assert_answered(guarded.request("POST", CHAT, question(), headers))


@pytest.mark.parametrize("value", [f"Bearer {KEY}", f"bearer  {KEY}"])
def test_the_key_may_be_a_bearer_token(guarded, value):
    assert_answered(guarded.request("POST", CHAT, question(), {"Authorization": value}))
    assert KEY not in guarded.log


@pytest.mark.parametrize("key", ["", KEY[:-1], KEY * 2, KEY.upper()])
@BOTH_DIALECTS
def test_a_wrong_key_is_refused(guarded, key, path):
    for headers in ({"x-api-key": key}, {"Authorization": f"Bearer {key}"}, {}):
        response = guarded.request("POST", path, question(), headers)
        assert_refused(response, 401, "API key", path)
        assert response.headers["WWW-Authenticate"] == "Bearer"


def test_only_the_page_and_health_need_no_key(guarded):
    paths = {"/": 200, "/chat.js": 200, "/health": 200, "/metrics": 401, "/v1/models": 401}
    assert {path: guarded.request("GET", path).status for path in paths} == paths


@pytest.mark.parametrize(
    ("options", "rebound"), [(["--allow-no-key"], 403), (["--api-key", KEY], 200)]
)
def test_beyond_loopback_programs_may_use_any_name(serve_scripted, options, rebound):
    with serve_scripted("--host", "0.0.0.0", *options, wait=False) as server:
        server.url = server.url.replace("0.0.0.0", "127.0.0.1")
        wait_for(server.is_ready)

        def status(**headers):
            return server.request("POST", CHAT, question(), headers | {"x-api-key": KEY}).status

        assert status(Host="box.example") == 200
        assert status(Host="192.0.2.1:80", Origin="http://192.0.2.1:80") == 200
        assert status(Host="192.0.2.1:80", Origin=FRIEND) == 403
        # Without a key, this could be a stranger's page whose name now leads here.
        assert status(Host="box.example", Origin="http://box.example") == rebound


def test_the_page_cannot_be_framed_or_load_from_elsewhere(server):
    headers = server.request("GET", "/").headers
    assert headers.get_content_type() == "text/html"
    assert (headers["X-Content-Type-Options"], headers["X-Frame-Options"]) == ("nosniff", "DENY")
    policy = dict(rule.split(maxsplit=1) for rule in headers["Content-Security-Policy"].split(";"))
    assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
    assert policy["script-src"] == policy["connect-src"] == "'self'"


# HTTP


def test_unknown_paths_and_methods(server):
    assert_refused(server.request("POST", "/chat/completions", question()), 404, "/v1")
    headers = {"anthropic-version": "2023-06-01"}
    assert_refused(server.request("GET", "/v1/files", headers=headers), 404, path=MESSAGES)
    response = server.request("GET", MESSAGES)
    assert_refused(response, 405, "POST", MESSAGES)
    assert response.headers["Allow"] == "POST, OPTIONS"


def test_pipelined_requests_are_answered_in_order(server):
    requests = [
        head("HEAD", "/"),
        post(MESSAGES + "?beta=true", question(stream=True)) + b"\r\n",
        post("HTTPS://localhost" + CHAT, question()),
        head("GET", "/", "Connection: close"),
    ]
    with Wire(server, b"".join(requests)) as wire:
        first, events, answer, page = map(wire.response, ["HEAD", "POST", "POST", "GET"])
        assert wire.is_closed()
    assert int(first.headers["Content-Length"]) == len(page.body) > 0
    assert parsedate_to_datetime(first.headers["Date"]).strftime("%a") == first.headers["Date"][:3]
    assert events.headers.get_content_type() == "text/event-stream"
    assert b"message_stop" in events.body
    assert_answered(answer)


def test_a_compressed_body_is_refused_as_such(server):
    assert_refused(server.request("POST", CHAT, b"\x1f\x8b", {"Content-Encoding": "gzip"}), 415)


def test_http_1_0_gets_a_stream_without_chunks(server):
    request = post(CHAT, question(stream=True), version="1.0").replace(b"Host: localhost\r\n", b"")
    with Wire(server, request) as wire:
        response = wire.response()
    assert "Transfer-Encoding" not in response.headers
    assert response.body.endswith(b"data: [DONE]\n\n")


def test_a_chunked_body_may_come_byte_by_byte(server):
    chunks = b"".join(
        b"%x;a=b\r\n%s\r\n" % (len(part), part) for part in question().partition(b",")
    )
    with Wire(server) as wire:
        wire.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in head("POST", CHAT, "Transfer-Encoding: Chunked") + chunks + b"0\r\n\r\n":
            wire.send(bytes([byte]))
            time.sleep(0.0002)
        assert_answered(wire.response())


@pytest.mark.parametrize(
    "request_bytes",
    [
        b"\x16\x03\x01\x02\x00",
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
        b"GET / HTTP/1.1\r\n\r\n",
        head("GET", "/", "Host: localhost"),
        head("GET", "/", "No colon"),
        head("POST", CHAT, "Content-Length: -1"),
        head("POST", CHAT, "Content-Length: 1", "Content-Length: 2"),
        head("POST", CHAT, "Content-Length: 1", "Transfer-Encoding: chunked"),
        head("POST", CHAT, "Transfer-Encoding: chunked", "Content-Length: 1"),
        head("POST", CHAT, "Transfer-Encoding: gzip"),
        head("POST", CHAT, "Transfer-Encoding: chunked") + b"zz\r\n",
    ],
)
def test_malformed_http_is_refused(server, request_bytes):
    with Wire(server, request_bytes) as wire:
        assert_refused(wire.response(), 400, "not valid HTTP")
        assert wire.is_closed()


def test_an_unread_body_is_not_taken_for_a_request(server):
    with Wire(server, post("/nowhere", head("GET", "/health"))) as wire:
        assert wire.response().status == 404
        assert wire.is_closed()


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_cancels_its_answer(serve_scripted, stream):
    with serve_scripted() as server:
        # The request behind it must not hide that the client has gone.
        with Wire(server, post(CHAT, question("[endless]", stream=stream))) as wire:
            wait_for(lambda: server.metrics()["idaten_answers_running"] == 1)
            wire.send(head("GET", "/health"))
        wait_for(lambda: re.search(rf"{CHAT} 499 .*finish=cancelled", server.log))
        wait_for(lambda: server.metrics()["idaten_kv_pages_active"] == 0)
