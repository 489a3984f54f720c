#include "platform/cpu_features.h"

#if defined(__x86_64__) || defined(__i386__)
#include <cpuid.h>
#elif defined(__linux__)
#include <sys/auxv.h>
#endif

#include <array>
#include <cstdint>

#include "platform/core_types.h"
#include "platform/system.h"

namespace idaten::platform {
namespace {

#if defined(__x86_64__) || defined(__i386__)

enum Register { Eax, Ebx, Ecx, Edx };

// All zero for a leaf that the CPU lacks.
std::array<uint32_t, 4> cpuid(uint32_t leaf, uint32_t subleaf = 0) {
  std::array<uint32_t, 4> out{};
  __get_cpuid_count(leaf, subleaf, &out[Eax], &out[Ebx], &out[Ecx], &out[Edx]);
  return out;
}

// XCR0: the register files that the operating system saves when it switches threads.
uint32_t saved_state() {
  constexpr int os_uses_xsave = 27;
  uint32_t low = 0;
  uint32_t high = 0;
  if ((cpuid(1)[Ecx] >> os_uses_xsave & 1) != 0) {
    asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  }
  return low;
}

std::vector<std::string_view> detect_features() {
  struct Feature {
    std::string_view name;
    uint32_t bits;
    int bit;
    uint32_t state;
  };
  constexpr uint32_t ymm = 0x06;
  constexpr uint32_t zmm = 0xe6;
  constexpr uint32_t tmm = 0x60000;
  // Each cpuid traps in a virtual machine, so each leaf is read once.
  const auto basic = cpuid(1);
  const auto extended = cpuid(7);
  const auto extended_1 = extended[Eax] >= 1 ? cpuid(7, 1) : std::array<uint32_t, 4>{};
  uint32_t state = saved_state();
  if ((state & tmm) == tmm && !system::request_tile_registers()) {
    state &= ~tmm;
  }
  const Feature features[] = {
      {"sse2", basic[Edx], 26, 0},
      {"ssse3", basic[Ecx], 9, 0},
      {"sse4.1", basic[Ecx], 19, 0},
      {"sse4a", cpuid(0x80000001)[Ecx], 6, 0},
      {"fma", basic[Ecx], 12, ymm},
      {"f16c", basic[Ecx], 29, ymm},
      {"avx2", extended[Ebx], 5, ymm},
      {"avxvnni", extended_1[Eax], 4, ymm},
      {"avx512f", extended[Ebx], 16, zmm},
      {"avx512dq", extended[Ebx], 17, zmm},
      {"avx512bw", extended[Ebx], 30, zmm},
      {"avx512vl", extended[Ebx], 31, zmm},
      {"avx512vbmi", extended[Ecx], 1, zmm},
      {"avx512vnni", extended[Ecx], 11, zmm},
      {"avx512bf16", extended_1[Eax], 5, zmm},
      {"amxtile", extended[Edx], 24, tmm},
      {"amxint8", extended[Edx], 25, tmm},
      {"amxbf16", extended[Edx], 22, tmm},
  };
  std::vector<std::string_view> found;
  for (const Feature& feature : features) {
    if ((feature.bits >> feature.bit & 1) != 0 && (state & feature.state) == feature.state) {
      found.push_back(feature.name);
    }
  }
  return found;
}

std::string detect_name() {
  const std::array parts = {cpuid(0x80000002), cpuid(0x80000003), cpuid(0x80000004)};
  std::string name(reinterpret_cast<const char*>(parts.data()), sizeof(parts));
  constexpr std::string_view padding(" \0", 2);
  name.erase(name.find_last_not_of(padding) + 1);
  return name.erase(0, name.find_first_not_of(padding));
}

#elif defined(__aarch64__)

std::vector<std::string_view> detect_features() {
  std::vector<std::string_view> found = {"neon"};  // The calling convention itself needs it.
#ifdef __linux__
  const auto add = [&](std::string_view name, bool is_there) {
    if (is_there) {
      found.push_back(name);
    }
  };
  // Linux reports only what every core has.
  const unsigned long first = getauxval(AT_HWCAP);
  const unsigned long second = getauxval(AT_HWCAP2);
  add("dotprod", (first & HWCAP_ASIMDDP) != 0);
  add("fp16", (first & HWCAP_ASIMDHP) != 0);
  add("fhm", (first & HWCAP_ASIMDFHM) != 0);
  add("i8mm", (second & HWCAP2_I8MM) != 0);
  add("bf16", (second & HWCAP2_BF16) != 0);
#else
  // With no way to ask, there is what the whole program was compiled to need.
#ifdef __ARM_FEATURE_DOTPROD
  found.emplace_back("dotprod");
#endif
#ifdef __ARM_FEATURE_FP16_FML
  found.emplace_back("fp16");
  found.emplace_back("fhm");
#endif
#ifdef __ARM_FEATURE_MATMUL_INT8
  found.emplace_back("i8mm");
#endif
#ifdef __ARM_FEATURE_BF16
  found.emplace_back("bf16");
#endif
#endif
  return found;
}

std::string detect_name() {
  return core_names();
}

#else

std::vector<std::string_view> detect_features() {
  std::vector<std::string_view> found;
#if defined(__arm__) && defined(__linux__)
  constexpr unsigned long neon = 1 << 12;  // C libraries name it differently.
  if ((getauxval(AT_HWCAP) & neon) != 0) {
    found.emplace_back("neon");
  }
#elif defined(__riscv) && defined(__linux__)
  if ((getauxval(AT_HWCAP) >> ('V' - 'A') & 1) != 0) {
    // Some vendors' kernels set that bit for draft 0.7, which refuses this request and gives 0.
    uintptr_t bytes = 0;
    asm volatile(".insn i 0x57, 7, %0, x0, 0xc0"
                 : "=r"(bytes));  // vsetvli %0, zero, e8, m1, ta, ma
    if (bytes >= 16) {
      found.emplace_back("v");
    }
    if (bytes >= 32) {
      found.emplace_back("zvl256b");
    }
  }
#endif
  return found;
}

std::string detect_name() {
  return {};
}

#endif

}  // namespace

const std::vector<std::string_view>& cpu_features() {
  static const std::vector<std::string_view> features = detect_features();
  return features;
}

std::string cpu_name() {
  return detect_name();
}

}  // namespace idaten::platform
