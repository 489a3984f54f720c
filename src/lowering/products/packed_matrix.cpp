#include "lowering/products/packed_matrix.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace idaten::lowering {

std::vector<float> PackedMatrix::by_lane(const std::vector<float>& values) const {
  std::vector<float> spread(lanes());
  for (size_t column = 0; column < columns; ++column) {
    spread[lane_of(column)] = values[column];
  }
  return spread;
}

PackedMatrix reserve_matrix(Compilation& compilation, ir::ValueId id,
                            const quant::StoredTensor& matrix, bool gated, size_t part) {
  const kernels::MatmulKernel& kernel = compilation.isa.matmul(matrix.format);
  PackedMatrix layout = {.kernel = &kernel,
                         .columns = matrix.rows(),
                         .depth = matrix.columns(),
                         .gated = gated,
                         .bundles = divide_up(matrix.rows(), 4 * kernel.panel_width),
                         .panel_bytes = kernel.panel_bytes(matrix.columns())};

  // Few enough to stay in the cache between reading and packing.
  constexpr size_t task_bytes = size_t{512} << 10;
  const size_t task_columns = std::min(
      layout.columns, round_up(divide_up(task_bytes, matrix.row_bytes()), kernel.panel_width));
  const auto fill = [=](size_t task, std::byte* packed, std::byte* scratch) {
    const size_t first = task * task_columns;
    const size_t count = std::min(task_columns, layout.columns - first);
    matrix.read_rows(first, count, scratch);
    for (size_t index = 0; index < count; ++index) {
      const size_t lane = layout.lane_of(first + index);
      layout.kernel->pack_column(scratch + index * matrix.row_bytes(), layout.depth,
                                 lane % layout.kernel->panel_width,
                                 packed + layout.panel_offset(lane));
    }
  };
  layout.packed = &compilation.constants.reserve(
      id, fmt::format("panels {} {}", gated, part),
      {checked_multiply(4 * layout.bundles, layout.panel_bytes),
       divide_up(layout.columns, task_columns), task_columns * matrix.row_bytes(), fill});
  return layout;
}

}  // namespace idaten::lowering
