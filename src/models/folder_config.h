// The config.json of a Hugging Face folder.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "containers/checks.h"

namespace idaten::models {

// A key may be a path, such as "rope_scaling/factor". Values are uint32_t, double, bool or
// std::string; one of another type throws InvalidFile.
class FolderConfig {
 public:
  explicit FolderConfig(const std::filesystem::path& path);

  // The language model's settings: a multimodal model's text_config, and otherwise all of them.
  FolderConfig text() const;
  // Absent keys get their values from this JSON object, as they do from a class in transformers.
  FolderConfig with_defaults(std::string_view json) const;

  // A key's path from the top of the file.
  std::string name(const std::string& key) const { return section_ + key; }
  // Even as null.
  bool mentions(const std::string& key) const { return locate(key) != nullptr; }
  bool has(const std::string& key) const;
  // Of a section; none if it is absent or null.
  std::vector<std::string> keys(const std::string& key) const;

  // Nothing if the key is absent or null.
  template <typename T>
  std::optional<T> find(const std::string& key) const;

  template <typename T>
  T get(const std::string& key) const {
    const std::optional<T> value = find<T>(key);
    if (!value) {
      fail(ErrorCode::InvalidFile, "config.json lacks {}", name(key));
    }
    return *value;
  }

  template <typename T>
  T get(const std::string& key, const T& fallback) const {
    return find<T>(key).value_or(fallback);
  }

  // Both are empty if the key is absent or null.
  template <typename T>
  std::vector<T> list(const std::string& key) const {
    std::vector<T> values(length_of(key));
    for (size_t index = 0; index < values.size(); ++index) {
      values[index] = get<T>(formatted("{}/{}", key, index));
    }
    return values;
  }
  template <typename T>
  std::vector<T> per_layer(const std::string& key) const {
    require_one_for_each_layer(key);
    return list<T>(key);
  }

  // Refuses a setting that would change the arithmetic.
  template <typename T>
  void require(const std::string& key, const T& supported) const {
    if (const T value = get(key, supported); value != supported) {
      fail(ErrorCode::Unsupported, "config.json sets {} to {}; only {} is supported", name(key),
           containers::printable(formatted("{}", value)), supported);
    }
  }

  // These pass if the last key is absent or null.
  void require_unset(const std::string& key) const;
  void require_section(const std::string& key) const;
  void require_multiple(const std::string& key, const std::string& divisor_key) const;

 private:
  const nlohmann::json* locate(const std::string& key) const;
  size_t length_of(const std::string& key) const;
  void require_one_for_each_layer(const std::string& key) const;

  std::shared_ptr<const nlohmann::json> json_;
  std::shared_ptr<const nlohmann::json> defaults_;
  std::string section_;
};

}  // namespace idaten::models
