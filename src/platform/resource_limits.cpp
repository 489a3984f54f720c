#include "platform/resource_limits.h"

#include <algorithm>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

namespace idaten::platform {
namespace {

namespace fs = std::filesystem;

// The numbers at the start of a file. "max", which means no limit, ends them.
std::vector<double> leading_numbers(const fs::path& path) {
  std::ifstream file(path);
  std::vector<double> numbers;
  for (double number = 0; file >> number;) {
    numbers.push_back(number);
  }
  return numbers;
}

// The number after `key` in a file with one key on each line.
std::optional<uint64_t> keyed_number(const fs::path& path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    std::istringstream words(line);
    for (std::string word; words >> word;) {
      if (uint64_t number = 0; word == key && words >> number) {
        return number;
      }
    }
  }
  return std::nullopt;
}

template <typename T>
void tighten(std::optional<T>& limit, T value) {
  limit = std::min(limit.value_or(value), value);
}

void apply_cgroup(const fs::path& folder, ResourceLimits& limits) {
  std::vector<double> quota = leading_numbers(folder / "cpu.max");
  for (const char* name : {"cpu.cfs_quota_us", "cpu.cfs_period_us"}) {
    std::ranges::copy(leading_numbers(folder / name), std::back_inserter(quota));
  }
  if (quota.size() == 2 && quota[0] > 0 && quota[1] > 0) {
    tighten(limits.cpus, quota[0] / quota[1]);
  }

  // The page cache counts as usage but gives way, so only anonymous memory is subtracted.
  for (const auto& [name, used_key] :
       {std::pair{"memory.max", "anon"}, std::pair{"memory.limit_in_bytes", "total_rss"}}) {
    for (const double number : leading_numbers(folder / name)) {
      const auto limit = static_cast<uint64_t>(number);
      const uint64_t used = keyed_number(folder / "memory.stat", used_key).value_or(0);
      tighten(limits.memory_bytes, limit - std::min(limit, used));
    }
  }
}

// The rest of a file's first line that starts with `key`.
std::string keyed_text(const fs::path& path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(key)) {
      return line.substr(key.size());
    }
  }
  return {};
}

// What is free or would give way in the NUMA nodes of a cpuset, unless it has them all.
std::optional<uint64_t> available_in_own_nodes(const fs::path& root) {
  const fs::path nodes = root / "sys/devices/system/node";
  const std::string own = keyed_text(root / "proc/self/status", "Mems_allowed_list:\t");
  if (own == keyed_text(nodes / "has_memory", "")) {
    return std::nullopt;
  }
  std::optional<uint64_t> available;
  std::istringstream list(own);  // Such as "0-1,4".
  for (unsigned node = 0; list >> node; list.ignore()) {
    unsigned last = node;
    if (list.peek() == '-') {
      list.ignore() >> last;
    }
    for (; node <= last; ++node) {
      for (const char* key : {"MemFree:", "Active(file):", "Inactive(file):", "SReclaimable:"}) {
        if (const auto part =
                keyed_number(nodes / ("node" + std::to_string(node)) / "meminfo", key)) {
          available = available.value_or(0) + *part;
        }
      }
    }
  }
  return available;
}

}  // namespace

ResourceLimits read_resource_limits(const fs::path& root) {
  ResourceLimits limits;
  const fs::path meminfo = root / "proc/meminfo";
  if (const auto available = keyed_number(meminfo, "MemAvailable:")) {
    const uint64_t usable = std::min(*available, available_in_own_nodes(root).value_or(*available));
    limits.memory_bytes = (usable + keyed_number(meminfo, "SwapFree:").value_or(0)) * 1024;
  }

  // Lines are "id:controllers:/path". Version 2 names no controllers and has one hierarchy.
  std::ifstream membership(root / "proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(membership, id, ':') && std::getline(membership, controllers, ':') &&
         std::getline(membership, path)) {
    // A container may see its own cgroup as the root, so every level of the path is tried.
    // It must not end in a separator: libstdc++ 12 then crashes if it runs out of memory in `/`.
    fs::path folder = root / ("sys/fs/cgroup" + (controllers.empty() ? "" : "/" + controllers));
    apply_cgroup(folder, limits);
    for (const fs::path& part : fs::path(path).relative_path()) {
      apply_cgroup(folder /= part, limits);
    }
  }
  return limits;
}

}  // namespace idaten::platform
