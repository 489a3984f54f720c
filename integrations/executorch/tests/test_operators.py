"""Each mapping against PyTorch. An export takes a second, so one program holds many operators."""

import pytest
import torch
from delegation import Delegated, Function, check_whole, random
from torch import nn
from torch.nn import functional

UNARY = """abs asinh atan ceil cos cosh erf exp floor isinf isnan neg reciprocal relu round sigmoid
    sign sin sinh tanh trunc"""
BINARY = "add atan2 div eq fmod ge gt le lt maximum minimum mul ne remainder sub"


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def test_functions_of_one_tensor():
    def function(x):
        positive, small = x.abs() + 1, x.tanh() / 2
        return (
            [getattr(torch, name)(x) for name in UNARY.split()],
            [positive.acosh(), positive.log(), positive.log1p(), positive.sqrt(), positive.rsqrt()],
            [small.acos(), small.asin(), small.atanh(), small.tan()],
            [functional.gelu(x), functional.gelu(x, approximate="tanh"), functional.silu(x)],
            [functional.hardswish(x), functional.hardsigmoid(x), functional.relu6(x)],
            [functional.leaky_relu(x, 0.3), functional.elu(x, 0.7), functional.selu(x)],
            [functional.softplus(x), x.clamp(min=0.5), x.clamp(small, positive), x**2, 2**x],
        )

    check_whole(Function(function), 3 * random(4, 19))


def test_arithmetic_promotes_as_pytorch_does():
    def function(x, y, n):
        return (
            [getattr(torch, name)(x, y) for name in BINARY.split()],
            [n + x, n / 2, n * 0.5, n // 4, n % 4, n.fmod(4), n > 1.5, n == x, 1 - n, n.sqrt()],
            [torch.sub(x, y, alpha=3), n.div(4, rounding_mode="trunc"), n.clamp(-2, 3), n.relu()],
            [n & 5, n | 2, n ^ 3, ~n, ~(x > 0), torch.logical_and(n, x), torch.logical_not(n)],
            [torch.where(x > 0, n, 0.5), x.masked_fill(n > 0, -torch.inf), x.to(torch.int32)],
            [n.long() + (2**60 + 1), n.bool()],
        )

    check_whole(Function(function), random(3, 14), random(14) + 3, torch.arange(-7, 7).int())


def test_views_and_new_tensors():
    def function(x):
        return (
            [x.reshape(6, -1), x.permute(2, -1, 0, 1).contiguous(), x.squeeze(), x.unsqueeze(-2)],
            [x.expand(2, -1, 4, -1, -1), x.repeat(2, 1, 2, 1, 3), x[1, :, -1], x[..., 1:-1:2]],
            [x.split([1, 4], -1), x.chunk(2), x.flip(0, 3), torch.cat([x, x.long()], 2)],
            [functional.pad(x, (1, 2, -1, 0), value=3), functional.pad(x, (2, 1, 1, 0), "reflect")],
            [functional.pad(x, (2, 1, 1, 0), "replicate"), x.tril(), torch.full_like(x, 2)],
            [torch.arange(0.5, 3, 0.1) + x.sum(), torch.stack([x, x])],
        )

    check_whole(Function(function), random(2, 1, 3, 5))


def test_indexing():
    def function(x, i, j):
        return (
            [x[i], x[:, i], x[i, j], x[:, i, j], x[:, :, j], x.index_select(2, j)],
            [x.gather(2, i.expand(4, 2, 3)), functional.embedding(i, x[0])],
            [x.index_put((j,), x[0]), x.index_put((i, j), x[0, 0], accumulate=True)],
            torch.ops.aten.index_put(x, [None, j], x[:, :3] * 2),
        )

    indices = torch.tensor([[3], [1]]), torch.tensor([2, 0, 1])
    check_whole(Function(function), random(4, 5, 6), *indices)


def test_reductions():
    def function(x):
        return (
            [x.sum(), x.sum((0, -1)), x.mean(), x.mean(1, True), x.prod(1), (x > 0).sum(1)],
            [x.amax(1), x.amin((0, 2), True), x.max(), x.max(1), x.min(-1, True), x.topk(2, 1)],
            [x.argmax(), x.argmin(1), x.argmax(keepdim=True), (x > 1).any(1), (x > 9).any()],
            [x.var(1), x.var((0, 2), correction=0, keepdim=True), x.cumsum(1), (x > 0).cumsum(2)],
            [x.softmax(1), x.log_softmax(-1)],
        )

    check_whole(Function(function), random(3, 5, 7))


def test_convolutions_pools_and_resizes():
    def function(x, grid, line, *layers):
        resize = functional.interpolate
        return (
            [layer(x) for layer in layers],
            line(x[:, :, 0]),
            functional.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True),
            [functional.max_pool2d(x[0], 2), functional.max_pool2d(x, 2, 1, dilation=2)],
            [functional.avg_pool2d(x, 3, 2, 1, True, counts) for counts in (False, True)],
            [functional.adaptive_avg_pool2d(x, size) for size in (1, (5, 3))],
            [resize(x, scale_factor=2), resize(x, (7, 17)), resize(x, scale_factor=1.7)],
            [resize(x, (13, 5), mode="bilinear", align_corners=each) for each in (False, True)],
            resize(x, scale_factor=1.5, mode="bilinear"),
            functional.grid_sample(x, grid, padding_mode="border", align_corners=False),
        )

    module = Function(
        function,
        nn.Conv1d(8, 4, 3, padding=2),
        nn.Conv2d(8, 6, (3, 2), (2, 1), (1, 0), (1, 2), groups=2),
        nn.Conv2d(8, 8, 3, groups=8, bias=False),
        nn.ConvTranspose2d(8, 4, 3, 2, 1, output_padding=1),
    )
    check_whole(module, random(2, 8, 10, 12), random(2, 3, 4, 2))


def test_products_and_norms():
    def function(x, *layers):
        matrix = x[0, 0]
        return (
            [layer(x) for layer in layers],
            [x @ x.mT, torch.addmm(matrix[0, :5], matrix, matrix.T, beta=2, alpha=3)],
        )

    norms = [nn.BatchNorm2d(6), nn.GroupNorm(2, 6), nn.InstanceNorm2d(6, affine=True), nn.PReLU(6)]
    norms += [nn.LayerNorm(8), nn.LayerNorm((5, 8)), nn.RMSNorm(8)]
    module = Function(function, nn.Linear(8, 3), nn.BatchNorm2d(6, affine=False), *norms)
    for tensor in module.state_dict().values():
        tensor.copy_(torch.rand(tensor.shape) + 0.5)
    check_whole(module, random(2, 6, 5, 8), tolerance=1e-4)


def test_attention_gives_zeros_for_a_query_that_may_look_nowhere():
    def function(q, k, mask):
        attend = functional.scaled_dot_product_attention
        return (
            [attend(q, k, k), attend(q, k, k, is_causal=True), attend(q, k, k, mask, scale=0.1)],
            [attend(q, k, k, mask.float()), attend(q, k[:, :2], k[:, 2:], enable_gqa=True)],
        )

    mask = random(5, 7) > 0
    mask[2] = False
    check_whole(Function(function), random(2, 4, 5, 16), random(2, 4, 7, 16), mask)


def test_a_view_may_follow_attention():
    def function(x):
        heads = x.transpose(1, 2)
        y = functional.scaled_dot_product_attention(heads, heads, heads)
        return y, y.transpose(1, 2).reshape(2, 5, -1)

    assert "scaled_dot_product" in check_whole(Function(function), random(2, 5, 4, 16)).report


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float16, 5e-3), (torch.bfloat16, 4e-2)])
def test_sixteen_bit_floats(dtype, tolerance):
    def function(x, convolution, batch_norm, linear, norm):
        y = norm(linear(batch_norm(convolution(x)).relu()))
        return functional.scaled_dot_product_attention(y, y, y), x / 3 + 1

    layers = nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.Linear(8, 16), nn.LayerNorm(16)
    module = Function(function, *layers).to(dtype)
    check_whole(module, random(1, 3, 10, 10).to(dtype), tolerance=tolerance)


def test_dynamic_shapes_stay_delegated():
    def function(x, linear):
        batch, length = x.shape[:2]
        y = linear(x) + torch.arange(length)[:, None]
        return y.reshape(batch * length, 2, -1), y[:, : length - 1], y.new_ones(batch + 1) * y.sum()

    dims = {0: torch.export.Dim("batch", max=4), 1: torch.export.Dim("length", min=3, max=40)}
    delegated = Delegated(Function(function, nn.Linear(8, 6)), (random(2, 5, 8),), [(dims,)])
    delegated.assert_whole()
    for shape in [(2, 5, 8), (4, 40, 8), (1, 3, 8), (2, 5, 8)]:
        delegated.assert_matches_torch((random(*shape),), 1e-4)


def test_channels_last_inputs_and_outputs():
    module = Function(lambda x, layer: (layer(x), layer(x).contiguous()), nn.Conv2d(4, 8, 3))
    x = random(2, 4, 9, 7).to(memory_format=torch.channels_last)
    last, first = check_whole(module, x).method.execute((x,))
    assert last.is_contiguous(memory_format=torch.channels_last)
    assert first.is_contiguous()
