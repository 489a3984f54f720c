#include "text/reply/reply_parser.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "text/reply/call_syntax.h"
#include "text/reply/cursor.h"
#include "text/reply/tool_set.h"

namespace idaten::text {
namespace {

using Kind = ReplyEvent::Kind;

// A small model that has seen these around a tool's result may put them around its own answer.
constexpr std::string_view echo_open = "<tool_response> ";  // A pattern.
constexpr std::string_view echo_close = "</tool_response>";

// Byte by byte, since a value is escaped piece by piece as it comes.
std::string json_escaped(std::string_view text) {
  std::string out;
  for (const char byte : text) {
    if (const size_t index = std::string_view("\"\\\n\r\t").find(byte); index != text.npos) {
      out += {'\\', "\"\\nrt"[index]};
    } else if (static_cast<unsigned char>(byte) < ' ') {
      out += formatted("\\u{:04x}", static_cast<int>(byte));
    } else {
      out += byte;
    }
  }
  return out;
}

// Finds where a JSON object ends.
class ObjectScanner {
 public:
  bool closed() const { return closed_; }

  // How many of the bytes belong to the object.
  size_t scan(std::string_view text) {
    size_t size = 0;
    while (size < text.size() && !closed_) {
      const char byte = text[size++];
      if (escaped_) {
        escaped_ = false;
      } else if (byte == '"') {
        in_string_ = !in_string_;
      } else if (in_string_) {
        escaped_ = byte == '\\';
      } else if (byte == '{') {
        ++depth_;
      } else if (byte == '}') {
        closed_ = --depth_ == 0;
      }
    }
    return size;
  }

 private:
  size_t depth_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
  bool closed_ = false;
};

}  // namespace

// Each state is a function that takes what it can from the front of the text, and returns false to
// wait for more. What it leaves is at most one call's opening.
class ReplyParser::Machine {
 public:
  explicit Machine(ReplyFormat format)
      : format_(std::move(format)),
        state_(format_.reasoning == Reasoning::Optional ? &Machine::before_reasoning
               : format_.reasoning == Reasoning::Never  ? &Machine::before_content
               : format_.continues                      ? &Machine::in_reasoning
                                                        : &Machine::at_reasoning) {}

  std::vector<ReplyEvent> run(std::string_view text, bool is_last) {
    is_last_ = is_last;
    rest_ = held_.append(text);
    while ((this->*state_)()) {
    }
    held_.erase(0, held_.size() - rest_.size());
    if (is_last && !after_call_) {
      emit(state_ == &Machine::in_reasoning ? Kind::Reasoning : Kind::Content,
           std::exchange(space_, {}));
    }
    return std::exchange(events_, {});
  }

 private:
  using State = bool (Machine::*)();

  bool before_reasoning() {
    space_ += take_run(white_space);
    Cursor cursor(rest_);
    const bool opens = cursor.take_text(think_open);
    if (must_wait(cursor)) {
      return false;
    }
    if (!opens) {
      return enter(&Machine::before_content);
    }
    space_.clear();
    return enter(&Machine::at_reasoning, cursor);
  }

  bool at_reasoning() {
    take_run(white_space);
    return !rest_.empty() && enter(&Machine::in_reasoning);
  }

  bool in_reasoning() {
    emit_words(Kind::Reasoning, take_before(think_close));
    if (!skip(think_close)) {
      return false;
    }
    space_.clear();
    return enter(&Machine::after_reasoning);
  }

  // Spaces stay, since they may be the indentation of code.
  bool after_reasoning() {
    take_run("\r\n");
    return !rest_.empty() && enter(&Machine::before_content);
  }

  bool before_content() {
    if (format_.calls == nullptr) {
      return enter(&Machine::in_plain_content);
    }
    space_ += take_run(white_space);
    Cursor cursor(rest_);
    const bool may_be_bare = !syntax().bare_openings.empty() && !format_.continues;
    const bool opens = cursor.take_text(syntax().marker) || may_be_bare;
    const Tool* tool = opens && cursor.take(syntax().begin) ? take_name(cursor) : nullptr;
    if (must_wait(cursor)) {
      return false;
    }
    if (tool != nullptr) {
      return start_call(*tool, cursor);
    }
    return enter(format_.json_content ? &Machine::in_plain_content : &Machine::before_echo);
  }

  bool before_echo() {
    Cursor cursor(rest_);
    in_echo_ = !format_.continues && cursor.take_pattern(echo_open);
    return !must_wait(cursor) && enter(&Machine::in_content, cursor);
  }

  bool in_plain_content() {
    emit(Kind::Content, std::exchange(space_, {}));
    emit(Kind::Content, take(rest_.size()));
    return false;
  }

  bool in_content() {
    size_t size = size_before(rest_, syntax().marker);
    if (in_echo_) {
      size = std::min(size, size_before(rest_.substr(0, size + echo_close.size()), echo_close));
    }
    emit_words(Kind::Content, take(size));
    if (in_echo_ && skip(echo_close)) {
      in_echo_ = false;
      space_.clear();
      return true;
    }
    Cursor cursor(rest_);
    if (!cursor.take_text(syntax().marker)) {
      return false;
    }
    const Tool* tool = cursor.take(syntax().begin) ? take_name(cursor) : nullptr;
    if (must_wait(cursor)) {
      return false;
    }
    if (tool != nullptr) {
      return start_call(*tool, cursor);
    }
    emit_words(Kind::Content, take(syntax().marker.size()));
    return true;
  }

  bool in_json_arguments() {
    emit_arguments(take(object_.scan(rest_)));
    return object_.closed() && enter(&Machine::after_arguments);
  }

  bool before_parameter() {
    Cursor cursor(rest_);
    const bool opens = cursor.take_pattern(parameter_open);
    if (cursor.starved()) {
      return false;
    }
    if (!opens) {
      emit_arguments("}");
      return enter(&Machine::after_arguments);
    }
    emit_arguments(std::exchange(has_parameter_, true) ? ", \"" : "\"");
    word_.clear();
    return enter(&Machine::in_key, cursor);
  }

  bool in_key() {
    const std::string_view part = take_before(parameter_key_close);
    word_ += part;
    emit_arguments(json_escaped(part));
    if (!skip(parameter_key_close)) {
      return false;
    }
    types_ = tool_->types_of(word_);
    word_.clear();
    at_value_ = true;
    const bool is_string = types_.bits == ValueTypes::String;
    emit_arguments(is_string ? "\": \"" : "\": ");
    return enter(is_string ? &Machine::in_string_value : &Machine::in_other_value);
  }

  bool in_string_value() {
    emit_arguments(json_escaped(take_value()));
    if (!skip(parameter_close)) {
      return false;
    }
    emit_arguments("\"");
    return enter(&Machine::before_parameter);
  }

  // Only the whole text tells whether it needs quotes.
  bool in_other_value() {
    word_ += take_value();
    const bool is_whole = skip(parameter_close);
    if (!is_whole && !is_last_) {
      return false;
    }
    const std::string word = std::exchange(word_, {});
    if (const std::optional<std::string> json = types_.read(word)) {
      emit_arguments(*json);
    } else if (is_whole || types_.has(ValueTypes::String)) {
      emit_arguments('"' + json_escaped(word) + (is_whole ? "\"" : ""));
    } else {
      emit_arguments(word);
    }
    return is_whole && enter(&Machine::before_parameter);
  }

  // A reply that ends inside closing markup has nothing more to give, here and after the call.
  bool after_arguments() {
    Cursor cursor(rest_);
    cursor.take(syntax().after_arguments);
    return !cursor.starved() && enter(&Machine::after_call, cursor);
  }

  bool after_call() {
    Cursor next(rest_);
    const Tool* tool = next.take(syntax().between) ? take_name(next) : nullptr;
    if (must_wait(next)) {
      return false;
    }
    if (tool != nullptr) {
      return start_call(*tool, next);
    }
    Cursor cursor(rest_);
    cursor.take(syntax().end);
    return !cursor.starved() && enter(&Machine::in_content, cursor);
  }

  // All of a call that comes before its arguments.
  const Tool* take_name(Cursor& cursor) const {
    if (!cursor.take(syntax().before_name)) {
      return nullptr;
    }
    const size_t start = cursor.position();
    for (const Tool& tool : format_.tools->tools()) {
      if (cursor.take_text(tool.name) && cursor.take(syntax().after_name) &&
          (syntax().arguments != ArgumentSyntax::Json || cursor.sees('{'))) {
        return &tool;
      }
      cursor.go_back(start);
    }
    return nullptr;
  }

  bool start_call(const Tool& tool, const Cursor& cursor) {
    events_.push_back({Kind::CallStart, tool.name, calls_++});
    tool_ = &tool;
    space_.clear();
    after_call_ = true;
    if (syntax().arguments == ArgumentSyntax::Json) {
      object_ = {};
      return enter(&Machine::in_json_arguments, cursor);
    }
    has_parameter_ = false;
    emit_arguments("{");
    return enter(&Machine::before_parameter, cursor);
  }

  const CallSyntax& syntax() const { return *format_.calls; }
  bool must_wait(const Cursor& cursor) const { return cursor.starved() && !is_last_; }

  bool enter(State state, const Cursor& cursor = Cursor("")) {
    take(cursor.position());
    state_ = state;
    return true;
  }

  std::string_view take(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view take_run(std::string_view bytes) { return take(rest_.find_first_not_of(bytes)); }

  bool skip(std::string_view text) { return rest_.starts_with(text) && !take(text.size()).empty(); }

  // How much of the text is certain to come before the delimiter.
  size_t size_before(std::string_view text, std::string_view delimiter) const {
    size_t size = text.find(delimiter);
    if (size == text.npos && !is_last_) {
      size = text.size() - std::min(text.size(), delimiter.size() - 1);
      while (!delimiter.starts_with(text.substr(size))) {
        ++size;
      }
    }
    return std::min(size, text.size());
  }

  std::string_view take_before(std::string_view delimiter) {
    return take(size_before(rest_, delimiter));
  }

  // A value starts on a line of its own.
  std::string_view take_value() {
    std::string_view part = take_before(parameter_close);
    if (!part.empty() && std::exchange(at_value_, false) && part.front() == '\n') {
      part.remove_prefix(1);
    }
    return part;
  }

  void emit(Kind kind, std::string_view text, size_t index = 0) {
    if (text.empty()) {
      return;
    }
    if (events_.empty() || events_.back().kind != kind) {
      events_.push_back({kind, "", index});
    }
    events_.back().text += text;
  }

  void emit_arguments(std::string_view text) { emit(Kind::CallArguments, text, calls_ - 1); }

  // Holds back the white space at the end, which is part of any markup that follows.
  void emit_words(Kind kind, std::string_view text) {
    const size_t size = text.find_last_not_of(white_space) + 1;
    if (size > 0) {
      if (!std::exchange(after_call_, false) || has_content_) {
        emit(kind, space_);
        emit(kind, text.substr(0, size));
      } else {
        emit(kind, text.substr(0, size).substr(text.find_first_not_of(white_space)));
      }
      space_.clear();
      has_content_ |= kind == Kind::Content;
    }
    space_ += text.substr(size);
  }

  const ReplyFormat format_;
  State state_;
  std::string held_;
  std::string_view rest_;  // What is left of held_, during a run.
  bool is_last_ = false;
  std::vector<ReplyEvent> events_;

  std::string space_;
  bool has_content_ = false;
  bool in_echo_ = false;
  bool after_call_ = false;  // Only white space has come since.
  size_t calls_ = 0;

  // The current call.
  const Tool* tool_ = nullptr;
  ObjectScanner object_;
  bool has_parameter_ = false;
  std::string word_;  // The key so far, and then the value.
  ValueTypes types_;
  bool at_value_ = false;
};

ReplyParser::ReplyParser(ReplyFormat format)
    : machine_(std::make_unique<Machine>(std::move(format))) {}

ReplyParser::ReplyParser(ReplyParser&&) noexcept = default;
ReplyParser& ReplyParser::operator=(ReplyParser&&) noexcept = default;
ReplyParser::~ReplyParser() = default;

std::vector<ReplyEvent> ReplyParser::push(std::string_view text) {
  return machine_->run(text, false);
}

std::vector<ReplyEvent> ReplyParser::finish() {
  return machine_->run("", true);
}

}  // namespace idaten::text
