#include "llm/batch_runner.h"

#include <algorithm>
#include <array>

#include "llm/sequence.h"
#include "models/decoder.h"

namespace idaten::llm {
namespace {

// Drafts and batches change the number of rows from pass to pass, and planning costs a good part
// of a small pass. This many plans cover every length of a draft.
constexpr size_t kept_plans = 20;

// Left to the stores of a pass, each fault would keep all workers but one waiting.
void fault_in(std::span<const std::span<std::byte>> parts, platform::WorkerPool& pool) {
  std::vector<std::byte*> places;
  for (const std::span<std::byte> part : parts) {
    for (size_t offset = 0; offset < part.size(); offset += platform::huge_page) {
      places.push_back(&part[offset]);
    }
  }
  if (places.size() > 1) {
    pool.parallel_for(places.size(), 0,
                      [&](size_t index, std::byte* /*scratch*/) { *places[index] = {}; });
  }
}

const void* input_data(const ir::Graph& graph, const BatchInputs& inputs, size_t input) {
  // In the order of models::DecoderInput.
  const std::array common = {&inputs.tokens, &inputs.positions, &inputs.sequences,
                             &inputs.page_table, &inputs.logit_rows};
  if (input < common.size()) {
    return common[input]->data();
  }
  const std::string& name = graph.value(graph.inputs()[input]).name;
  if (name == models::stretches_input) {
    return inputs.stretches.data();
  }
  return name == models::window_table_input ? inputs.window_table.data() : inputs.regimes.data();
}

size_t output_width(const ir::Graph& graph) {
  return graph.outputs().empty() ? 0 : graph.value(graph.outputs()[0]).type.shape[1];
}

}  // namespace

std::span<int32_t> BatchInputs::row_of(std::vector<int32_t>& table, size_t row) const {
  table.resize(std::max(table.size(), (row + 1) * table_columns), -1);
  return std::span(table).subspan(row * table_columns, table_columns);
}

std::vector<Shape> input_shapes(const ir::Graph& graph, size_t tokens, size_t pages,
                                size_t logit_rows, size_t sequences) {
  std::vector<Shape> shapes = {{tokens}, {tokens}, {tokens}, {sequences, pages}, {logit_rows}};
  for (const ir::ValueId input : std::span(graph.inputs()).subspan(shapes.size())) {
    const std::string& name = graph.value(input).name;
    if (name == models::window_table_input) {
      shapes.push_back({sequences, pages});
    } else if (name == models::stretches_input) {
      shapes.push_back({sequences, Sequence::max_stretches, ir::Stretch::fields});
    } else {
      shapes.push_back({tokens});
    }
  }
  return shapes;
}

BatchRunner::Plan::Plan(const BatchRunner& owner)
    : execution(owner.program_, owner.pool_, owner.workspace_, owner.sync_) {}

BatchRunner::BatchRunner(const Model& model, platform::WorkerPool& pool, runtime::Sync sync)
    : program_(model.program),
      pool_(pool),
      sync_(sync),
      row_width_(output_width(program_.graph())) {
  plans_.emplace_back(*this);
}

void BatchRunner::prepare(const BatchInputs& inputs, KvPools& kv) {
  // It never shrinks, since growing again would fill it with zeros.
  logits_.resize(std::max(logits_.size(), inputs.logit_rows.size() * row_width_));
  const ir::Graph& graph = program_.graph();
  plan_for(input_shapes(graph, inputs.tokens.size(), inputs.table_columns, inputs.logit_rows.size(),
                        inputs.table_rows));
  for (size_t input = 0; input < graph.inputs().size(); ++input) {
    execution().bind_input(input, input_data(graph, inputs, input));
  }
  if (row_width_ != 0) {
    execution().bind_output(0, logits_.data());
  }
  for (const PageKind kind : ir::page_kinds) {
    fault_in(kv[kind].take_untouched(), pool_);
    for (size_t part = 0; part < program_.page_bytes().size(); ++part) {
      execution().bind_pages(part, kv[kind].pages(part), kind);
    }
  }
}

std::span<const float> BatchRunner::logits(size_t row) const {
  return std::span(logits_).subspan(row * row_width_, row_width_);
}

void BatchRunner::plan_for(const std::vector<Shape>& shapes) {
  auto plan = std::ranges::find(plans_, shapes, &Plan::shapes);
  if (plan == plans_.end()) {
    if (plans_.size() < kept_plans) {
      plans_.emplace_back(*this);
    }
    plan = std::prev(plans_.end());
    plan->shapes = shapes;
  }
  plans_.splice(plans_.begin(), plans_, plan);
  plan->execution.reshape(shapes);
}

}  // namespace idaten::llm
