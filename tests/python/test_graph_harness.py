"""The graph benchmark refuses wrong outputs, and judges each target by the right ratio."""

import sys
from dataclasses import asdict

import numpy as np
import pytest

import small_graphs as graphs
from bench.engines import BenchError, run
from bench.graphs.agreement import Precision, disagreement
from bench.graphs.measure import Row, measure_row
from bench.graphs.own_files import own_subjects
from bench.graphs.report import markdown_tables, report_failures
from bench.graphs.subjects import Subject, beside, read_beside
from bench.graphs.worker import Timing


@pytest.fixture
def classifier(tmp_path, build_dir, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(build_dir / "python"))
    path = graphs.saved(graphs.classifier(), tmp_path)
    np.savez(beside(path, "inputs"), image=graphs.random_floats(1, 3, 8, 8))
    return path


def test_a_users_file_is_timed(classifier):
    options = ["--engines", "idaten", "onnxruntime", "-t", 1, "--rounds", 1, "--seconds", 0]
    output = run([sys.executable, "-m", "bench.graphs", "--files", classifier, *options]).stdout
    _, name, _, ours, theirs, ratio, *_ = output.decode().splitlines()[4].split("|")
    assert name.strip() == classifier.stem
    assert float(ratio.strip(" x")) == pytest.approx(
        float(theirs) / float(ours), rel=0.02, abs=0.01
    )


def test_wrong_outputs_get_no_figure_and_fail_the_run(classifier, tmp_path):
    (subject,) = own_subjects([classifier], tmp_path)
    path = subject.files[".onnx"]
    moved = {name: 1.001 * value for name, value in read_beside(path, "expected").items()}
    np.savez(beside(path, "expected"), **moved)
    row = measure_row(subject, ["idaten"], threads=1, rounds=1, seconds=0)
    assert not row.timings and "outputs are wrong" in row.failures["idaten"]
    with pytest.raises(BenchError, match="Idaten fails"):
        report_failures([row])


@pytest.mark.parametrize("precision", Precision)
def test_every_precision_refuses_what_is_plainly_wrong(precision):
    # As in a classifier, most of the output does not depend on the input.
    right, other, stale = (1000 + 10 * graphs.random_floats(50, seed=seed) for seed in range(3))

    def passes(outputs):
        return disagreement(precision, outputs, {"y": right}, lambda: {"y": other}) <= 1

    assert passes({"y": right + 0.01})
    for wrong in (stale, right * np.nan, right[1:], right.astype(np.float64)):
        assert not passes({"y": wrong})
    assert not passes({})


def test_each_peer_is_compared_on_its_own_file():
    row = Row(Subject("resnet50_int8", {}, Precision.QUANTISED), 1)
    seconds = {"idaten": 4, "idaten-tflite": 5, "onnxruntime-exact": 6, "xnnpack": 7}
    for engine, each in seconds.items():
        row.record(engine, asdict(Timing(each, 0, 0, 0)))
    table = markdown_tables([row], list(seconds), with_targets=True)
    assert "| 1.40x |" in table
    assert "2.00x xnnpack: **missed**, 1.40x; 1.30x onnxruntime-exact: met, 1.50x" in table
