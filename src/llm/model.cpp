#include "llm/model.h"

#include "base/error.h"
#include "models/decoder.h"

namespace idaten::llm {

ModelFile::ModelFile(std::filesystem::path location) : path(std::move(location)) {
  const OpenedFiles opened;
  checkpoint = models::open_checkpoint(path);
  with_subject(path.string(), [&] {
    config = models::read_config(checkpoint);
    graph = models::build_graph(checkpoint, config);
  });
  graph.set_source_files(opened.stamps());
}

size_t ModelFile::weight_bytes() const {
  size_t total = 0;
  for (const auto& [name, tensor] : checkpoint.tensors) {
    total += tensor.bytes();
  }
  return total;
}

}  // namespace idaten::llm
