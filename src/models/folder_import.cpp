#include "models/folder_import.h"

#include <algorithm>

#include "base/error.h"
#include "containers/checks.h"
#include "models/rope.h"

namespace idaten::models {
namespace {

// The new name of a tensor, if its module is this one.
std::optional<std::string> renamed(std::string name, const Renaming& renaming) {
  std::string result(renaming.gguf);
  if (const size_t at = renaming.folder.find('#'); at < name.size()) {
    const std::string layer = name.substr(at, name.find_first_not_of("0123456789", at) - at);
    name.replace(at, layer.size(), 1, '#');
    if (!result.empty()) {
      result.replace(result.find('#'), 1, layer);
    }
  }
  const size_t dot = name.rfind('.');
  if (dot == std::string::npos || name.substr(0, dot) != renaming.folder) {
    return std::nullopt;
  }
  return result.empty() ? result : result + name.substr(dot);
}

}  // namespace

FolderImport::FolderImport(std::string_view architecture, containers::TensorMap tensors)
    : architecture_(architecture), source_(std::move(tensors)) {
  checkpoint_.metadata.set("general.architecture", architecture_);
}

void FolderImport::set_count(const std::string& key, uint32_t value) {
  checkpoint_.metadata.set(architecture_ + "." + key, value);
}

void FolderImport::set_number(const std::string& key, double value) {
  checkpoint_.metadata.set(architecture_ + "." + key, static_cast<float>(value));
}

void FolderImport::import_rope(const FolderConfig& config, uint32_t context, uint32_t head_size) {
  const auto find = [&]<typename T>(const std::string& key, std::optional<T> fallback) {
    for (const char* section : {"rope_scaling/", "rope_parameters/"}) {
      if (auto value = config.find<T>(section + key)) {
        return value;
      }
    }
    return fallback;
  };
  const auto number = [&](const std::string& key, std::optional<double> fallback = {}) {
    const std::optional<double> value = find(key, fallback);
    return value ? *value : config.get<double>("rope_scaling/" + key);
  };
  for (const std::string section : {"rope_scaling", "rope_parameters"}) {
    config.require_section(section);
    if (config.find<double>(section + "/factor") &&
        !config.find<std::string>(section + "/rope_type") &&
        !config.find<std::string>(section + "/type")) {
      fail(ErrorCode::InvalidFile, "in config.json, {} has a factor but no rope_type", section);
    }
  }
  for (const std::string section : {"", "rope_scaling/", "rope_parameters/"}) {
    config.require(section + "partial_rotary_factor", 1.0);
    config.require(section + "truncate", true);
  }
  const double base = number("rope_theta", config.get("rope_theta", 10000.0));
  const std::string type = *find("rope_type", find("type", std::optional<std::string>("default")));
  const double original = number("original_max_position_embeddings", context);

  if (type == "linear" || type == "yarn") {
    checkpoint_.metadata.set(architecture_ + ".rope.scaling.type", type);
    const double factor = type == "yarn" ? number("factor", context / original) : number("factor");
    set_number("rope.scaling.factor", factor);
    if (type == "yarn") {
      const double mscale = number("mscale", 0);
      const double all = number("mscale_all_dim", 0);
      const double magnitude = mscale != 0 && all != 0
                                   ? yarn_magnitude(factor, mscale) / yarn_magnitude(factor, all)
                                   : yarn_magnitude(factor);
      // GGUF's attn_factor multiplies the usual magnitude instead of replacing it.
      set_number("rope.scaling.attn_factor",
                 number("attention_factor", magnitude) / yarn_magnitude(factor));
      set_number("rope.scaling.yarn_beta_fast", number("beta_fast", 32));
      set_number("rope.scaling.yarn_beta_slow", number("beta_slow", 1));
      set_count("rope.scaling.original_context_length",
                *find("original_max_position_embeddings", std::optional(context)));
    }
  } else if (type == "llama3") {
    const Llama3Scaling scaling = {number("factor"), original, number("low_freq_factor"),
                                   number("high_freq_factor")};
    // Computed when read, by which time the weights have confirmed the head size.
    checkpoint_.tensors["rope_freqs.weight"] = {
        quant::Format::F32, {head_size / 2}, [=](const quant::Region& region, std::byte* out) {
          quant::from_floats({head_size / 2}, llama3_divisors(scaling, base, head_size))
              .read(region, out);
        }};
  } else if (type != "default" && type != "dynamic") {
    // Dynamic scaling only starts past the context length, where Idaten stops.
    fail(ErrorCode::Unsupported, "the RoPE scaling \"{}\" is not supported",
         containers::printable(type));
  }
  set_count("context_length", context);
  set_count("rope.dimension_count", head_size);
  set_number("rope.freq_base", base);
}

void FolderImport::rename(std::string_view prefix, std::span<const Renaming> renamings) {
  for (const auto& [name, tensor] : source_) {
    std::optional<std::string> result;
    for (size_t index = 0; index < renamings.size() && !result; ++index) {
      result = renamed(name.substr(name.starts_with(prefix) ? prefix.size() : 0), renamings[index]);
    }
    if (!result) {
      fail(ErrorCode::Unsupported, "tensor {} has no place in the {} architecture as it is known",
           containers::printable(name), architecture_);
    }
    if (!result->empty()) {
      checkpoint_.tensors[*result] = tensor;
    }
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
      fail(ErrorCode::InvalidFile, "in config.json, {} is {}, but there is {} tensor {}", setting,
           wanted, wanted ? "no" : "a", bias);
    }
  }
}

void FolderImport::tie_output(bool tied) {
  containers::TensorMap& tensors = checkpoint_.tensors;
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
