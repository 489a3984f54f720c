// MediaPipe's .task bundles: zip archives whose members are never compressed, and so lie in place.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace idaten::frontends::tflite {

inline constexpr size_t deepest_bundle = 8;

bool is_bundle(std::string_view bytes);

// The member whose name `path` starts with, which is taken off it, or else the only model.
// Otherwise it throws an Error that lists the models.
std::string_view take_member(std::string_view bundle, std::string& path);

}  // namespace idaten::frontends::tflite
