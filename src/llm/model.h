// A language model, compiled and ready to run.
#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "llm/team.h"
#include "llm/type_mix.h"
#include "models/config.h"
#include "models/embedding_config.h"
#include "runtime/program.h"

namespace idaten::llm {

struct ModelOptions {
  quant::Format kv = quant::Format::F16;  // Of the KV cache.
  std::optional<TypeMix> quant;  // What float weights become as they load; see parse_type_mix.
  // A model of another kind is refused. Without one, any will do.
  std::optional<models::ModelKind> kind = models::ModelKind::Generator;
};

// "f16" or "q8_0", in either case. Throws InvalidArgument for any other name.
quant::Format parse_kv_format(std::string_view name);

// A model that has been opened and checked, with no weights read yet.
struct ModelFile {
  // `location` is a GGUF file or a Hugging Face folder.
  explicit ModelFile(std::filesystem::path location, const ModelOptions& options = {});

  size_t weight_bytes() const;

  std::filesystem::path path;
  models::Checkpoint checkpoint;
  models::Config config;
  std::optional<models::EmbeddingConfig> embedding;  // Unless the model generates text.
  quant::Format kv;
  ir::Graph graph;
};

// Immutable, so any number of sessions may share it. With ranks, each of them loads its own part.
// Rank 0 then has one session, and the others follow() it.
struct Model {
  Model(const ModelFile& file, platform::WorkerPool& pool, runtime::WeightsCache* cache = nullptr,
        platform::Ranks* ranks = nullptr);

  const models::Config config;
  const runtime::Program program;
  const Team team;
};

}  // namespace idaten::llm
