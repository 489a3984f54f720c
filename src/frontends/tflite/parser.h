// The adapter for a .tflite file.
#pragma once

#include <string_view>

#include "frontends/tflite/view.h"

namespace idaten::frontends::tflite {

// By the identifier near its start.
bool is_model(std::string_view bytes);

// The content is all of the bytes, or a bundle's member.
ModelView parse_model(const ModelBytes& bytes, std::string_view content);

}  // namespace idaten::frontends::tflite
