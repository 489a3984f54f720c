// Writing JSON without a tree, so that the dialects compile in a moment.
#pragma once

#include <concepts>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace idaten::server {

// One serialised value, on one line. By default, null.
class JsonText {
 public:
  JsonText() = default;
  JsonText(std::nullptr_t) {}
  JsonText(bool value) : text_(value ? "true" : "false") {}
  JsonText(std::integral auto value) : text_(std::to_string(value)) {}
  // Null unless it is finite.
  JsonText(double value);
  // Invalid UTF-8 becomes U+FFFD.
  JsonText(std::string_view value);
  JsonText(const std::string& value) : JsonText(std::string_view(value)) {}
  JsonText(const char* value) : JsonText(std::string_view(value)) {}

  static JsonText verbatim(std::string text);

  const std::string& text() const { return text_; }

 private:
  std::string text_ = "null";
};

struct Member {
  std::string key;
  JsonText value;
};
using Members = std::vector<Member>;

JsonText object(const Members& members = {});
JsonText list(const std::vector<JsonText>& items = {});
// Null for an empty text.
JsonText or_null(std::string_view text);

}  // namespace idaten::server
