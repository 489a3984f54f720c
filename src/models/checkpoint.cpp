#include "models/checkpoint.h"

#include <vector>

#include "base/error.h"
#include "containers/gguf_reader.h"
#include "containers/safetensors.h"
#include "json/json_file.h"
#include "models/family.h"
#include "models/folder_config.h"
#include "models/folder_import.h"
#include "models/sentence_transformers.h"

namespace idaten::models {
namespace {

void import_suppressed_tokens(const std::filesystem::path& path, containers::Metadata& metadata) {
  if (!containers::is_present(path)) {
    return;
  }
  const JsonTree file = read_json_object(path);
  std::vector<int32_t> tokens;
  for (const Json& token : member(file, "suppress_tokens")) {
    if (!token.is_number_unsigned() || token.get<uint64_t>() > INT32_MAX) {
      fail(ErrorCode::InvalidFile, "{}: suppress_tokens must be a list of token ids",
           path.string());
    }
    tokens.push_back(token.get<int32_t>());
  }
  if (!tokens.empty()) {
    metadata.set(suppressed_tokens_key, std::move(tokens));
  }
}

}  // namespace

Checkpoint open_checkpoint(const std::filesystem::path& path) {
  if (!std::filesystem::is_directory(path)) {
    return containers::read_gguf(path);
  }
  containers::TensorMap tensors = containers::read_safetensors(path);
  const FolderConfig config(path / "config.json");
  const Family& family =
      with_subject(path.string(), [&]() -> const Family& { return family_for_folder(config); });
  const auto embedding = read_sentence_transformers(path, family.build == nullptr);
  Checkpoint checkpoint = with_subject(path.string(), [&] {
    FolderImport import(family.architecture, std::move(tensors));
    if (embedding) {
      import.declare(*embedding);
    }
    family.import(config, import);
    return import.finish();
  });
  import_suppressed_tokens(path / "generation_config.json", checkpoint.metadata);
  return checkpoint;
}

}  // namespace idaten::models
