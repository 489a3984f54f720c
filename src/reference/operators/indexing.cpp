#include <utility>

#include "base/arithmetic.h"
#include "reference/operators/definitions.h"
#include "reference/strided_copy.h"

namespace idaten::reference {

using namespace ir;

namespace {

// A sort key, and the index that decides between equal ones.
using Candidate = std::pair<uint64_t, size_t>;

// Before each axis; negative where it is cropped.
Strides padding_before(const Operands& in) {
  const Shape& x = in[Pad::X].shape();
  const TensorView* axes = in.find(Pad::Axes);
  Strides before{};
  for (size_t index = 0; index < in[Pad::Amounts].size() / 2; ++index) {
    const size_t axis = axes == nullptr ? index : axis_of(x, axes->get<int64_t>(index));
    before[axis] = in[Pad::Amounts].get<int64_t>(index);
  }
  return before;
}

// Which of `extent` elements a place outside them repeats.
ptrdiff_t repeated_place(PadMode mode, ptrdiff_t place, ptrdiff_t extent) {
  if (mode == PadMode::Edge || extent == 1) {
    return std::clamp<ptrdiff_t>(place, 0, extent - 1);
  }
  const ptrdiff_t period = mode == PadMode::Wrap ? extent : 2 * (extent - 1);
  const ptrdiff_t phase = (place % period + period) % period;
  return phase < extent ? phase : period - phase;
}

}  // namespace

Failure run(const ShapeOf& /*op*/, const Operands& in) {
  std::ranges::copy(in[ShapeOf::X].shape(), in.result().as<int64_t>());
  return nullptr;
}

Failure run(const Range& /*op*/, const Operands& in) {
  const TensorView& out = in.result();
  const auto fill = [&]<typename T>(T /*zero*/) {
    const auto start = in[Range::Start].get<T>(0);
    const auto step = in[Range::Step].get<T>(0);
    for (size_t index = 0, size = out.size(); index < size; ++index) {
      out.set(index, start + index * step);
    }
  };
  // Unsigned arithmetic wraps to the right bits for signed integers too.
  is_float(out.type.dtype) ? fill(double{}) : fill(uint64_t{});
  return nullptr;
}

Failure run(const Concat& op, const Operands& in) {
  const TensorView& out = in.result();
  const Lines lines = lines_along(out.shape(), op.axis);
  size_t column = 0;
  for (size_t input = 0; input < in.size(); ++input) {
    const size_t width = in[input].size() / lines.outer;
    for (size_t row = 0; row < lines.outer; ++row) {
      copy_elements(in[input], row * width, out, row * lines.extent * lines.inner + column, width);
    }
    column += width;
  }
  return nullptr;
}

// What cropping leaves of x is copied into place, and that box then grows one axis at a time.
Failure run(const Pad& op, const Operands& in) {
  const TensorView& x = in[Pad::X];
  const TensorView& out = in.result();
  const auto size = static_cast<ptrdiff_t>(size_of(x.type.dtype));
  const Strides x_strides = dense_strides(x.shape());
  const Strides strides = dense_strides(out.shape());
  if (op.mode == PadMode::Constant) {
    static constexpr std::array<std::byte, sizeof(uint64_t)> zero{};
    const TensorView* value = in.find(Pad::Value);
    const bool is_given = value != nullptr && value->size() != 0;
    strided_copy(out.type, is_given ? value->data : zero.data(), {}, out.data, strides);
  }

  Strides before = padding_before(in);
  TensorType box = x.type;
  ptrdiff_t source = 0;
  ptrdiff_t corner = 0;
  for (size_t axis = 0; axis < x.shape().rank(); ++axis) {
    const ptrdiff_t cropped = std::max<ptrdiff_t>(-before[axis], 0);
    before[axis] += cropped;
    box.shape[axis] = std::max<ptrdiff_t>(
        std::min<ptrdiff_t>(x.shape()[axis] - cropped, out.shape()[axis] - before[axis]), 0);
    source += cropped * x_strides[axis];
    corner += before[axis] * strides[axis];
  }
  if (box.shape.elements() == 0) {
    return nullptr;
  }
  strided_copy(box, x.data + source * size, x_strides, out.data + corner * size, strides);

  for (size_t axis = x.shape().rank(); op.mode != PadMode::Constant && axis-- > 0;) {
    const auto kept = static_cast<ptrdiff_t>(std::exchange(box.shape[axis], 1));
    const auto slab = [&](ptrdiff_t place) {
      return out.data + (corner + place * strides[axis]) * size;
    };
    const auto repeat = [&](ptrdiff_t begin, ptrdiff_t end) {
      for (ptrdiff_t place = begin; place < end; ++place) {
        strided_copy(box, slab(repeated_place(op.mode, place, kept)), strides, slab(place),
                     strides);
      }
    };
    repeat(-before[axis], 0);
    repeat(kept, static_cast<ptrdiff_t>(out.shape()[axis]) - before[axis]);
    box.shape[axis] = out.shape()[axis];
    corner -= before[axis] * strides[axis];
  }
  return nullptr;
}

Failure run(const NonZero& /*op*/, const Operands& in) {
  const TensorView& x = in[NonZero::X];
  const size_t count = in.result().shape()[1];
  auto* out = in.result().as<int64_t>();
  Shape at = origin_of(x.shape());
  for (size_t index = 0, size = x.size(), found = 0; index < size && found < count; ++index) {
    if (x.get<bool>(index)) {
      for (size_t axis = 0; axis < at.rank(); ++axis) {
        out[axis * count + found] = static_cast<int64_t>(at[axis]);
      }
      ++found;
    }
    advance(at, x.shape());
  }
  return nullptr;
}

size_t scratch_of(const TopK& op, const Operands& in) {
  return checked_multiply(lines_along(in[TopK::X].shape(), op.axis).extent, sizeof(Candidate));
}

Failure run(const TopK& op, const Operands& in) {
  const TensorView& x = in[TopK::X];
  const Lines lines = lines_along(x.shape(), op.axis);
  const Lines kept = lines_along(in.result().shape(), op.axis);
  auto* candidates = in.scratch<Candidate>();
  for (size_t line = 0; line < lines.count(); ++line) {
    const size_t start = lines.start(line);
    for (size_t index = 0; index < lines.extent; ++index) {
      const uint64_t key = sort_key(x, start + index * lines.inner);
      candidates[index] = {op.largest ? ~key : key, index};
    }
    std::partial_sort(candidates, candidates + kept.extent, candidates + lines.extent);
    size_t place = kept.start(line);
    for (const auto& [key, index] : std::span(candidates, kept.extent)) {
      copy_elements(x, start + index * lines.inner, in.result(), place);
      in.result(1).as<int64_t>()[place] = static_cast<int64_t>(index);
      place += kept.inner;
    }
  }
  return nullptr;
}

}  // namespace idaten::reference
