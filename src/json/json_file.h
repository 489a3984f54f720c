// Reads a JSON file without building a tree for the parts that the caller takes as they pass.
#pragma once

#include <nlohmann/json.hpp>

#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "base/error.h"

namespace idaten {

using Json = nlohmann::json;

// A tree that frees itself without allocating. Json's own destructor allocates, and so would end
// the process while a failed allocation unwinds.
struct JsonTree : Json {
  explicit JsonTree(Json value = {}) : Json(std::move(value)) {}
  JsonTree(JsonTree&&) = default;
  ~JsonTree();
};

// Sees each value once it is complete, with the keys that lead to it ("" inside an array), and
// returns true to keep it out of the tree.
using JsonSink = std::function<bool(std::span<const std::string> keys, const Json& value)>;

// Returns what `sink` leaves of the object that the file holds.
JsonTree read_json_object(const std::filesystem::path& path, const JsonSink& sink = {});
JsonTree parse_json_object(std::string_view text, const JsonSink& sink = {});

// Null if `object` lacks the key or is no object.
const Json& member(const Json& object, std::string_view key);

// Runs `action`, and blames `path` for any Error and for any value of an unexpected type.
template <typename Action>
decltype(auto) blaming(const std::filesystem::path& path, Action&& action) {
  return with_subject(path.string(), [&]() -> decltype(auto) {
    try {
      return action();
    } catch (const Json::exception& error) {
      // Leaves out the library's tag, such as "[json.exception.type_error.302]".
      const std::string_view message = error.what();
      fail(ErrorCode::InvalidFile, "{}", message.substr(message.find(' ') + 1));
    }
  });
}

// Throws InvalidFile, with the key, for a value of another type.
template <typename Value>
Value member_or(const Json& object, std::string_view key, Value fallback) {
  const Json& value = member(object, key);
  if (value.is_null()) {
    return fallback;
  }
  if (const Json expected = fallback; value.type() != expected.type()) {
    fail(ErrorCode::InvalidFile, "{} must be of type {}, not {}", key, expected.type_name(),
         value.type_name());
  }
  return value.get<Value>();
}

inline std::string text_member(const Json& object, std::string_view key) {
  return member_or<std::string>(object, key, "");
}

}  // namespace idaten
