"""What `idaten run` and the Python package show of a model's reasoning."""

from itertools import pairwise

import pytest

from chat_folders import give_template
from commands import assert_error, json_output
from scripted_model import CONCLUSION, THOUGHT, UNREASONED
from templates import OWN
from tiny_models import END, write_bigram_model


def test_run_keeps_reasoning_out_of_standard_output(idaten, scripted_file):
    result = idaten("run", scripted_file, "-p", "[think]")
    assert result.stdout.decode() == CONCLUSION + "\n"
    assert result.stderr.decode().startswith(f"[reasoning] {THOUGHT}\n\n")
    answer = json_output(idaten, "run", scripted_file, "-p", "[think]")
    assert (answer["reasoning"], answer["text"]) == (THOUGHT, CONCLUSION)


def test_run_takes_an_effort(idaten, scripted_file):
    command = ["run", scripted_file, "-p", "[think]", "--reasoning-effort"]
    answer = json_output(idaten, *command, "none")
    assert (answer["reasoning"], answer["text"]) == ("", UNREASONED.text)
    assert_error(idaten(*command, "hard", check=False), '"hard"', "medium")


def test_run_shows_none_of_harmonys_markup(idaten, tmp_path):
    def write(successors, first):
        folder = write_bigram_model(tmp_path, successors, {first: 0})
        return give_template(folder, OWN["Harmony"], ["analysis"])

    ids = write({}, END)
    reply = [
        ids[token] for token in ("<|channel|>", "analysis", "<|message|>", "H", "<|end|>", "A")
    ]
    write({last: {token: 0} for last, token in pairwise([*reply, END])}, reply[0])
    answer = json_output(idaten, "run", tmp_path, "-p", "?")
    assert (answer["reasoning"], answer["text"]) == ("H", "A")


def test_python_gives_reasoning_apart_from_the_answer(scripted_file):
    import idaten

    llm = idaten.LLM(scripted_file, threads=1)
    assert llm.chat("[think]") == CONCLUSION
    assert llm.chat("[think]", reasoning_effort="none") == UNREASONED.text
    stream = llm.stream([{"role": "user", "content": "[think]"}])
    assert ("".join(stream), stream.reasoning) == (CONCLUSION, THOUGHT)
    with pytest.raises(TypeError, match="reasoning_effort"):
        llm.generate("A text", reasoning_effort="low")
