// Writes as text what a template cannot: the tools, past calls and their results.
#pragma once

#include <string_view>

#include "text/prompt/template_traits.h"
#include "text/prompt/turn.h"

namespace idaten::text {

// Around a tool's result in a user's message.
inline constexpr std::string_view result_open = "<tool_response>";
inline constexpr std::string_view result_close = "</tool_response>";

// A request's tools, with only what concerns the model.
nlohmann::ordered_json shown_tools(const nlohmann::ordered_json& tools,
                                   const TemplateTraits& traits);

// Puts the calls in the content. If the template has no place for tools, it also puts them in the
// system message, and their results in the user's. `tools` may be null.
Turns with_tools_as_text(Turns turns, const nlohmann::ordered_json& tools,
                         const TemplateTraits& traits);

}  // namespace idaten::text
