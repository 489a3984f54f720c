"""For one ISA, the logits have the same bits however the work is cut up."""

import numpy as np
import pytest

from bench.random_model import TYPE_MIXES, Shape
from bench.random_model import write_model as write_gguf
from commands import greedy, json_output, quantize, relative_error, score
from tiny_models import FAMILIES, TEXT, quantisable, write_model

# (threads, prefill chunk). A chunk of 1 takes the one-row kernels, as decoding does.
SCHEDULES = [(2, 512), (3, 1), (1, 2), (2, 7), (5, 64), (4, 129)]
# Wide enough for every matmul to be shared among the threads.
WIDE = Shape(2, 512, 1568, heads=8, kv_heads=2, head_size=64, vocabulary=1001)


@pytest.fixture(scope="module", params=[*FAMILIES, "q8_0", "f16", "wide q4_0"])
def model(request, idaten, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    if request.param in FAMILIES:
        return write_model(folder, FAMILIES[request.param])
    if request.param == "wide q4_0":
        return write_gguf(folder / "model.gguf", WIDE, TYPE_MIXES["q4_0"])
    source = write_model(folder / "source", quantisable("llama", hidden=96))
    return quantize(idaten, source, folder / "model.gguf", request.param)


@pytest.fixture(scope="module")
def isas(idaten, is_sanitized):
    supported = json_output(idaten, "cpu")["supported_isas"]
    assert "scalar" in supported
    # A sanitized program is slow to start, and the C++ tests take it through every tier.
    return [{"IDATEN_ISA": isa} for isa in (supported[-1:] if is_sanitized else supported)]


def test_logits_ignore_threads_and_chunks(idaten, model, isas):
    for env in isas:
        expected = score(idaten, model, "-t", 1, env=env).logits.view(np.uint32)
        for threads, chunk in SCHEDULES:
            actual = score(idaten, model, "-t", threads, "--prefill-chunk", chunk, env=env).logits
            differing = np.flatnonzero((actual.view(np.uint32) != expected).any(axis=1))
            assert differing.size == 0, f"{env}, {threads} threads, chunks of {chunk}"


def test_answers_ignore_threads_and_chunks(idaten, model, isas):
    def answer(env, threads, chunk):
        options = ["-t", threads, "--prefill-chunk", chunk]
        result = greedy(idaten, model, "--raw", "-p", TEXT[:90], *options, env=env)
        return result["tokens"], result["logprobs"]

    for env in isas:
        assert answer(env, 1, 512) == answer(env, 3, 5), env


def test_logits_ignore_the_text_that_follows(idaten, model):
    whole = score(idaten, model)
    # Both are past LongRoPE's original context, before which all positions turn differently.
    start = score(idaten, model, text=TEXT[: TEXT.rindex(". ")])
    count = len(start.logits)
    assert start.windows[0] == whole.windows[0][:count]
    np.testing.assert_array_equal(start.logits, whole.logits[:count])


def test_isas_differ_only_by_rounding(idaten, model, isas):
    # With quantised weights, a last bit can tip the rounding of an 8-bit activation.
    tolerance = 0.1 if model.is_file() else 5e-3
    expected = score(idaten, model, env={"IDATEN_ISA": "scalar"}).logits
    for env in isas:
        assert relative_error(score(idaten, model, env=env).logits, expected) < tolerance, env
