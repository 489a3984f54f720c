"""Replicas of the server behind the example configuration for HAProxy."""

import contextlib
import itertools
import json
import shutil
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from chats import say
from commands import require
from servers import PATIENCE, Server, wait_for

CONFIGURATION = Path(__file__).parents[2] / "examples/deployment/haproxy.cfg"
HAPROXY = shutil.which("haproxy") or shutil.which("haproxy", path="/usr/sbin")
SYSTEM = "Answer as a lighthouse keeper would."


@contextlib.contextmanager
def proxy_for(ports, folder):
    require(HAPROXY, "HAProxy is missing; run scripts/install-packages.sh proxy")
    with socket.create_server(("127.0.0.1", 0)) as listener, (folder / "log").open("wb") as log:
        text = CONFIGURATION.read_text().replace("127.0.0.1:8000", f"fd@{listener.fileno()}")
        for usual, port in enumerate(ports, 8081):
            text = text.replace(f":{usual}\n", f":{port}\n")
        (folder / "haproxy.cfg").write_text(text)
        command = [HAPROXY, "-db", "-f", folder / "haproxy.cfg"]
        with subprocess.Popen(command, pass_fds=[listener.fileno()], stderr=log, env={}) as process:
            try:
                url = f"http://127.0.0.1:{listener.getsockname()[1]}"
                proxy = Server(url, process, folder / "log")
                wait_for(proxy.is_ready)
                yield proxy
            finally:
                process.kill()


@pytest.fixture
def deployment(serve_scripted, tmp_path):
    with (
        serve_scripted() as first,
        serve_scripted() as second,
        proxy_for([first.address[1], second.address[1]], tmp_path) as proxy,
    ):
        yield proxy, [first, second]


def parts(turns, kind):
    return [
        turn | {"content": [{"type": kind, "text": turn["content"]}]}
        if turn["role"] == "user"
        else turn
        for turn in turns
    ]


def briefed(turns):
    return [say("system", SYSTEM), *turns]


REQUESTS = {
    "chat": lambda turns: ("chat/completions", {"messages": turns}),
    "chat with a system": lambda turns: ("chat/completions", {"messages": briefed(turns)}),
    "chat in parts": lambda turns: (
        "chat/completions",
        {"messages": briefed(parts(turns, "text"))},
    ),
    "chat with a greeting": lambda turns: (
        "chat/completions",
        {"messages": briefed([say("assistant", "Hello."), *turns])},
    ),
    "anthropic": lambda turns: (
        "messages",
        {"system": SYSTEM, "messages": parts(turns, "text"), "max_tokens": 99},
    ),
    "responses": lambda turns: (
        "responses",
        {"input": turns if turns[1:] else turns[0]["content"]},
    ),
    "responses in parts": lambda turns: ("responses", {"input": parts(turns, "input_text")}),
    "responses with a system": lambda turns: ("responses", {"input": briefed(turns)}),
    "responses with both": lambda turns: (
        "responses",
        {"input": briefed(parts(turns, "input_text"))},
    ),
}


def replica_that_answers(deployment, route, request, headers=None):
    proxy, replicas = deployment

    def prompt_tokens():
        return [replica.metrics()["idaten_prompt_tokens_total"] for replica in replicas]

    before = prompt_tokens()
    response = proxy.request("POST", f"/v1/{route}", json.dumps(request), headers)
    assert response.status == 200, response.body
    [index] = [i for i, count in enumerate(prompt_tokens()) if count != before[i]]
    return index


def test_conversations_are_spread_and_each_stays_on_one_replica(deployment):
    for dialect, make in REQUESTS.items():
        used = set()
        for number in range(4):
            turns = [
                say("user", f"Question {number} of {dialect}. " + "Why? " * 5000 * (number % 2))
            ]
            replicas = set()
            for turn in range(3):
                replicas.add(replica_that_answers(deployment, *make(turns)))
                turns += [say("assistant", f"Answer {turn}"), say("user", "And then?")]
            assert len(replicas) == 1, dialect
            used |= replicas
        assert used == {0, 1}, dialect


def test_a_header_names_a_conversation_whose_beginning_changes(deployment):
    def replica(number):
        request = {"messages": [say("user", f"Summary {number}")]}
        return replica_that_answers(
            deployment, "chat/completions", request, {"X-Conversation-Id": "a"}
        )

    assert len({replica(number) for number in range(4)}) == 1


@pytest.mark.parametrize("status", [None, 503])
def test_a_large_request_that_a_replica_drops_goes_to_another(serve_scripted, tmp_path, status):
    dropped = []

    class Dropper(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()

        def do_POST(self):
            dropped.append(self.rfile.read(int(self.headers["Content-Length"])))
            if status:
                self.send_error(status)

    with ThreadingHTTPServer(("127.0.0.1", 0), Dropper) as stub, serve_scripted() as replica:
        threading.Thread(target=stub.serve_forever, args=[0.01], daemon=True).start()
        with proxy_for([stub.server_port, replica.address[1]], tmp_path) as proxy:
            for number in range(4):
                request = {"messages": [say("user", f"{number}")], "user": "a" * 2_000_000}
                response = proxy.request("POST", "/v1/chat/completions", json.dumps(request))
                assert response.status == 200
        stub.shutdown()
    assert dropped


def test_stopping_a_replica_under_load_loses_no_request(deployment):
    proxy, replicas = deployment
    done = threading.Event()

    def client(number):
        answers = []
        for turn in itertools.takewhile(lambda _: not done.is_set(), range(2000)):
            request = {"messages": [say("user", f"{number} {turn % 5}")], "stream": number % 2 == 0}
            response = proxy.request("POST", "/v1/chat/completions", json.dumps(request))
            answers.append((response.status, b'"finish_reason":"stop"' in response.body))
        return answers

    def answered(replica):
        return replica.log.count("POST /v1/chat/completions 200")

    with ThreadPoolExecutor(8) as pool:
        clients = [pool.submit(client, number) for number in range(8)]
        try:
            wait_for(lambda: min(map(answered, replicas)) >= 40)
            replicas[0].process.terminate()
            assert replicas[0].process.wait(PATIENCE) == 0
            then = answered(replicas[1])
            wait_for(lambda: answered(replicas[1]) >= then + 80)
        finally:
            done.set()
        answers = [answer for client in clients for answer in client.result()]
    assert set(answers) == {(200, True)}
    # None was answered twice either.
    wait_for(lambda: sum(map(answered, replicas)) == len(answers))
    wait_for(lambda: "Server replicas/a is DOWN" in proxy.log)
