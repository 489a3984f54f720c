#include "llm/model.h"

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/letter_case.h"
#include "containers/checks.h"
#include "models/bert.h"
#include "models/decoder.h"

namespace idaten::llm {
namespace {

runtime::Program compile(const ModelFile& file, platform::WorkerPool& pool,
                         runtime::WeightsCache* cache, platform::Ranks* ranks) {
  if (ranks != nullptr) {
    require_same_model(*ranks, file.checkpoint, file.kv);
  }
  return {file.graph,
          pool,
          lowering::default_isa(),
          cache,
          runtime::Program::Weights::Packed,
          runtime::Arithmetic::FixedPoint,
          ranks};
}

}  // namespace

quant::Format parse_kv_format(std::string_view name) {
  for (const quant::Format format : {quant::Format::F16, quant::Format::Q8_0}) {
    if (equal_ignoring_case(name, quant::info(format).name)) {
      return format;
    }
  }
  fail(ErrorCode::InvalidArgument, "the KV cache can be f16 or q8_0, not '{}'",
       containers::printable(name));
}

ModelFile::ModelFile(std::filesystem::path location, const ModelOptions& options)
    : path(std::move(location)), kv(options.kv) {
  const OpenedFiles opened;
  checkpoint = models::open_checkpoint(path);
  with_subject(path.string(), [&] {
    config = models::read_config(checkpoint);
    embedding = models::read_embedding_config(checkpoint.metadata);
    const models::ModelKind kind = embedding ? embedding->kind() : models::ModelKind::Generator;
    require_kind(kind, options.kind.value_or(kind));
  });
  if (options.quant) {
    checkpoint = convert_weights(checkpoint, config, *options.quant, path);
  }
  graph = with_subject(path.string(), [&] {
    return config.architecture == models::bert_architecture
               ? models::build_encoder_graph(checkpoint, config)
               : models::build_graph(checkpoint, config, options.kv);
  });
  graph.set_source_files(opened.stamps());
}

size_t ModelFile::weight_bytes() const {
  size_t total = 0;
  for (const auto& [name, tensor] : checkpoint.tensors) {
    total = checked_add(total, tensor.bytes());
  }
  return total;
}

Model::Model(const ModelFile& file, platform::WorkerPool& pool, runtime::WeightsCache* cache,
             platform::Ranks* ranks)
    : config(file.config), program(compile(file, pool, cache, ranks)), team(program, pool) {}

}  // namespace idaten::llm
