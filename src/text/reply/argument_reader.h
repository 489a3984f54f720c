// Restates a call's arguments as a JSON object, piece by piece, whichever way the model writes
// them.
#pragma once

#include <memory>
#include <string>

#include "text/reply/call_syntax.h"
#include "text/reply/reply_text.h"
#include "text/reply/tool_set.h"

namespace idaten::text {

class ArgumentReader {
 public:
  virtual ~ArgumentReader() = default;

  // Takes what it can, and appends that to `json`. Returns whether the arguments have ended.
  virtual bool read(ReplyText& text, std::string& json) = 0;
};

// For one call. Unless the arguments are tags, the text starts with their opening brace.
std::unique_ptr<ArgumentReader> make_argument_reader(const CallSyntax& syntax, const Tool& tool);

}  // namespace idaten::text
