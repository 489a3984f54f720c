// What the text of one reply may hold besides its content: reasoning and tool calls.
#pragma once

#include <memory>

namespace idaten::text {

struct CallSyntax;
class ToolSet;

enum class Reasoning {
  Never,
  Optional,  // The reply may start with <think>.
  Open,      // The prompt has ended inside <think>.
};

// By default, all text is content.
struct ReplyFormat {
  Reasoning reasoning = Reasoning::Never;
  const CallSyntax* calls = nullptr;     // Without one, the markup of a call is text.
  std::shared_ptr<const ToolSet> tools;  // Present with `calls`.
  // The content is a JSON value, in whose strings the markup of a call is text.
  bool json_content = false;
  // The reply goes on from text in the prompt, so white space at its start counts.
  bool continues = false;
};

}  // namespace idaten::text
