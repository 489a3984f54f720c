// Turns the name of a model into a local path, downloading from the Hugging Face hub if need be.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string_view>

namespace idaten::containers {

struct HubOptions {
  // False fetches only a folder's configuration and tokenizer. A GGUF file, or the first shard
  // of one, is always fetched.
  bool weights = true;
  // Called several times a second during a download, last with done == total. May throw, to cancel.
  std::function<void(std::string_view file, uint64_t done, uint64_t total)> progress;
  // Sees a folder's config.json before anything else is downloaded. May throw, to refuse the model.
  std::function<void(const std::filesystem::path& config)> check_config;
  // Whether a config.json is an encoder's, whose results depend on sentence-transformers' files.
  std::function<bool(const std::filesystem::path& config)> is_encoder;
};

// Of the start of `model` that names a .tflite or .task file, or else 0. What follows picks a part
// of that file, and resolve_model keeps it.
size_t tflite_name_length(std::string_view model);

// `model` is a file, a folder, hf:owner/name[/file.gguf] or hf:owner/name/file.{onnx,tflite,task}.
// The result is a file or a folder that exists. docs/model-sources.md describes the cache and the
// environment variables.
std::filesystem::path resolve_model(std::string_view model, const HubOptions& options);

}  // namespace idaten::containers
