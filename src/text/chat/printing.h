// Values as text, spelled as Python spells them: str, json.dumps and the two kinds of formatting.
#pragma once

#include <optional>

#include "text/chat/arguments.h"
#include "text/chat/value.h"

namespace idaten::text::jinja {

// Python's str(), except that an undefined value is empty.
void print(const Value& value, Text& out);
Value to_string(const Value& value);
Text join(const Values& items, const Text& separator);

struct JsonStyle {
  Text item_separator{", "};
  Text key_separator{": "};
  std::optional<Text> indent;
  bool ascii_only = false;
  bool sort_keys = false;
};

Text to_json(const Value& value, const JsonStyle& style);

// `pattern % operand`, with %s, %r and %d.
Text format_percent(const Text& pattern, const Value& operand);

// `pattern.format(...)`, with {}, {0} and {name}.
Text format_braces(const Text& pattern, const Arguments& arguments);

}  // namespace idaten::text::jinja
