#include "lowering/constants.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace idaten::lowering {
namespace {

// Some columns of one matrix: few enough to stay in the cache between reading and packing.
struct PackingTask {
  const quant::StoredTensor* source;
  const PackedMatrix* matrix;
  size_t first;
  size_t count;
};

constexpr size_t packing_task_bytes = size_t{512} << 10;

void run(const PackingTask& task, std::byte* scratch) {
  const PackedMatrix& matrix = *task.matrix;
  task.source->read_rows(task.first, task.count, scratch);
  for (size_t index = 0; index < task.count; ++index) {
    const size_t lane = matrix.lane_of(task.first + index);
    matrix.kernel->pack_column(scratch + index * task.source->row_bytes(), matrix.depth,
                               lane % matrix.kernel->panel_width, matrix.panel_at(lane));
  }
}

}  // namespace

const float* Constants::floats(const ir::Graph& graph, ir::ValueId id) {
  if (id == ir::absent) {
    return nullptr;
  }
  if (!floats_.contains(id)) {
    floats_.emplace(id, graph.value(id).constant->to_floats());
  }
  return floats_.at(id).data();
}

const PackedMatrix& Constants::matrix(const ir::Graph& graph, ir::ValueId id, bool gated) {
  const quant::StoredTensor& source = *graph.value(id).constant;
  const kernels::MatmulKernel& kernel = isa_.matmul(source.format);
  const PackedMatrix matrix = {.kernel = &kernel,
                               .columns = source.rows(),
                               .depth = source.columns(),
                               .gated = gated,
                               .bundles = divide_up(source.rows(), 4 * kernel.panel_width),
                               .panel_bytes = kernel.panel_bytes(source.columns())};
  return matrices_.try_emplace({id, gated}, matrix).first->second;
}

void Constants::pack(const ir::Graph& graph, platform::WorkerPool& pool) {
  constexpr size_t alignment = 64;
  size_t total = 0;
  for (const auto& [key, matrix] : matrices_) {
    total = checked_add(total, round_up(matrix.bytes(), alignment));
  }
  platform::require_memory(total, "the model's weights");
  packed_ = platform::Buffer(total);

  std::vector<PackingTask> tasks;
  size_t scratch_bytes = 0;
  std::byte* next = packed_.data();
  for (auto& [key, matrix] : matrices_) {
    matrix.data = next;
    next += round_up(matrix.bytes(), alignment);
    const quant::StoredTensor& source = *graph.value(key.first).constant;
    const size_t columns =
        round_up(divide_up(packing_task_bytes, source.row_bytes()), matrix.kernel->panel_width);
    for (size_t first = 0; first < matrix.columns; first += columns) {
      tasks.push_back({&source, &matrix, first, std::min(columns, matrix.columns - first)});
      scratch_bytes = std::max(scratch_bytes, tasks.back().count * source.row_bytes());
    }
  }
  pool.parallel_for(tasks.size(), scratch_bytes,
                    [&](size_t index, std::byte* scratch) { run(tasks[index], scratch); });
}

size_t Constants::bytes() const {
  size_t total = packed_.size();
  for (const auto& [id, values] : floats_) {
    total += values.size() * sizeof(float);
  }
  return total;
}

}  // namespace idaten::lowering
