"""Input past a limit is refused within a cap on memory, and input of any size below one works.

`python -m bench.limits` times the same jobs.
"""

import re

import pytest

from bench.limits.growth import GROWTH
from bench.limits.jobs import run_job
from bench.limits.oversized import MEMORY_CAP, OVERSIZED


@pytest.fixture(autouse=True)
def needs_a_plain_build(is_sanitized):
    if is_sanitized:
        pytest.skip("a sanitizer needs more memory and time than these jobs are allowed")


@pytest.mark.parametrize("name", OVERSIZED)
def test_input_past_a_limit_is_refused(idaten_path, tmp_path, name):
    make, pattern = OVERSIZED[name]
    error = run_job(idaten_path, make(tmp_path), MEMORY_CAP).error
    assert re.match(r"1 error: .*\n$|4\d\d ", error), error
    assert re.search(pattern, error.replace(str(tmp_path), ""))


@pytest.mark.parametrize("name", GROWTH)
def test_ten_times_the_usual_size_takes_at_most_ten_times_the_memory(idaten_path, tmp_path, name):
    make, usual = GROWTH[name]
    small, large = (run_job(idaten_path, make(tmp_path, size)) for size in (usual, 10 * usual))
    assert (small.error, large.error) == ("", "")
    assert large.peak_bytes <= 10 * small.peak_bytes
