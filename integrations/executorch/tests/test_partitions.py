"""What is delegated, what stays with ExecuTorch, and what the report says of it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import executorch_idaten
import pytest
import torch
from delegation import Delegated, Function, check_whole, load, random
from executorch.exir import to_edge
from executorch.extension.pybindings import portable_lib
from executorch_idaten import IdatenPartitioner
from torch import nn

from bench.graphs.executorch_programs import quantised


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


def around_3d_convolution():
    def function(x, first, convolution, second):
        return second(convolution(first(x)).relu())

    torch.manual_seed(0)
    return Function(function, nn.Linear(16, 16), nn.Conv3d(4, 4, 3), nn.Linear(14, 8))


@pytest.mark.parametrize("dims", [{}, {0: torch.export.Dim("batch", max=4)}])
def test_a_large_node_without_a_kernel_stays_with_the_host(dims):
    inputs = (random(2, 4, 6, 8, 16),)
    delegated = Delegated(around_3d_convolution(), inputs, [(dims,)])
    assert (delegated.partitions, delegated.host_operators) == (2, {"aten::convolution"})
    assert re.search(r"keeps aten\.convolution .*Idaten has no kernel", delegated.report)
    delegated.assert_matches_torch(inputs)


def test_slow_operators_takes_a_node_without_a_kernel():
    inputs = (random(2, 4, 6, 8, 16),)
    delegated = Delegated(around_3d_convolution(), inputs, slow_operators=True)
    delegated.assert_whole()
    delegated.assert_matches_torch(inputs)


def test_a_slow_node_that_is_folded_into_a_constant_is_taken():
    module = Function(lambda x, layer: x + layer.weight.atan(), nn.Linear(256, 256))
    check_whole(module, random(256, 256))


def test_a_slow_node_is_taken_if_the_host_lacks_its_operator():
    check_whole(nn.AvgPool3d(2), random(1, 4, 16, 32, 32))


def test_a_slow_node_is_taken_if_the_host_would_reject_its_dim_order():
    module, x = Function(lambda x: x.cumsum(1)), random(1, 8, 64, 64)
    assert Delegated(module, (x,)).host_operators == {"aten::cumsum"}
    check_whole(module, x.to(memory_format=torch.channels_last))


def test_a_slow_node_is_taken_if_the_host_lacks_its_dequantisation():
    def function(codes):
        coding = (0.1, 0, -128, 127, torch.int8)
        return torch.ops.quantized_decomposed.dequantize_per_tensor(codes, *coding).cumsum(1)

    check_whole(Function(function), (20 * random(4096, 8)).to(torch.int8))


def test_quantising_nodes_do_not_follow_an_unsupported_one_to_the_host():
    inputs = (random(4, 32),)
    module = Function(around_unsupported, nn.Linear(32, 32), nn.Linear(32, 8))
    assert Delegated(quantised(module, [inputs]), inputs).host_operators == {"aten::expm1"}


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
