"""`idaten serve` as an HTTP server: its access checks, limits, metrics, log and signals."""

import contextlib
import functools
import http.client
import io
import json
import re
import resource
import signal
import socket
import subprocess
import time
from email.utils import parsedate_to_datetime
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from commands import assert_error
from mock_hub import REPOSITORY, MockHub
from scripted_model import PLAIN, write_scripted_gguf
from servers import PATIENCE, serving, wait_for

CHAT, MESSAGES = "/v1/chat/completions", "/v1/messages"
BOTH_DIALECTS = pytest.mark.parametrize("path", [CHAT, MESSAGES])
MIB = 1 << 20
KEY = "open-sesame"
FRIEND = "https://app.example"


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


def is_listening(server):
    with contextlib.suppress(ConnectionError), Wire(server):
        return True
    return False


def has_ipv6():
    with contextlib.suppress(OSError), socket.create_server(("::1", 0), family=socket.AF_INET6):
        return True
    return False


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "scripted.gguf"
    write_scripted_gguf(path)
    return path


@pytest.fixture(scope="module")
def serve(idaten_path, model):
    return functools.partial(serving, idaten_path, model, "-t", 1)


@pytest.fixture(scope="module")
def server(serve):
    with serve("--max-body", 1) as running:
        yield running


@pytest.fixture(scope="module")
def guarded(serve):
    options = ["--allow-origin", "HTTPS://App.Example:443/", "--allow-host", "LLM.example"]
    with serve(*options, env={"IDATEN_API_KEY": KEY + "\r\n"}) as running:
        yield running


# The command


def test_by_default_it_listens_on_loopback_under_the_file_name(server):
    assert server.address[0] == "127.0.0.1"
    assert json.loads(server.request("GET", "/v1/models").body)["data"][0]["id"] == "scripted"


def test_options_give_the_name_and_the_defaults(serve, model):
    with serve("--name", "my model", "--stop", " Good", "--kv", "f16", "--draft", model) as server:
        reply = json.loads(server.request("POST", CHAT, question()).body)
    assert reply["model"] == "my model"
    assert reply["choices"][0]["message"]["content"] == PLAIN.text.partition(" Good")[0]


def test_a_port_in_use_fails_before_the_model_is_opened(idaten, server):
    port = server.address[1]
    assert_error(idaten("serve", "no.gguf", "--port", port, check=False), f":{port} is in use")


def test_a_model_that_cannot_load_ends_the_server(idaten):
    result = idaten("serve", "missing.gguf", "--port", 0, check=False)
    assert result.returncode == 1
    assert re.fullmatch(rb"error: .*missing\.gguf.*\n", result.stderr)


@pytest.mark.parametrize(
    ("options", "env", "pattern"),
    [
        (["--host", "0.0.0.0"], {}, "--api-key.*--allow-no-key"),
        (["--host", "::"], {}, "--allow-no-key"),
        (["--host", "my.example"], {}, "neither an IP address nor localhost"),
        (["--api-key", ""], {}, "key is empty"),
        ([], {"IDATEN_API_KEY": ""}, "key is empty"),
        (["--api-key", "clé"], {}, "ASCII"),
        (["--allow-origin", "*"], {}, "not one origin"),
        (["--allow-origin", "null"], {}, "not one origin"),
        (["--allow-origin", FRIEND + "/page"], {}, "not one origin"),
        (["--allow-host", FRIEND], {}, "not a name"),
        (["--request-timeout", "nan"], {}, "--request-timeout"),
        (["--idle-timeout", "0"], {}, "--idle-timeout"),
    ],
)
def test_bad_options_are_refused(idaten, model, options, env, pattern):
    result = idaten("serve", model, "--port", 0, *options, env=env, check=False, timeout=PATIENCE)
    assert_error(result, pattern)


@pytest.mark.skipif(not has_ipv6(), reason="this machine has no IPv6 loopback")
def test_ipv6(serve):
    with serve("--host", "::1") as server:
        assert server.url.startswith("http://[::1]:")
        assert_answered(server.request("POST", CHAT, question()))


def test_localhost_is_every_loopback_address(serve):
    with serve("--host", "LocalHost") as server:
        port = server.address[1]
        for host in ["127.0.0.1"] + ["[::1]"] * has_ipv6():
            server.url = f"http://{host}:{port}"
            assert server.is_ready()


@pytest.fixture
def loading(idaten_path, model, tmp_path):
    """A server whose download has stalled."""
    with contextlib.closing(MockHub({"m.gguf": model.read_bytes()})) as hub:
        hub.faults = ["stall"]
        env = {"HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": "0", "no_proxy": "127.0.0.1"}
        env |= {"HF_TOKEN": ""} | dict.fromkeys(
            ["HF_HOME", "HF_HUB_CACHE", "XDG_CACHE_HOME"], str(tmp_path)
        )
        with serving(idaten_path, f"hf:{REPOSITORY}/m.gguf", env=env, wait=False) as server:
            wait_for(lambda: hub.downloads("m.gguf"))
            yield server


def test_while_it_loads_it_says_so_and_a_signal_ends_it(loading):
    assert loading.request("GET", "/health").status == 503
    for path in (CHAT, MESSAGES):
        response = loading.request("POST", path, question())
        assert_refused(response, 503, "loading", path)
        assert response.headers.get_all("Retry-After") == ["1"]
    assert loading.request("GET", "/").status == 200
    assert loading.metrics()["idaten_kv_pages_limit"] == 0
    loading.process.terminate()
    assert loading.process.wait(PATIENCE) == 0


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
def test_beyond_loopback_programs_may_use_any_name(serve, options, rebound):
    with serve("--host", "0.0.0.0", *options, wait=False) as server:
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
        post("http://localhost" + CHAT, question()),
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
def test_a_client_that_leaves_cancels_its_answer(serve, stream):
    with serve() as server:
        # The request behind it must not hide that the client has gone.
        with Wire(server, post(CHAT, question("[endless]", stream=stream))) as wire:
            wait_for(lambda: server.metrics()["idaten_answers_running"] == 1)
            wire.send(head("GET", "/health"))
        wait_for(lambda: re.search(rf"{CHAT} 499 .*finish=cancelled", server.log))
        wait_for(lambda: server.metrics()["idaten_kv_pages_active"] == 0)


# Limits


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


def test_bodies_share_a_limit_that_small_ones_escape(serve):
    body = question(size=MIB)
    with serve("--max-body", 1) as server:
        with contextlib.ExitStack() as stack:
            for _ in range(17):
                stack.enter_context(under_way(server, body)).send(body[:-1])
            wait_for(lambda: is_at_rest(server))
            assert_refused(server.request("POST", CHAT, body), 429, "16 MiB")
            assert_answered(server.request("POST", CHAT, question()))
        wait_for(lambda: server.request("POST", CHAT, body).status == 200)


def test_a_full_server_refuses_work_and_stays_healthy(serve):
    with serve("--max-connections", 1) as server:
        wait_for(lambda: is_at_rest(server))
        with under_way(server, question()) as wire:
            assert_refused(
                server.request("POST", MESSAGES, question()), 429, "--max-conn", MESSAGES
            )
            assert server.is_ready()
            wire.send(question())
            assert_answered(wire.response())


def test_idle_connections_give_way_within_the_limit_on_open_files(serve):
    def restrict():
        resource.setrlimit(resource.RLIMIT_NOFILE, (32, 70))

    with serve(preexec_fn=restrict) as server, contextlib.ExitStack() as stack:
        assert "allows only 6 connections" in server.log
        busy = stack.enter_context(under_way(server, question()))
        idle = [stack.enter_context(Wire(server, start)) for start in [b"", b"GET / HT"] * 20]
        assert_answered(server.request("POST", CHAT, question()))
        assert idle[0].is_closed()
        busy.send(question())
        assert_answered(busy.response())


def test_slow_and_idle_clients_are_dropped(serve):
    with serve("--request-timeout", 0.2, "--idle-timeout", 0.3) as server:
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


def test_a_client_that_does_not_read_is_dropped(serve):
    with serve("--request-timeout", 0.2) as server, Wire(server) as wire:
        wire.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        with pytest.raises(ConnectionError):
            while True:
                wire.send(head("GET", "/chat.js") * 100)
        assert server.is_ready()


@pytest.mark.parametrize(
    "limit", [resource.RLIMIT_NOFILE, resource.RLIMIT_AS], ids=["files", "threads"]
)
def test_it_survives_running_out(serve, is_sanitized, limit):
    if is_sanitized:
        pytest.skip("a sanitizer needs files and address space of its own")
    with serve() as server, contextlib.ExitStack() as stack:
        usual = resource.prlimit(server.process.pid, limit)
        resource.prlimit(server.process.pid, limit, (3, usual[1]))
        wires = [stack.enter_context(Wire(server)) for _ in range(8)]
        wires[-1].send(head("GET", "/health"))
        wires[-1].socket.settimeout(0.3)
        with pytest.raises((TimeoutError, ConnectionError)):
            wires[-1].response()
        resource.prlimit(server.process.pid, limit, usual)
        assert_answered(server.request("POST", CHAT, question()))


def test_at_rest_no_thread_wakes(serve):
    with serve("--draft", "off") as server, Wire(server, post(CHAT, question())) as wire:
        assert_answered(wire.response())
        wait_for(lambda: is_at_rest(server, 0.5))


def test_connections_leave_no_memory_behind(serve, is_sanitized):
    if is_sanitized:
        pytest.skip("a sanitizer holds on to freed memory")
    with serve() as server:

        def after(count):
            for _ in range(count):
                assert server.request("POST", CHAT, b" " * 100_000).status == 400
            return status_of(server, "VmRSS")

        before = after(50)
        assert after(400) - before < 2048  # KiB


# Metrics and the log


def test_metrics_count_what_was_served(serve):
    with serve() as server:
        replies = [server.request("POST", CHAT, question("Hi " * 100)) for _ in range(2)]
        for path in ("/a", '/b"', "/v1/models/a", "/v1/models/b"):
            server.request("GET", path)
        text = server.request("GET", "/metrics").body.decode()
    families = {family.name: family for family in text_string_to_metric_families(text)}
    assert all(f.type != "unknown" and f.documentation for f in families.values())

    def values(name):
        return {(*s.labels.values(),): s.value for s in families[f"idaten_{name}"].samples}

    requests = {key: count for key, count in values("requests").items() if key[0] != "/health"}
    assert requests == {(CHAT, "200"): 2, ("other", "404"): 2, ("/v1/models/*", "200"): 2}
    usage = [json.loads(reply.body)["usage"] for reply in replies]
    assert values("prompt_tokens")[()] == sum(u["prompt_tokens"] for u in usage)
    assert values("generated_tokens")[()] == sum(u["completion_tokens"] for u in usage)
    assert values("cached_tokens")[()] == usage[1]["prompt_tokens_details"]["cached_tokens"] > 0
    assert values("kv_pages_limit")[()] > values("kv_pages_cached")[()] > 0
    for name in ("time_to_first_token_seconds", "request_duration_seconds"):
        *buckets, total, count = (sample.value for sample in families[f"idaten_{name}"].samples)
        assert buckets == sorted(buckets)
        assert buckets[-2] == buckets[-1] == count == 2
        assert total > 0


def test_a_request_is_one_line_of_the_log_without_its_text(serve):
    with serve() as server:
        start = len(server.log)
        reply = server.request("POST", CHAT + "?key=secret", question("secret"))
        server.request("POST", CHAT, question(tool_choice="secret"))
        for path in (b"/\xc2\x9b2J\xff", b"/" + b"a" * 5000, b"/\x1b[2J\n"):
            with Wire(server, head("GET", "@").replace(b"@", path)) as wire:
                wire.response()
        lines = server.log[start:].splitlines()
    usage = json.loads(reply.body)["usage"]
    tokens = f"prompt={usage['prompt_tokens']} cached=0 generated={usage['completion_tokens']}"
    expected = [
        rf"POST {CHAT} 200 \S+ {tokens} first_token=\S+ finish=end",
        rf"POST {CHAT} 400 \S+",
        r"GET /%C2%9B2J%FF 404 \S+",
        r"GET /a{99}\.\.\. 404 \S+",
        r"- - 400 \S+",
    ]
    for line, pattern in zip(lines, expected, strict=True):
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ " + pattern, line)


def test_it_outlives_the_reader_of_its_log(serve):
    with serve(stderr=subprocess.PIPE) as server:
        server.process.stderr.close()
        assert_answered(server.request("POST", CHAT, question()))


# Signals


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_the_requests_under_way_finish(serve, number):
    with (
        serve(preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as server,
        Wire(server, head("GET", "/health")) as idle,
        under_way(server, question()) as busy,
    ):
        assert idle.response().status == 200
        server.process.send_signal(number)
        wait_for(lambda: "Finishing" in server.log)
        assert idle.is_closed()
        assert not is_listening(server)
        busy.send(question())
        response = busy.response()
        assert_answered(response)
        assert response.headers["Connection"] == "close"
        assert server.process.wait(PATIENCE) == 0


@pytest.mark.parametrize(("timeout", "signals"), [(0.1, 1), (1000, 2)])
def test_a_timeout_or_a_second_signal_cuts_them_off(serve, timeout, signals):
    request = post(CHAT, question("[endless]", stream=True))
    with serve("--drain-timeout", timeout) as server, Wire(server, request) as wire:
        response = wire.begin()
        for _ in range(signals):
            server.process.terminate()
            wait_for(lambda: "Finishing" in server.log)
        assert server.process.wait(PATIENCE) == 1
        with pytest.raises(http.client.IncompleteRead):
            response.read()
