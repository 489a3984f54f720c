// A message while it is being restated for a template.
#pragma once

#include <nlohmann/json.hpp>

#include <string>
#include <string_view>
#include <vector>

#include "text/chat/chat_template.h"

namespace idaten::text {

struct Turn {
  std::string role;
  RenderedPrompt content = {};
  RenderedPrompt reasoning = {};
  nlohmann::ordered_json calls = nlohmann::ordered_json::array();
  std::string call_id = {};
  std::string name = {};
  RenderedPrompt tools = {};  // For ToolPlace::SystemMessage.
};

using Turns = std::vector<Turn>;

inline void append_literal(RenderedPrompt& text, std::string_view more) {
  text.literal.push_back({text.text.size(), text.text.size() + more.size()});
  text.text += more;
}

// The separator is only for two texts that are not empty.
inline void append(RenderedPrompt& text, std::string_view separator, const RenderedPrompt& more) {
  text.text += text.text.empty() || more.text.empty() ? "" : separator;
  for (const auto [begin, end] : more.literal) {
    text.literal.push_back({text.text.size() + begin, text.text.size() + end});
  }
  text.text += more.text;
}

}  // namespace idaten::text
