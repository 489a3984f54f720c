// Runs a decoder on inputs that have been gathered for it. It knows nothing of sequences.
#pragma once

#include <list>
#include <memory>
#include <span>
#include <vector>

#include "llm/kv_pools.h"
#include "llm/model.h"
#include "runtime/execution.h"

namespace idaten::llm {

// The inputs of models::DecoderState.
struct BatchInputs {
  std::vector<int32_t> tokens;
  std::vector<int32_t> positions;
  std::vector<int32_t> sequences;
  std::vector<int32_t> logit_rows;
  std::vector<int32_t> regimes;
  std::vector<ir::Stretch> stretches;

  // A table has a row for each sequence, and perhaps more from an earlier pass. What lies beyond a
  // sequence's pages is never read.
  std::vector<int32_t> page_table;
  std::vector<int32_t> window_table;
  size_t table_rows = 0;
  size_t table_columns = 0;  // For a whole context, so that growth never changes a shape.

  std::span<int32_t> row_of(std::vector<int32_t>& table, size_t row) const;
};

// Of a decoder's inputs.
std::vector<Shape> input_shapes(const ir::Graph& graph, size_t tokens, size_t pages,
                                size_t logit_rows, size_t sequences = 1);

// The model and the pool must outlive it.
class BatchRunner {
 public:
  BatchRunner(const Model& model, platform::WorkerPool& pool, runtime::Sync sync);

  // Leaves execution() ready to be invoked, for as long as the inputs and the pools are unchanged.
  void prepare(const BatchInputs& inputs, KvPools& kv);
  runtime::Execution& execution() { return plans_.front().execution; }
  const runtime::Execution& execution() const { return plans_.front().execution; }
  std::span<const float> logits(size_t row) const;

 private:
  struct Plan {
    explicit Plan(const BatchRunner& owner);

    std::vector<Shape> shapes;
    runtime::Execution execution;
  };

  void plan_for(const std::vector<Shape>& shapes);

  const runtime::Program& program_;
  platform::WorkerPool& pool_;
  runtime::Sync sync_;
  size_t row_width_;  // Of the output, which only rank 0 has.
  std::shared_ptr<runtime::Workspace> workspace_ = std::make_shared<runtime::Workspace>();
  std::list<Plan> plans_;  // The most recently used comes first.
  std::vector<float> logits_;
};

}  // namespace idaten::llm
