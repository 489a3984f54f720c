// What a C library and the compiler's own would give a program on Hexagon Linux.
#include <cstddef>
#include <cstdint>

int main();

namespace {

int32_t system_call(int32_t number, uintptr_t first, uintptr_t second = 0, uintptr_t third = 0) {
  register int32_t r6 asm("r6") = number;
  register uintptr_t r0 asm("r0") = first;
  register uintptr_t r1 asm("r1") = second;
  register uintptr_t r2 asm("r2") = third;
  asm volatile("trap0(#1)" : "+r"(r0) : "r"(r6), "r"(r1), "r"(r2) : "memory");
  return static_cast<int32_t>(r0);
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" {

void _start() {
  constexpr int32_t exit_group = 94;
  system_call(exit_group, main());
}

ptrdiff_t write(int file, const void* bytes, size_t count) {
  return system_call(64, file, reinterpret_cast<uintptr_t>(bytes), count);
}

// Being volatile keeps these two from being compiled into calls to themselves.
void* memcpy(void* to, const void* from, size_t count) {
  for (size_t index = 0; index < count; ++index) {
    static_cast<volatile char*>(to)[index] = static_cast<const char*>(from)[index];
  }
  return to;
}

void* memset(void* to, int value, size_t count) {
  for (size_t index = 0; index < count; ++index) {
    static_cast<volatile char*>(to)[index] = static_cast<char>(value);
  }
  return to;
}

void __hexagon_memcpy_likely_aligned_min32bytes_mult8bytes(void* to, const void* from,
                                                           size_t count) {
  memcpy(to, from, count);
}

uint32_t __hexagon_udivsi3(uint32_t value, uint32_t divisor) {
  uint32_t quotient = 0;
  for (int bit = 31; bit >= 0; --bit) {
    if (value >> bit >= divisor) {
      value -= divisor << bit;
      quotient |= 1U << bit;
    }
  }
  return quotient;
}

uint32_t __hexagon_umodsi3(uint32_t value, uint32_t divisor) {
  return value - __hexagon_udivsi3(value, divisor) * divisor;
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
