// The grammar of arguments that are written as tags, with bare strings, as Qwen3-Coder's are.
#pragma once

#include "text/grammar/rule.h"
#include "text/reply/call_syntax.h"
#include "text/reply/tool_set.h"

namespace idaten::text {

// Each parameter comes at most once, in any order. Throws InvalidArgument, with the keyword, if the
// tool is strict and its schema cannot be enforced.
grammar::Rule tagged_arguments(const TagSyntax& tags, const Tool& tool, grammar::Budget& budget);
// With any keys and values.
grammar::Rule any_tagged_arguments(const TagSyntax& tags);

}  // namespace idaten::text
