// A program's constants, in the form that its kernels read.
#pragma once

#include <map>
#include <vector>

#include "ir/graph.h"
#include "kernels/kernel_sets.h"
#include "platform/memory.h"
#include "platform/worker_pool.h"

namespace idaten::lowering {

// A weight [columns, depth] as panels; kernels::Matmul describes their order.
struct PackedMatrix {
  const kernels::MatmulKernel* kernel;
  size_t columns;
  size_t depth;
  bool gated;
  size_t bundles;
  size_t panel_bytes;
  std::byte* data = nullptr;  // Set by Constants::pack().

  size_t lanes() const { return 4 * bundles * kernel->panel_width; }
  size_t bytes() const { return 4 * bundles * panel_bytes; }

  // Which of the lanes holds a column. A gated weight's second half starts half way along.
  size_t lane_of(size_t column) const {
    return gated && column >= columns / 2 ? lanes() / 2 + column - columns / 2 : column;
  }
  std::byte* panel_at(size_t lane) const { return data + lane / kernel->panel_width * panel_bytes; }
};

// Each constant is prepared once, however many nodes read it: a tied embedding and output head
// share their panels. References stay valid for the object's life.
class Constants {
 public:
  explicit Constants(const kernels::Isa& isa) : isa_(isa) {}

  // Null for an absent value.
  const float* floats(const ir::Graph& graph, ir::ValueId id);
  // Only reserves the matrix, so that a model is known to fit before any of it is read.
  const PackedMatrix& matrix(const ir::Graph& graph, ir::ValueId id, bool gated);

  // Reads and packs every reserved matrix, into one allocation.
  void pack(const ir::Graph& graph, platform::WorkerPool& pool);

  size_t bytes() const;

 private:
  const kernels::Isa& isa_;
  std::map<ir::ValueId, std::vector<float>> floats_;
  std::map<std::pair<ir::ValueId, bool>, PackedMatrix> matrices_;
  platform::Buffer packed_;
};

}  // namespace idaten::lowering
