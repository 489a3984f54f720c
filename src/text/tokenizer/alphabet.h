// How vocabularies spell bytes and spaces.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "text/tokenizer/vocabulary.h"

namespace idaten::text {

// U+2581, which stands for a space in the SentencePiece alphabet.
inline constexpr std::string_view space_mark = "▁";

// Appends `text` as `alphabet` spells it.
void append_spelled(Alphabet alphabet, std::string_view text, std::string& out);

// Appends the bytes that a token prints.
void append_printed(const Vocabulary& vocabulary, TokenId id, std::string& out);

// The byte that a spelling such as "<0x0A>" names.
std::optional<uint8_t> named_byte(std::string_view spelling);

}  // namespace idaten::text
