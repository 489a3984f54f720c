// Whether a reply may, or must, call a tool.
#pragma once

namespace idaten::llm {

enum class ToolChoice { Auto, None, Required, Named };

}  // namespace idaten::llm
