#include "models/folder_config.h"

#include <nlohmann/json.hpp>

#include "base/file.h"

namespace idaten::models {

using Json = nlohmann::json;

FolderConfig::FolderConfig(const std::filesystem::path& path) {
  constexpr size_t max_bytes = size_t{16} << 20;
  try {
    json_ = std::make_shared<Json>(Json::parse(read_text_file(path, max_bytes)));
  } catch (const Json::exception& error) {
    fail(ErrorCode::InvalidFile, "{}: {}", path.string(), error.what());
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
