// What each token of an answer adds to its text.
#pragma once

#include <span>
#include <string_view>
#include <utility>

#include "llm/prompter.h"

namespace idaten::llm {

inline bool is_end_token(const text::Tokenizer& tokenizer, TokenId token) {
  return tokenizer.vocabulary().is_end(token);
}

// Whether a space at the start of the answer is only the tokenizer's own.
inline bool drops_first_space(const text::Tokenizer& tokenizer, const Prompt& prompt) {
  return prompt.is_chat && tokenizer.vocabulary().adds_leading_space();
}

// `drop_space` starts as drops_first_space(), and the first token that prints clears it.
inline std::string_view printed_bytes(const text::Tokenizer& tokenizer, TokenId token,
                                      std::span<const TokenId> spelled_tokens, bool& drop_space) {
  std::string_view bytes =
      is_end_token(tokenizer, token) ? "" : tokenizer.bytes(token, spelled_tokens);
  if (!bytes.empty() && std::exchange(drop_space, false) && bytes.front() == ' ') {
    bytes.remove_prefix(1);
  }
  return bytes;
}

}  // namespace idaten::llm
