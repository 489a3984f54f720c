// Grammar rules for the patterns of a CallSyntax, and for the text around them.
#pragma once

#include <string_view>
#include <vector>

#include "text/grammar/rule.h"
#include "text/reply/call_syntax.h"

namespace idaten::text {

grammar::Rule pattern_rule(const Patterns& patterns);

// One item or more. The network holds the item once, which matters if it is large.
grammar::Rule separated(grammar::Rule item, grammar::Rule separator);

// Any text that starts with none of the `openings`, and in which none of the `markers` occurs.
// Those are plain texts.
grammar::Rule text_except(Patterns openings, std::vector<std::string_view> markers);

}  // namespace idaten::text
