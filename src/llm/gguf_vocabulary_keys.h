// The keys and tables that reading and writing a GGUF vocabulary share.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "containers/metadata.h"
#include "text/tokenizer/vocabulary.h"

namespace idaten::llm {

std::string standard_key(std::string_view name);
std::string id_key(std::string_view role);
// For what the standard keys cannot say. Other readers pass over these.
std::string own_key(std::string_view name);

// The values of tokenizer.ggml.token_type.
enum TokenType : int32_t { Normal = 1, Unknown, Control, UserDefined, Unused, Byte };

inline constexpr std::array<std::pair<TokenType, text::TokenKind>, 6> token_types = {{
    {Normal, text::TokenKind::Normal},
    {Control, text::TokenKind::Control},
    {Unknown, text::TokenKind::Control},
    {UserDefined, text::TokenKind::UserDefined},
    {Unused, text::TokenKind::Unused},
    {Byte, text::TokenKind::Byte},
}};

inline constexpr std::array<std::pair<std::string_view, bool text::AddedToken::*>, 4>
    added_token_options = {{
        {"strip_left_token_ids", &text::AddedToken::strip_left},
        {"strip_right_token_ids", &text::AddedToken::strip_right},
        {"single_word_token_ids", &text::AddedToken::single_word},
        {"normalized_token_ids", &text::AddedToken::normalized},
    }};

// Calls `visit(name, flag)` for the flags that have a key of our own.
void visit_own_flags(auto& vocabulary, const auto& visit) {
  visit("nfc", vocabulary.normalization.nfc);
  visit("prepend_space", vocabulary.normalization.prepend_space);
  visit("mark_spaces", vocabulary.normalization.mark_spaces);
  visit("ignore_merges", vocabulary.ignore_merges);
  visit("fuse_unknown", vocabulary.fuse_unknown);
}

// Both throw Unsupported for a pre-tokenizer that is not in their table.
void apply_pre_tokenizer(std::string_view name, text::Vocabulary& vocabulary);
std::string_view pre_tokenizer_name(const text::Vocabulary& vocabulary);

std::optional<text::TokenId> find_added(const text::Vocabulary& vocabulary,
                                        std::string_view spelling);

// Phi-3's other added tokens swallow the white space after them, for which GGUF has no key.
inline constexpr std::array<std::string_view, 3> phi3_plain_tokens = {"<unk>", "<s>",
                                                                      "<|endoftext|>"};

bool is_phi3(const containers::Metadata& metadata, const text::Vocabulary& vocabulary);

}  // namespace idaten::llm
