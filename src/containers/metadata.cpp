#include "containers/metadata.h"

#include <type_traits>
#include <utility>

#include "base/error.h"

namespace idaten::containers {
namespace {

template <typename Value>
constexpr bool is_number = std::is_arithmetic_v<Value> && !std::is_same_v<Value, bool>;

[[noreturn]] void fail_kind(std::string_view key, std::string_view expected) {
  fail(ErrorCode::InvalidFile, "the metadata value {} is not {}", key, expected);
}

const MetadataValue* find(const Metadata::Entries& entries, std::string_view key) {
  const auto entry = entries.find(key);
  return entry == entries.end() ? nullptr : &entry->second;
}

template <typename Value>
const Value* find_exact(const Metadata::Entries& entries, std::string_view key,
                        std::string_view expected) {
  const MetadataValue* value = find(entries, key);
  if (value != nullptr && !std::holds_alternative<Value>(*value)) {
    fail_kind(key, expected);
  }
  return std::get_if<Value>(value);
}

template <typename Value>
std::optional<Value> copy_of(const Value* value) {
  return value == nullptr ? std::nullopt : std::optional(*value);
}

}  // namespace

void Metadata::set(std::string key, MetadataValue value) {
  entries_.insert_or_assign(std::move(key), std::move(value));
}

void Metadata::erase(std::string_view key) {
  if (const auto entry = entries_.find(key); entry != entries_.end()) {
    entries_.erase(entry);
  }
}

std::optional<uint64_t> Metadata::count(std::string_view key) const {
  const auto to_count = [&]<typename Value>(const Value& value) -> uint64_t {
    if constexpr (is_number<Value> && std::is_integral_v<Value>) {
      if (std::cmp_less(value, 0)) {
        fail(ErrorCode::InvalidFile, "the metadata value {} is {}, but cannot be negative", key,
             value);
      }
      return static_cast<uint64_t>(value);
    }
    fail_kind(key, "an integer");
  };
  const MetadataValue* value = find(entries_, key);
  return value == nullptr ? std::nullopt : std::optional(std::visit(to_count, *value));
}

std::optional<double> Metadata::number(std::string_view key) const {
  const auto to_number = [&]<typename Value>(const Value& value) -> double {
    if constexpr (is_number<Value>) {
      return static_cast<double>(value);
    }
    fail_kind(key, "a number");
  };
  const MetadataValue* value = find(entries_, key);
  return value == nullptr ? std::nullopt : std::optional(std::visit(to_number, *value));
}

std::optional<bool> Metadata::flag(std::string_view key) const {
  return copy_of(find_exact<bool>(entries_, key, "true or false"));
}

std::optional<std::string> Metadata::text(std::string_view key) const {
  return copy_of(find_exact<std::string>(entries_, key, "a string"));
}

template <typename Element>
const std::vector<Element>* Metadata::list(std::string_view key) const {
  constexpr std::string_view expected = std::is_same_v<Element, std::string> ? "a list of strings"
                                        : std::is_same_v<Element, float>     ? "a list of f32"
                                                                             : "a list of i32";
  return find_exact<std::vector<Element>>(entries_, key, expected);
}

template const std::vector<std::string>* Metadata::list(std::string_view) const;
template const std::vector<float>* Metadata::list(std::string_view) const;
template const std::vector<int32_t>* Metadata::list(std::string_view) const;

}  // namespace idaten::containers
