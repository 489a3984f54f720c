// Parses a reply that is content, except where tags set reasoning or calls apart.
#include <string>
#include <utility>

#include "text/reply/reply_machine.h"

namespace idaten::text {
namespace {

// A small model that has seen these around a tool's result may put them around its own answer.
constexpr std::string_view echo_open = "<tool_response> ";  // A pattern.
constexpr std::string_view echo_close = "</tool_response>";

class TagMachine : public ReplyMachine {
 public:
  explicit TagMachine(ReplyFormat given)
      : ReplyMachine(std::move(given)),
        state_(format().reasoning == Reasoning::Optional ? &TagMachine::before_reasoning
               : format().reasoning == Reasoning::Never  ? &TagMachine::before_content
               : format().continues                      ? &TagMachine::in_reasoning
                                                         : &TagMachine::at_reasoning) {}

 private:
  using Kind = ReplyEvent::Kind;
  using State = bool (TagMachine::*)();

  bool step() override { return (this->*state_)(); }

  void flush() override {
    if (!after_call_) {
      emit(state_ == &TagMachine::in_reasoning ? Kind::Reasoning : Kind::Content,
           std::exchange(space_, {}));
    }
  }

  bool before_reasoning() {
    space_ += text().take_run(white_space);
    Cursor cursor(text().rest());
    const bool opens = cursor.take_text(thoughts().open);
    return !text().must_wait(cursor) &&
           enter(opens ? &TagMachine::at_label : &TagMachine::before_content, cursor);
  }

  bool at_label() {
    space_.clear();
    Cursor cursor(text().rest());
    cursor.take_text(thoughts().label);
    return !text().must_wait(cursor) && enter(&TagMachine::at_reasoning, cursor);
  }

  bool at_reasoning() {
    text().take_run(white_space);
    return !text().rest().empty() && enter(&TagMachine::in_reasoning);
  }

  bool in_reasoning() {
    const std::string_view call = if_interleaved(marker());
    emit_words(Kind::Reasoning, text().take_before({thoughts().close, call}));
    if (!text().skip(thoughts().close) && !text().sees(call)) {
      return false;
    }
    space_.clear();
    return enter(has_content_ ? &TagMachine::in_content : &TagMachine::after_reasoning);
  }

  // Spaces stay, since they may be the indentation of code.
  bool after_reasoning() {
    text().take_run("\r\n");
    return !text().rest().empty() && enter(&TagMachine::before_content);
  }

  bool before_content() {
    if (format().calls == nullptr) {
      const bool has_markup = thoughts().is_interleaved && !format().json_content;
      return enter(has_markup ? &TagMachine::in_content : &TagMachine::in_plain_content);
    }
    space_ += text().take_run(white_space);
    Cursor cursor(text().rest());
    const bool may_be_bare = !syntax().bare_openings.empty() && !format().continues;
    const bool opens = cursor.take_text(marker()) || may_be_bare;
    const Tool* tool = opens && cursor.take(syntax().begin) ? take_name(cursor) : nullptr;
    if (text().must_wait(cursor)) {
      return false;
    }
    if (tool != nullptr) {
      return enter_call(*tool, cursor);
    }
    return enter(format().json_content ? &TagMachine::in_plain_content : &TagMachine::before_echo);
  }

  bool before_echo() {
    Cursor cursor(text().rest());
    in_echo_ = !format().continues && cursor.take_pattern(echo_open);
    return !text().must_wait(cursor) && enter(&TagMachine::in_content, cursor);
  }

  bool in_plain_content() {
    emit(Kind::Content, std::exchange(space_, {}));
    emit(Kind::Content, text().take(std::string_view::npos));
    return false;
  }

  bool in_content() {
    const std::string_view echo = in_echo_ ? echo_close : "";
    const std::string_view open = if_interleaved(thoughts().open);
    const std::string_view stray_close = if_interleaved(thoughts().close);
    emit_words(Kind::Content, text().take_before({marker(), echo, open, stray_close}));
    if (text().skip(echo)) {
      in_echo_ = false;
      space_.clear();
      return true;
    }
    if (text().skip(open)) {
      emit(Kind::Content, has_content_ && !after_call_ ? space_ : "");
      return enter(&TagMachine::at_label);
    }
    return text().skip(stray_close) || (text().sees(marker()) && at_marker());
  }

  bool at_marker() {
    Cursor cursor(text().rest());
    cursor.take_text(marker());
    const Tool* tool = cursor.take(syntax().begin) ? take_name(cursor) : nullptr;
    if (text().must_wait(cursor)) {
      return false;
    }
    if (tool != nullptr) {
      return enter_call(*tool, cursor);
    }
    emit_words(Kind::Content, text().take(marker().size()));
    return true;
  }

  bool in_arguments() { return read_arguments() && enter(&TagMachine::after_arguments); }

  // A reply that ends inside closing markup has nothing more to give, here and after the call.
  bool after_arguments() {
    Cursor cursor(text().rest());
    cursor.take(syntax().after_arguments);
    return !cursor.starved() && enter(&TagMachine::after_call, cursor);
  }

  bool after_call() {
    Cursor next(text().rest());
    const Tool* tool = next.take(syntax().between) ? take_name(next) : nullptr;
    if (text().must_wait(next)) {
      return false;
    }
    if (tool != nullptr) {
      return enter_call(*tool, next);
    }
    Cursor cursor(text().rest());
    cursor.take(syntax().end);
    return !cursor.starved() && enter(&TagMachine::in_content, cursor);
  }

  bool enter_call(const Tool& tool, const Cursor& cursor) {
    start_call(tool);
    space_.clear();
    after_call_ = true;
    return enter(&TagMachine::in_arguments, cursor);
  }

  bool enter(State state, const Cursor& cursor = Cursor("")) {
    text().take(cursor.position());
    state_ = state;
    return true;
  }

  const CallSyntax& syntax() const { return *format().calls; }
  const ReasoningSyntax& thoughts() const { return *format().thoughts; }
  std::string_view marker() const { return format().calls != nullptr ? syntax().marker : ""; }

  std::string_view if_interleaved(std::string_view delimiter) const {
    return thoughts().is_interleaved ? delimiter : "";
  }

  // Holds back the white space at the end, which is part of any markup that follows.
  void emit_words(Kind kind, std::string_view part) {
    const size_t size = part.find_last_not_of(white_space) + 1;
    if (size > 0) {
      if (!std::exchange(after_call_, false) || has_content_) {
        emit(kind, space_);
        emit(kind, part.substr(0, size));
      } else {
        emit(kind, part.substr(0, size).substr(part.find_first_not_of(white_space)));
      }
      space_.clear();
      has_content_ |= kind == Kind::Content;
    }
    space_ += part.substr(size);
  }

  State state_;
  std::string space_;
  bool has_content_ = false;
  bool in_echo_ = false;
  bool after_call_ = false;  // Only white space has come since.
};

}  // namespace

std::unique_ptr<ReplyMachine> make_tag_machine(ReplyFormat format) {
  return std::make_unique<TagMachine>(std::move(format));
}

}  // namespace idaten::text
