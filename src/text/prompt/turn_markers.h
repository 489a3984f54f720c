// The tags and labels with which a chat template sets turns apart, found by rendering with it.
#pragma once

#include <string>
#include <vector>

#include "text/chat/chat_template.h"

namespace idaten::text {

// Such as <|im_end|>, [INST] and USER:, whether or not they are tokens. Sorted and distinct.
// Throws InvalidFile if there are too many to look for in every prompt.
std::vector<std::string> find_turn_markers(const ChatTemplate& chat_template);

}  // namespace idaten::text
