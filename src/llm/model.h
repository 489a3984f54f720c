// A language model, compiled and ready to run.
#pragma once

#include <filesystem>

#include "models/config.h"
#include "runtime/program.h"

namespace idaten::llm {

// A model that has been opened and checked, with no weights read yet.
struct ModelFile {
  // `location` is a GGUF file or a Hugging Face folder.
  explicit ModelFile(std::filesystem::path location);

  size_t weight_bytes() const;

  std::filesystem::path path;
  models::Checkpoint checkpoint;
  models::Config config;
  ir::Graph graph;
};

// Immutable, so any number of sessions may share it.
struct Model {
  Model(const ModelFile& file, platform::WorkerPool& pool, runtime::WeightsCache* cache = nullptr)
      : config(file.config), program(file.graph, pool, lowering::default_isa(), cache) {}

  const models::Config config;
  const runtime::Program program;
};

}  // namespace idaten::llm
