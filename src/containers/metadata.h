// Typed key-value pairs, as a GGUF file holds them.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace idaten::containers {

template <typename... Scalars>
using ScalarOrList = std::variant<Scalars..., std::vector<Scalars>...>;

// Keeps the exact type, because other readers of a file that is written again insist on it.
using MetadataValue = ScalarOrList<uint8_t, int8_t, uint16_t, int16_t, uint32_t, int32_t, float,
                                   bool, std::string, uint64_t, int64_t, double>;

// Getters return nothing for an absent key, and throw InvalidFile for a value of another kind.
class Metadata {
 public:
  using Entries = std::map<std::string, MetadataValue, std::less<>>;

  void set(std::string key, MetadataValue value);
  void erase(std::string_view key);
  const Entries& entries() const { return entries_; }

  // Any integer type; a negative value throws.
  std::optional<uint64_t> count(std::string_view key) const;
  // Any integer or float type.
  std::optional<double> number(std::string_view key) const;
  std::optional<bool> flag(std::string_view key) const;
  std::optional<std::string> text(std::string_view key) const;
  // For std::string, float and int32_t.
  template <typename Element>
  const std::vector<Element>* list(std::string_view key) const;

 private:
  Entries entries_;
};

}  // namespace idaten::containers
