#include "platform/cpu_control.h"

#include <algorithm>

#include "platform/cpu_features.h"

namespace idaten::platform {
namespace {

using TileConfig = std::array<uint64_t, 8>;

// All zero where there are no tiles, as it is for a thread that has not configured them.
TileConfig read_tile_config() {
  TileConfig config{};
#ifdef __x86_64__
  static const bool has_tiles = std::ranges::count(cpu_features(), "amxtile") != 0;
  if (has_tiles) {
    asm volatile("sttilecfg %0" : "=m"(config));
  }
#endif
  return config;
}

}  // namespace

KeepTileConfig::KeepTileConfig() : saved_(read_tile_config()) {}

KeepTileConfig::~KeepTileConfig() {
  if (read_tile_config() != saved_) {
#ifdef __x86_64__
    asm volatile("ldtilecfg %0" : : "m"(saved_));
#endif
  }
}

#if defined(__SSE2__)

uint64_t FlushDenormals::flush_bits() {
  constexpr uint64_t results = 0x8000;
  constexpr uint64_t inputs = 0x0040;
  // A CPU converts f16 exactly in any mode. qemu 7 does not if inputs are flushed, and would read
  // the small scales of quantised weights as zero.
  static const bool can_flush_inputs = [] {
    if (std::ranges::count(cpu_features(), "f16c") == 0) {
      // The first CPUs with SSE2 have no such mode, and fault if it is set.
      return sizeof(void*) == 8 || std::ranges::count(cpu_features(), "ssse3") != 0;
    }
    const uint64_t mode = read_mode();
    write_mode(mode | inputs);
    uint32_t bits = 1;
    asm volatile("vcvtph2ps %0, %0" : "+x"(bits));
    write_mode(mode);
    return bits != 0;
  }();
  return can_flush_inputs ? results | inputs : results;
}

#elif defined(__aarch64__) || defined(__arm__)

uint64_t FlushDenormals::flush_bits() {
  return 1 << 24;
}

#else

uint64_t FlushDenormals::flush_bits() {
  return 0;
}

#endif

}  // namespace idaten::platform
