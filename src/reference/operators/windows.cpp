// The image operators that slide a window.
#include <cmath>

#include "base/arithmetic.h"
#include "ir/window.h"
#include "reference/functions.h"
#include "reference/operators/definitions.h"

namespace idaten::reference {

using namespace ir;

namespace {

using PlacedAxes = std::array<PlacedAxis, Shape::max_rank>;

template <typename Geometry>
PlacedAxes place_axes(const Geometry& geometry, const Shape& image) {
  PlacedAxes axes{};
  for (size_t axis = 0; axis < image.rank(); ++axis) {
    axes[axis] = place_window(geometry, axis, image[axis]);
  }
  return axes;
}

Shape spatial_axes(const TensorView& tensor) {
  return axes_between(tensor.shape(), 2, tensor.shape().rank());
}

struct Interval {
  ptrdiff_t first;
  size_t count;
};

// The i below `count` for which start + i * step lies in [0, extent).
Interval inside(ptrdiff_t start, size_t step, size_t count, ptrdiff_t extent) {
  const auto reaching = [&](ptrdiff_t bound) {
    return std::min(count, divide_up(std::max<ptrdiff_t>(bound - start, 0), step));
  };
  return {static_cast<ptrdiff_t>(reaching(0)), reaching(extent) - reaching(0)};
}

// The pairs of pixels that one tap joins. `near` is the image whose neighbours the window visits
// in turn, and `far` the one where they are a stride apart: the input, unless it is transposed.
struct TapPairs {
  Shape extents;
  Layout near;
  Layout far;
};

TapPairs pairs_of(const PlacedAxes& axes, const Shape& tap, const Shape& near, const Shape& far) {
  TapPairs pairs = {near, {0, dense_strides(near)}, {0, dense_strides(far)}};
  for (size_t axis = 0; axis < tap.rank(); ++axis) {
    const PlacedAxis& placed = axes[axis];
    const auto stride = static_cast<ptrdiff_t>(placed.stride);
    const ptrdiff_t start = static_cast<ptrdiff_t>(tap[axis] * placed.dilation) - placed.pad_before;
    const Interval interval = inside(start, stride, near[axis], far[axis]);
    pairs.extents[axis] = interval.count;
    if (interval.count != 0) {
      pairs.near.offset += interval.first * pairs.near.strides[axis];
      pairs.far.offset += (start + interval.first * stride) * pairs.far.strides[axis];
    }
    pairs.far.strides[axis] *= interval.count > 1 ? stride : 0;
  }
  return pairs;
}

// Sums one output channel at a time, from one group's input channels as doubles.
class Convolver {
 public:
  Convolver(const Convolution& op, const Operands& in) : op_(op), in_(in) {}

  size_t scratch_numbers() const { return inputs_ * (pixels_ + 1) + results_.elements(); }

  void run(const Epilogue& epilogue) const {
    const std::span sums(in_.scratch<double>(), results_.elements());
    double* weights = sums.data() + sums.size();
    double* x = weights + inputs_;
    const PlacedAxes axes = place_axes(op_, image_);
    for (size_t part = 0; part < in_.result().shape()[0] * op_.groups; ++part) {
      const size_t group = part % op_.groups;
      read(in_[Convolution::X], {part * inputs_ * pixels_, inputs_ * pixels_}, x);
      for (size_t output = 0; output < outputs_; ++output) {
        std::ranges::fill(sums, number_at(in_.find(Convolution::Bias), group * outputs_ + output));
        Shape tap = origin_of(window_);
        for (size_t index = 0; index < taps_; ++index, advance(tap, window_)) {
          read(in_[Convolution::Weight], weights_of(group, output, index), weights);
          add_tap(axes, tap, x, weights, sums.data());
        }
        store(epilogue, sums, (part * outputs_ + output) * sums.size());
      }
    }
  }

 private:
  // One for each input channel.
  Elements weights_of(size_t group, size_t output, size_t tap) const {
    const size_t first = group * outputs_ * inputs_ + output * (op_.transposed ? 1 : inputs_);
    return {first * taps_ + tap, inputs_, (op_.transposed ? outputs_ : 1) * taps_};
  }

  void add_tap(const PlacedAxes& axes, const Shape& tap, const double* x, const double* weights,
               double* sums) const {
    const TapPairs pairs = op_.transposed ? pairs_of(axes, tap, image_, results_)
                                          : pairs_of(axes, tap, results_, image_);
    const Layout& from = op_.transposed ? pairs.near : pairs.far;
    const Layout& to = op_.transposed ? pairs.far : pairs.near;
    Walk(pairs.extents, {from.strides, to.strides}).runs([&](const Run& run) {
      double* targets = sums + to.offset + run.first[1];
      for (size_t input = 0; input < inputs_; ++input) {
        const double weight = weights[input];
        const double* sources = x + input * pixels_ + from.offset + run.first[0];
        for (size_t index = 0; index < run.count; ++index) {
          targets[index * run.step[1]] += weight * sources[index * run.step[0]];
        }
      }
    });
  }

  void store(const Epilogue& epilogue, std::span<double> sums, size_t first) const {
    for (size_t index = 0; index < sums.size(); ++index) {
      sums[index] =
          clamped(epilogue, unary_element(epilogue.activation, sums[index]) +
                                number_at(in_.find(Convolution::Residual), first + index));
    }
    write(in_.result(), {first, sums.size()}, sums.data());
  }

  const Convolution& op_;
  const Operands& in_;
  Shape image_ = spatial_axes(in_[Convolution::X]);
  Shape window_ = spatial_axes(in_[Convolution::Weight]);
  Shape results_ = spatial_axes(in_.result());
  size_t pixels_ = image_.elements();
  size_t taps_ = window_.elements();
  // The channels of one group.
  size_t inputs_ = in_[Convolution::X].shape()[1] / op_.groups;
  size_t outputs_ = in_.result().shape()[1] / op_.groups;
};

// The pixels under a pooling window.
struct Patch {
  Shape extents;
  Layout layout;
  double padded_size = 1;  // With the padding, but not what `ceil_mode` adds after it.
};

Patch patch_at(const PlacedAxes& axes, const Shape& position, const Shape& image) {
  Patch patch = {image, {0, dense_strides(image)}};
  for (size_t axis = 0; axis < image.rank(); ++axis) {
    const PlacedAxis& placed = axes[axis];
    const auto dilation = static_cast<ptrdiff_t>(placed.dilation);
    const auto padded_start = static_cast<ptrdiff_t>(position[axis] * placed.stride);
    const ptrdiff_t start = padded_start - placed.pad_before;
    const Interval taps = inside(start, dilation, placed.size, image[axis]);
    patch.extents[axis] = taps.count;
    if (taps.count != 0) {
      patch.layout.offset += (start + taps.first * dilation) * patch.layout.strides[axis];
    }
    patch.layout.strides[axis] *= taps.count > 1 ? dilation : 0;
    const ptrdiff_t padded_extent = placed.pad_before + image[axis] + placed.pad_after;
    patch.padded_size *= inside(padded_start, dilation, placed.size, padded_extent).count;
  }
  return patch;
}

double sum_of(const TensorView& x, size_t first, const Walk& patch) {
  double sum = 0;
  patch.elements([&](size_t /*tap*/, const Offsets& at) { sum += x.get<double>(first + at[0]); });
  return sum;
}

// The index into x of the first maximum, or -1 for a patch that is all padding.
int64_t maximum_of(const TensorView& x, size_t first, const Walk& patch) {
  int64_t winner = -1;
  uint64_t best = 0;
  patch.elements([&](size_t tap, const Offsets& at) {
    if (const uint64_t key = sort_key(x, first + at[0]); tap == 0 || key > best) {
      winner = static_cast<int64_t>(first) + at[0];
      best = key;
    }
  });
  return winner;
}

}  // namespace

size_t scratch_of(const Convolution& op, const Operands& in) {
  return checked_multiply(Convolver(op, in).scratch_numbers(), sizeof(double));
}

void convolve(const Convolution& op, const Epilogue& epilogue, const Operands& in) {
  Convolver(op, in).run(epilogue);
}

Failure run(const Convolution& op, const Operands& in) {
  convolve(op, op.epilogue, in);
  return nullptr;
}

Failure run(const Pool& op, const Operands& in) {
  const TensorView& x = in[Pool::X];
  const TensorView& out = in.result();
  const Shape image = spatial_axes(x);
  const Shape results = spatial_axes(out);
  const PlacedAxes axes = place_axes(op.window, image);
  const size_t planes = x.shape()[0] * x.shape()[1];
  const size_t pixels = image.elements();
  Shape position = origin_of(results);
  for (size_t index = 0, count = results.elements(); index < count; ++index) {
    const Patch patch = patch_at(axes, position, image);
    const Walk walk(patch.extents, {patch.layout.strides});
    const double divisor =
        op.kind == PoolKind::Average ? patch.extents.elements() : patch.padded_size;
    for (size_t plane = 0; plane < planes; ++plane) {
      const size_t first = plane * pixels + patch.layout.offset;
      const size_t place = plane * count + index;
      if (op.kind == PoolKind::Average || op.kind == PoolKind::AverageWithPadding) {
        out.set(place, sum_of(x, first, walk) / std::max(divisor, 1.0));
        continue;
      }
      const int64_t winner = maximum_of(x, first, walk);
      winner < 0 ? out.set(place, -HUGE_VAL) : copy_elements(x, winner, out, place);
      if (op.kind == PoolKind::ArgMaximum) {
        in.result(1).as<int64_t>()[place] = winner;
      }
    }
    advance(position, results);
  }
  return nullptr;
}

Failure run(const Unpool& /*op*/, const Operands& in) {
  const TensorView& out = in.result();
  const size_t size = out.size();
  std::fill_n(out.data, out.type.bytes(), std::byte{0});
  for (size_t index = 0, count = in [Unpool::X].size(); index < count; ++index) {
    const auto place = in[Unpool::Indices].get<size_t>(index);
    if (place >= size) {
      return index_out_of_range;
    }
    copy_elements(in[Unpool::X], index, out, place);
  }
  return nullptr;
}

}  // namespace idaten::reference
