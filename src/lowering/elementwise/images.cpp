// Pooling and resizing, on images of one or two spatial axes. The channels go last, except in the
// cases of planar.h.
#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "ir/resize.h"
#include "ir/window.h"
#include "lowering/elementwise/family.h"
#include "lowering/elementwise/patches.h"
#include "lowering/elementwise/planar.h"
#include "lowering/elementwise/plane.h"
#include "platform/memory.h"

namespace idaten::lowering {
namespace {

bool is_image(const Shape& shape) {
  return (shape.rank() == 3 || shape.rank() == 4) && shape.elements() != 0;
}

// An operator on plain elements, as one on codes would describe it.
template <typename Op>
ir::Coded<Op> uncoded(const Op& op, const ir::Node& node, const Emission& steps) {
  const Coding coding = {steps.type(node.output()).dtype};
  return {.op = op, .x = coding, .result = coding};
}

struct PixelKernel {
  const char* name;
  std::function<void(const kernels::Pixels&)> run;
  size_t taps = 1;  // How many pixels it reads for each that it writes.
  Coding x;
  std::optional<BoundedCoding> result;  // If it writes f32.
  Tensor also_used;
};

void add_by_pixels(const ir::Node& node, Emission& steps, const PixelKernel& kernel) {
  const Shape& shape = steps.shape(node.output());
  const ir::AxisOrder order = ir::channels_last_order(shape.rank());
  const Runs x = steps.input_runs(node.inputs[0], order);
  const Runs out = steps.output_runs(node.output(), order);
  const auto in_bytes = static_cast<ptrdiff_t>(size_of(kernel.x.dtype));
  const auto out_bytes = static_cast<ptrdiff_t>(size_of(steps.type(node.output()).dtype));
  const Converter converter(steps.isa(), kernel.result.value_or(BoundedCoding()));
  const size_t channels = shape[1];
  // So many pixels of floats stay in the first cache level until they are narrowed.
  const size_t piece = std::max<size_t>(4096 / channels, 4);

  const auto body = [=](size_t first, size_t count, std::byte* scratch) {
    kernels::Pixels pixels = {
        x.data<std::byte>(), x.stride * in_bytes, nullptr, 0, channels, first, count, kernel.x};
    for (const size_t end = first + count; pixels.first < end; pixels.first += pixels.count) {
      const kernels::Plane to = {
          out.data<std::byte>() + static_cast<ptrdiff_t>(pixels.first) * out.stride * out_bytes,
          out.stride * out_bytes, out_bytes};
      auto* const floats = reinterpret_cast<float*>(scratch);
      const kernels::Plane written = converter.is_identity() ? to : plane(floats, channels);
      pixels.out = written.data;
      pixels.out_stride = written.row_stride;
      pixels.count = converter.is_identity() ? count : std::min(piece, end - pixels.first);
      kernel.run(pixels);
      if (!converter.is_identity()) {
        converter.narrow({pixels.count, channels}, floats, to);
      }
    }
  };
  const size_t pixels = shape.elements() / channels;
  const size_t cost = channels * kernel.taps * (kernel.result ? sizeof(float) : in_bytes) / 4;
  // Whole rows have the fewest borders, where there are enough of them to share out.
  const size_t granule = pixels / shape.back() >= 4 * steps.workers() ? shape.back() : 1;
  steps.add_by_rows({kernel.name}, std::array<Tensor, 3>{x, out, kernel.also_used}, pixels, cost,
                    body, granule, converter.is_identity() ? 0 : piece * channels * sizeof(float));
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

// `is_plain` says that the elements are no codes.
void emit_pool(const ir::Coded<ir::Pool>& coded, bool is_plain, const ir::Node& node,
               Emission& steps) {
  using enum ir::PoolKind;
  const ir::Pool& op = coded.op;
  const Shape& x = steps.shape(node.inputs[ir::Pool::X]);
  const bool has_bytes = is_plain && is_code(coded.x.dtype);
  // A sum of codes has to fit in 32 bits.
  const size_t most_pixels = is_code(coded.x.dtype) && op.kind != Maximum ? 1 << 23 : INT32_MAX;
  if (!is_image(x) || x.elements(2) > most_pixels || !is_convertible(coded.x) ||
      !is_convertible(coded.result) || (has_bytes && op.kind != Maximum) ||
      (op.kind == ArgMaximum && (!is_plain || coded.x.dtype != DType::F32))) {
    emit_reference(node, steps);
    return;
  }
  const kernels::Pooling pooling = {
      x.rank() == 4 ? pool_axis(op.window, 0, x) : kernels::PoolAxis(),
      pool_axis(op.window, x.rank() - 3, x)};
  if (is_plain && emit_planar_pool(node, steps, op.kind, pooling)) {
    return;
  }
  const kernels::ImageKernels* images = &steps.isa().elementwise().images;
  PixelKernel kernel = {
      .name = "maximum pool",
      .taps = std::min<size_t>(pooling.vertical.size * pooling.horizontal.size, x.elements(2)),
      .x = coded.x,
      .result = BoundedCoding{coded.result, coded.low, coded.high}};
  if (has_bytes) {
    kernel.run = std::bind_front(images->maximum_pool_of_bytes, pooling);
    kernel.result.reset();
  } else if (op.kind == Average || op.kind == AverageWithPadding) {
    kernel.name = "average pool";
    kernel.run = [=,
                  counts_padding = op.kind == AverageWithPadding](const kernels::Pixels& pixels) {
      images->average_pool(pooling, pixels, counts_padding);
    };
  } else {
    if (op.kind == ArgMaximum) {
      kernel.also_used = steps.output(node.outputs[1], ir::channels_last_order(x.rank()));
    }
    kernel.run = [=, indices = kernel.also_used](const kernels::Pixels& pixels) {
      images->maximum_pool(pooling, pixels, indices.data<int64_t>());
    };
  }
  add_by_pixels(node, steps, kernel);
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
  platform::require_memory(checked_multiply(axis.output, sizeof(kernels::Sample)), "a resize");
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

void emit_resize(const ir::Coded<ir::Resize>& coded, bool is_plain, bool may_stay_planar,
                 const ir::Node& node, Emission& steps) {
  const ir::Resize& op = coded.op;
  const ir::TensorType& x = steps.type(node.inputs[ir::Resize::X]);
  const ir::ResizedAxes axes = place_resize(op, node, steps);
  const auto is_kept = [](const ir::ResizedAxis& axis) { return axis.scale == 1; };
  const bool copies = is_plain && op.interpolation == ir::Interpolation::Nearest;
  const bool has_numbers =
      is_plain ? is_kernel_float(x.dtype) : is_convertible(coded.x) && is_convertible(coded.result);
  if (op.interpolation == ir::Interpolation::Cubic || op.antialias ||
      op.coordinates == ir::Coordinates::Crop || !is_image(x.shape) || !is_kept(axes[0]) ||
      !is_kept(axes[1]) || !(copies || has_numbers)) {
    emit_reference(node, steps);
    return;
  }
  const ir::ResizedAxis vertical = x.shape.rank() == 4 ? axes[2] : ir::ResizedAxis{1, 1};
  const ir::ResizedAxis horizontal = axes[x.shape.rank() - 1];
  const auto samples = std::make_shared<std::array<std::vector<kernels::Sample>, 2>>(
      std::array{samples_of(op, vertical), samples_of(op, horizontal)});
  if (may_stay_planar &&
      emit_planar_resize(node, steps, !copies, samples->front(), samples->back())) {
    return;
  }
  const kernels::ImageKernels& images = steps.isa().elementwise().images;
  const auto run = [=, resize = copies ? images.nearest_resize : images.linear_resize,
                    units = copies ? size_of(x.dtype) : 1](kernels::Pixels pixels) {
    pixels.channels *= units;
    resize({{vertical.input, vertical.output, samples->front().data()},
            {horizontal.input, horizontal.output, samples->back().data()}},
           pixels);
  };
  add_by_pixels(
      node, steps,
      {.name = copies ? "nearest resize" : "linear resize",
       .run = run,
       .x = coded.x,
       .result = copies ? std::nullopt
                        : std::optional<BoundedCoding>({coded.result, coded.low, coded.high})});
}

}  // namespace

Emitter lower(const ir::Pool& op, const ir::Node& node, Compilation& /*compilation*/) {
  return [&op, &node](Emission& steps) { emit_pool(uncoded(op, node, steps), true, node, steps); };
}

Emitter lower(const ir::Coded<ir::Pool>& op, const ir::Node& node, Compilation& /*compilation*/) {
  return [&op, &node](Emission& steps) { emit_pool(op, false, node, steps); };
}

Emitter lower(const ir::Unpool& /*op*/, const ir::Node& node, Compilation& /*compilation*/) {
  return [&node](Emission& steps) {
    const ir::TensorType& x = steps.type(node.inputs[ir::Unpool::X]);
    if (x.dtype == DType::F32 && is_image(x.shape) &&
        steps.type(node.inputs[ir::Unpool::Indices]).dtype == DType::I64) {
      emit_unpool(node, steps);
    } else {
      emit_reference(node, steps);
    }
  };
}

Emitter lower(const ir::Resize& op, const ir::Node& node, Compilation& compilation) {
  // It is cheaper to transpose an image before it grows.
  return
      [&op, &node, may_stay_planar = !feeds_convolution(node, compilation.graph)](Emission& steps) {
        emit_resize(uncoded(op, node, steps), true, may_stay_planar, node, steps);
      };
}

Emitter lower(const ir::Coded<ir::Resize>& op, const ir::Node& node, Compilation& /*compilation*/) {
  return [&op, &node](Emission& steps) { emit_resize(op, false, false, node, steps); };
}

}  // namespace idaten::lowering
