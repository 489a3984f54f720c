"""Standard operators on larger and more awkward inputs than ONNX's node tests give them."""

import numpy as np
import pytest

from onnx_nodes import Net, assert_agrees


def test_determinants_need_pivots_and_may_be_zero():
    net = Net()
    matrices = net.floats(4, 7, 7)
    matrices[0, 0, 0], matrices[1, :, 2], matrices[2] = 0, 0, np.eye(7)[::-1]
    net.Det(net.input(matrices))
    assert_agrees(net, [np.linalg.det(matrices)], dynamic_axes=(0, 3))


@pytest.mark.parametrize("length", [0, 1, 37, 64])
@pytest.mark.parametrize("axis", [1, -2])
def test_running_products_of_any_length(length, axis):
    net = Net(26)
    x = net.scales(1, 2, length, 3)
    net.CumProd(net.input(x), net.input(np.int32(axis)))
    assert_agrees(net, [np.cumprod(x, axis)], dynamic_axes=(0, 3))


@pytest.mark.parametrize(("shape", "axis"), [((9, 8), None), ((2, 50, 2), 1), ((0,), None)])
def test_unique_slices(shape, axis):
    net = Net()
    x = net.random.integers(-1, 2, shape)
    net.Unique(net.input(x), axis=axis, outputs=4)
    values, firsts, inverse, counts = np.unique(x, True, True, True, axis)
    assert_agrees(net, [values, firsts, inverse.ravel(), counts])


@pytest.mark.parametrize("samples", [0, 3])
@pytest.mark.parametrize("coordinates", ["half_pixel", "output_half_pixel"])
@pytest.mark.parametrize("mode", ["avg", "max"])
def test_regions_that_are_small_empty_or_outside(mode, coordinates, samples):
    net = Net()
    boxes = np.float32([[0, 1, 21, 15], [3, 3, 3.5, 4], [5, 5, 5, 5], [-9, -7, 31, 27]])
    inputs = (net.input(x) for x in (net.floats(2, 3, 9, 11), boxes, np.int64([1, 0, 0, 1])))
    attributes = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5, "mode": mode}
    net.RoiAlign(
        *inputs, coordinate_transformation_mode=coordinates, sampling_ratio=samples, **attributes
    )
    assert_agrees(net, net.run_reference())


def test_a_deformed_convolution_with_every_attribute():
    net = Net(22)
    inputs = net.input(net.floats(2, 8, 7, 6)), net.floats(6, 4, 3, 2)
    offsets, mask = net.input(net.floats(2, 48, 4, 5) * 2), net.input(net.floats(2, 24, 4, 5))
    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 2, 1]}
    net.DeformConv(*inputs, offsets, net.floats(6), mask, group=2, offset_group=4, **window)
    assert_agrees(net, net.run_onnx_runtime())


def test_overlapping_columns_add_up():
    net = Net()
    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 2, 1]}
    net.Col2Im(net.input(net.floats(2, 18, 20)), np.int64([7, 6]), np.int64([3, 2]), **window)
    assert_agrees(net, net.run_onnx_runtime())


@pytest.mark.parametrize("length", [9, 10, 16])
def test_a_real_signal_from_half_its_spectrum(length):
    net = Net()
    x = net.floats(2, 6, 3, 2)
    net.DFT(net.input(x), np.int64(length), net.input(np.int64(-3)), inverse=1, onesided=1)
    assert_agrees(net, [np.fft.irfft(x.view(np.complex64), length, 1)])


def test_the_widest_groups_are_packed_and_unpacked():
    net = Net(29)
    codes, group = net.random.integers(0, 3, (80, 2), np.uint8), {"radix": 3, "group_size": 39}
    codes[:39] = 2
    words = net.Pack(net.input(codes), axis=0, output_type=12, **group)
    net.Unpack(words, np.int64(80), axis=0, **group)
    np.testing.assert_array_equal(net.run()[0], codes, strict=True)
