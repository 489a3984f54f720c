#include "lowering/elementwise/patches.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace idaten::lowering {
namespace {

constexpr size_t max_planes = kernels::Patch::max_planes;
// A patch of this many floats stays in the first cache level while it is transposed.
constexpr size_t patch_elements = 4096;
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
      const auto& [tensor, dtype] = operands[plane];
      loop.strides[plane] = tensor.strides[order[place]] * static_cast<ptrdiff_t>(size_of(dtype));
    }
    if (loop.extent != 1) {
      nest.add_outer(loop);
    }
  }
  return nest;
}

}  // namespace

void emit_patches(StepList& steps, StepLabel label, kernels::PatchKernel kernel, const Shape& shape,
                  std::span<const PatchOperand> operands, const UnaryFunction& function) {
  if (shape.elements() == 0) {
    return;
  }
  std::array<Tensor, max_planes> tensors;
  std::ranges::transform(operands, tensors.begin(), &PatchOperand::tensor);
  LoopNest nest = coalesce(shape, operands);
  const bool transposes = nest.find_transpose(static_cast<ptrdiff_t>(size_of(operands[1].dtype)));
  label.kernel += transposes ? " transposed" : "";

  const size_t columns =
      std::min(nest.loops[0].extent, transposes ? widest_transpose : patch_elements);
  const size_t rows = std::min(nest.loops[1].extent,
                               round_up(patch_elements / columns, transposes ? tile_side : 1));
  const size_t across = divide_up(nest.loops[0].extent, columns);
  const size_t down = divide_up(nest.loops[1].extent, rows);
  const size_t slices = shape.elements() / nest.loops[0].extent / nest.loops[1].extent;

  const auto body = [=, planes = operands.size()](size_t first, size_t count) {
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
      kernel(patch);
    }
  };
  steps.add_by_rows(std::move(label), tensors, slices * down * across, rows * columns, body);
}

}  // namespace idaten::lowering
