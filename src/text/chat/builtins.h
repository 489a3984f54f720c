// The filters, tests, methods and global functions that a template can name.
#pragma once

#include <map>
#include <string_view>

#include "text/chat/arguments.h"
#include "text/chat/strings.h"
#include "text/chat/value.h"

namespace idaten::text::jinja {

// These throw Unsupported for a name they do not know.
Value call_filter(std::string_view name, const Value& subject, const Arguments& arguments);
bool call_test(std::string_view name, const Value& subject, const Arguments& arguments);

// Null if the type of `subject` has no such method.
Builtin find_method(const Value& subject, std::string_view name);

Dict global_functions();

// Python's dict(), whose arguments namespace() shares.
Dict build_dict(const Arguments& arguments);

// What the files that define built-ins have in common.

using BuiltinTable = std::map<std::string_view, Builtin>;

inline Builtin find_in(const BuiltinTable& table, std::string_view name) {
  const auto entry = table.find(name);
  return entry != table.end() ? entry->second : nullptr;
}

const BuiltinTable& sequence_filters();

// Calls the method of this name on `subject` converted to a string.
Value call_string_method(std::string_view name, const Value& subject, const Arguments& arguments);

// The (key, value) tuples of `dict`.
Values pairs_of(const Dict& dict);

}  // namespace idaten::text::jinja
