// Reading a request's JSON, so that each refusal names the field at fault.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "apis/json_text.h"
#include "apis/limits.h"

namespace idaten::server {

// A value and its path, such as messages[2].content. Null counts as absent. Whatever finds a value
// of the wrong type, or none where one is needed, throws an HttpError.
class Field {
 public:
  Field() = default;

  // The object that a request's body holds. Each field keeps its document alive.
  static Field parse(std::string_view body);
  // The object that `text` holds, or an absent field if it holds anything else.
  static Field try_parse(std::string_view text);

  explicit operator bool() const;
  bool is_text() const;
  bool is_list() const;
  bool is_object() const;
  const std::string& path() const { return path_; }
  const nlohmann::ordered_json& json() const;
  JsonText serialised(const JsonText& fallback = {}) const;

  // These take an absent field for an empty one.
  Field operator[](std::string_view key) const;
  std::vector<std::string> keys() const;
  std::vector<Field> items(size_t most = SIZE_MAX) const;

  const std::string& text() const;
  std::string text_or(std::string_view fallback = "") const;
  // For a text that must be one of these.
  const std::string& one_of(std::initializer_list<std::string_view> supported) const;
  std::optional<bool> flag() const;
  std::optional<double> number(double least, double most) const;
  // One above 2^53 counts as that.
  std::optional<int64_t> integer(int64_t least,
                                 int64_t most = std::numeric_limits<int64_t>::max()) const;
  // Any 64-bit integer, signed or not.
  std::optional<uint64_t> bits() const;

  const Field& required() const;
  // Lets an absent field pass.
  const Field& object() const;
  // Refuses any of these members that asks for something: that is not false, zero or empty.
  void refuse(std::initializer_list<std::string_view> names, std::string_view advice = "") const;
  [[noreturn]] void reject(std::string_view problem, std::string_view code = "invalid_value") const;

 private:
  using Value = std::shared_ptr<const nlohmann::ordered_json>;

  Field(Value value, std::string path) : value_(std::move(value)), path_(std::move(path)) {}

  void expect(bool matches, std::string_view type) const;

  Value value_;
  std::string path_;
};

// The start of a client's text, to quote in a message.
std::string excerpt(std::string_view text);

}  // namespace idaten::server
