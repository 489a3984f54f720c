// Parses a reply that is a run of harmony's messages.
#include <utility>

#include "text/reply/reply_machine.h"

namespace idaten::text {
namespace {

// Bounds what is held back and scanned again. A call's header has the tool's name.
constexpr size_t max_header_bytes = max_tool_name_bytes + 256;

// A message on the analysis channel is reasoning, one to a tool is a call, and others are content.
class HarmonyMachine : public ReplyMachine {
 public:
  explicit HarmonyMachine(ReplyFormat given)
      : ReplyMachine(std::move(given)),
        state_(format().continues ? &HarmonyMachine::in_body : &HarmonyMachine::at_header) {}

 private:
  using Kind = ReplyEvent::Kind;
  using State = bool (HarmonyMachine::*)();

  bool step() override { return (this->*state_)(); }

  // Text that has no header is content. A header that the reply ends in gives nothing.
  bool at_header() {
    static const Patterns openings = {" <|start|>", " <|channel|>", " <|message|>", " to="};
    Cursor cursor(text().rest());
    const bool is_header = cursor.take(openings);
    if (text().must_wait(cursor)) {
      return false;
    }
    const std::string_view window = text().rest().substr(0, max_header_bytes);
    const size_t size = is_header ? window.find(harmony::message) : window.npos;
    if (size == window.npos) {
      return (!is_header || window.size() == max_header_bytes) && enter_body(Kind::Content, 0);
    }
    const std::string_view header = window.substr(0, size);
    if (const size_t marker = format().calls ? header.find(format().calls->marker) : header.npos;
        marker != header.npos) {
      Cursor name(text().rest().substr(marker + format().calls->marker.size()));
      const Tool* tool = take_name(name);
      if (text().must_wait(name)) {
        return false;
      }
      if (tool != nullptr) {
        text().take(size + harmony::message.size());
        start_call(*tool);
        return enter(&HarmonyMachine::in_arguments);
      }
    }
    const size_t channel = header.rfind(harmony::channel);
    const bool is_analysis =
        channel != header.npos &&
        header.substr(channel + harmony::channel.size()).starts_with(harmony::analysis.label);
    return enter_body(is_analysis ? Kind::Reasoning : Kind::Content,
                      size + harmony::message.size());
  }

  bool enter_body(Kind kind, size_t header_size) {
    text().take(header_size);
    kind_ = kind;
    needs_break_ = has_text();
    return enter(&HarmonyMachine::in_body);
  }

  // JSON is the last message, and its strings may hold any markup.
  bool in_body() {
    const std::string_view end =
        kind_ == Kind::Content && format().json_content ? "" : harmony::end;
    if (const std::string_view part = text().take_before({end}); !part.empty()) {
      emit(kind_, std::exchange(needs_break_, false) ? "\n\n" : "");
      emit(kind_, part);
      has_text() = true;
    }
    return text().skip(end) && enter(&HarmonyMachine::at_header);
  }

  bool in_arguments() { return read_arguments() && enter(&HarmonyMachine::after_arguments); }

  bool after_arguments() {
    text().take_before({harmony::end});
    return text().skip(harmony::end) && enter(&HarmonyMachine::at_header);
  }

  bool enter(State state) {
    state_ = state;
    return true;
  }

  bool& has_text() { return kind_ == Kind::Reasoning ? has_reasoning_ : has_content_; }

  State state_;
  Kind kind_ = Kind::Content;
  bool has_reasoning_ = false;
  bool has_content_ = false;
  bool needs_break_ = false;  // From an earlier message of the same kind.
};

}  // namespace

std::unique_ptr<ReplyMachine> make_harmony_machine(ReplyFormat format) {
  return std::make_unique<HarmonyMachine>(std::move(format));
}

}  // namespace idaten::text
