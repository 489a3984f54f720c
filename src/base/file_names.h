// Telling kinds of file by their names.
#pragma once

#include <algorithm>
#include <string_view>

#include "base/letter_case.h"

namespace idaten {

// Of a TFLite model, or of a bundle of them.
inline bool has_tflite_extension(std::string_view name) {
  const std::string_view extension = name.substr(std::min(name.rfind('.'), name.size()));
  return equal_ignoring_case(extension, ".tflite") || equal_ignoring_case(extension, ".task");
}

}  // namespace idaten
