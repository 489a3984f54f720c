// A checkpoint's metadata under its architecture's prefix, with checks that name the key.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "containers/metadata.h"

namespace idaten::models {

class Settings {
 public:
  Settings(const containers::Metadata& metadata, const std::string& architecture);

  // The key as the file spells it.
  std::string name(const std::string& key) const { return prefix_ + key; }

  // These give nothing for an absent key.
  std::optional<uint64_t> count(const std::string& key) const;
  std::optional<double> number(const std::string& key) const;
  std::optional<bool> flag(const std::string& key) const;
  std::optional<std::string> text(const std::string& key) const;
  // A list of numbers or flags. A single value is a list of one.
  std::vector<double> numbers(const std::string& key) const;
  // For a key that has either one number or flag, or a list with one for each layer.
  std::optional<double> of_layer(const std::string& key, size_t layer) const;
  bool is_list(const std::string& key) const;

  // These are above zero, and required unless there is a fallback.
  double positive(const std::string& key, std::optional<double> fallback = {}) const;
  size_t size(const std::string& key, std::optional<size_t> fallback = {}) const;
  size_t size_of_layer(const std::string& key, size_t layer,
                       std::optional<size_t> fallback = {}) const;

  // Refuses any other value of a setting that would change the arithmetic.
  void require(const std::string& key, double supported) const;
  void require_multiple(const std::string& key, const std::string& divisor_key,
                        size_t layer = 0) const;
  // A family implements a setting by reading it. This refuses one that nothing has read, unless it
  // has the value that changes nothing.
  void require_unless_read(const std::string& key, double neutral) const;

 private:
  std::string noted(const std::string& key) const;
  double checked_positive(const std::string& key, std::optional<double> value) const;
  size_t checked_size(const std::string& key, std::optional<double> value) const;

  const containers::Metadata& metadata_;
  std::string prefix_;
  mutable std::set<std::string> read_;
};

}  // namespace idaten::models
