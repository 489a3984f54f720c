"""The commands that many tests run, each taking the `idaten` fixture first."""

import json
import os
import re
import resource
import signal
import tempfile
from dataclasses import dataclass

import numpy as np
import pytest

from tiny_models import TEXT


@dataclass(frozen=True)
class Scores:
    report: dict  # What `perplexity --json` prints.
    logits: np.ndarray  # [positions of all windows, vocabulary]

    @property
    def windows(self):
        return self.report["windows"]


def require(is_there, reason):
    """For an optional program, which CI installs."""
    if not is_there:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def full_disk(size, kills=False):
    """For preexec_fn. A write past this size of a file fails, or kills the process."""

    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if kills else signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    return limit


def json_output(idaten, *args, **options):
    return json.loads(idaten(*args, "--json", **options).stdout)


def greedy(idaten, model, *args, count=16, **options):
    return json_output(idaten, "run", model, "--temp", 0, "-n", count, *args, **options)


def score(idaten, model, *args, text=TEXT, env=None):
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/logits.f32"
        command = ["perplexity", model, "--save-logits", path, *args]
        report = json_output(idaten, *command, stdin=text.encode(), env=env)
        logits = np.fromfile(path, "<f4").reshape(sum(map(len, report["windows"])), -1)
    assert np.isfinite(logits).all()
    return Scores(report, logits)


def quantize(idaten, model, output, type_name):
    idaten("quantize", model, output, "--type", type_name)
    return output


def relative_error(actual, expected):
    """The worst position's error. A softmax ignores each row's mean, so that is taken out."""
    assert actual.shape == expected.shape
    return float(((actual - expected).std(axis=-1) / expected.std(axis=-1)).max())


def usual_error(actual, expected):
    """Relative, at the median position. At the worst, a rounding may have chosen another expert."""
    return np.median((actual - expected).std(axis=-1) / expected.std(axis=-1))


def assert_error(result, *patterns):
    message = result.stderr.decode()
    assert result.returncode > 0, message  # A signal gives a negative code.
    assert re.fullmatch(r"error: .+\n", message)
    assert result.stdout == b""
    # pytest names its folders after the test, which would satisfy many a pattern.
    message = re.sub(r"/\S*/test_[^/:]*", "", message)
    for pattern in patterns:
        assert re.search(pattern, message, re.IGNORECASE)
