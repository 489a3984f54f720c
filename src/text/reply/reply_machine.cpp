#include "text/reply/reply_machine.h"

#include <string>
#include <utility>

namespace idaten::text {

ReplyMachine::ReplyMachine(ReplyFormat format) : format_(std::move(format)) {}
ReplyMachine::~ReplyMachine() = default;

std::vector<ReplyEvent> ReplyMachine::run(std::string_view more, bool is_last) {
  text_.add(more, is_last);
  while (step()) {
  }
  if (is_last) {
    flush();
  }
  return std::exchange(events_, {});
}

void ReplyMachine::emit(ReplyEvent::Kind kind, std::string_view part) {
  if (part.empty()) {
    return;
  }
  if (events_.empty() || events_.back().kind != kind) {
    events_.push_back({kind, "", kind == ReplyEvent::Kind::CallArguments ? calls_ - 1 : 0});
  }
  events_.back().text += part;
}

const Tool* ReplyMachine::take_name(Cursor& cursor) const {
  const CallSyntax& syntax = *format_.calls;
  if (!cursor.take(syntax.before_name)) {
    return nullptr;
  }
  const size_t start = cursor.position();
  for (const Tool& tool : format_.tools->tools()) {
    if (cursor.take_text(tool.name) && cursor.take(syntax.after_name) &&
        (syntax.tags != nullptr || cursor.sees('{'))) {
      return &tool;
    }
    cursor.go_back(start);
  }
  return nullptr;
}

void ReplyMachine::start_call(const Tool& tool) {
  events_.push_back({ReplyEvent::Kind::CallStart, tool.name, calls_++});
  arguments_ = make_argument_reader(*format_.calls, tool);
}

bool ReplyMachine::read_arguments() {
  std::string json;
  const bool has_ended = arguments_->read(text_, json);
  emit(ReplyEvent::Kind::CallArguments, json);
  return has_ended;
}

}  // namespace idaten::text
