// A constant matrix as the panels that the matmul kernels read.
#pragma once

#include <string_view>
#include <vector>

#include "lowering/compilation.h"
#include "platform/core_types.h"

namespace idaten::lowering {

// Multiplies with the variant of a kernel that suits the calling thread's core.
struct MultiplyPerCore {
  const kernels::MatmulKernel* usual;
  const kernels::MatmulKernel* in_order;  // Optional.

  void operator()(const kernels::Matmul& matmul, const kernels::MatmulTask& task,
                  std::byte* scratch) const {
    const bool is_little = in_order != nullptr && platform::on_in_order_core();
    (is_little ? in_order : usual)->multiply(matmul, task, scratch);
  }
};

// Of a weight [columns, depth]; kernels::Matmul describes the order of the panels. A weight
// [matrices, columns, depth] is so many of them, one after another.
struct PackedMatrix {
  const kernels::MatmulKernel* kernel;
  size_t columns;
  size_t depth;
  bool gated;
  size_t bundles;
  size_t panel_bytes;
  const Packed* packed = nullptr;
  MultiplyPerCore multiply;
  size_t matrices = 1;

  size_t bytes() const { return 4 * bundles * panel_bytes; }  // Of one matrix.
  size_t blocks() const { return (depth + kernels::block_depth - 1) / kernels::block_depth; }
  size_t activation_row_bytes() const { return blocks() * kernel->activation_block_bytes; }
  size_t lanes() const { return 4 * bundles * kernel->panel_width; }

  // Which of the lanes holds a column. A gated weight's second half starts half way along.
  size_t lane_of(size_t column) const {
    return gated && column >= columns / 2 ? lanes() / 2 + column - columns / 2 : column;
  }
  size_t panel_offset(size_t lane) const { return lane / kernel->panel_width * panel_bytes; }
};

PackedMatrix reserve_matrix(Compilation& compilation, ir::ValueId id, bool gated = false);
// Of some rows of a constant, whose leading axes all count as rows.
PackedMatrix reserve_rows(Compilation& compilation, ir::ValueId id, size_t first, size_t count);

// One value for each column of each matrix, as one for each lane. They are kept with the constant
// `id`, and `name` tells them from others of it.
const Packed& reserve_bias(Compilation& compilation, ir::ValueId id, std::string_view name,
                           const PackedMatrix& matrix, std::vector<float> values);

}  // namespace idaten::lowering
