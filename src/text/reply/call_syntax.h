// How each family of models writes tool calls. The parser and the grammar both follow this table.
#pragma once

#include <span>
#include <string_view>
#include <vector>

namespace idaten::text {

inline constexpr std::string_view white_space = " \t\r\n";

inline constexpr std::string_view think_open = "<think>";
inline constexpr std::string_view think_close = "</think>";

// Alternatives, of which the first that matches counts. In each, a space stands for any short run
// of white space or none, and # for a letter or a digit.
using Patterns = std::vector<std::string_view>;

enum class ArgumentSyntax {
  Json,
  Tags,  // Each is a key and a value between the following. A string has no quotes or escapes.
};

inline constexpr std::string_view parameter_open = " <parameter=";  // A pattern.
inline constexpr std::string_view parameter_key_close = ">";
inline constexpr std::string_view parameter_close = "\n</parameter>";

// The calls of a reply are:  marker begin call (between call)* end
// and a call is:             before_name NAME after_name ARGUMENTS after_arguments
struct CallSyntax {
  std::string_view name;
  std::string_view marker;
  Patterns begin = {""};
  Patterns before_name = {""};
  Patterns after_name;
  ArgumentSyntax arguments = ArgumentSyntax::Json;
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

}  // namespace idaten::text
