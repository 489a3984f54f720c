// How each family of models writes tool calls. The parser and the grammar both follow this table.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "text/grammar/rule.h"

namespace idaten::text {

inline constexpr std::string_view white_space = " \t\r\n";

// Alternatives, of which the first that matches counts. In each, a space stands for any short run
// of white space or none, ~ for one space, and # for a letter or a digit.
using Patterns = std::vector<std::string_view>;

// Each argument is:  open KEY key_close value_open VALUE close
// A string has no quotes or escapes.
struct TagSyntax {
  std::string_view open;  // A pattern.
  std::string_view key_close;
  std::string_view value_open;
  std::string_view close;
  bool has_cdata = false;  // A string may stand between the following.
};

inline constexpr std::string_view cdata_open = "<![CDATA[";
inline constexpr std::string_view cdata_close = "]]>";

// The calls of a reply are:  marker begin call (between call)* end
// and a call is:             before_name NAME after_name ARGUMENTS after_arguments
struct CallSyntax {
  std::string_view name;
  std::string_view marker;
  Patterns begin = {""};
  Patterns before_name = {""};
  Patterns after_name;
  const TagSyntax* tags = nullptr;  // Without them, the arguments are an object in the notation.
  grammar::Notation notation = grammar::Notation::Json;
  Patterns after_arguments = {""};
  Patterns between;
  Patterns end = {""};
  // A reply that starts with one of these is a call even without the marker.
  Patterns bare_openings = {};
  bool short_ids = false;  // The template takes only ids of nine letters and digits.

  // Whether a token of this spelling is part of the markup.
  bool uses(std::string_view spelling) const;
};

std::span<const CallSyntax> call_syntaxes();
// The one that a model is taught if its template has none.
const CallSyntax& hermes_syntax();
const CallSyntax& phi_syntax();
// Its marker stands in the header of a message.
const CallSyntax& harmony_syntax();

}  // namespace idaten::text
