// Spells out the bytes of a test file.
#pragma once

#include <cstdint>
#include <string>

namespace idaten::testing {

template <typename... Numbers>
std::string bytes_of(Numbers... numbers) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char*>(&numbers), sizeof numbers), ...);
  return bytes;
}

// Both GGUF's strings and a safetensors header have this form.
inline std::string with_length(const std::string& text) {
  return bytes_of(uint64_t{text.size()}) + text;
}

inline const std::string lfs_pointer = "version https://git-lfs.github.com/spec/v1\nsize 12345\n";

}  // namespace idaten::testing
