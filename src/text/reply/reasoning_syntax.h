// How each family of models sets its reasoning apart from its answer.
#pragma once

#include <string_view>

namespace idaten::text {

// Reasoning is:  open label TEXT close
struct ReasoningSyntax {
  std::string_view open;
  std::string_view label = {};  // May be left out.
  std::string_view close;
  // It may also come amid the content, whatever the prompt ends in, and a call ends it.
  bool is_interleaved = false;
  // Otherwise, the pattern that a reply with reasoning starts with.
  std::string_view opening = {};
};

inline constexpr ReasoningSyntax think_tags = {
    .open = "<think>", .close = "</think>", .opening = " <think>"};
inline constexpr ReasoningSyntax mistral_thoughts = {
    .open = "[THINK]", .close = "[/THINK]", .opening = " [THINK]"};
inline constexpr ReasoningSyntax gemma_thoughts = {
    .open = "<|channel>", .label = "thought", .close = "<channel|>", .is_interleaved = true};

// In gpt-oss's format, a reply is messages that each name a channel. The prompt opens the first:
//   <|start|>assistant HEADER <|message|> BODY <|end|>
namespace harmony {
inline constexpr std::string_view start = "<|start|>";
inline constexpr std::string_view channel = "<|channel|>";
inline constexpr std::string_view constrain = "<|constrain|>";
inline constexpr std::string_view message = "<|message|>";
inline constexpr std::string_view end = "<|end|>";
inline constexpr ReasoningSyntax analysis = {
    .open = channel, .label = "analysis", .close = end, .is_interleaved = true};
}  // namespace harmony

}  // namespace idaten::text
