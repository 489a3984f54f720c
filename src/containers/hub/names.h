// How a model on the hub is named.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace idaten::containers::hub {

inline constexpr std::string_view scheme = "hf:";

// owner/name[/file.gguf] or owner/name/file.{onnx,tflite,task}
struct HubName {
  std::string repository;
  std::string file;
};

// Of the text after the scheme.
std::optional<HubName> parse_hub_name(std::string_view text);

// Of a file within a repository.
bool is_gguf_name(std::string_view file);
bool is_onnx_name(std::string_view file);
bool is_tflite_name(std::string_view file);

}  // namespace idaten::containers::hub
