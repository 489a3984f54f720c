"""`--draft`: guessing ahead changes nothing but the speed."""

import json
import shutil

import pytest

from commands import assert_error, greedy, json_output, quantize
from tiny_models import FAMILIES, TEXT, quantisable, write_bigram_model, write_model


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model"))


@pytest.mark.parametrize("sampling", [["--temp", 0], ["--seed", 5, "--repeat-penalty", 1.1]])
def test_every_kind_of_draft_gives_the_plain_answer(idaten, model, tmp_path, sampling):
    other = write_model(tmp_path, FAMILIES["gpt2"])
    options = ["--raw", "-p", TEXT, "--context", 400, *sampling]
    plain = json_output(idaten, "run", model, *options, "--draft", "off")
    assert plain.pop("timings")["drafted_tokens"] == 0
    for draft in ("auto", model, other):
        answer = json_output(idaten, "run", model, *options, "--draft", draft)
        drafted = answer.pop("timings")["drafted_tokens"]
        assert answer == plain
        assert drafted > 0 or draft == "auto"  # A model is always tried once.


def test_by_default_a_text_that_repeats_is_drafted(idaten, tmp_path):
    cycle = {ord(last): {ord(token): 0} for last, token in zip("abc", "bca", strict=True)}
    model = write_bigram_model(tmp_path, cycle, {ord("a"): 0})
    answer = greedy(idaten, model, "--raw", "-p", "abc" * 9, count=300)
    assert answer["text"] == "abc" * 100
    assert answer["timings"]["accepted_tokens"] > 0


@pytest.mark.parametrize("command", [["run", "-p", "?"], ["chat"]], ids=["run", "chat"])
def test_a_draft_model_with_another_vocabulary_is_refused(idaten, model, tmp_path, command):
    draft = shutil.copytree(model, tmp_path / "swapped")
    tokenizer = json.loads((draft / "tokenizer.json").read_text())
    ids = tokenizer["model"]["vocab"]
    ids["A"], ids["B"] = ids["B"], ids["A"]
    (draft / "tokenizer.json").write_text(json.dumps(tokenizer))
    result = idaten(*command, model, "--draft", draft, check=False)
    assert_error(result, "swapped", "vocabulary", 'token 65 is "B", not "A"')


def test_a_draft_model_gets_the_same_options_unless_it_is_quantised(idaten, tmp_path):
    main, draft = (write_model(tmp_path / name, quantisable("qwen3")) for name in "ab")

    def packed_bytes(name, *options):
        greedy(
            idaten, main, "-p", "?", "--quant", "q4_0", "--weights-cache", tmp_path / name, *options
        )
        return (tmp_path / name).stat().st_size

    alone = packed_bytes("alone")
    assert packed_bytes("both", "--draft", draft) == pytest.approx(2 * alone, rel=0.1)
    stored = quantize(idaten, draft, tmp_path / "draft.gguf", "q8_0")
    assert packed_bytes("stored", "--draft", stored) > 2.3 * alone


def test_a_draft_that_is_no_model_is_refused(idaten, model):
    assert_error(idaten("run", model, "-p", "?", "--draft", "on", check=False), "--draft", "on")


def test_a_draft_model_may_have_a_shorter_context(idaten, model, tmp_path):
    short = write_model(tmp_path, FAMILIES["llama"].changed(max_position_embeddings=12))
    answers = [
        greedy(idaten, model, "--raw", "-p", "?", "--draft", draft, count=40)["tokens"]
        for draft in (short, "off")
    ]
    assert answers[0] == answers[1]
