#include "models/checkpoint.h"

#include "base/error.h"
#include "containers/gguf_reader.h"
#include "containers/safetensors.h"
#include "models/family.h"
#include "models/folder_config.h"
#include "models/folder_import.h"

namespace idaten::models {

Checkpoint open_checkpoint(const std::filesystem::path& path) {
  if (!std::filesystem::is_directory(path)) {
    return containers::read_gguf(path);
  }
  containers::TensorMap tensors = containers::read_safetensors(path);
  const FolderConfig config(path / "config.json");
  return with_subject(path.string(), [&] {
    const Family& family = family_for_model_type(config.get<std::string>("model_type"));
    FolderImport import(family.architecture, std::move(tensors));
    family.import(config, import);
    return import.finish();
  });
}

}  // namespace idaten::models
