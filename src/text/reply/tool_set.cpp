#include "text/reply/tool_set.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "base/error.h"
#include "text/reply/call_syntax.h"

namespace idaten::text {
namespace {

using OrderedJson = nlohmann::ordered_json;

// References may form cycles, or double at each level.
constexpr size_t max_visited_schemas = 1024;

unsigned type_named(std::string_view name) {
  static constexpr std::array<std::pair<std::string_view, unsigned>, 7> names = {{
      {"string", ValueTypes::String},
      {"number", ValueTypes::Integer | ValueTypes::Fraction},
      {"integer", ValueTypes::Integer},
      {"boolean", ValueTypes::Boolean},
      {"null", ValueTypes::Null},
      {"array", ValueTypes::Array},
      {"object", ValueTypes::Object},
  }};
  const auto found = std::ranges::find(names, name, [](const auto& row) { return row.first; });
  return found != names.end() ? found->second : ValueTypes::any;
}

const OrderedJson* resolve(const OrderedJson& root, const OrderedJson& reference) {
  try {
    const auto& path = reference.get_ref<const std::string&>();
    return path.starts_with('#') ? &root.at(OrderedJson::json_pointer(path.substr(1))) : nullptr;
  } catch (const OrderedJson::exception&) {
    return nullptr;
  }
}

// A name stands between quotes in a call, and templates do not escape it.
bool is_name(const OrderedJson& name) {
  if (!name.is_string()) {
    return false;
  }
  const auto& text = name.get_ref<const std::string&>();
  const auto needs_escape = [](unsigned char byte) {
    return byte < ' ' || byte == '"' || byte == '\\';
  };
  return !text.empty() && text.size() <= max_tool_name_bytes &&
         std::ranges::none_of(text, needs_escape);
}

Tool read_tool(const OrderedJson& entry, size_t index) {
  const OrderedJson& function = field(entry, "function");
  if (!is_name(field(function, "name"))) {
    fail(ErrorCode::InvalidArgument,
         "tools[{}].function.name: must be a string of 1 to {} bytes, without quotes, backslashes "
         "or control characters",
         index, max_tool_name_bytes);
  }
  OrderedJson schema = field(function, "parameters");
  if (schema.is_null()) {
    schema = {{"properties", OrderedJson::object()}, {"additionalProperties", false}};
  }
  if (!schema.is_object() || !ValueTypes::of(schema).has(ValueTypes::Object)) {
    fail(ErrorCode::InvalidArgument,
         "tools[{}].function.parameters: must be the JSON schema of an object", index);
  }
  schema["type"] = "object";
  return {field(function, "name").get<std::string>(),
          std::make_shared<const OrderedJson>(std::move(schema)),
          field(function, "strict") == true};
}

}  // namespace

const OrderedJson& field(const OrderedJson& object, std::string_view key) {
  static const OrderedJson null;
  const auto found = object.find(key);
  return found != object.end() ? *found : null;
}

ValueTypes ValueTypes::of(const OrderedJson& schema) {
  unsigned bits = 0;
  if (schema.contains("const")) {
    return {type_named(field(schema, "const").type_name())};
  }
  for (const OrderedJson& value : field(schema, "enum")) {
    bits |= type_named(value.type_name());
  }
  if (bits == 0) {
    // A single name iterates as a list of one.
    for (const OrderedJson& name : field(schema, "type")) {
      bits |= name.is_string() ? type_named(name.get_ref<const std::string&>()) : any;
    }
  }
  return {bits != 0 ? bits : any};
}

std::optional<std::string> ValueTypes::read(std::string_view text) const {
  text.remove_prefix(std::min(text.find_first_not_of(white_space), text.size()));
  text = text.substr(0, text.find_last_not_of(white_space) + 1);
  const auto spelled = [&](unsigned type, std::string_view json) {
    return has(type) || !has(String) ? std::optional<std::string>(json) : std::nullopt;
  };
  if (text == "true" || text == "True") {
    return spelled(Boolean, "true");
  }
  if (text == "false" || text == "False") {
    return spelled(Boolean, "false");
  }
  if (text == "null" || text == "None") {
    return spelled(Null, "null");
  }
  // The library would pass over a byte-order mark, and stop at a NUL.
  if (text.find_first_of("[{-0123456789") != 0 || text.find('\0') != text.npos ||
      !OrderedJson::accept(text)) {
    return std::nullopt;
  }
  const unsigned number = text.find_first_of(".eE") == text.npos ? Integer : Fraction;
  return spelled(text[0] == '[' ? Array : text[0] == '{' ? Object : number, text);
}

std::vector<const OrderedJson*> Tool::alternatives(const OrderedJson& schema) const {
  std::vector<const OrderedJson*> leaves;
  std::vector<const OrderedJson*> queue = {&schema};
  for (size_t next = 0; next < queue.size(); ++next) {
    if (queue[next] == nullptr || queue.size() > max_visited_schemas) {
      return {};
    }
    const OrderedJson& one = *queue[next];
    const OrderedJson& options = field(one, one.contains("anyOf") ? "anyOf" : "oneOf");
    const OrderedJson& all = field(one, "allOf");
    if (one.contains("$ref")) {
      queue.push_back(resolve(*parameters, field(one, "$ref")));
    } else if (options.is_array() && !one.contains("type")) {
      for (const OrderedJson& option : options) {
        queue.push_back(&option);
      }
    } else if (all.is_array() && all.size() == 1 && !one.contains("type")) {
      queue.push_back(&all.front());
    } else {
      leaves.push_back(&one);
    }
  }
  return leaves;
}

ValueTypes Tool::types_of(std::string_view parameter) const {
  const OrderedJson& declared = field(field(*parameters, "properties"), parameter);
  unsigned bits = 0;
  for (const OrderedJson* leaf :
       alternatives(declared.is_null() ? field(*parameters, "additionalProperties") : declared)) {
    bits |= ValueTypes::of(*leaf).bits;
  }
  return {bits != 0 ? bits : ValueTypes::any};
}

ToolSet::ToolSet(const OrderedJson& tools) {
  if (!tools.is_array() || tools.size() > max_tools) {
    fail(ErrorCode::InvalidArgument, "tools: must be an array of at most {} tools", max_tools);
  }
  std::set<std::string> names;
  for (const OrderedJson& entry : tools) {
    const size_t index = tools_.size();
    tools_.push_back(read_tool(entry, index));
    if (!names.insert(tools_.back().name).second) {
      fail(ErrorCode::InvalidArgument, "tools[{}].function.name: there is already a tool '{}'",
           index, tools_.back().name);
    }
  }
}

const Tool* ToolSet::find(std::string_view name) const {
  const auto found = std::ranges::find(tools_, name, &Tool::name);
  return found != tools_.end() ? &*found : nullptr;
}

}  // namespace idaten::text
