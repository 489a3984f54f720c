// The most that one request may hold. docs/server-api.md states them.
#pragma once

#include <cstddef>

namespace idaten::server::limits {

inline constexpr size_t json_depth = 64;  // Copying, printing and rendering a value recurse.
inline constexpr size_t json_values = 1'000'000;
inline constexpr size_t object_keys = 4096;  // A key is looked up by a linear search.
inline constexpr size_t messages = 16'384;
inline constexpr size_t tools = 512;
inline constexpr size_t choices = 128;  // Over all the prompts.
inline constexpr size_t stop_strings = 64;
inline constexpr size_t stop_bytes = 1024;

}  // namespace idaten::server::limits
