// The most that one request may hold, besides JsonLimits. docs/limits.md states them.
#pragma once

#include <cstddef>

namespace idaten::server::limits {

inline constexpr size_t messages = 16'384;
inline constexpr size_t tools = 512;
inline constexpr size_t choices = 128;  // Over all the prompts.
inline constexpr size_t texts = 2048;   // To embed or to rerank.
inline constexpr size_t stop_strings = 64;
inline constexpr size_t stop_bytes = 1024;

}  // namespace idaten::server::limits
