#include "models/folder_config.h"

#include <cmath>

#include "json/json_file.h"

namespace idaten::models {

FolderConfig::FolderConfig(const std::filesystem::path& path)
    : json_(std::make_shared<JsonTree>(read_json_object(path))) {}

FolderConfig FolderConfig::text() const {
  require_section("text_config");
  FolderConfig result = *this;
  result.section_ += has("text_config") ? "text_config/" : "";
  return result;
}

FolderConfig FolderConfig::with_defaults(std::string_view json) const {
  FolderConfig result = *this;
  result.defaults_ = std::make_shared<JsonTree>(parse_json_object(json));
  return result;
}

// A section that the file has replaces the default one whole.
const Json* FolderConfig::locate(const std::string& key) const {
  const auto within = [](const Json& tree, const std::string& path) {
    const Json::json_pointer pointer("/" + path);
    return tree.contains(pointer) ? &tree.at(pointer) : nullptr;
  };
  return defaults_ && within(*json_, name(key.substr(0, key.find('/')))) == nullptr
             ? within(*defaults_, key)
             : within(*json_, name(key));
}

bool FolderConfig::has(const std::string& key) const {
  const Json* value = locate(key);
  return value != nullptr && !value->is_null();
}

std::vector<std::string> FolderConfig::keys(const std::string& key) const {
  require_section(key);
  std::vector<std::string> names;
  if (has(key)) {
    for (const auto& entry : locate(key)->items()) {
      // As a path spells it.
      names.push_back((Json::json_pointer() / entry.key()).to_string().substr(1));
    }
  }
  return names;
}

size_t FolderConfig::length_of(const std::string& key) const {
  if (has(key) && !locate(key)->is_array()) {
    fail(ErrorCode::InvalidFile, "in config.json, {} must be a list", name(key));
  }
  return has(key) ? locate(key)->size() : 0;
}

void FolderConfig::require_one_for_each_layer(const std::string& key) const {
  if (const auto layers = get<uint32_t>("num_hidden_layers");
      has(key) && length_of(key) != layers) {
    fail(ErrorCode::InvalidFile, "in config.json, {} lists {} values, for {} layers", name(key),
         length_of(key), layers);
  }
}

void FolderConfig::require_unset(const std::string& key) const {
  if (has(key)) {
    fail(ErrorCode::Unsupported, "config.json sets {}, which is not supported",
         containers::printable(name(key)));
  }
}

void FolderConfig::require_section(const std::string& key) const {
  if (has(key) && !locate(key)->is_object()) {
    fail(ErrorCode::InvalidFile, "in config.json, {} must be of type object, not {}", name(key),
         locate(key)->type_name());
  }
}

void FolderConfig::require_multiple(const std::string& key, const std::string& divisor_key) const {
  const auto value = get<uint32_t>(key);
  if (const auto divisor = get(divisor_key, 1U); divisor == 0 || value % divisor != 0) {
    fail(ErrorCode::InvalidFile, "in config.json, {} ({}) is not a multiple of {} ({})", name(key),
         value, name(divisor_key), divisor);
  }
}

template <typename T>
std::optional<T> FolderConfig::find(const std::string& key) const {
  if (!has(key)) {
    return std::nullopt;
  }
  const Json& value = *locate(key);
  const Json example = T{};
  if (std::string_view(value.type_name()) != example.type_name()) {
    fail(ErrorCode::InvalidFile, "in config.json, {} must be a {}", name(key), example.type_name());
  }
  if constexpr (std::is_same_v<T, uint32_t>) {
    const auto number = value.get<double>();
    if (number < 0 || number > UINT32_MAX || number != std::floor(number)) {
      fail(ErrorCode::InvalidFile, "in config.json, {} is {}, which is not a count", name(key),
           number);
    }
  }
  return value.get<T>();
}

template std::optional<uint32_t> FolderConfig::find(const std::string&) const;
template std::optional<double> FolderConfig::find(const std::string&) const;
template std::optional<bool> FolderConfig::find(const std::string&) const;
template std::optional<std::string> FolderConfig::find(const std::string&) const;

}  // namespace idaten::models
