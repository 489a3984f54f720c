// What the parsers of tagged replies and of harmony's messages share: text in, and events out.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "text/reply/argument_reader.h"
#include "text/reply/reply_parser.h"

namespace idaten::text {

class ReplyMachine {
 public:
  explicit ReplyMachine(ReplyFormat format);
  virtual ~ReplyMachine();
  ReplyMachine(const ReplyMachine&) = delete;
  ReplyMachine& operator=(const ReplyMachine&) = delete;

  std::vector<ReplyEvent> run(std::string_view more, bool is_last);

 protected:
  // Takes what it can from the front of the text, and returns false to wait for more. What it
  // leaves is at most one call's opening.
  virtual bool step() = 0;
  // After the last step of all.
  virtual void flush() {}

  const ReplyFormat& format() const { return format_; }
  ReplyText& text() { return text_; }

  void emit(ReplyEvent::Kind kind, std::string_view part);
  // All of a call that comes before its arguments.
  const Tool* take_name(Cursor& cursor) const;
  void start_call(const Tool& tool);
  // Returns whether they have ended.
  bool read_arguments();

 private:
  ReplyFormat format_;
  ReplyText text_;
  std::vector<ReplyEvent> events_;
  size_t calls_ = 0;
  std::unique_ptr<ArgumentReader> arguments_;
};

std::unique_ptr<ReplyMachine> make_tag_machine(ReplyFormat format);
std::unique_ptr<ReplyMachine> make_harmony_machine(ReplyFormat format);

}  // namespace idaten::text
