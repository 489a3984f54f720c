// Divides a reply, as it is generated, into reasoning, content and tool calls.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "text/reply/reply_format.h"

namespace idaten::text {

class ReplyMachine;

struct ReplyEvent {
  enum class Kind {
    Reasoning,
    Content,
    CallStart,      // The text is the tool's whole name.
    CallArguments,  // The texts of one call add up to a JSON object, unless the reply is cut off.
  };

  Kind kind = Kind::Content;
  std::string text;  // Never empty, and whole characters if that is what was pushed.
  size_t index = 0;  // Of the call, from 0.

  bool operator==(const ReplyEvent&) const = default;
};

// Reasoning comes first unless it is interleaved, and a call is complete before anything else
// starts. Once neighbours of one kind are joined, the events do not depend on how the text is
// divided among calls to push.
class ReplyParser {
 public:
  explicit ReplyParser(ReplyFormat format = {});
  ReplyParser(ReplyParser&&) noexcept;
  ReplyParser& operator=(ReplyParser&&) noexcept;
  ~ReplyParser();

  // What is now certain. Holds back whatever may still turn out to be markup.
  std::vector<ReplyEvent> push(std::string_view text);
  // What was held back, once no more text will come.
  std::vector<ReplyEvent> finish();

 private:
  std::unique_ptr<ReplyMachine> machine_;
};

}  // namespace idaten::text
