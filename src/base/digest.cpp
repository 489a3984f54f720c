#include "base/digest.h"

#include <array>
#include <cstring>

namespace idaten {
namespace {

// One-to-one in each argument, so a change to a single word always shows. The constants are the
// fractions of the golden ratio and of the root of 3.
uint64_t mix(uint64_t state, uint64_t word) {
  state = (state ^ word) * 0x9e3779b97f4a7c15 + 1;
  state = (state ^ state >> 32) * 0xbb67ae8584caa73b;
  return state ^ state >> 29;
}

}  // namespace

Digest& Digest::add(uint64_t number) {
  state_ = mix(state_, number);
  return *this;
}

Digest& Digest::add(std::span<const std::byte> bytes) {
  // Independent lanes keep the multiplier busy.
  using Lanes = std::array<uint64_t, 8>;
  Lanes lanes = {};
  const auto absorb = [&](std::span<const std::byte> part) {
    Lanes words = {};
    std::memcpy(words.data(), part.data(), part.size());
    for (size_t lane = 0; lane < lanes.size(); ++lane) {
      lanes[lane] = mix(lanes[lane], words[lane]);
    }
  };
  add(bytes.size());
  for (; bytes.size() >= sizeof(Lanes); bytes = bytes.subspan(sizeof(Lanes))) {
    absorb(bytes.first(sizeof(Lanes)));
  }
  if (!bytes.empty()) {
    absorb(bytes);
  }
  for (const uint64_t lane : lanes) {
    add(lane);
  }
  return *this;
}

}  // namespace idaten
