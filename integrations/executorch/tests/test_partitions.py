"""What is delegated, what stays with ExecuTorch, and what the report says of it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import executorch_idaten
import pytest
import torch
from delegation import Delegated, Function, load, random
from executorch.exir import to_edge
from executorch.extension.pybindings import portable_lib
from executorch_idaten import IdatenPartitioner
from torch import nn


def around_unsupported(x, first, second):
    y = first(x)
    return second(y.expm1() + y).reshape(x.shape[0], 2, -1)


def test_an_unsupported_operator_parts_two_partitions(tmp_path):
    inputs = (random(4, 32),)
    module = Function(around_unsupported, nn.Linear(32, 32), nn.Linear(32, 8))
    delegated = Delegated(module, inputs, report=tmp_path / "report.txt")
    assert (delegated.partitions, delegated.host_operators) == (2, {"aten::expm1"})
    delegated.assert_matches_torch(inputs)
    assert "in 2 partitions" in delegated.report
    assert re.search(r"aten\.expm1.*no such operator", delegated.report)
    assert (tmp_path / "report.txt").read_text() == delegated.report


def test_partitions_share_dynamic_extents():
    def function(x, first, second):
        y = first(x.reshape(x.shape[0] * 2, -1))
        return second(y.expm1()).reshape(x.shape[0], -1)

    module = Function(function, nn.Linear(16, 32), nn.Linear(32, 8))
    delegated = Delegated(module, (random(4, 32),), [({0: torch.export.Dim("rows", max=9)},)])
    assert delegated.partitions == 2
    for rows in (4, 9, 2):
        delegated.assert_matches_torch((random(rows, 32),))


@pytest.mark.parametrize(("options", "partitions"), [({}, 0), ({"least_work": 0}, 2)])
def test_fragments_too_small_to_pay_stay_with_the_host(options, partitions):
    inputs = (random(8),)
    delegated = Delegated(Function(lambda x: (x * 2).expm1() + 1), inputs, **options)
    assert delegated.partitions == partitions
    assert ("too small to pay" in delegated.report) == (partitions == 0)
    delegated.assert_matches_torch(inputs)


def test_an_unsupported_form_of_an_operator_says_why():
    inputs = (random(1, 2, 8, 8),)
    delegated = Delegated(nn.AvgPool2d(2, divisor_override=3), inputs)
    assert "a divisor of its own" in delegated.report
    delegated.assert_matches_torch(inputs)


def test_branches_stay_with_the_host():
    def function(x, first, second):
        y = first(x)
        return torch.cond(x.sum() > 0, lambda y: second(y), lambda y: y * 2, (y,))

    module = Function(function, nn.Linear(8, 8), nn.Linear(8, 8))
    delegated = Delegated(module, (random(2, 8),), least_work=0)
    assert delegated.partitions == 1
    for sign in (1, -1):
        delegated.assert_matches_torch((sign * random(2, 8),))


def test_a_mutated_buffer_is_no_constant():
    class Accumulator(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(4))

        def forward(self, x):
            return self.total.add_(x) * 2

    delegated = Delegated(Accumulator(), (torch.ones(4),))
    assert delegated.partitions == 1
    before, after = (delegated.method.execute((torch.ones(4),))[0] for _ in range(2))
    assert (after - before).tolist() == [2] * 4


def test_a_program_that_is_decomposed_already():
    module = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True).eval()
    inputs = (random(2, 6, 32),)
    partitioner = IdatenPartitioner()
    program = to_edge(torch.export.export(module, inputs)).to_backend(partitioner).to_executorch()
    assert program.executorch_program.execution_plan[0].operators == [], partitioner.report
    torch.testing.assert_close(load(program.buffer).execute(inputs)[0], module(*inputs))


def test_the_hosts_threads_do_the_work():
    inputs = (random(1, 32, 40, 40),)
    delegated = Delegated(nn.Conv2d(32, 64, 3), inputs)
    results = []
    for threads in (1, 3, 2):
        portable_lib._unsafe_reset_threadpool(threads)
        before = set(Path("/proc/self/task").iterdir())
        method = load(delegated.buffer)
        results += [*method.execute(inputs), *delegated.method.execute(inputs)]
        assert set(Path("/proc/self/task").iterdir()) <= before
    assert all(torch.equal(result, results[0]) for result in results)


def test_the_documented_example_runs(tmp_path):
    """Each part in a process of its own, so the second has only what it imports."""
    page = (Path(__file__).resolve().parents[3] / "docs/plug-ins.md").read_text()
    section = page.split("\n## ExecuTorch\n")[1].split("\n## ")[0]
    env = os.environ | {"PYTHONPATH": str(Path(executorch_idaten.__file__).parents[1])}
    printed = "".join(
        subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=env, text=True)
        for code in re.findall(r"```python\n(.*?)```", section, re.DOTALL)
    )
    assert "in 1 partition" in printed
    assert "torch.Size([1, 16, 62, 62])" in printed
