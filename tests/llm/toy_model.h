// The toy decoder, loaded from a file as any model is.
#pragma once

#include "containers/gguf_writer.h"
#include "llm/model.h"
#include "support/scratch_folder.h"
#include "support/toy_decoder.h"

namespace idaten::testing {

inline llm::Model load_toy(platform::WorkerPool& pool, const ToyDecoder& toy = {}) {
  const ScratchFolder folder;
  containers::write_gguf(folder.path() / "toy.gguf", toy.checkpoint(), {});
  return {llm::ModelFile(folder.path() / "toy.gguf"), pool};
}

}  // namespace idaten::testing
