#include "lowering/elementwise/patches.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "base/arithmetic.h"
#include "lowering/elementwise/plane.h"

namespace idaten::lowering {
namespace {

constexpr size_t max_planes = kernels::Patch::max_planes;
// A patch of this size stays in the first cache level while it is transposed, and so do the floats
// of three converted ones of half the size.
constexpr size_t patch_bytes = 16384;
constexpr size_t patch_line_bytes = 64;
// A multiple of every ISA's tile.
constexpr size_t tile_side = 16;
constexpr size_t widest_transpose = 8 * tile_side;

struct Loop {
  size_t extent = 1;
  std::array<ptrdiff_t, max_planes> strides{};  // In bytes.
};

// The innermost comes first: a patch's columns, then its rows, then the loops around patches.
struct LoopNest {
  std::array<Loop, Shape::max_rank> loops;
  size_t depth = 0;

  // Merges it with the last loop if every operand runs straight on from one to the other.
  void add_outer(const Loop& loop) {
    const auto continues = [&](ptrdiff_t inner, ptrdiff_t outer) {
      return outer == inner * static_cast<ptrdiff_t>(loops[depth - 1].extent);
    };
    if (depth != 0 && std::ranges::equal(loops[depth - 1].strides, loop.strides, continues)) {
      loops[depth - 1].extent *= loop.extent;
    } else {
      loops[depth++] = loop;
    }
  }

  // If the first input is contiguous along another loop than the result, makes that loop the rows.
  bool find_transpose(ptrdiff_t element_bytes) {
    const auto is_contiguous = [=](const Loop& loop) { return loop.strides[1] == element_bytes; };
    const auto found = std::ranges::find_if(loops, is_contiguous);
    if (loops[0].strides[1] == 0 || found == loops.begin() || found == loops.end()) {
      return false;
    }
    std::rotate(loops.begin() + 1, found, found + 1);
    return true;
  }
};

LoopNest coalesce(const Shape& shape, std::span<const PatchOperand> operands) {
  const ir::AxisOrder order = ir::order_of(shape, operands[0].tensor.strides);
  LoopNest nest;
  for (size_t place = order.rank(); place-- > 0;) {
    Loop loop = {shape[order[place]]};
    for (size_t plane = 0; plane < operands.size(); ++plane) {
      const auto& [tensor, dtype, converter] = operands[plane];
      loop.strides[plane] = tensor.strides[order[place]] * static_cast<ptrdiff_t>(size_of(dtype));
    }
    if (loop.extent != 1) {
      nest.add_outer(loop);
    }
  }
  return nest;
}

// What is done to each patch around the kernel.
class PatchRunner {
 public:
  PatchRunner(PatchFunction kernel, std::span<const PatchOperand> operands, const LoopNest& nest)
      : kernel_(std::move(kernel)), planes_(operands.size()) {
    size_t narrowest = sizeof(float);
    for (size_t plane = 0; plane < planes_; ++plane) {
      converters_[plane] = operands[plane].converter;
      converts_ |= converters_[plane].has_value();
      widest_ = std::max(widest_, size_of(operands[plane].dtype));
      narrowest = std::min(narrowest, size_of(operands[plane].dtype));
    }
    const Loop& columns = nest.loops[0];
    const Loop& rows = nest.loops[1];
    const size_t length = columns.extent * narrowest;
    bool can_join =
        planes_ > 2 && length <= patch_line_bytes * (length % patch_line_bytes == 0 ? 1 : 4);
    for (size_t plane = 0; plane < planes_; ++plane) {
      const ptrdiff_t step = columns.strides[plane];
      can_join &= (step == 0 || step == static_cast<ptrdiff_t>(size_of(operands[plane].dtype))) &&
                  (rows.strides[plane] == 0 ||
                   rows.strides[plane] == step * static_cast<ptrdiff_t>(columns.extent));
    }
    const size_t unit = patch_line_bytes / std::gcd(length, patch_line_bytes);
    const size_t joined = round_up(divide_up(4 * patch_line_bytes, length), unit);
    if (can_join && 4 * joined <= std::min(rows.extent, elements() / columns.extent)) {
      joined_ = joined;
    }
  }

  // How many a patch should have.
  size_t elements() const { return patch_bytes / (converts_ ? 2 * sizeof(float) : widest_); }
  // What they are worth in floats.
  size_t cost_of(size_t count) const { return converts_ ? count : divide_up(count * widest_, 4); }
  size_t row_granule() const { return joined_; }
  size_t scratch_bytes() const { return converts_ || joined_ > 1 ? 2 * planes_ * room : 0; }

  void run(const kernels::Patch& patch, std::byte* scratch) const {
    const size_t whole = patch.rows / joined_ * joined_;
    if (joined_ == 1 || whole == 0) {
      convert(patch, scratch);
      return;
    }
    // Short rows against one that repeats, such as pixels against a slope for each channel, waste
    // lanes. With enough copies of that one, they join into long rows of whole vectors.
    kernels::Patch joined = patch;
    kernels::Patch rest = patch;
    joined.rows /= joined_;
    joined.columns *= joined_;
    rest.rows -= whole;
    for (size_t plane = 0; plane < planes_; ++plane) {
      const auto [data, row_stride, column_stride] = patch.planes[plane];
      joined.planes[plane].row_stride *= static_cast<ptrdiff_t>(joined_);
      rest.planes[plane].data += static_cast<ptrdiff_t>(whole) * row_stride;
      if (row_stride == 0 && column_stride != 0) {
        std::byte* const copies = joined.planes[plane].data = scratch + (planes_ + plane) * room;
        const size_t total = joined.columns * column_stride;
        std::memcpy(copies, data, total / joined_);
        for (size_t done = total / joined_; done < total; done *= 2) {
          std::memcpy(copies + done, copies, std::min(done, total - done));
        }
      }
    }
    convert(joined, scratch);
    if (rest.rows != 0) {
      convert(rest, scratch);
    }
  }

 private:
  // For one plane. A patch's rows may be rounded up, and planes should not lie whole pages apart.
  static constexpr size_t room = 2 * patch_bytes + 5 * patch_line_bytes;

  void convert(const kernels::Patch& patch, std::byte* scratch) const {
    if (!converts_) {
      kernel_(patch);
      return;
    }
    const auto floats = [&](size_t index) {
      return reinterpret_cast<float*>(scratch + index * room);
    };
    kernels::Patch wide = patch;
    bool is_one_row = true;
    for (size_t index = 0; index < planes_; ++index) {
      const kernels::Plane& given = patch.planes[index];
      kernels::Plane& taken = wide.planes[index];
      if (converters_[index] && index == 0) {
        taken = plane(floats(0), patch.columns);
      } else if (converters_[index]) {
        const Extents distinct = {given.row_stride == 0 ? 1 : patch.rows,
                                  given.column_stride == 0 ? 1 : patch.columns};
        converters_[index]->widen(distinct, given, floats(index));
        taken = plane(floats(index), given.row_stride == 0 ? 0 : distinct.columns);
        taken.column_stride = given.column_stride == 0 ? 0 : taken.column_stride;
      }
      is_one_row &= taken.row_stride == taken.column_stride * static_cast<ptrdiff_t>(patch.columns);
    }
    if (is_one_row) {
      wide.columns *= std::exchange(wide.rows, 1);
    }
    kernel_(wide);
    if (converters_[0]) {
      converters_[0]->narrow({patch.rows, patch.columns}, floats(0), patch.planes[0]);
    }
  }

  PatchFunction kernel_;
  size_t planes_;
  std::array<std::optional<Converter>, max_planes> converters_;
  bool converts_ = false;
  size_t widest_ = 1;  // Element, in bytes.
  size_t joined_ = 1;  // Rows that count as one.
};

}  // namespace

void emit_patches(StepList& steps, StepLabel label, PatchFunction kernel, const Shape& shape,
                  std::span<const PatchOperand> operands, const UnaryFunction& function) {
  if (shape.elements() == 0) {
    return;
  }
  std::array<Tensor, max_planes> tensors;
  std::ranges::transform(operands, tensors.begin(), &PatchOperand::tensor);
  LoopNest nest = coalesce(shape, operands);
  const bool transposes = nest.find_transpose(static_cast<ptrdiff_t>(size_of(operands[1].dtype)));
  label.kernel += transposes ? " transposed" : "";
  const PatchRunner runner(std::move(kernel), operands, nest);

  const size_t elements = runner.elements();
  const size_t widest =
      std::max(widest_transpose, elements / nest.loops[1].extent / tile_side * tile_side);
  const size_t columns = std::min(nest.loops[0].extent, transposes ? widest : elements);
  const size_t rows =
      std::min(nest.loops[1].extent,
               round_up(elements / columns, transposes ? tile_side : runner.row_granule()));
  const size_t across = divide_up(nest.loops[0].extent, columns);
  const size_t down = divide_up(nest.loops[1].extent, rows);
  const size_t slices = shape.elements() / nest.loops[0].extent / nest.loops[1].extent;

  const auto body = [=, planes = operands.size()](size_t first, size_t count, std::byte* scratch) {
    const auto& loops = nest.loops;
    for (size_t number = first; number < first + count; ++number) {
      std::array<size_t, Shape::max_rank> corner = {number % across * columns,
                                                    number / across % down * rows};
      for (size_t level = 2, slice = number / across / down; level < nest.depth; ++level) {
        corner[level] = slice % loops[level].extent;
        slice /= loops[level].extent;
      }
      kernels::Patch patch = {.rows = std::min(rows, loops[1].extent - corner[1]),
                              .columns = std::min(columns, loops[0].extent - corner[0]),
                              .alpha = function.alpha,
                              .beta = function.beta};
      for (size_t plane = 0; plane < planes; ++plane) {
        auto* data = tensors[plane].data<std::byte>();
        for (size_t level = 0; level < nest.depth; ++level) {
          data += static_cast<ptrdiff_t>(corner[level]) * loops[level].strides[plane];
        }
        patch.planes[plane] = {data, loops[1].strides[plane], loops[0].strides[plane]};
      }
      runner.run(patch, scratch);
    }
  };
  steps.add_by_rows(std::move(label), tensors, slices * down * across,
                    runner.cost_of(rows * columns), body, 1, runner.scratch_bytes());
}

}  // namespace idaten::lowering
