#include "platform/topology.h"

#ifdef IDATEN_HWLOC
#include <hwloc.h>
#endif

#include <algorithm>
#include <cmath>
#include <map>
#include <string_view>
#include <thread>

#include "platform/memory.h"
#include "platform/memory_nodes.h"
#include "platform/resource_limits.h"

namespace idaten::platform {
namespace {

// The whole machine, whatever the affinity mask.
struct Topology {
  std::vector<Core> cores;
  size_t nodes = 1;
  bool is_simulated = false;
#ifdef IDATEN_HWLOC
  hwloc_topology_t handle = nullptr;
#endif
};

#ifdef IDATEN_HWLOC
std::vector<unsigned> members(hwloc_const_bitmap_t set) {
  std::vector<unsigned> numbers;
  for (int bit = hwloc_bitmap_first(set); bit >= 0; bit = hwloc_bitmap_next(set, bit)) {
    numbers.push_back(static_cast<unsigned>(bit));
  }
  return numbers;
}

std::vector<hwloc_obj_t> objects(hwloc_topology_t handle, hwloc_obj_type_t type) {
  std::vector<hwloc_obj_t> found;
  for (hwloc_obj_t object = nullptr;
       (object = hwloc_get_next_obj_by_type(handle, type, object)) != nullptr;) {
    found.push_back(object);
  }
  return found;
}

std::vector<MemoryNode> memory_nodes(hwloc_topology_t handle) {
  std::vector<MemoryNode> nodes;
  for (hwloc_obj_t node : objects(handle, HWLOC_OBJ_NUMANODE)) {
    nodes.push_back(
        {.number = node->os_index,
         .cpus = members(node->cpuset),
         .is_usable =
             node->attr->numanode.local_memory != 0 &&
             hwloc_bitmap_isset(hwloc_topology_get_allowed_nodeset(handle), node->os_index) != 0,
         .is_dram = node->subtype == nullptr || std::string_view(node->subtype) == "DRAM"});
  }
  unsigned matrices = 1;
  hwloc_distances_s* matrix = nullptr;
  if (hwloc_distances_get_by_type(handle, HWLOC_OBJ_NUMANODE, &matrices, &matrix,
                                  HWLOC_DISTANCES_KIND_MEANS_LATENCY, 0) == 0 &&
      matrices != 0) {
    for (unsigned from = 0; from < matrix->nbobjs; ++from) {
      for (unsigned to = 0; to < matrix->nbobjs; ++to) {
        nodes[matrix->objs[from]->logical_index].distances[matrix->objs[to]->os_index] =
            matrix->values[from * matrix->nbobjs + to];
      }
    }
    hwloc_distances_release(handle, matrix);
  }
  return nodes;
}

Topology load_topology() {
  hwloc_topology_t handle = nullptr;
  if (hwloc_topology_init(&handle) != 0) {
    return {};
  }
  hwloc_topology_set_cache_types_filter(handle, HWLOC_TYPE_FILTER_KEEP_NONE);
#ifdef __linux__
  // It visits every CPU in turn, to learn no more than Linux says.
  hwloc_topology_set_components(handle, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
#endif
  // A node that the cpuset excludes still says where its CPUs are.
  hwloc_topology_set_flags(handle, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
  if (hwloc_topology_load(handle) != 0) {
    hwloc_topology_destroy(handle);
    return {};
  }
  const std::vector<MemoryNode> nodes = memory_nodes(handle);
  std::map<unsigned, unsigned> node_of_cpu = choose_memory_nodes(nodes);
  Topology topology = {{}, nodes.size(), hwloc_topology_is_thissystem(handle) == 0, handle};
  const bool has_cores = hwloc_get_nbobjs_by_type(handle, HWLOC_OBJ_CORE) > 0;
  for (hwloc_obj_t core : objects(handle, has_cores ? HWLOC_OBJ_CORE : HWLOC_OBJ_PU)) {
    if (const std::vector<unsigned> cpus = members(core->cpuset); !cpus.empty()) {
      topology.cores.push_back({cpus, node_of_cpu[cpus[0]]});
    }
  }
  return topology;
}
#else
Topology load_topology() {
  return {};
}
#endif

// Never destroyed, since a pool may be at work while the process exits.
const Topology& topology() {
  static const Topology* const loaded = new Topology(load_topology());
  return *loaded;
}

system::CpuMask allowed_cpus() {
  if (const auto mask = system::thread_affinity()) {
    return *mask;
  }
  system::CpuMask all;
  for (unsigned cpu = 0; cpu < std::max(1U, std::thread::hardware_concurrency()); ++cpu) {
    all.add(cpu);
  }
  return all;
}

}  // namespace

std::vector<Core> allowed_cores() {
  std::vector<Core> cores = topology().cores;
  if (machine_is_simulated()) {
    return cores;
  }
  const system::CpuMask allowed = allowed_cpus();
  system::CpuMask known;
  for (Core& core : cores) {
    std::erase_if(core.cpus, [&](unsigned cpu) { return !allowed.has(cpu); });
    for (const unsigned cpu : core.cpus) {
      known.add(cpu);
    }
  }
  std::erase_if(cores, [](const Core& core) { return core.cpus.empty(); });
  const unsigned some_node = cores.empty() ? 0 : cores[0].node;
  for (unsigned cpu = 0; cpu < system::CpuMask::capacity; ++cpu) {
    if (allowed.has(cpu) && !known.has(cpu)) {
      cores.push_back({{cpu}, some_node});
    }
  }
  return cores;
}

Machine this_machine() {
  return {allowed_cores(), topology().nodes,
          machine_is_simulated() ? std::nullopt : read_resource_limits().cpus};
}

bool machine_is_simulated() {
  return topology().is_simulated;
}

size_t default_thread_count(const Machine& machine) {
  const auto cores = static_cast<double>(machine.cores.size());
  return static_cast<size_t>(std::clamp(std::round(machine.cpu_quota.value_or(cores)), 1.0, cores));
}

ThreadBinding::ThreadBinding(std::span<const unsigned> cpus) {
  if (cpus.empty() || machine_is_simulated()) {
    return;
  }
  system::CpuMask mask;
  for (const unsigned cpu : cpus) {
    mask.add(cpu);
  }
  previous_ = system::thread_affinity();
  if (!previous_ || !system::set_thread_affinity(mask)) {
    previous_.reset();
    report_misplacement("the system refused to bind a thread to its NUMA node's CPUs");
  }
}

ThreadBinding::~ThreadBinding() {
  if (previous_) {
    system::set_thread_affinity(*previous_);
  }
}

bool bind_memory([[maybe_unused]] std::span<std::byte> pages, [[maybe_unused]] unsigned node) {
#ifdef IDATEN_HWLOC
  hwloc_topology_t handle = topology().handle;
  hwloc_obj_t object =
      handle == nullptr ? nullptr : hwloc_get_numanode_obj_by_os_index(handle, node);
  return object != nullptr &&
         hwloc_set_area_membind(handle, pages.data(), pages.size(), object->nodeset,
                                HWLOC_MEMBIND_BIND, HWLOC_MEMBIND_BYNODESET) == 0;
#else
  return false;
#endif
}

}  // namespace idaten::platform
