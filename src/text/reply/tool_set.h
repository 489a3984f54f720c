// The tools of a request, checked, and what their schemas say about a value that has no quotes.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace idaten::text {

inline constexpr size_t max_tools = 4096;
inline constexpr size_t max_tool_name_bytes = 256;

// Null if `object` lacks the key or is no object.
const nlohmann::ordered_json& field(const nlohmann::ordered_json& object, std::string_view key);

// A set of the types of JSON schemas.
struct ValueTypes {
  enum : unsigned {
    String = 1,
    Integer = 2,
    Fraction = 4,
    Boolean = 8,
    Null = 16,
    Array = 32,
    Object = 64
  };
  static constexpr unsigned any = 127;

  // What the schema's own `type`, `enum` or `const` allows.
  static ValueTypes of(const nlohmann::ordered_json& schema);

  bool has(unsigned type) const { return (bits & type) != 0; }
  // The text as JSON, unless it is better read as a string. Python's True, False and None count,
  // since that is how templates print them.
  std::optional<std::string> read(std::string_view text) const;

  unsigned bits = any;
};

struct Tool {
  // The schemas of which a value has to meet one, behind `$ref`, `anyOf` and `oneOf`. Nothing if
  // there are too many, or a reference leads nowhere.
  std::vector<const nlohmann::ordered_json*> alternatives(
      const nlohmann::ordered_json& schema) const;
  ValueTypes types_of(std::string_view parameter) const;

  std::string name;
  std::shared_ptr<const nlohmann::ordered_json> parameters;  // A schema of the type "object".
  bool strict = false;
};

class ToolSet {
 public:
  // From an array in OpenAI's shape. Throws InvalidArgument, with the path of what is wrong.
  explicit ToolSet(const nlohmann::ordered_json& tools);

  std::span<const Tool> tools() const { return tools_; }
  const Tool* find(std::string_view name) const;

 private:
  std::vector<Tool> tools_;
};

}  // namespace idaten::text
