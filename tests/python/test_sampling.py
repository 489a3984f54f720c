"""The sampling flags, on a model that gives the same known distribution after every token."""

import math
from collections import Counter

import pytest

from commands import json_output
from tiny_models import VOCABULARY_SIZE, write_bigram_model

PROBABILITIES = {"A": 0.5, "B": 0.25, "C": 0.15, "D": 0.1}
LOGITS = {letter: 5 + math.log(p) for letter, p in PROBABILITIES.items()}  # 4.31 3.61 3.10 2.70
NEUTRAL = {
    "temp": 1,
    "top_k": VOCABULARY_SIZE,
    "top_p": 1,
    "min_p": 0,
    "repeat_penalty": 1,
    "presence_penalty": 0,
    "frequency_penalty": 0,
    "seed": 1,
}


@pytest.fixture(scope="module")
def sample(idaten, tmp_path_factory):
    logits = {ord(letter): logit for letter, logit in LOGITS.items()}
    model = write_bigram_model(tmp_path_factory.mktemp("model"), {}, otherwise=logits)

    def run(count, **settings):
        chosen = {name: value for name, value in (NEUTRAL | settings).items() if value is not None}
        flags = [word for name in chosen for word in ("--" + name.replace("_", "-"), chosen[name])]
        return json_output(idaten, "run", model, "--raw", "-p", "?", "-n", count, *flags)

    return run


def only(letters):
    return {letter: PROBABILITIES[letter] for letter in letters}


@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({}, PROBABILITIES),
        ({"temp": 0}, only("A")),
        ({"temp": 0.5}, {letter: p**2 for letter, p in PROBABILITIES.items()}),
        ({"temp": 2}, {letter: p**0.5 for letter, p in PROBABILITIES.items()}),
        ({"top_k": 1}, only("A")),
        ({"top_k": 3}, only("ABC")),
        ({"top_p": 0.01}, only("A")),
        ({"top_p": 0.7}, only("AB")),
        ({"top_p": 0.8}, only("ABC")),
        ({"min_p": 0.25}, only("ABC")),
        ({"min_p": 0.4}, only("AB")),
    ],
    ids=str,
)
def test_tokens_follow_the_distribution(sample, settings, weights):
    draws = 1000
    counts = Counter(sample(draws, **settings)["text"])
    assert set(counts) == set(weights)
    for letter, weight in weights.items():
        p = weight / sum(weights.values())
        assert abs(counts[letter] - draws * p) <= 4 * math.sqrt(draws * p * (1 - p))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"repeat_penalty": 1.5}, "ABCAAAAA"),  # A falls to 2.87, which is still above D.
        ({"presence_penalty": 1}, "ABAAAAAA"),  # A falls to 3.31, which is still above C.
        ({"frequency_penalty": 1}, "ABACDBAC"),
    ],
    ids=str,
)
def test_penalties_lower_tokens_already_used(sample, settings, expected):
    assert sample(len(expected), temp=0, **settings)["text"] == expected


def test_a_seed_fixes_the_answer(sample):
    first, again, other = (sample(64, seed=seed)["text"] for seed in (7, 7, 8))
    assert first == again != other


def test_answers_vary_without_a_seed(sample):
    assert sample(64, seed=None)["text"] != sample(64, seed=None)["text"]


def test_logprobs_are_the_models_own(sample):
    result = sample(32, temp=2, top_k=3, frequency_penalty=0.5)
    expected = [math.log(PROBABILITIES[letter]) for letter in result["text"]]
    assert result["logprobs"] == pytest.approx(expected, abs=1e-5)
