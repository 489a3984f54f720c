// How much CPU time and memory the system and this process's cgroups will give it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace idaten::platform {

// An empty value means that no limit is known.
struct ResourceLimits {
  std::optional<double> cpus;
  std::optional<uint64_t> memory_bytes;  // What could still be allocated and used.
};

// Takes the tightest limit of the process's cpuset, its cgroup and that one's ancestors, in version
// 1 or 2. `root` is where /proc and /sys are found.
ResourceLimits read_resource_limits(const std::filesystem::path& root = "/");

}  // namespace idaten::platform
