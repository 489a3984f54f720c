// Grammar rules for the patterns of a CallSyntax, and for the text around them.
#pragma once

#include <string_view>

#include "text/grammar/rule.h"
#include "text/reply/call_syntax.h"

namespace idaten::text {

grammar::Rule pattern_rule(const Patterns& patterns);

// One item or more. The network holds the item once, which matters if it is large.
grammar::Rule separated(grammar::Rule item, grammar::Rule separator);

// Any text that starts with none of the `openings`, and in which `marker` does not occur. The
// marker's first byte occurs nowhere else in it.
grammar::Rule text_except(Patterns openings, std::string_view marker);

}  // namespace idaten::text
