// Pooling and resizing, on images of one or two spatial axes with their channels last.
#include <algorithm>
#include <cmath>

#include "ir/resize.h"
#include "ir/window.h"
#include "lowering/elementwise/family.h"
#include "lowering/elementwise/patches.h"

namespace idaten::lowering {
namespace {

bool is_float_image(const ir::TensorType& type) {
  const size_t rank = type.shape.rank();
  return type.dtype == DType::F32 && (rank == 3 || rank == 4) && type.shape.elements() != 0;
}

// Calls body(pixels) over the node's first result, each pixel of which reads `taps` of its input's.
template <typename Body>
void add_by_pixels(const ir::Node& node, Emission& steps, StepLabel label, size_t taps,
                   const Tensor& also_used, const Body& body) {
  const Shape& shape = steps.shape(node.output());
  const ir::AxisOrder order = ir::channels_last_order(shape.rank());
  const Runs x = steps.input_runs(node.inputs[0], order);
  const Runs out = steps.output_runs(node.output(), order);
  steps.add_by_rows(std::move(label), std::array<Tensor, 3>{x, out, also_used},
                    shape.elements() / shape[1], shape[1] * taps,
                    [=, channels = shape[1]](size_t first, size_t count) {
                      body({x.data(), x.stride, out.data(), out.stride, channels, first, count});
                    });
}

kernels::PoolAxis pool_axis(const ir::Window& window, size_t axis, const Shape& x) {
  const ir::PlacedAxis placed = ir::place_window(window, axis, x[2 + axis]);
  return {.input = static_cast<ptrdiff_t>(placed.input),
          .output = static_cast<ptrdiff_t>(placed.output),
          .size = static_cast<ptrdiff_t>(placed.size),
          .stride = static_cast<ptrdiff_t>(placed.stride),
          .dilation = static_cast<ptrdiff_t>(placed.dilation),
          .pad_before = static_cast<ptrdiff_t>(placed.pad_before),
          .pad_after = static_cast<ptrdiff_t>(placed.pad_after)};
}

void emit_pool(const ir::Pool& op, const ir::Node& node, Emission& steps) {
  const Shape& x = steps.shape(node.inputs[ir::Pool::X]);
  const kernels::Pooling pooling = {
      x.rank() == 4 ? pool_axis(op.window, 0, x) : kernels::PoolAxis(),
      pool_axis(op.window, x.rank() - 3, x)};
  const size_t taps =
      std::min<size_t>(pooling.vertical.size * pooling.horizontal.size, x.elements(2));
  const kernels::ImageKernels& images = steps.isa().elementwise().images;
  if (op.kind == ir::PoolKind::Average || op.kind == ir::PoolKind::AverageWithPadding) {
    const bool counts_padding = op.kind == ir::PoolKind::AverageWithPadding;
    add_by_pixels(node, steps, {"average pool"}, taps, {}, [=](const kernels::Pixels& pixels) {
      images.average_pool(pooling, pixels, counts_padding);
    });
    return;
  }
  const Tensor indices = op.kind == ir::PoolKind::ArgMaximum
                             ? steps.output(node.outputs[1], ir::channels_last_order(x.rank()))
                             : Tensor();
  add_by_pixels(node, steps, {"maximum pool"}, taps, indices, [=](const kernels::Pixels& pixels) {
    images.maximum_pool(pooling, pixels, indices.data<int64_t>());
  });
}

// Two values may name one place, so a single task scatters them all.
void emit_unpool(const ir::Node& node, Emission& steps) {
  const Shape& shape = steps.shape(node.inputs[ir::Unpool::X]);
  const ir::TensorType& result = steps.type(node.output());
  const ir::AxisOrder order = ir::channels_last_order(shape.rank());
  const Tensor x = steps.input(node.inputs[ir::Unpool::X], order);
  const Tensor indices = steps.input(node.inputs[ir::Unpool::Indices], order);
  const Tensor out = steps.output(node.output(), order);
  emit_fill(steps, result, {}, out);
  const auto scatter = [=, &state = steps.state(), count = shape.elements(),
                        channels = result.shape[1], plane = result.shape.elements(2),
                        size = result.shape.elements()](size_t /*task*/, std::byte* /*scratch*/) {
    for (size_t element = 0; element < count; ++element) {
      const auto index = static_cast<size_t>(indices.data<int64_t>()[element]);
      if (index >= size) {
        state.fail("an index is out of range");
        return;
      }
      const size_t line = index / plane;
      const size_t pixel = line / channels * plane + index % plane;
      out.data()[pixel * channels + line % channels] = x.data()[element];
    }
  };
  steps.add({"unpool"}, std::array{x, indices, out}, 1, 0, scatter);
}

std::vector<kernels::Sample> samples_of(const ir::Resize& op, const ir::ResizedAxis& axis) {
  std::vector<kernels::Sample> samples(axis.output);
  for (size_t index = 0; index < axis.output; ++index) {
    if (op.interpolation == ir::Interpolation::Nearest) {
      samples[index].first = samples[index].second = axis.nearest(op, index);
      continue;
    }
    const double position =
        std::clamp(axis.source(op.coordinates, index), 0.0, static_cast<double>(axis.input - 1));
    samples[index] = {static_cast<size_t>(position), static_cast<size_t>(std::ceil(position)),
                      static_cast<float>(position - std::floor(position))};
  }
  return samples;
}

ir::ResizedAxes place_resize(const ir::Resize& op, const ir::Node& node, const Emission& steps) {
  std::array<ir::TensorView, 3> views;
  const auto view = [&](ir::Resize::Input input) -> const ir::TensorView* {
    const ir::Literal* value = steps.known(node.inputs[input]);
    return value == nullptr ? nullptr : &(views[input - ir::Resize::Region] = value->view());
  };
  return ir::place_resize(op, steps.shape(node.inputs[ir::Resize::X]), view(ir::Resize::Region),
                          view(ir::Resize::Scales), view(ir::Resize::Sizes));
}

void emit_resize(const ir::Resize& op, const ir::Node& node, Emission& steps) {
  const ir::TensorType& x = steps.type(node.inputs[ir::Resize::X]);
  const ir::ResizedAxes axes = place_resize(op, node, steps);
  const auto is_kept = [](const ir::ResizedAxis& axis) { return axis.scale == 1; };
  if (!is_float_image(x) || !is_kept(axes[0]) || !is_kept(axes[1])) {
    emit_reference(node, steps);
    return;
  }
  const ir::ResizedAxis vertical = x.shape.rank() == 4 ? axes[2] : ir::ResizedAxis{1, 1};
  const ir::ResizedAxis horizontal = axes[x.shape.rank() - 1];
  const bool blends = op.interpolation == ir::Interpolation::Linear;
  const auto samples = std::make_shared<std::array<std::vector<kernels::Sample>, 2>>(
      std::array{samples_of(op, vertical), samples_of(op, horizontal)});
  add_by_pixels(
      node, steps, {blends ? "linear resize" : "nearest resize"}, 1, {},
      [=, resize = steps.isa().elementwise().images.resize](const kernels::Pixels& pixels) {
        resize({{vertical.input, vertical.output, samples->front().data()},
                {horizontal.input, horizontal.output, samples->back().data()},
                blends},
               pixels);
      });
}

}  // namespace

Emitter lower(const ir::Pool& op, const ir::Node& node, Compilation& /*compilation*/) {
  return [op, &node](Emission& steps) {
    const ir::TensorType& x = steps.type(node.inputs[ir::Pool::X]);
    if (is_float_image(x) && x.shape.elements(2) <= INT32_MAX) {
      emit_pool(op, node, steps);
    } else {
      emit_reference(node, steps);
    }
  };
}

Emitter lower(const ir::Unpool& /*op*/, const ir::Node& node, Compilation& /*compilation*/) {
  return [&node](Emission& steps) {
    if (is_float_image(steps.type(node.inputs[ir::Unpool::X])) &&
        steps.type(node.inputs[ir::Unpool::Indices]).dtype == DType::I64) {
      emit_unpool(node, steps);
    } else {
      emit_reference(node, steps);
    }
  };
}

Emitter lower(const ir::Resize& op, const ir::Node& node, Compilation& /*compilation*/) {
  if (op.interpolation == ir::Interpolation::Cubic || op.antialias ||
      op.coordinates == ir::Coordinates::Crop) {
    return lower_to_reference(node);
  }
  return [op, &node](Emission& steps) { emit_resize(op, node, steps); };
}

}  // namespace idaten::lowering
