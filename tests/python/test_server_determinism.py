"""A served reply does not depend on what else the server does, or has done."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import server_traffic as traffic
from server_traffic import CHAT, COMPLETIONS, Request, ask, substance
from servers import serving, wait_for
from tiny_models import TEXT


def numbered(number):
    """No two share a page. Each grows from 5 pages to 11."""
    messages = [{"role": "user", "content": f"{number}: {TEXT}"}]
    sampling = {"temperature": number % 2, "seed": number, "max_tokens": 400, "ignore_eos": True}
    return Request(CHAT, {"messages": messages, "logprobs": True, "top_logprobs": 2, **sampling})


REQUESTS = [numbered(number) for number in range(17)]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return traffic.write_random_model(tmp_path_factory.mktemp("tiny"), context=16384)


@pytest.fixture(scope="module")
def alone(idaten_path, model):
    with serving(idaten_path, model, "-t", 1) as server:
        replies = [ask(server, request)[0] for request in REQUESTS]
    assert all(len(reply["choices"][0]["logprobs"]["content"]) == 400 for reply in replies)
    return [substance(reply) for reply in replies]


def ask_together(server):
    with ThreadPoolExecutor(len(REQUESTS)) as clients:
        return list(clients.map(lambda request: substance(ask(server, request)), REQUESTS))


def test_a_reply_is_the_same_among_16_others(idaten_path, model, alone):
    with serving(idaten_path, model, "-t", 2, "--draft", "off") as server:
        assert ask_together(server) == alone
        metrics = server.metrics()
    assert metrics["idaten_preemptions_total"] == 0
    assert metrics["idaten_passes_total"] < metrics["idaten_generated_tokens_total"] / 2


def test_a_reply_is_the_same_after_preemption(idaten_path, model, alone):
    with serving(idaten_path, model, "-t", 1, "--kv-tokens", 1536) as server:
        assert ask_together(server) == alone
        assert server.metrics()["idaten_preemptions_total"] > 0


@pytest.mark.parametrize("shared", [100, None], ids=["in part", "wholly"])
def test_a_reply_is_the_same_from_a_cached_prefix(idaten_path, model, alone, shared):
    request = REQUESTS[1]
    earlier = [{"role": "user", "content": request.body["messages"][0]["content"][:shared]}]
    with serving(idaten_path, model, "-t", 1) as server:
        ask(server, request.changed(messages=earlier, seed=99))
        (reply,) = ask(server, request)
    assert reply["usage"]["prompt_tokens_details"]["cached_tokens"] > 64
    assert substance(reply) == alone[1]


def test_a_client_that_leaves_in_a_prefill_stops_it_and_keeps_the_prefix(idaten_path, model):
    request = Request(COMPLETIONS, {"prompt": "9" * 16000, "max_tokens": 1, "stream": True})
    with serving(idaten_path, model, "-t", 1, "--prefill-chunk", 4) as server:
        with traffic.connect(server) as link:
            link.sendall(request.message(server))
            wait_for(lambda: server.metrics()["idaten_passes_total"] >= 32)
        traffic.wait_until_idle(server)
        assert server.metrics()["idaten_generated_tokens_total"] == 0
        (reply,) = ask(server, request.changed(prompt="9" * 200, stream=False))
    assert reply["usage"]["prompt_tokens_details"]["cached_tokens"] >= 128
