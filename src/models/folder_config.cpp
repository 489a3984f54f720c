#include "models/folder_config.h"

#include <cmath>

#include "json/json_file.h"

namespace idaten::models {

FolderConfig::FolderConfig(const std::filesystem::path& path)
    : json_(std::make_shared<JsonTree>(read_json_object(path))) {}

void FolderConfig::require_section(const std::string& key) const {
  if (const Json& value = member(*json_, key); !value.is_null() && !value.is_object()) {
    fail(ErrorCode::InvalidFile, "in config.json, {} must be of type object, not {}", key,
         value.type_name());
  }
}

void FolderConfig::require_multiple(const std::string& key, const std::string& divisor_key) const {
  const auto value = get<uint32_t>(key);
  if (const auto divisor = get(divisor_key, 1U); divisor == 0 || value % divisor != 0) {
    fail(ErrorCode::InvalidFile, "in config.json, {} ({}) is not a multiple of {} ({})", key, value,
         divisor_key, divisor);
  }
}

bool FolderConfig::mentions(const std::string& key) const {
  return json_->contains(Json::json_pointer("/" + key));
}

template <typename T>
std::optional<T> FolderConfig::find(const std::string& key) const {
  if (!mentions(key)) {
    return std::nullopt;
  }
  const Json& value = json_->at(Json::json_pointer("/" + key));
  if (value.is_null()) {
    return std::nullopt;
  }
  const Json example = T{};
  if (std::string_view(value.type_name()) != example.type_name()) {
    fail(ErrorCode::InvalidFile, "in config.json, {} must be a {}", key, example.type_name());
  }
  if constexpr (std::is_same_v<T, uint32_t>) {
    const auto number = value.get<double>();
    if (number < 0 || number > UINT32_MAX || number != std::floor(number)) {
      fail(ErrorCode::InvalidFile, "in config.json, {} is {}, which is not a count", key, number);
    }
  }
  return value.get<T>();
}

template std::optional<uint32_t> FolderConfig::find(const std::string&) const;
template std::optional<double> FolderConfig::find(const std::string&) const;
template std::optional<bool> FolderConfig::find(const std::string&) const;
template std::optional<std::string> FolderConfig::find(const std::string&) const;

}  // namespace idaten::models
