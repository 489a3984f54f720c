// Runs a parsed template.
#pragma once

#include "text/chat/syntax.h"
#include "text/chat/value.h"

namespace idaten::text::jinja {

// The thread must have a Budget, which outlives the variables and the result.
Text render_template(const Template& parsed, const Dict& variables);

}  // namespace idaten::text::jinja
