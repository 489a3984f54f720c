// Reads the structure in which LiteRT holds a builtin operator's options.
#pragma once

#include "frontends/tflite/view.h"

namespace idaten::integrations::litert {

frontends::tflite::Options read_options(std::string_view type, const void* structure);

}  // namespace idaten::integrations::litert
