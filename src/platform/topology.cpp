#include "platform/topology.h"

#include <sched.h>
#ifdef IDATEN_HWLOC
#include <hwloc.h>
#endif

#include <algorithm>
#include <cmath>
#include <map>
#include <memory>

#include "platform/resource_limits.h"

namespace idaten::platform {
namespace {

// A mask with room for the most CPUs that Linux supports; one cpu_set_t holds 1024.
struct CpuMask {
  static constexpr unsigned capacity = 8192;
  cpu_set_t sets[capacity / CPU_SETSIZE] = {};
};

std::vector<unsigned> allowed_cpus() {
  CpuMask mask;
  if (sched_getaffinity(0, sizeof(mask), mask.sets) != 0) {
    return {0};
  }
  std::vector<unsigned> cpus;
  for (unsigned cpu = 0; cpu < CpuMask::capacity; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof(mask), mask.sets)) {
      cpus.push_back(cpu);
    }
  }
  return cpus;
}

// Empty unless every CPU could be placed.
std::vector<Core> group_into_cores([[maybe_unused]] const std::vector<unsigned>& cpus) {
  std::vector<Core> cores;
#ifdef IDATEN_HWLOC
  hwloc_topology_t handle = nullptr;
  if (hwloc_topology_init(&handle) != 0) {
    return {};
  }
  const std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)> owner(handle,
                                                                          hwloc_topology_destroy);
  hwloc_topology_set_cache_types_filter(handle, HWLOC_TYPE_FILTER_KEEP_NONE);
  if (hwloc_topology_load(handle) != 0) {
    return {};
  }
  std::map<unsigned, Core> by_index;
  for (const unsigned cpu : cpus) {
    hwloc_obj_t unit = hwloc_get_pu_obj_by_os_index(handle, cpu);
    hwloc_obj_t core =
        unit == nullptr ? nullptr : hwloc_get_ancestor_obj_by_type(handle, HWLOC_OBJ_CORE, unit);
    if (core == nullptr) {
      return {};
    }
    Core& entry = by_index[core->logical_index];
    entry.cpus.push_back(cpu);
    entry.node = static_cast<unsigned>(std::max(0, hwloc_bitmap_first(core->nodeset)));
  }
  cores.reserve(by_index.size());
  for (auto& [index, core] : by_index) {
    cores.push_back(std::move(core));
  }
#endif
  return cores;
}

}  // namespace

std::vector<Core> allowed_cores() {
  const std::vector<unsigned> cpus = allowed_cpus();
  std::vector<Core> cores = group_into_cores(cpus);
  if (cores.empty()) {
    for (const unsigned cpu : cpus) {
      cores.push_back({{cpu}, 0});
    }
  }
  return cores;
}

size_t default_thread_count() {
  const auto cores = static_cast<double>(allowed_cores().size());
  const double quota = read_resource_limits().cpus.value_or(cores);
  return static_cast<size_t>(std::clamp(std::round(quota), 1.0, cores));
}

void bind_thread(std::span<const unsigned> cpus) {
  CpuMask mask;
  for (const unsigned cpu : cpus) {
    CPU_SET_S(cpu, sizeof(mask), mask.sets);
  }
  sched_setaffinity(0, sizeof(mask), mask.sets);
}

}  // namespace idaten::platform
