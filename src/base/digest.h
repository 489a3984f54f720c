// A 64-bit hash that tells data apart by accident, not against an attacker.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace idaten {

// The result depends on the order of the parts, and on where one ends and the next begins.
class Digest {
 public:
  Digest& add(uint64_t number);
  Digest& add(std::span<const std::byte> bytes);
  Digest& add(std::string_view text) { return add(std::as_bytes(std::span(text))); }

  uint64_t value() const { return state_; }

 private:
  uint64_t state_ = 0;
};

}  // namespace idaten
