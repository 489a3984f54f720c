"""`idaten serve` as a process: its options, metrics, log and signals."""

import contextlib
import http.client
import json
import re
import signal
import socket
import subprocess

import pytest
from prometheus_client.parser import text_string_to_metric_families

from commands import assert_error
from mock_hub import REPOSITORY, MockHub
from raw_http import (
    CHAT,
    MESSAGES,
    Wire,
    assert_answered,
    assert_refused,
    head,
    post,
    question,
    under_way,
)
from scripted_model import PLAIN
from servers import PATIENCE, serving, wait_for

FRIEND = "https://app.example"


def is_listening(server):
    with contextlib.suppress(ConnectionError), Wire(server):
        return True
    return False


def has_ipv6():
    with contextlib.suppress(OSError), socket.create_server(("::1", 0), family=socket.AF_INET6):
        return True
    return False


@pytest.fixture(scope="module")
def server(serve_scripted):
    with serve_scripted("--max-body", 1) as running:
        yield running


# The command


def test_by_default_it_listens_on_loopback_under_the_file_name(server):
    assert server.address[0] == "127.0.0.1"
    assert json.loads(server.request("GET", "/v1/models").body)["data"][0]["id"] == "scripted"


def test_options_give_the_name_and_the_defaults(serve_scripted, scripted_file):
    with serve_scripted(
        "--name", "my model", "--stop", " Good", "--kv", "f16", "--draft", scripted_file
    ) as server:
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
def test_bad_options_are_refused(idaten, scripted_file, options, env, pattern):
    result = idaten(
        "serve", scripted_file, "--port", 0, *options, env=env, check=False, timeout=PATIENCE
    )
    assert_error(result, pattern)


@pytest.mark.skipif(not has_ipv6(), reason="this machine has no IPv6 loopback")
def test_ipv6(serve_scripted):
    with serve_scripted("--host", "::1") as server:
        assert server.url.startswith("http://[::1]:")
        assert_answered(server.request("POST", CHAT, question()))


def test_localhost_is_every_loopback_address(serve_scripted):
    with serve_scripted("--host", "LocalHost") as server:
        port = server.address[1]
        for host in ["127.0.0.1"] + ["[::1]"] * has_ipv6():
            server.url = f"http://{host}:{port}"
            assert server.is_ready()


@pytest.fixture
def loading(idaten_path, scripted_file, tmp_path):
    """A server whose download has stalled."""
    with contextlib.closing(MockHub({"m.gguf": scripted_file.read_bytes()})) as hub:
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


# Metrics and the log


def test_metrics_count_what_was_served(serve_scripted):
    with serve_scripted() as server:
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


def test_a_request_is_one_line_of_the_log_without_its_text(serve_scripted):
    with serve_scripted() as server:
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


def test_it_outlives_the_reader_of_its_log(serve_scripted):
    with serve_scripted(stderr=subprocess.PIPE) as server:
        server.process.stderr.close()
        assert_answered(server.request("POST", CHAT, question()))


# Signals


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_the_requests_under_way_finish(serve_scripted, number):
    with (
        serve_scripted(preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as server,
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
def test_a_timeout_or_a_second_signal_cuts_them_off(serve_scripted, timeout, signals):
    request = post(CHAT, question("[endless]", stream=True))
    with serve_scripted("--drain-timeout", timeout) as server, Wire(server, request) as wire:
        response = wire.begin()
        for _ in range(signals):
            server.process.terminate()
            wait_for(lambda: "Finishing" in server.log)
        assert server.process.wait(PATIENCE) == 1
        with pytest.raises(http.client.IncompleteRead):
            response.read()
