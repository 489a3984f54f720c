#include "models/checkpoint.h"

#include "base/error.h"
#include "containers/gguf_reader.h"
#include "containers/safetensors.h"
#include "models/family.h"
#include "models/folder_config.h"
#include "models/folder_import.h"
#include "models/sentence_transformers.h"

namespace idaten::models {

Checkpoint open_checkpoint(const std::filesystem::path& path) {
  if (!std::filesystem::is_directory(path)) {
    return containers::read_gguf(path);
  }
  containers::TensorMap tensors = containers::read_safetensors(path);
  const FolderConfig config(path / "config.json");
  const Family& family =
      with_subject(path.string(), [&]() -> const Family& { return family_for_folder(config); });
  const auto embedding = read_sentence_transformers(path, family.build == nullptr);
  return with_subject(path.string(), [&] {
    FolderImport import(family.architecture, std::move(tensors));
    if (embedding) {
      import.declare(*embedding);
    }
    family.import(config, import);
    return import.finish();
  });
}

}  // namespace idaten::models
