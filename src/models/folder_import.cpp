#include "models/folder_import.h"

#include <algorithm>
#include <map>
#include <optional>
#include <vector>

#include "base/error.h"
#include "containers/checks.h"
#include "models/tensor_views.h"

namespace idaten::models {
namespace {

struct NewName {
  std::string tensor;  // Empty for one that is dropped.
  std::string expert;  // Its number, if it is one expert's part of that tensor.
};

// Nothing unless the tensor or its module is this one.
std::optional<NewName> renamed(std::string_view name, const Renaming& renaming) {
  std::vector<std::string> numbers;
  for (const char wanted : renaming.folder) {
    const size_t digits = std::min(name.find_first_not_of("0123456789"), name.size());
    if (wanted == '#' ? digits == 0 : !name.starts_with(wanted)) {
      return std::nullopt;
    }
    if (wanted == '#') {
      numbers.emplace_back(name.substr(0, digits));
    }
    name.remove_prefix(wanted == '#' ? digits : 1);
  }
  if (!name.empty() && name.rfind('.') != 0) {
    return std::nullopt;
  }
  if (renaming.gguf.empty()) {
    return NewName();
  }
  NewName result = {formatted("{}{}", renaming.gguf, name), numbers.size() > 1 ? numbers[1] : ""};
  if (!numbers.empty()) {
    result.tensor.replace(result.tensor.find('#'), 1, numbers[0]);
  }
  return result;
}

void add_once(containers::TensorMap& tensors, const std::string& key,
              const quant::StoredTensor& tensor, std::string_view name) {
  if (!tensors.emplace(key, tensor).second) {
    fail(ErrorCode::InvalidFile, "the folder holds tensor {} under another name as well",
         containers::printable(name));
  }
}

quant::StoredTensor stack_experts(const containers::TensorMap& by_number) {
  std::vector<quant::StoredTensor> parts;
  for (size_t expert = 0; expert < by_number.size(); ++expert) {
    const auto part = by_number.find(std::to_string(expert));
    if (part == by_number.end()) {
      fail(ErrorCode::InvalidFile, "the part of expert {} is missing", expert);
    }
    parts.push_back(part->second);
  }
  return stacked(parts);
}

}  // namespace

FolderImport::FolderImport(std::string_view architecture, containers::TensorMap tensors)
    : architecture_(architecture), source_(std::move(tensors)) {
  checkpoint_.metadata.set("general.architecture", architecture_);
}

void FolderImport::declare(const EmbeddingConfig& config) {
  write_embedding_config(config, checkpoint_.metadata);
  kind_ = config.kind();
}

void FolderImport::set_count(const std::string& key, uint32_t value) {
  set(key, value);
}

void FolderImport::set_number(const std::string& key, double value) {
  set(key, static_cast<float>(value));
}

void FolderImport::set(const std::string& key, containers::MetadataValue value) {
  checkpoint_.metadata.set(architecture_ + "." + key, std::move(value));
}

void FolderImport::drop(std::string_view prefix) {
  std::erase_if(source_, [&](const auto& entry) { return entry.first.starts_with(prefix); });
}

void FolderImport::rename(std::initializer_list<std::string_view> prefixes,
                          std::span<const Renaming> renamings) {
  std::map<std::string, containers::TensorMap> experts;
  for (const auto& entry : source_) {
    const std::string_view name = entry.first;
    const auto* prefix = std::ranges::find_if(
        prefixes, [&](std::string_view text) { return name.starts_with(text); });
    const std::string_view rest = name.substr(prefix == prefixes.end() ? 0 : prefix->size());
    std::optional<NewName> result;
    for (size_t index = 0; index < renamings.size() && !result; ++index) {
      result = renamed(rest, renamings[index]);
    }
    if (!result) {
      fail(ErrorCode::Unsupported, "tensor {} has no place in the {} architecture as it is known",
           containers::printable(name), architecture_);
    }
    if (!result->expert.empty()) {
      add_once(experts[result->tensor], result->expert, entry.second, name);
    } else if (!result->tensor.empty()) {
      add_once(checkpoint_.tensors, result->tensor, entry.second, name);
    }
  }
  for (const auto& entry : experts) {
    const auto stack = with_subject("tensor " + containers::printable(entry.first),
                                    [&] { return stack_experts(entry.second); });
    add_once(checkpoint_.tensors, entry.first, stack, entry.first);
  }
}

void FolderImport::transform(
    std::string_view fragment,
    const std::function<quant::StoredTensor(const quant::StoredTensor&)>& view) {
  for (auto& entry : checkpoint_.tensors) {
    if (entry.first.find(fragment) != std::string::npos) {
      entry.second = with_subject("tensor " + entry.first, [&] { return view(entry.second); });
    }
  }
}

void FolderImport::check_biases(const FolderConfig& config, const std::string& setting,
                                std::initializer_list<std::string_view> modules) const {
  const bool wanted = config.get(setting, false);
  for (const auto& [name, tensor] : checkpoint_.tensors) {
    const auto is_weight_of = [&text = name](std::string_view module) {
      return text.ends_with(formatted(".{}.weight", module));
    };
    const std::string bias = name.substr(0, name.rfind('.')) + ".bias";
    if (std::ranges::any_of(modules, is_weight_of) &&
        checkpoint_.tensors.contains(bias) != wanted) {
      fail(ErrorCode::InvalidFile, "in config.json, {} is {}, but there is {} tensor {}",
           config.name(setting), wanted, wanted ? "no" : "a", bias);
    }
  }
}

void FolderImport::tie_output(bool tied) {
  containers::TensorMap& tensors = checkpoint_.tensors;
  if (kind_ != ModelKind::Generator) {
    tensors.erase("output.weight");
    return;
  }
  const auto output = tensors.find("output.weight");
  const auto embedding = tensors.find("token_embd.weight");
  if (output == tensors.end() && !tied) {
    fail(ErrorCode::InvalidFile,
         "there is no tensor lm_head.weight, and the embeddings are not tied");
  }
  if (output == tensors.end() || !tied) {
    return;
  }
  if (embedding == tensors.end()) {
    tensors["token_embd.weight"] = output->second;
    tensors.erase(output);
    return;
  }
  // Like transformers, believe the weights over the flag. Heads trained apart differ in every row,
  // and those trained only on added tokens in the last.
  const auto agree = [&](size_t row) {
    return quant::slice(output->second, row, 1).to_floats() ==
           quant::slice(embedding->second, row, 1).to_floats();
  };
  if (output->second.shape == embedding->second.shape && agree(0) &&
      agree(output->second.shape[0] - 1)) {
    tensors.erase(output);
  }
}

}  // namespace idaten::models
