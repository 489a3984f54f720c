// `idaten inspect`: what a model is, and the plan that it would run as. It reads no matrices.
#include <map>

#include "common.h"
#include "llm/sharding.h"
#include "passes/passes.h"
#include "report.h"
#include "runtime/operator_names.h"

namespace idaten::cli {
namespace {

Report describe_sharding(const llm::ModelFile& file, const Options& options) {
  platform::WorkerPool pool(worker_layout(options));
  const llm::ShardingSummary summary = llm::summarise_sharding(file, pool, options.session.sync);
  Report nodes = describe_groups(pool);
  size_t read_bytes = 0;
  size_t remote_bytes = 0;
  for (size_t index = 0; index < nodes.size(); ++index) {
    const llm::ShardSummary& shard = summary.shards[index];
    nodes[index].update({{"heads", shard.heads},
                         {"kv_heads", shard.kv_heads},
                         {"feed_forward", shard.feed_forward},
                         {"vocabulary", shard.vocabulary},
                         {"weight_bytes", shard.weight_bytes},
                         {"kv_per_token_bytes", shard.kv_bytes_per_position},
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

}  // namespace

void inspect(const Options& options) {
  if (names_graph(options)) {
    inspect_graph(options);
    return;
  }
  const llm::ModelFile file(locate_model(options), options.loading);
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
                   {"context", config.context},
                   {"kv_per_token_bytes",
                    config.layers * 2 * config.kv_heads * config.head_size * size_of(DType::F16)},
                   {"chat_template", llm::load_chat_template(file).has_value()},
                   {"operators", runtime::count_operators(passes::optimise(file.graph))}};
  report.update(describe_sharding(file, options));
  if (options.json) {
    report["tensors"] = tensors;
  }
  print_report(report, options.json);
}

}  // namespace idaten::cli
