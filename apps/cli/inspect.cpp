// `idaten inspect`: what a model is, and the graph that it would run as. It reads no weights.
#include <map>

#include "common.h"
#include "operator_names.h"
#include "passes/passes.h"
#include "report.h"

namespace idaten::cli {

void inspect(const Options& options) {
  if (names_graph(options)) {
    inspect_graph(options);
    return;
  }
  const llm::ModelFile file(locate_model(options));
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
                   {"operators", count_operators(passes::optimise(file.graph))}};
  if (options.json) {
    report["tensors"] = tensors;
  }
  print_report(report, options.json);
}

}  // namespace idaten::cli
