// `idaten inspect`: what a model is, and the plan that it would run as. It reads no matrices.
#include <array>
#include <map>

#include "common.h"
#include "llm/sharding.h"
#include "passes/passes.h"
#include "report.h"
#include "runtime/operator_names.h"

namespace idaten::cli {
namespace {

// Of keys and values in f16, in the layers that have a window or in the others.
size_t bytes_per_position(const ir::Graph& graph, bool windowed) {
  size_t bytes = 0;
  for (const ir::Node& node : graph.nodes()) {
    if (const auto* store = std::get_if<ir::StoreKv>(&node.op);
        store != nullptr && (store->window != 0) == windowed) {
      bytes += 2 * graph.value(node.output()).type.bytes();
    }
  }
  return bytes;
}

Report describe_state(const llm::ModelFile& file, const llm::ShardingSummary& summary) {
  Report report = {{"kv_per_token_bytes", bytes_per_position(file.graph, false)}};
  if (summary.window != 0) {
    report["window"] = summary.window;
    report["window_per_token_bytes"] = bytes_per_position(file.graph, true);
  }
  size_t recurrent_bytes = 0;
  for (const llm::ShardSummary& shard : summary.shards) {
    recurrent_bytes += shard.recurrent_bytes;
  }
  if (recurrent_bytes != 0) {
    report["recurrent_state_bytes"] = recurrent_bytes;
  }
  return report;
}

Report describe_sharding(const llm::ShardingSummary& summary, const platform::WorkerPool& pool) {
  Report nodes = describe_groups(pool);
  size_t read_bytes = 0;
  size_t remote_bytes = 0;
  for (size_t index = 0; index < nodes.size(); ++index) {
    const llm::ShardSummary& shard = summary.shards[index];
    nodes[index].update({{"heads", shard.heads},
                         {"kv_heads", shard.kv_heads},
                         {"feed_forward", shard.feed_forward},
                         {"experts", shard.experts},
                         {"vocabulary", shard.vocabulary},
                         {"weight_bytes", shard.weight_bytes},
                         {"kv_per_token_bytes", shard.kv_bytes_per_position},
                         {"window_per_token_bytes", shard.window_bytes_per_position},
                         {"recurrent_state_bytes", shard.recurrent_bytes},
                         {"activation_bytes", shard.activation_bytes},
                         {"read_bytes_per_token", shard.read_bytes},
                         {"steps_per_token", shard.steps}});
    read_bytes += shard.read_bytes;
    remote_bytes += shard.remote_bytes;
  }
  return {{"threads", pool.workers()},
          {"nodes", nodes},
          {"global_waits_per_layer", summary.global_waits_per_layer},
          {"global_waits_per_token", summary.global_waits_per_token},
          {"read_bytes_per_token", read_bytes},
          {"remote_bytes_per_token", remote_bytes}};
}

Report describe_embedding(const models::EmbeddingConfig& embedding, size_t context) {
  constexpr std::array poolings = {"mean", "first", "last", "rank"};
  return {{"pooling", poolings.at(static_cast<size_t>(embedding.pooling) - 1)},
          {"normalised", embedding.normalises},
          {"sigmoid", embedding.has_sigmoid},
          {"max_tokens", embedding.limit_within(context)},
          {"prompts", embedding.prompts},
          {"default_prompt", embedding.default_prompt.value_or("")}};
}

}  // namespace

void inspect(const Options& options) {
  if (names_graph(options)) {
    inspect_graph(options);
    return;
  }
  const llm::ModelFile file = open_any_model(options);
  const models::Config& config = file.config;
  size_t parameters = 0;
  std::map<std::string_view, size_t> types;
  Report tensors = Report::array();
  for (const auto& [name, tensor] : file.checkpoint.tensors) {
    const std::string_view type = quant::info(tensor.format).name;
    parameters += tensor.shape.elements();
    ++types[type];
    tensors.push_back({{"name", name},
                       {"type", type},
                       {"shape", std::vector(tensor.shape.begin(), tensor.shape.end())}});
  }

  Report report = {{"architecture", config.architecture},
                   {"parameters", parameters},
                   {"weight_bytes", file.weight_bytes()},
                   {"tensor_types", types},
                   {"layers", config.layers},
                   {"hidden", config.hidden},
                   {"feed_forward", config.feed_forward},
                   {"heads", config.heads},
                   {"kv_heads", config.kv_heads},
                   {"head_size", config.head_size},
                   {"vocabulary", config.vocabulary},
                   {"context", config.context}};
  const Report operators = runtime::count_operators(passes::optimise(file.graph));
  if (file.embedding) {
    report["embedding"] = describe_embedding(*file.embedding, config.context);
    report["operators"] = operators;
  } else {
    platform::WorkerPool pool(worker_layout(options));
    const llm::ShardingSummary summary = llm::summarise_sharding(file, pool, options.session.sync);
    report.update(describe_state(file, summary));
    report["chat_template"] = llm::load_chat_template(file).has_value();
    report["operators"] = operators;
    report.update(describe_sharding(summary, pool));
  }
  if (options.json) {
    report["tensors"] = tensors;
  }
  print_report(report, options.json);
}

}  // namespace idaten::cli
