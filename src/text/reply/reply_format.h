// What the text of one reply may hold besides its content: reasoning and tool calls.
#pragma once

#include <memory>
#include <string_view>

#include "text/reply/reasoning_syntax.h"

namespace idaten::text {

struct CallSyntax;
class ToolSet;

enum class Reasoning {
  Never,
  Optional,  // The reply may start with it.
  Open,      // The prompt has ended inside it.
};

// By default, all text is content.
struct ReplyFormat {
  bool is_harmony() const { return thoughts == &harmony::analysis; }
  bool may_reason() const { return reasoning != Reasoning::Never || thoughts->is_interleaved; }
  // Whether a token of this spelling is part of the markup, and so has to be printed.
  bool uses(std::string_view spelling) const;

  Reasoning reasoning = Reasoning::Never;
  const CallSyntax* calls = nullptr;     // Without one, the markup of a call is text.
  std::shared_ptr<const ToolSet> tools;  // Present with `calls`.
  // The content is a JSON value, in whose strings the markup of a call is text.
  bool json_content = false;
  // The reply goes on from text in the prompt, so white space at its start counts.
  bool continues = false;
  const ReasoningSyntax* thoughts = &think_tags;
};

}  // namespace idaten::text
