// An operator's settings by name, as C and Python callers give them.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "ir/graph.h"

namespace idaten::api {

struct Attribute {
  using Numbers = std::vector<double>;
  using Subgraph = std::shared_ptr<const ir::Graph>;

  std::string name;
  std::variant<Numbers, std::string, Subgraph> value;
};

// Each getter throws if the attribute is of another kind, or is missing and has no default.
class Attributes {
 public:
  explicit Attributes(std::span<const Attribute> given);

  bool has(std::string_view name) { return find(name) != nullptr; }

  // Empty if it is missing.
  std::vector<double> numbers(std::string_view name);
  std::vector<int64_t> integers(std::string_view name);
  std::vector<size_t> sizes(std::string_view name);

  float real(std::string_view name, float otherwise);
  int64_t integer(std::string_view name, std::optional<int64_t> otherwise = {});
  size_t size(std::string_view name, std::optional<size_t> otherwise = {});
  bool flag(std::string_view name, bool otherwise = false);
  std::string text(std::string_view name);
  Attribute::Subgraph graph(std::string_view name);

  // The words are in the order of the enumerators.
  template <typename Enum>
  Enum choice(std::string_view name, std::initializer_list<std::string_view> words,
              Enum otherwise = {}) {
    return has(name) ? static_cast<Enum>(index_among(name, words)) : otherwise;
  }
  size_t index_among(std::string_view name, std::span<const std::string_view> words);

  // Throws if one was given that nobody asked for, and lists those that were.
  void check_all_read() const;

 private:
  const Attribute* find(std::string_view name);
  template <typename Value>
  const Value& get(std::string_view name, std::string_view kind);

  std::span<const Attribute> given_;
  std::vector<std::string_view> asked_;
};

}  // namespace idaten::api
