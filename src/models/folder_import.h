// What a family restates a Hugging Face folder in GGUF's terms with.
#pragma once

#include <functional>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

#include "models/checkpoint.h"
#include "models/folder_config.h"

namespace idaten::models {

// Two names of a module, without ".weight" or ".bias". "#" stands for the number of a layer.
struct Renaming {
  std::string_view folder;
  std::string_view gguf;
};

class FolderImport {
 public:
  FolderImport(std::string_view architecture, containers::TensorMap tensors);

  // Keys go under the architecture's prefix.
  void set_count(const std::string& key, uint32_t value);
  void set_number(const std::string& key, double value);

  // The context length and every RoPE setting, in either of the spellings that config.json has had.
  void import_rope(const FolderConfig& config, uint32_t context, uint32_t head_size);

  // Names may start with `prefix`. A module renamed to "" is dropped, and an unlisted one refused.
  void rename(std::string_view prefix, std::span<const Renaming> renamings);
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
};

}  // namespace idaten::models
