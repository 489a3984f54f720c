"""Real networks, delegated whole, against ExecuTorch's own backend and against PyTorch."""

import pytest
import torch
from delegation import Delegated, load

from bench.graphs import executorch_programs as programs
from bench.graphs.agreement import Precision, disagreement


def named(outputs):
    return {"output": outputs[0].detach().numpy()}


@pytest.mark.parametrize("name", ["mobilenetv2", "mobilenetv2_int8", "resnet18"])
def test_image_networks_match_the_default_backend(name):
    network, inputs = programs.network(name), programs.inputs(name, 0)
    delegated = Delegated(network, inputs)
    delegated.assert_whole()
    exported = torch.export.export(network, inputs)
    theirs = load(programs.lower(exported, programs.partitioner("xnnpack")).buffer)
    error = disagreement(
        Precision.QUANTISED if name.endswith("int8") else Precision.FLOAT,
        named(delegated.method.execute(inputs)),
        named(theirs.execute(inputs)),
        lambda: named(theirs.execute(programs.inputs(name, 1))),
    )
    assert error <= 1


def test_minilm_takes_any_length():
    network = programs.network("minilm")
    length = {1: torch.export.Dim("length", max=256)}
    delegated = Delegated(network, programs.inputs("minilm", 0), [length] * 3)
    delegated.assert_whole()
    theirs = load(
        programs.lower(torch.export.export(network, programs.inputs("minilm", 0, 13))).buffer
    )
    for count in (128, 256, 13):
        inputs = programs.inputs("minilm", count, count)
        inputs[1][:, -3:] = 0
        delegated.assert_matches_torch(inputs, 1e-4)
    ours = delegated.method.execute(inputs)
    torch.testing.assert_close(ours, theirs.execute(inputs), rtol=1e-4, atol=1e-4)
