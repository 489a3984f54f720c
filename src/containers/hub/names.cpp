#include "containers/hub/names.h"

#include <algorithm>
#include <cctype>

#include "base/file_names.h"
#include "containers/checks.h"

namespace idaten::containers::hub {
namespace {

// The hub forbids "--", which separates the two in the name of a cache folder.
bool is_owner_or_name(std::string_view text) {
  const auto is_allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
  };
  return !text.empty() && std::ranges::all_of(text, is_allowed) && !text.starts_with('.') &&
         text.find("--") == std::string_view::npos;
}

}  // namespace

bool is_gguf_name(std::string_view file) {
  return file.ends_with(".gguf") && stays_inside(file);
}

bool is_onnx_name(std::string_view file) {
  return file.ends_with(".onnx") && stays_inside(file);
}

bool is_tflite_name(std::string_view file) {
  return has_tflite_extension(file) && stays_inside(file);
}

std::optional<HubName> parse_hub_name(std::string_view text) {
  const size_t first = text.find('/');
  if (first == std::string_view::npos) {
    return std::nullopt;
  }
  const size_t second = std::min(text.find('/', first + 1), text.size());
  const std::string_view file = text.substr(std::min(second + 1, text.size()));
  if (!is_owner_or_name(text.substr(0, first)) ||
      !is_owner_or_name(text.substr(first + 1, second - first - 1)) ||
      !(file.empty() || is_gguf_name(file) || is_onnx_name(file) || is_tflite_name(file))) {
    return std::nullopt;
  }
  return HubName{std::string(text.substr(0, second)), std::string(file)};
}

}  // namespace idaten::containers::hub
