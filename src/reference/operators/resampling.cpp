// The image operators that read between pixels.
#include <cmath>
#include <numeric>

#include "base/arithmetic.h"
#include "ir/resize.h"
#include "reference/operators/definitions.h"

namespace idaten::reference {

using namespace ir;

namespace {

// How much a pixel counts at some distance: a triangle, or Keys's cubic.
struct Filter {
  Interpolation interpolation;
  double coefficient = -0.75;

  int radius() const { return interpolation == Interpolation::Cubic ? 2 : 1; }

  double operator()(double distance) const {
    const double d = std::abs(distance);
    if (d >= radius()) {
      return 0;
    }
    if (interpolation != Interpolation::Cubic) {
      return 1 - d;
    }
    return d <= 1 ? (d - 1) * ((coefficient + 2) * d * d - d - 1)
                  : coefficient * (d - 1) * (d - 2) * (d - 2);
  }
};

// Integers take the nearest value.
void store(const TensorView& out, const Elements& elements, double* numbers) {
  if (!is_float(out.type.dtype)) {
    std::transform(numbers, numbers + elements.count, numbers,
                   [](double number) { return std::nearbyint(number); });
  }
  write(out, elements, numbers);
}

bool is_outside(const Resize& op, const ResizedAxis& axis, size_t index) {
  const double position = axis.source(op.coordinates, index);
  const bool inside = position >= 0 && position <= axis.input - 1.0;
  return op.coordinates == Coordinates::Crop && !inside;
}

// Each axis has a table of the offsets that its outputs read.
void resize_nearest(const Resize& op, const ResizedAxes& axes, const Operands& in) {
  constexpr size_t outside = SIZE_MAX;
  const TensorView& x = in[Resize::X];
  const TensorView& out = in.result();
  const Shape& shape = out.shape();
  const Strides strides = dense_strides(x.shape());
  std::array<const size_t*, Shape::max_rank> tables{};
  auto* next = in.scratch<size_t>();
  for (size_t axis = 0; axis < shape.rank(); ++axis) {
    tables[axis] = next;
    for (size_t index = 0; index < shape[axis]; ++index) {
      *next++ = is_outside(op, axes[axis], index) ? outside
                                                  : axes[axis].nearest(op, index) * strides[axis];
    }
  }
  Shape at = origin_of(shape);
  size_t place = 0;
  do {
    size_t source = 0;
    for (size_t axis = 0; axis < shape.rank() && source != outside; ++axis) {
      const size_t offset = tables[axis][at[axis]];
      source = offset == outside ? outside : source + offset;
    }
    source == outside ? out.set(place, op.outside_value) : copy_elements(x, source, out, place);
    ++place;
  } while (advance(at, shape));
}

// Makes output `index` of every line, in a `to` that starts as zeros.
void interpolate(const Resize& op, const ResizedAxis& axis, size_t index, const Lines& lines,
                 const double* from, double* to) {
  const auto update = [&](size_t source, const auto& function) {
    for (size_t outer = 0; outer < lines.outer; ++outer) {
      const double* sources = from + (outer * axis.input + source) * lines.inner;
      double* targets = to + (outer * axis.output + index) * lines.inner;
      std::transform(targets, targets + lines.inner, sources, targets, function);
    }
  };
  if (is_outside(op, axis, index)) {
    update(0, [&](double /*sum*/, double /*x*/) { return op.outside_value; });
    return;
  }
  // Against aliasing, the filter widens by as much as the image shrinks.
  const Filter filter = {op.interpolation, op.cubic_coefficient};
  const double narrowing = op.antialias ? std::min(axis.scale, 1.0) : 1;
  const double position = axis.source(op.coordinates, index);
  const auto first = static_cast<int64_t>(std::ceil(position - filter.radius() / narrowing));
  const auto last = static_cast<int64_t>(std::floor(position + filter.radius() / narrowing));
  const auto held = [&](int64_t tap) { return std::clamp<int64_t>(tap, 0, axis.input - 1); };
  const auto weight_of = [&](int64_t tap) {
    return op.exclude_outside && tap != held(tap) ? 0 : filter((tap - position) * narrowing);
  };
  double total = 0;
  for (int64_t tap = first; tap <= last; ++tap) {
    total += weight_of(tap);
  }
  for (int64_t tap = first; tap <= last; ++tap) {
    if (const double weight = weight_of(tap); weight != 0) {
      update(held(tap), [share = weight / total](double sum, double x) { return sum + share * x; });
    }
  }
}

size_t largest_image(const Operands& in) {
  return std::max(in[Resize::X].size(), in.result().size());
}

// One axis at a time. Those that shrink go first, so no image between is larger than both ends.
void resize_smoothly(const Resize& op, const ResizedAxes& axes, const Operands& in) {
  auto* from = in.scratch<double>();
  double* to = from + largest_image(in);
  Shape shape = in[Resize::X].shape();
  read(in[Resize::X], {0, shape.elements()}, from);
  for (const bool growing : {false, true}) {
    for (size_t place = 0; place < shape.rank(); ++place) {
      const ResizedAxis& axis = axes[place];
      const bool stays = axis.scale == 1 && axis.region_start == 0 && axis.region_end == 1;
      if (stays || (axis.output > axis.input) != growing) {
        continue;
      }
      const Lines lines = lines_along(shape, static_cast<int64_t>(place));
      shape[place] = axis.output;
      std::fill_n(to, shape.elements(), 0.0);
      for (size_t index = 0; index < axis.output; ++index) {
        interpolate(op, axis, index, lines, from, to);
      }
      std::swap(from, to);
    }
  }
  store(in.result(), {0, shape.elements()}, from);
}

// The pixels along one axis that a sample reads.
struct Taps {
  size_t count = 0;
  std::array<size_t, 4> pixels{};
  std::array<double, 4> weights{};
};

double reflected(double pixel, double extent, bool align_corners) {
  const double margin = align_corners ? 0 : 0.5;
  const double period = 2 * (extent - 1 + 2 * margin);
  return period == 0 ? 0 : std::abs(std::remainder(pixel + margin, period)) - margin;
}

Taps taps_at(const GridSample& op, double coordinate, double extent) {
  const double position =
      op.align_corners ? (coordinate + 1) / 2 * (extent - 1) : ((coordinate + 1) * extent - 1) / 2;
  Taps taps;
  const auto add = [&](double pixel, double weight) {
    if (op.border == Border::Reflect) {
      pixel = reflected(pixel, extent, op.align_corners);
    }
    if (op.border != Border::Zeros || (pixel >= 0 && pixel < extent)) {
      taps.pixels[taps.count] = convert_scalar<size_t>(std::min(pixel, extent - 1));
      taps.weights[taps.count++] = weight;
    }
  };
  if (op.interpolation == Interpolation::Nearest || !std::isfinite(position)) {
    // In f32, so that a position which is a half but for rounding counts as one.
    add(std::nearbyint(static_cast<float>(position)), 1);
    return taps;
  }
  const Filter filter = {op.interpolation};
  const double whole = std::floor(position);
  for (int tap = 1 - filter.radius(); tap <= filter.radius(); ++tap) {
    add(whole + tap, filter(position - whole - tap));
  }
  return taps;
}

// Calls add(pixel, weight) for each pixel that one of the grid's points reads.
template <typename Add>
void sample(const GridSample& op, const Shape& image, const TensorView& grid, size_t point,
            const Add& add) {
  std::array<Taps, Shape::max_rank> taps;
  Shape counts = image;
  for (size_t axis = 0; axis < image.rank(); ++axis) {
    // A point lists its coordinates innermost first.
    taps[axis] = taps_at(op, number_at(&grid, (point + 1) * image.rank() - 1 - axis), image[axis]);
    counts[axis] = taps[axis].count;
  }
  Shape tap = origin_of(counts);
  for (size_t left = counts.elements(); left > 0; --left, advance(tap, counts)) {
    size_t pixel = 0;
    double weight = 1;
    for (size_t axis = 0; axis < image.rank(); ++axis) {
      pixel = pixel * image[axis] + taps[axis].pixels[tap[axis]];
      weight *= taps[axis].weights[tap[axis]];
    }
    add(pixel, weight);
  }
}

}  // namespace

size_t scratch_of(const Resize& op, const Operands& in) {
  const Shape& out = in.result().shape();
  return op.interpolation == Interpolation::Nearest
             ? checked_multiply(std::accumulate(out.begin(), out.end(), size_t{0}), sizeof(size_t))
             : checked_multiply(largest_image(in), 2 * sizeof(double));
}

Failure run(const Resize& op, const Operands& in) {
  const ResizedAxes axes = place_resize(op, in[Resize::X].shape(), in.find(Resize::Region),
                                        in.find(Resize::Scales), in.find(Resize::Sizes));
  (op.interpolation == Interpolation::Nearest ? resize_nearest : resize_smoothly)(op, axes, in);
  return nullptr;
}

Failure run(const GridSample& op, const Operands& in) {
  const TensorView& x = in[GridSample::X];
  const Shape image = axes_between(x.shape(), 2, x.shape().rank());
  const size_t channels = x.shape()[1];
  const size_t pixels = image.elements();
  const size_t points = in.result().shape().elements(2);
  Chunk<double> sums;
  Chunk<double> numbers;
  for (size_t point = 0; point < x.shape()[0] * points; ++point) {
    for (size_t channel = 0; channel < channels; channel += chunk_size) {
      const size_t count = std::min(chunk_size, channels - channel);
      const size_t plane = point / points * channels + channel;
      std::fill_n(sums.begin(), count, 0.0);
      sample(op, image, in[GridSample::Grid], point, [&](size_t pixel, double weight) {
        read(x, {plane * pixels + pixel, count, pixels}, numbers.data());
        for (size_t index = 0; index < count; ++index) {
          sums[index] += weight * numbers[index];
        }
      });
      store(in.result(), {plane * points + point % points, count, points}, sums.data());
    }
  }
  return nullptr;
}

}  // namespace idaten::reference
