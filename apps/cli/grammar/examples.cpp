#include "grammar/examples.h"

#include <array>
#include <utility>

#include "base/error.h"

namespace idaten::cli {

std::string examples_of(std::string_view command) {
  constexpr auto lines = std::to_array<std::string_view>({
      R"(run hf:HuggingFaceTB/SmolLM2-360M-Instruct -p "Why is the sky blue?")",
      R"(run smol.gguf --raw -p "Once upon a time" -n 50 --temp 0)",
      R"(run smol.gguf -p "Name a colour." --json-schema '{"enum": ["red", "blue"]}')",
      "quantize hf:HuggingFaceTB/SmolLM2-360M-Instruct smol.gguf --type q8_0",
      R"(chat smol.gguf --system "Be brief.")",
      "serve smol.gguf --port 8080",
      R"(embed hf:sentence-transformers/all-MiniLM-L6-v2 "A cat sat." "It rains.")",
      R"(embed hf:cross-encoder/ms-marco-MiniLM-L6-v2 --rerank "Is it wet?" "A cat." "Rain.")",
      "infer resnet.onnx --input image=cat.npy --output-dir results --profile",
      "tokenize smol.gguf < text.txt",
      "perplexity smol.gguf -f text.txt",
      "inspect smol.gguf",
      "inspect resnet.onnx --memory-plan plan.svg",
      "bench smol.gguf -p 128 -n 32",
      "bench resnet.onnx --shape image=1x3x224x224",
      "cpu --json",
  });
  std::string text = "Examples:";
  std::string_view previous;
  for (const std::string_view line : lines) {
    const std::string_view name = line.substr(0, line.find(' '));
    if (command.empty() ? name != std::exchange(previous, name) : name == command) {
      text += formatted("\n  idaten {}", line);
    }
  }
  return text;
}

}  // namespace idaten::cli
