#include "platform/core_types.h"

#if defined(__aarch64__) && defined(__linux__)
#include <sched.h>
#include <sys/auxv.h>
#endif

#include <algorithm>
#include <cstdio>
#include <fstream>

namespace idaten::platform {
namespace {

struct KnownCore {
  uint32_t implementer;
  uint32_t part;
  CoreType type;
};

constexpr uint32_t arm = 0x41;
constexpr uint32_t hisilicon = 0x48;
constexpr uint32_t qualcomm = 0x51;
constexpr bool in_order = true;

// A core that is not here counts as out of order.
constexpr KnownCore known_cores[] = {
    {arm, 0xd03, {"Cortex-A53", in_order}},
    {arm, 0xd04, {"Cortex-A35", in_order}},
    {arm, 0xd05, {"Cortex-A55", in_order}},
    {arm, 0xd46, {"Cortex-A510", in_order}},
    {arm, 0xd80, {"Cortex-A520", in_order}},
    {qualcomm, 0x801, {"Kryo 2xx Silver", in_order}},
    {qualcomm, 0x803, {"Kryo 3xx Silver", in_order}},
    {qualcomm, 0x805, {"Kryo 4xx Silver", in_order}},
    {arm, 0xd08, {"Cortex-A72"}},
    {arm, 0xd0b, {"Cortex-A76"}},
    {arm, 0xd0d, {"Cortex-A77"}},
    {arm, 0xd41, {"Cortex-A78"}},
    {arm, 0xd44, {"Cortex-X1"}},
    {arm, 0xd47, {"Cortex-A710"}},
    {arm, 0xd48, {"Cortex-X2"}},
    {arm, 0xd4d, {"Cortex-A715"}},
    {arm, 0xd0c, {"Neoverse N1"}},
    {arm, 0xd40, {"Neoverse V1"}},
    {arm, 0xd49, {"Neoverse N2"}},
    {arm, 0xd4f, {"Neoverse V2"}},
    {hisilicon, 0xd01, {"Kunpeng 920"}},
};

CoreType find_type(uint32_t implementer, uint32_t part) {
  const auto* found = std::ranges::find_if(known_cores, [&](const KnownCore& core) {
    return core.implementer == implementer && core.part == part;
  });
  return found != std::end(known_cores) ? found->type : CoreType{};
}

#if defined(__aarch64__) && defined(__linux__)

std::vector<CoreType> detect_types() {
  // Android lets every process read this file, but not the registers' copies under /sys.
  std::ifstream cpuinfo("/proc/cpuinfo");
  std::vector<CoreType> types = parse_core_types(cpuinfo);
  if (types.empty() && (getauxval(AT_HWCAP) & HWCAP_CPUID) != 0) {
    uint64_t midr = 0;
    asm volatile("mrs %0, midr_el1" : "=r"(midr));
    types.push_back(core_type(static_cast<uint32_t>(midr)));
  }
  return types;
}

size_t current_cpu() {
  return static_cast<size_t>(sched_getcpu());
}

#else

std::vector<CoreType> detect_types() {
  return {};
}

size_t current_cpu() {
  return 0;
}

#endif

struct CoreTypes {
  std::vector<CoreType> types = detect_types();
  size_t in_order_cores = std::ranges::count(types, true, &CoreType::in_order);
};

const CoreTypes& core_types() {
  static const CoreTypes found;
  return found;
}

thread_local std::optional<bool> pretence;

}  // namespace

CoreType core_type(uint32_t midr) {
  return find_type(midr >> 24, midr >> 4 & 0xfff);
}

std::vector<CoreType> parse_core_types(std::istream& cpuinfo) {
  constexpr unsigned most_cpus = 8192;
  std::vector<CoreType> types;
  unsigned cpu = 0;
  unsigned implementer = 0;
  unsigned part = 0;
  // A CPU's lines come in this order. One that is offline has none.
  // NOLINTBEGIN(bugprone-unchecked-string-to-number-conversion): the widths rule out overflow.
  for (std::string line; std::getline(cpuinfo, line);) {
    std::sscanf(line.c_str(), "processor : %9u", &cpu);
    std::sscanf(line.c_str(), "CPU implementer : %8x", &implementer);
    if (std::sscanf(line.c_str(), "CPU part : %8x", &part) == 1 && cpu < most_cpus) {
      types.resize(std::max<size_t>(types.size(), cpu + 1));
      types[cpu] = find_type(implementer, part);
    }
  }
  // NOLINTEND(bugprone-unchecked-string-to-number-conversion)
  return types;
}

std::string core_names() {
  std::vector<std::string_view> seen = {""};
  std::string names;
  for (const CoreType& type : core_types().types) {
    if (std::ranges::count(seen, type.name) == 0) {
      seen.push_back(type.name);
      names.append(names.empty() ? "" : ", ").append(type.name);
    }
  }
  return names;
}

bool on_in_order_core() {
  if (pretence) {
    return *pretence;
  }
  const auto& [types, in_order_cores] = core_types();
  if (in_order_cores == 0 || in_order_cores == types.size()) {
    return in_order_cores != 0;
  }
  const size_t cpu = current_cpu();
  return cpu < types.size() && types[cpu].in_order;
}

void pretend_in_order_core(std::optional<bool> answer) {
  pretence = answer;
}

}  // namespace idaten::platform
