// The instructions that workers need and C++ has no words for.
#pragma once

#ifdef __SSE2__
#include <xmmintrin.h>
#endif

#include <array>
#include <cstdint>

namespace idaten::platform {

// Tells the core that this is a spin loop, so that it favours its sibling thread.
inline void relax() {
#if defined(__SSE2__)
  _mm_pause();
#elif defined(__aarch64__) || defined(__arm__)
  asm volatile("yield");
#elif defined(__riscv)
  asm volatile(".insn i 0x0f, 0, x0, x0, 0x010");  // pause, which older cores take for a fence.
#endif
}

// While it lives, denormal floats count as zero, since on many CPUs they cost 100 cycles each, and
// rounding is to nearest and f16 is IEEE's, so that the caller computes as the other workers do.
class FlushDenormals {
 public:
  FlushDenormals() : saved_(read_mode()) { write_mode((saved_ & ~cleared_bits) | flush_bits()); }
  ~FlushDenormals() { write_mode(saved_); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  static uint64_t flush_bits();
#if defined(__SSE2__)
  static constexpr uint64_t cleared_bits = 0x6000;
  static uint64_t read_mode() { return _mm_getcsr(); }
  static void write_mode(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
  static constexpr uint64_t cleared_bits = 3 << 22 | 1 << 19 | 1 << 26;  // RMode, FZ16, AHP
  static uint64_t read_mode() {
    uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write_mode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#elif defined(__arm__) && defined(__ARM_FP)
  static constexpr uint64_t cleared_bits = 3 << 22 | 1 << 26;  // RMode, AHP
  static uint64_t read_mode() {
    uint32_t mode = 0;
    asm volatile("vmrs %0, fpscr" : "=r"(mode));
    return mode;
  }
  static void write_mode(uint64_t mode) {
    asm volatile("vmsr fpscr, %0" : : "r"(static_cast<uint32_t>(mode)));
  }
#elif defined(__riscv_flen)
  static constexpr uint64_t cleared_bits = 7;  // It has only a rounding mode, and cannot flush.
  static uint64_t read_mode() {
    uintptr_t mode = 0;
    asm volatile("frrm %0" : "=r"(mode));
    return mode;
  }
  static void write_mode(uint64_t mode) {
    asm volatile("fsrm %0" : : "r"(static_cast<uintptr_t>(mode)));
  }
#else
  static constexpr uint64_t cleared_bits = 0;
  static uint64_t read_mode() { return 0; }
  static void write_mode(uint64_t /*mode*/) {}
#endif

  uint64_t saved_;
};

// Gives the thread its AMX tile configuration back. Other libraries configure a thread once, and
// would go on with the shapes that a kernel here had left.
class KeepTileConfig {
 public:
  KeepTileConfig();
  ~KeepTileConfig();
  KeepTileConfig(const KeepTileConfig&) = delete;
  KeepTileConfig& operator=(const KeepTileConfig&) = delete;

 private:
  std::array<uint64_t, 8> saved_;
};

}  // namespace idaten::platform
