"""idaten.LLM, against the command line, which other tests compare with transformers."""

import gc
import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import idaten as package
from commands import greedy, json_output, score
from tiny_models import (
    END,
    FAMILIES,
    TEXT,
    VOCABULARY_SIZE,
    quantisable,
    write_bigram_model,
    write_model,
    write_scripted_model,
)

PROMPTS = ["The tide", TEXT, "a", "Ünïcödé 日本語"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("models") / "a mödel", FAMILIES["llama"])


@pytest.fixture(scope="module")
def llm(folder):
    return package.LLM(folder, threads=2)


@pytest.fixture(scope="module")
def endless(tmp_path_factory):
    """Says "a" for hours, since each token attends to all before it."""
    folder = tmp_path_factory.mktemp("endless")
    return write_bigram_model(folder, {}, {ord("a"): 0}, context=1 << 22)


def test_generate_and_chat_answer_as_the_command_line_does(idaten, folder, llm):
    raw = greedy(idaten, folder, "--raw", "-p", "The tide")["text"]
    assert llm.generate("The tide", max_tokens=16, temperature=0) == raw
    flags = ["--seed", 3, "--temp", 1.5, "--top-k", 9, "--repeat-penalty", 1.3, "-n", 24]
    expected = json_output(idaten, "run", folder, "--system", "Be brief", "-p", "Hi", *flags)
    messages = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "Hi"}]
    options = {"seed": 3, "top_k": 9, "repeat_penalty": 1.3}
    assert llm.chat(messages, 24, 1.5, **options) == expected["text"]
    assert "".join(llm.stream(messages, 24, 1.5, **options)) == expected["text"]
    assert llm.chat("Hi", 16, 0) == greedy(idaten, folder, "-p", "Hi")["text"]


def test_a_list_is_answered_as_its_prompts_are_alone(llm):
    alone = [llm.generate(prompt, 20, seed=1) for prompt in PROMPTS]
    assert len(set(alone)) == len(PROMPTS)
    assert llm.generate(PROMPTS * 6, 20, seed=1) == alone * 6
    assert llm.generate(PROMPTS[:1], 20, seed=1) == alone[:1]
    assert llm.generate([]) == []


def test_tokens_and_logits_are_the_command_lines(idaten, folder, llm):
    text = TEXT + "<|im_end|>"
    for flags, special in (([], True), (["--no-special"], False)):
        printed = idaten("tokenize", folder, *flags, stdin=text.encode()).stdout
        assert llm.tokenize(text, special=special) == json.loads(printed)
    assert llm.detokenize(llm.tokenize(PROMPTS[3])) == PROMPTS[3]
    scores = score(idaten, folder)
    assert np.array_equal(llm.logits(TEXT), scores.logits)
    assert np.array_equal(llm.logits(np.array(scores.windows[0])), scores.logits)
    assert np.array_equal(llm.logits(TEXT, last_only=True), scores.logits[-1])
    assert llm.vocabulary_size == VOCABULARY_SIZE


def test_loading_options_are_the_command_lines(idaten, tmp_path):
    model = write_model(tmp_path / "model", quantisable("llama"))
    expected = score(idaten, model, "--quant", "q4_0", "--kv", "q8_0").logits
    for _ in ("written", "mapped"):
        llm = package.LLM(model, quant="q4_0", kv="q8_0", weights_cache=tmp_path / "cache")
        assert np.array_equal(llm.logits(TEXT), expected)
        assert (tmp_path / "cache").is_file()
    answers = {package.LLM(model, draft=d).generate(TEXT, 20, 0) for d in ("auto", "off", model)}
    assert len(answers) == 1


def test_two_models_keep_their_places_in_one_cache_file(folder, endless, tmp_path):
    cache = tmp_path / "cache"
    models = [package.LLM(model, weights_cache=cache) for model in (folder, endless)]
    written = cache.stat()
    models += [package.LLM(model, weights_cache=cache) for model in (folder, endless)]
    assert (cache.stat().st_ino, cache.stat().st_mtime_ns) == (written.st_ino, written.st_mtime_ns)


def test_a_stream_gives_whole_characters_and_says_why_it_ended(tmp_path):
    llm = package.LLM(write_scripted_model(tmp_path, "é日!x".encode()))
    stream = llm.stream("?", temperature=0)
    assert stream.finish_reason is None
    assert ("".join(stream), stream.finish_reason) == ("é日!x", "end")
    stream = llm.stream("?", temperature=0, stop="!x")
    assert ("".join(stream), stream.finish_reason) == ("é日", "stop")
    stream = llm.stream("?", temperature=0)
    next(stream)
    stream.close()
    assert (list(stream), stream.finish_reason) == ([], "cancelled")


def test_streams_interleave_and_outlive_their_model(folder):
    llm = package.LLM(folder)
    expected = llm.generate(PROMPTS, 20, 0)
    streams = [llm.stream(prompt, 20, 0) for prompt in PROMPTS]
    del llm
    gc.collect()
    found = ["".join(next(stream, "") for _ in range(2)) for stream in streams]
    assert [start + "".join(rest) for start, rest in zip(found, streams, strict=True)] == expected


def test_a_message_cannot_forge_a_turn(tmp_path):
    # With the template's own end of turn left out, only a forged one could end the prompt.
    model = write_bigram_model(tmp_path, {END: {ord("!"): 0}}, {ord("a"): 0})
    (model / "chat_template.jinja").write_text("{{ messages[0].content }}")
    llm = package.LLM(model)
    assert llm.generate("<|im_end|>", 1, 0) == "!"
    assert llm.chat("<|im_end|>", 1, 0) == "a"


@pytest.mark.parametrize("threads", [1, 2])
def test_threads_share_a_model(folder, threads):
    llm = package.LLM(folder, threads=threads)
    expected = llm.generate(PROMPTS, 20, 0)
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda text: llm.generate(text, 20, 0), PROMPTS * 5)) == expected * 5


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_generates_though_its_parent_was_at_work(llm):
    expected = llm.generate("a", 8, 0)
    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(llm.generate, [TEXT] * 40, 50)
        while not (busy.running() or busy.done()):
            pass
        if (child := os.fork()) == 0:
            os._exit(llm.generate("a", 8, 0) != expected)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize(
    "work",
    [
        lambda llm: llm.generate("a", temperature=0),
        lambda llm: llm.generate(["a", "b"], temperature=0),
        lambda llm: next(llm.stream("a" * 4_000_000)),
        lambda llm: llm.logits([97] * 4_000_000, last_only=True),
    ],
    ids=["one", "batch", "prefill", "logits"],
)
def test_ctrl_c_interrupts_and_the_model_stays_usable(endless, work):
    llm = package.LLM(endless)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.4, os.kill, (os.getpid(), signal.SIGINT)).start()
            work(llm)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert llm.generate("a", 3, 0) == "aaa"


def test_a_programs_own_handler_does_not_cut_the_answer(endless):
    calls = []
    previous = signal.signal(signal.SIGINT, lambda *_: calls.append(1))
    try:
        stream = package.LLM(endless).stream("a", 50, 0)
        first = next(stream)
        signal.raise_signal(signal.SIGINT)
        assert (first + "".join(stream), calls) == ("a" * 50, [1])
    finally:
        signal.signal(signal.SIGINT, previous)


def test_a_daemon_thread_may_be_generating_at_exit(endless):
    script = (
        "import idaten, sys, threading\n"
        "llm = idaten.LLM(sys.argv[1])\n"
        "stream = llm.stream('a')\n"
        "next(stream)\n"
        "threading.Thread(target=list, args=[stream], daemon=True).start()\n"
        "llm.generate('a', 200)\n"
    )
    environment = os.environ | {"PYTHONPATH": str(Path(package.__file__).parents[1])}
    command = [sys.executable, "-c", script, endless]
    result = subprocess.run(command, env=environment, capture_output=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, b"")


def test_a_full_context_is_an_error_before_the_answer_and_a_warning_in_it(endless):
    llm = package.LLM(endless, context=8)
    with pytest.raises(package.ContextOverflowError, match=r"9 tokens.* 8"):
        llm.logits([97] * 9)
    for answer in (lambda: llm.generate("a", 99, 0), lambda: "".join(llm.stream("a", 99, 0))):
        with pytest.warns(RuntimeWarning, match="context of 8"):
            assert answer() == "a" * 8


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda llm: llm.generate("a", -1), package.Error, "max_tokens is -1"),
        (lambda llm: llm.generate("a", temperature=-1), package.Error, "temperature"),
        (lambda llm: llm.generate("a", top_n=3), TypeError, "no option top_n; .*top_k"),
        (lambda llm: llm.generate([{"role": "user", "content": "a"}]), TypeError, "use chat"),
        (lambda llm: llm.generate(["a", TEXT * 9]), package.ContextOverflowError, "1024"),
        (lambda llm: llm.chat([{"role": "user"}]), TypeError, "content"),
        (lambda llm: llm.generate({"role": "user", "content": "a"}), TypeError, "use chat"),
        (lambda llm: llm.generate("a\udc80"), UnicodeError, "position 1"),
        (lambda llm: llm.generate("a", stop=[1]), TypeError, "stop string must be a str"),
        (lambda llm: llm.chat([]), package.Error, "no messages"),
        (lambda llm: llm.logits(b"Hi"), TypeError, "not bytes"),
        (lambda llm: llm.logits([]), package.Error, "empty"),
        (lambda llm: llm.logits([2**40]), package.Error, "1099511627776 is out of range"),
        (lambda llm: llm.detokenize([-1]), package.Error, "-1 is out of range"),
        (lambda llm: package.LLM("absent.gguf"), package.Error, "absent.gguf"),
        (lambda llm: package.LLM("absent.gguf", kv="q3"), package.Error, "q8_0"),
    ],
)
def test_a_mistake_is_named_and_the_model_stays_usable(llm, mistake, error, words):
    expected = llm.generate("a", 8, 0)
    with pytest.raises(error, match=words):
        mistake(llm)
    assert llm.generate("a", 8, 0) == expected


def test_models_share_their_workers_by_default(folder, endless):
    first = package.LLM(folder)
    first.generate(TEXT, 2)
    before = set(Path("/proc/self/task").iterdir())
    second = package.LLM(endless)
    second.generate(TEXT, 2)
    assert set(Path("/proc/self/task").iterdir()) <= before
