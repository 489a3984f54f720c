#include "text/prompt/turn_markers.h"

#include <algorithm>
#include <initializer_list>
#include <set>
#include <string_view>

#include "base/error.h"
#include "text/prompt/tool_text.h"
#include "text/unicode.h"

namespace idaten::text {
namespace {

using Markers = std::set<std::string>;

constexpr size_t max_markers = 256;
constexpr size_t max_marker_bytes = 64;

// Every byte of another script counts.
bool is_letter_byte(char byte) {
  const int lower = static_cast<unsigned char>(byte) | 0x20;
  return lower >= 0x80 || (lower >= 'a' && lower <= 'z');
}

void add_marker(std::string_view marker, Markers& markers) {
  if (marker.size() <= max_marker_bytes && is_valid_utf8(marker)) {
    markers.emplace(marker);
  }
  if (markers.size() > max_markers) {
    fail(ErrorCode::InvalidFile, "the chat template writes more than {} different tags",
         max_markers);
  }
}

// A word between angle or square brackets. Of Llama 2's <<SYS>>, that is the inner part.
void add_tags(std::string_view gap, Markers& markers) {
  for (size_t open = 0; (open = gap.find_first_of("<[", open)) != gap.npos; ++open) {
    const size_t close = gap.find_first_of("<>[] \t\r\n", open + 1);
    if (close != gap.npos && gap[close] == (gap[open] == '<' ? '>' : ']')) {
      const std::string_view tag = gap.substr(open, close + 1 - open);
      if (std::ranges::any_of(tag, is_letter_byte)) {
        add_marker(tag, markers);
      }
    }
  }
}

// A word and a colon that lead into a message. Of "### Response:", that is the last part.
void add_label(std::string_view gap, Markers& markers) {
  gap = gap.substr(0, gap.find_last_not_of(white_space) + 1);
  for (const std::string_view colon : {":", "："}) {
    if (gap.ends_with(colon)) {
      const size_t end = gap.size() - colon.size();
      size_t start = end;
      while (start > 0 && is_letter_byte(gap[start - 1])) {
        --start;
      }
      if (start < end) {
        add_marker(gap.substr(start), markers);
      }
    }
  }
}

// Empty if the template refuses.
RenderedPrompt render_roles(const ChatTemplate& chat_template,
                            std::initializer_list<const char*> roles) {
  std::vector<Message> messages;
  for (const char* role : roles) {
    messages.push_back({role, "@"});
  }
  try {
    return chat_template.render(messages);
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

// The probes have no tools: the tags that describe those, such as Qwen3-Coder's <name>, are common
// in ordinary text and open no turn.
std::vector<std::string> find_turn_markers(const ChatTemplate& chat_template) {
  Markers markers = {std::string(result_open), std::string(result_close)};
  for (RenderedPrompt prompt :
       {render_roles(chat_template, {"user", "assistant", "user"}),
        render_roles(chat_template, {"system", "user", "assistant", "user"}),
        render_roles(chat_template, {"user", "assistant", "tool"})}) {
    prompt.literal.push_back({prompt.text.size(), prompt.text.size()});
    size_t done = 0;
    for (const auto [begin, end] : prompt.literal) {
      const std::string_view gap = std::string_view(prompt.text).substr(done, begin - done);
      add_tags(gap, markers);
      add_label(gap, markers);
      done = end;
    }
  }
  return {markers.begin(), markers.end()};
}

}  // namespace idaten::text
