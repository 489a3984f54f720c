"""PT2E's and torchao's programs, against what PyTorch computes for them."""

import pytest
import torch
from delegation import Delegated, Function, check_whole, random
from torch import nn
from torchao import quantization
from torchao.quantization.granularity import PerAxis, PerGroup

from bench.graphs.executorch_programs import quantised

WIDTHS = {2: torch.int2, 4: torch.int4, 8: torch.int8}


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def relative_error(delegated, inputs):
    (actual,) = delegated.method.execute(inputs)
    expected = delegated.module(*inputs).detach()
    return (actual.float() - expected).norm() / expected.float().norm()


@pytest.mark.parametrize("is_per_channel", [False, True])
def test_static_int8(is_per_channel):
    def function(x, first, second, linear):
        y = first(x).relu()
        return linear(nn.functional.max_pool2d(y + second(y), 2).flatten(1))

    layers = nn.Conv2d(3, 8, 3), nn.Conv2d(8, 8, 3, padding=1, groups=8), nn.Linear(128, 40)
    inputs = (random(2, 3, 10, 10),)
    module = quantised(Function(function, *layers), [inputs], is_per_channel=is_per_channel)
    delegated = Delegated(module, inputs)
    delegated.assert_whole()
    assert relative_error(delegated, inputs) < 0.01


@pytest.mark.parametrize("second_scale", [0.1, 0.0713])
def test_a_clamp_between_two_roundings_is_exact(second_scale):
    def rounded(x, scale):
        coding = (scale, -20, -128, 127, torch.int8)
        operators = torch.ops.quantized_decomposed
        return operators.dequantize_per_tensor(operators.quantize_per_tensor(x, *coding), *coding)

    def function(x):
        clamps = [torch.relu, lambda y: nn.functional.hardtanh(y, -0.33, 6.02)]
        return [rounded(clamp(rounded(x, 0.1)), second_scale) for clamp in clamps]

    check_whole(Function(function), 8 * random(500), tolerance=1e-6)


def test_dynamic_int8():
    inputs = (random(5, 64),)
    module = quantised(nn.Linear(64, 48).eval(), [inputs], is_per_channel=True, is_dynamic=True)
    delegated = Delegated(module, inputs)
    delegated.assert_whole()
    assert relative_error(delegated, inputs) < 0.02


@pytest.mark.parametrize(
    ("bits", "granularity", "rounds_activations", "dtype"),
    [
        (4, PerGroup(32), True, torch.float32),
        (2, PerGroup(64), True, torch.float32),
        (4, PerAxis(0), False, torch.float32),
        (2, PerGroup(16), False, torch.float16),
        (8, PerAxis(0), True, torch.float32),
    ],
)
def test_linear_weights_stay_packed(bits, granularity, rounds_activations, dtype):
    module = nn.Sequential(nn.Linear(512, 256)).to(dtype).eval()
    if rounds_activations:
        config = quantization.Int8DynamicActivationIntxWeightConfig(WIDTHS[bits], granularity)
    else:
        config = quantization.IntxWeightOnlyConfig(WIDTHS[bits], granularity)
    quantization.quantize_(module, config)
    inputs = (random(1, 3, 512).to(dtype),)
    delegated = Delegated(module, inputs)
    delegated.assert_whole()
    assert relative_error(delegated, inputs) < (0.02 if rounds_activations else 1e-3)
    assert len(delegated.buffer) < 512 * 256 * (bits + 2) / 8


def test_blocks_without_a_kernel_are_decoded():
    module = nn.Sequential(nn.Linear(64, 16)).eval()
    config = quantization.Int8DynamicActivationIntxWeightConfig(torch.int4, PerGroup(8))
    quantization.quantize_(module, config)
    check_whole(module, random(2, 1, 3, 64), tolerance=1e-3)


@pytest.mark.parametrize(
    ("bits", "granularity"), [(4, PerGroup(32)), (2, PerGroup(64)), (8, PerAxis(0))]
)
def test_embeddings_stay_packed_and_exact(bits, granularity):
    module = nn.Sequential(nn.Embedding(1000, 128)).eval()
    asymmetric = quantization.MappingType.ASYMMETRIC
    config = quantization.IntxWeightOnlyConfig(WIDTHS[bits], granularity, asymmetric)
    quantization.quantize_(module, config, lambda layer, _: isinstance(layer, nn.Embedding))
    delegated = check_whole(module, torch.tensor([[0, 999, 5], [5, 17, 400]]), tolerance=1e-6)
    assert len(delegated.buffer) < 1000 * 128 * (bits + 2) / 8
