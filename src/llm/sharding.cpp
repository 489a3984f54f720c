#include "llm/sharding.h"

#include <algorithm>
#include <ranges>

#include "base/arithmetic.h"
#include "lowering/groups.h"

namespace idaten::llm {
namespace {

using runtime::StepReport;

void count_pieces(const ir::Graph& graph, const platform::WorkerPool& pool,
                  std::span<ShardSummary> shards) {
  for (const ir::Node& node : graph.nodes()) {
    const size_t group = lowering::group_of(graph.value(node.output()).shard, pool);
    const auto shape_of = [&](size_t input) { return graph.value(node.inputs[input]).type.shape; };
    const auto reads = [&](std::string_view weight) {
      return std::ranges::any_of(node.inputs, [&](ir::ValueId id) {
        return id != ir::absent && graph.value(id).name.ends_with(weight);
      });
    };
    if (std::holds_alternative<ir::Attention>(node.op)) {
      shards[group].heads = shape_of(ir::Attention::Queries)[1];
      shards[group].kv_heads = shape_of(ir::Attention::Cache)[0];
    } else if (reads("ffn_down.weight")) {
      shards[group].feed_forward = shape_of(ir::Linear::X)[1];
    } else if (reads("ffn_gate_up_exps.weight") || reads("ffn_up_exps.weight")) {
      shards[group].experts = shape_of(ir::ExpertLinear::Weight)[0];
      shards[group].feed_forward = graph.value(node.output()).type.shape[2];
    } else if (std::holds_alternative<ir::Embedding>(node.op) && reads("token_embd.weight")) {
      shards[group].vocabulary = shape_of(ir::Embedding::Table)[0];
    }
  }
}

size_t most_waits(std::span<const StepReport> steps, size_t groups) {
  std::vector<size_t> waits(groups);
  for (const StepReport& step : steps) {
    waits[step.group] += step.waits_for_others ? 1 : 0;
  }
  return std::ranges::max(waits);
}

// From the first matmul to the last gather of a layer; the embedding and the head lie outside.
std::span<const StepReport> steps_of_layers(std::span<const StepReport> steps) {
  const auto is_gather = [](const StepReport& step) {
    // Only the gathers within the layers give each shard a copy.
    return step.node != nullptr && step.node->outputs.size() > 1 && step.waits_for_others;
  };
  const auto first = std::ranges::find_if(steps, &StepReport::weight_bytes);
  return {first,
          std::max(first, std::ranges::find_if(std::views::reverse(steps), is_gather).base())};
}

void lower_to(std::optional<double>& least, std::span<const std::byte> bytes,
              std::optional<unsigned> node) {
  if (const auto share = node ? platform::share_on_node(bytes, *node) : std::nullopt) {
    least = std::min(least.value_or(1), *share);
  }
}

}  // namespace

ShardingSummary summarise_sharding(const ModelFile& file, platform::WorkerPool& pool,
                                   runtime::Sync sync) {
  const runtime::Program program(file.graph, pool, lowering::default_isa(), nullptr,
                                 runtime::Program::Weights::Unread,
                                 runtime::Arithmetic::FixedPoint);
  runtime::Execution execution(program, pool, std::make_shared<runtime::Workspace>(), sync);
  execution.reshape(input_shapes(program.graph(), 1, pages_for(file.config.context), 1));

  std::vector<ShardSummary> shards(pool.groups().size());
  count_pieces(program.graph(), pool, shards);
  for (const auto& [shard, bytes] : program.constants().reserved_bytes()) {
    shards[lowering::group_of(shard, pool)].weight_bytes = bytes;
  }
  for (size_t shard = 0; shard < shards.size(); ++shard) {
    shards[shard].kv_bytes_per_position = program.page_bytes()[shard] / ir::page_positions;
    shards[shard].window_bytes_per_position =
        program.page_bytes(PageKind::Window)[shard] / ir::page_positions;
    shards[shard].recurrent_bytes = program.page_bytes(PageKind::Recurrent)[shard];
  }
  for (const runtime::MemoryReport& arena : execution.memory_reports()) {
    if (arena.group != platform::all_groups) {
      shards[arena.group].activation_bytes = arena.plan.bytes;
    }
  }
  const std::vector<StepReport> steps = execution.step_reports();
  for (const StepReport& step : steps) {
    shards[step.group].read_bytes += step.weight_bytes;
    shards[step.group].remote_bytes += step.remote_bytes;
    ++shards[step.group].steps;
  }
  return {shards, program.window(), most_waits(steps, shards.size()),
          divide_up(most_waits(steps_of_layers(steps), shards.size()), file.config.layers)};
}

std::vector<ShardPlacement> find_placement(const Session& session,
                                           const platform::WorkerPool& pool) {
  std::vector<ShardPlacement> shards(pool.groups().size());
  for (const auto& [shard, buffer] : session.model().program.constants().buffers()) {
    const size_t group = lowering::group_of(shard, pool);
    lower_to(shards[group].weights, {buffer->data(), buffer->size()}, pool.groups()[group].node);
  }
  for (size_t group = 0; group < shards.size(); ++group) {
    for (const PageKind kind : ir::page_kinds) {
      for (const platform::Buffer& slab : session.kv()[kind].slabs(group)) {
        lower_to(shards[group].kv, {slab.data(), slab.size()}, pool.groups()[group].node);
      }
    }
  }
  for (const runtime::MemoryReport& arena : session.execution().memory_reports()) {
    if (arena.group != platform::all_groups) {
      lower_to(shards[arena.group].activations, arena.memory, pool.groups()[arena.group].node);
    }
  }
  return shards;
}

}  // namespace idaten::llm
