// Cuts a template into tokens, applying jinja2's trim_blocks and lstrip_blocks.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace idaten::text::jinja {

enum class TokenKind {
  Data,    // Text outside the tags.
  Symbol,  // An operator, a bracket, or one of {{ }} {% %}.
  Name,
  String,   // With its escapes resolved.
  Integer,  // Without underscores, like a float.
  Float,
  End,
};

struct Token {
  TokenKind kind;
  std::string text;
  size_t line;
};

// The last token is End.
std::vector<Token> tokenize(std::string_view source);

}  // namespace idaten::text::jinja
