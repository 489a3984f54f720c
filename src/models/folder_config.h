// The config.json of a Hugging Face folder.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "base/error.h"
#include "containers/checks.h"

namespace idaten::models {

// A key may be a path, such as "rope_scaling/factor". Values are uint32_t, double, bool or
// std::string; one of another type throws InvalidFile.
class FolderConfig {
 public:
  explicit FolderConfig(const std::filesystem::path& path);

  // Even as null.
  bool mentions(const std::string& key) const;

  // Nothing if the key is absent or null.
  template <typename T>
  std::optional<T> find(const std::string& key) const;

  template <typename T>
  T get(const std::string& key) const {
    const std::optional<T> value = find<T>(key);
    if (!value) {
      fail(ErrorCode::InvalidFile, "config.json lacks {}", key);
    }
    return *value;
  }

  template <typename T>
  T get(const std::string& key, const T& fallback) const {
    return find<T>(key).value_or(fallback);
  }

  // Refuses a setting that would change the arithmetic.
  template <typename T>
  void require(const std::string& key, const T& supported) const {
    if (const T value = get(key, supported); value != supported) {
      fail(ErrorCode::Unsupported, "config.json sets {} to {}; only {} is supported", key,
           containers::printable(formatted("{}", value)), supported);
    }
  }

  // Both pass if the last key is absent or null.
  void require_section(const std::string& key) const;
  void require_multiple(const std::string& key, const std::string& divisor_key) const;

 private:
  std::shared_ptr<const nlohmann::json> json_;
};

}  // namespace idaten::models
