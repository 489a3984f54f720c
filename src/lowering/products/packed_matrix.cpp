#include "lowering/products/packed_matrix.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "kernels/matmul/fixed_point_kernels.h"
#include "lowering/isa_choice.h"

namespace idaten::lowering {
namespace {

// The size of the part that one task packs: cheap to read, and small enough to stay in the cache
// between reading and packing.
quant::Region packing_piece(const quant::StoredTensor& matrix, size_t panel_width,
                            size_t depth_granule) {
  constexpr size_t task_bytes = size_t{256} << 10;
  if (matrix.by_columns && quant::info(matrix.format).block_elements == 1) {
    const size_t rows = std::min<size_t>(matrix.rows(), 8192);
    const size_t columns =
        round_up(divide_up(task_bytes, stored_bytes(matrix.format, rows)), depth_granule);
    return {.rows = rows, .columns = std::min(columns, matrix.columns())};
  }
  const size_t rows = round_up(divide_up(task_bytes, matrix.row_bytes()), panel_width);
  return {.rows = std::min(rows, matrix.rows()), .columns = matrix.columns()};
}

PackedMatrix reserve(Compilation& compilation, ir::ValueId id, const std::string& form,
                     const quant::StoredTensor& matrix, bool gated) {
  const kernels::MatmulKernel& kernel =
      matmul_kernel(compilation.isa, matrix.format, compilation.arithmetic);
  const size_t matrices = matrix.shape.rank() == 3 ? matrix.shape[0] : 1;
  const size_t columns = matrix.rows() / matrices;
  PackedMatrix layout = {.kernel = &kernel,
                         .columns = columns,
                         .depth = matrix.columns(),
                         .gated = gated,
                         .bundles = divide_up(columns, 4 * kernel.panel_width),
                         .panel_bytes = kernel.panel_bytes(matrix.columns()),
                         .matrices = matrices};
  const kernels::Isa* variant = compilation.isa.in_order;
  layout.multiply = {&kernel,
                     variant != nullptr ? &matmul_kernel(*variant, matrix.format) : nullptr};
  if (variant != nullptr) {
    platform::on_in_order_core();  // The first call reads a file, which a step may not do.
  }

  const size_t blocks_together =
      compilation.arithmetic == Arithmetic::FixedPoint ? kernels::fixed_point_group : 1;
  const quant::Region piece =
      packing_piece(matrix, kernel.panel_width, blocks_together * kernels::block_depth);
  const size_t deep = divide_up(layout.depth, piece.columns);
  // Each half of a gated weight starts a panel of its own.
  const size_t halves = gated ? 2 : 1;
  const size_t half_rows = layout.columns / halves;
  const size_t half_tasks = divide_up(half_rows, piece.rows) * deep;
  const auto fill = [=](size_t task, std::byte* packed, std::byte* scratch) {
    const size_t row_in_half = task % half_tasks / deep * piece.rows;
    quant::Region region = {.first_row = task / half_tasks * half_rows + row_in_half,
                            .rows = std::min(piece.rows, half_rows - row_in_half),
                            .first_column = task % deep * piece.columns};
    region.columns = std::min(piece.columns, layout.depth - region.first_column);
    matrix.read(region, scratch);
    packed += region.first_row / columns * layout.bytes() +
              layout.kernel->panel_bytes(region.first_column);
    const size_t width = layout.kernel->panel_width;
    for (size_t row = 0; row < region.rows; row += width) {
      layout.kernel->pack_panel(
          scratch + row * stored_bytes(matrix.format, region.columns),
          std::min(width, region.rows - row), region.columns,
          packed + layout.panel_offset(layout.lane_of(region.first_row % columns + row)));
    }
  };
  layout.packed = &compilation.constants.reserve(
      id, form,
      {checked_multiply(4 * layout.bundles * matrices, layout.panel_bytes),
       matrices * halves * half_tasks, piece.rows * stored_bytes(matrix.format, piece.columns),
       fill});
  return layout;
}

}  // namespace

PackedMatrix reserve_matrix(Compilation& compilation, ir::ValueId id, bool gated) {
  return reserve(compilation, id, gated ? "gated panels" : "panels",
                 *compilation.graph.value(id).stored, gated);
}

PackedMatrix reserve_rows(Compilation& compilation, ir::ValueId id, size_t first, size_t count) {
  quant::StoredTensor matrix = *compilation.graph.value(id).stored;
  matrix.shape = {matrix.rows(), matrix.columns()};
  return reserve(compilation, id, fmt::format("panels of {} rows from {}", count, first),
                 quant::slice(matrix, first, count), false);
}

const Packed& reserve_bias(Compilation& compilation, ir::ValueId id, std::string_view name,
                           const PackedMatrix& matrix, std::vector<float> values) {
  const auto fill = [matrix, values = std::move(values)](size_t /*task*/, std::byte* packed,
                                                         std::byte* /*scratch*/) {
    for (size_t index = 0; index < matrix.matrices * matrix.columns; ++index) {
      const size_t start = index / matrix.columns * matrix.lanes();
      reinterpret_cast<float*>(packed)[start + matrix.lane_of(index % matrix.columns)] =
          values[index];
    }
  };
  return compilation.constants.reserve(
      id, fmt::format("{} in {} lanes, gated: {}", name, matrix.lanes(), matrix.gated),
      {matrix.matrices * matrix.lanes() * sizeof(float), 1, 0, fill});
}

}  // namespace idaten::lowering
