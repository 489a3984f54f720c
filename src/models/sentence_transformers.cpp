#include "models/sentence_transformers.h"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "containers/checks.h"
#include "containers/safetensors.h"
#include "json/json_file.h"

namespace idaten::models {
namespace {

namespace fs = std::filesystem;
using containers::is_present;

// Calls read(json), with an empty object for a file that is absent.
template <typename Read>
void read_optional(const fs::path& path, const Read& read) {
  const JsonTree file = is_present(path) ? read_json_object(path) : JsonTree(Json::object());
  blaming(path, [&] { read(file); });
}

[[noreturn]] void refuse_option(std::string_view key, const Json& value) {
  fail(ErrorCode::Unsupported, "{} is {}, which is not supported", containers::printable(key),
       containers::printable(value.dump()));
}

// The key may also be absent.
void require_option(const Json& file, std::string_view key,
                    std::initializer_list<Json> supported = {}) {
  const Json& value = member(file, key);
  if (!value.is_null() && std::ranges::count(supported, value) == 0) {
    refuse_option(key, value);
  }
}

// A later version's option is refused if it asks for anything.
void refuse_other_options(const Json& file, std::initializer_list<std::string_view> known) {
  for (const auto& item : file.items()) {
    const Json& value = item.value();
    if (std::ranges::count(known, item.key()) == 0 && !value.empty() && value != false) {
      refuse_option(item.key(), value);
    }
  }
}

struct ListedModule {
  std::string type;  // Without its package, if that is sentence-transformers.
  std::string path;
};

std::vector<ListedModule> read_module_list(const fs::path& path) {
  const std::string text = read_text_file(path, size_t{1} << 20);
  return blaming(path, [&] {
    const Json list = Json::parse(text);
    if (!list.is_array() || list.empty()) {
      fail(ErrorCode::InvalidFile, "the file does not hold a list of modules");
    }
    constexpr std::array<std::string_view, 3> order = {"Transformer", "Pooling", "Normalize"};
    std::vector<ListedModule> modules;
    for (const Json& entry : list) {
      ListedModule listed = {text_member(entry, "type"), text_member(entry, "path")};
      if (listed.type.starts_with("sentence_transformers.")) {
        listed.type.erase(0, listed.type.rfind('.') + 1);
      }
      if (modules.size() == order.size() || listed.type != order[modules.size()]) {
        fail(ErrorCode::Unsupported,
             "the module \"{}\" is not supported; only Transformer, Pooling and Normalize are, in "
             "that order",
             containers::printable(listed.type));
      }
      const bool is_in_folder = listed.path.empty() || listed.path == ".";
      if (!is_in_folder && (modules.empty() || !containers::stays_inside(listed.path))) {
        fail(ErrorCode::Unsupported, "the path \"{}\" of the module {} is not supported",
             containers::printable(listed.path), listed.type);
      }
      modules.push_back(std::move(listed));
    }
    return modules;
  });
}

// Older files have a flag for each mode, and newer ones a name or a list of names.
std::vector<std::string> pooling_modes(const Json& file) {
  std::vector<std::string> modes;
  for (const Json& mode : member(file, "pooling_mode")) {
    modes.push_back(mode.get<std::string>());
  }
  if (modes.empty()) {
    for (const auto& item : file.items()) {
      if (item.key().starts_with("pooling_mode_") && member_or(file, item.key(), false)) {
        modes.push_back(item.key());
      }
    }
  }
  return modes.empty() ? std::vector<std::string>{"mean"} : modes;
}

Pooling read_pooling(const Json& file) {
  const std::vector<std::string> modes = pooling_modes(file);
  const std::string& mode = modes.front();
  if (modes.size() > 1) {
    fail(ErrorCode::Unsupported, "joining the pooling modes {} and {} is not supported",
         containers::printable(mode), containers::printable(modes[1]));
  }
  if (mode == "lasttoken" || mode == "pooling_mode_lasttoken") {
    return Pooling::Last;
  }
  require_option(file, "include_prompt", {true});
  if (mode == "cls" || mode == "pooling_mode_cls_token") {
    return Pooling::First;
  }
  if (mode != "mean" && mode != "pooling_mode_mean_tokens") {
    fail(ErrorCode::Unsupported,
         "the pooling mode {} is not supported; mean, cls and lasttoken are",
         containers::printable(mode));
  }
  return Pooling::Mean;
}

// A limit such as 1e30 stands for none.
void read_token_limit(const Json& file, std::string_view key, EmbeddingConfig& config) {
  if (const Json& limit = member(file, key); !limit.is_null()) {
    if (!limit.is_number() || limit.get<double>() < 1) {
      fail(ErrorCode::InvalidFile, "{} must be a positive number", key);
    }
    config.most_tokens = static_cast<size_t>(std::min<double>(limit.get<double>(), INT32_MAX));
  }
}

void read_transformer_options(const fs::path& folder, EmbeddingConfig& config) {
  bool lowercases = false;
  read_optional(folder / "tokenizer_config.json", [&](const Json& file) {
    read_token_limit(file, "model_max_length", config);
    require_option(file, "truncation_side", {"right"});
    lowercases = member_or(file, "do_lower_case", false);
  });
  read_optional(folder / "sentence_bert_config.json", [&](const Json& file) {
    read_token_limit(file, "max_seq_length", config);
    require_option(file, "do_lower_case", {false, lowercases});
    const bool ranks = config.pooling == Pooling::Rank;
    require_option(file, "transformer_task",
                   {ranks ? "sequence-classification" : "feature-extraction"});
    require_option(file, "module_output_name", {ranks ? "scores" : "token_embeddings"});
    const Json plain_text = {{"method", "forward"},
                             {"method_output_name", ranks ? "logits" : "last_hidden_state"}};
    require_option(file, "modality_config", {Json::object({{"text", plain_text}})});
    refuse_other_options(file, {"max_seq_length", "do_lower_case", "transformer_task",
                                "module_output_name", "modality_config", "unpad_inputs"});
  });
}

void read_activation(const Json& file, std::string_view key, EmbeddingConfig& config) {
  const std::string name = text_member(file, key);
  if (name.empty() || config.pooling != Pooling::Rank) {
    return;
  }
  config.has_sigmoid = name.ends_with(".Sigmoid");
  if (!name.starts_with("torch.") || !(config.has_sigmoid || name.ends_with(".Identity"))) {
    refuse_option(key, name);
  }
}

void read_declared_options(const Json& file, EmbeddingConfig& config) {
  require_option(file, "model_type",
                 {config.pooling == Pooling::Rank ? "CrossEncoder" : "SentenceTransformer"});
  require_option(file, "truncate_dim");
  read_activation(file, "activation_fn", config);
  const Json prompts = member_or(file, "prompts", Json::object());
  for (const auto& item : prompts.items()) {
    config.prompts[item.key()] = text_member(prompts, item.key());
  }
  if (std::string name = text_member(file, "default_prompt_name"); !name.empty()) {
    config.default_prompt = std::move(name);
  }
}

// From config.json, which tells a cross-encoder by its class.
EmbeddingConfig default_embedding_config(const Json& file, bool has_pooling) {
  const auto classifies = [](const Json& name) {
    return name.get<std::string>().ends_with("ForSequenceClassification");
  };
  const bool ranks = !has_pooling && std::ranges::any_of(member(file, "architectures"), classifies);
  EmbeddingConfig config = {
      .pooling = ranks ? Pooling::Rank : Pooling::Mean, .normalises = false, .has_sigmoid = ranks};
  read_activation(file, "sbert_ce_default_activation_function", config);
  read_activation(member(file, "sentence_transformers"), "activation_fn", config);
  return config;
}

}  // namespace

std::optional<EmbeddingConfig> read_sentence_transformers(const fs::path& folder, bool is_encoder) {
  const fs::path list = folder / "modules.json";
  if (!is_present(list) && is_present(folder / "1_Pooling")) {
    fail(ErrorCode::NotFound,
         "{}: it has 1_Pooling but no modules.json; copy the model's whole folder",
         folder.string());
  }
  if (!is_present(list) && !is_encoder) {
    return std::nullopt;
  }
  const auto modules = is_present(list) ? read_module_list(list) : std::vector<ListedModule>();
  EmbeddingConfig config;
  read_optional(folder / "config.json", [&](const Json& file) {
    require_option(file, "is_causal", {!is_encoder});
    require_option(file, "auto_map");  // The model's own code may do anything.
    config = default_embedding_config(file, modules.size() > 1);
  });
  if (modules.size() > 1) {
    const fs::path path = folder / modules[1].path / "config.json";
    const JsonTree file = read_json_object(path);
    config.pooling = blaming(path, [&] { return read_pooling(file); });
  } else if (!modules.empty() && config.pooling != Pooling::Rank) {
    fail(ErrorCode::Unsupported, "{}: there is no Pooling module", list.string());
  }
  if (modules.size() > 2) {
    config.normalises = true;
    read_optional(folder / modules[2].path / "config.json", [](const Json& file) {
      require_option(file, "module_input_name", {"sentence_embedding"});
      require_option(file, "module_output_name", {"sentence_embedding"});
    });
  }
  read_transformer_options(folder, config);
  read_optional(folder / "config_sentence_transformers.json",
                [&](const Json& file) { read_declared_options(file, config); });
  return config;
}

}  // namespace idaten::models
