// What a family restates a Hugging Face folder in GGUF's terms with.
#pragma once

#include <functional>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

#include "models/checkpoint.h"
#include "models/embedding_config.h"
#include "models/folder_config.h"

namespace idaten::models {

// Two names of a module, without ".weight" or ".bias", or two whole names of a tensor. "#" stands
// for the number of a layer. A second one in the folder's name stands for that of an expert, and
// the experts' tensors are stacked along a new first axis.
struct Renaming {
  std::string_view folder;
  std::string_view gguf;
};

class FolderImport {
 public:
  FolderImport(std::string_view architecture, containers::TensorMap tensors);

  // Makes it an embedding model or a reranker, which has no output head.
  void declare(const EmbeddingConfig& config);
  ModelKind kind() const { return kind_; }

  // Keys go under the architecture's prefix.
  void set_count(const std::string& key, uint32_t value);
  void set_number(const std::string& key, double value);
  void set(const std::string& key, containers::MetadataValue value);

  // Leaves out the folder's tensors whose names start so.
  void drop(std::string_view prefix);
  // A name loses the first of the prefixes that it starts with. A module renamed to "" is dropped,
  // and an unlisted one refused.
  void rename(std::initializer_list<std::string_view> prefixes,
              std::span<const Renaming> renamings);
  // By their new names.
  containers::TensorMap& tensors() { return checkpoint_.tensors; }
  // Replaces each tensor whose new name contains `fragment`.
  void transform(std::string_view fragment,
                 const std::function<quant::StoredTensor(const quant::StoredTensor&)>& view);
  // Insists that these modules, by their new names, have biases exactly if `setting` is true.
  void check_biases(const FolderConfig& config, const std::string& setting,
                    std::initializer_list<std::string_view> modules) const;
  // Drops an output head that repeats the embedding, and insists on one unless `tied`.
  void tie_output(bool tied);

  Checkpoint finish() { return std::move(checkpoint_); }

 private:
  std::string architecture_;
  containers::TensorMap source_;
  Checkpoint checkpoint_;
  ModelKind kind_ = ModelKind::Generator;
};

}  // namespace idaten::models
