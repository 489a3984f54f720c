#include "job/binding.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "base/error.h"
#include "base/letter_case.h"
#include "platform/topology.h"

namespace idaten::cli {
namespace {

std::string launch_setting(std::string_view name) {
  const char* value = std::getenv(formatted("OMPI_{}", name).c_str());
  return lowered(value != nullptr ? value : "");
}

bool is_binding_chosen() {
  for (const char* name :
       {"MCA_hwloc_base_binding_policy", "MCA_hwloc_base_cpu_set", "MCA_hwloc_base_cpu_list",
        "MCA_rmaps_base_cpus_per_rank", "MCA_rmaps_rank_file_path"}) {
    if (!launch_setting(name).empty()) {
      return true;
    }
  }
  // A mapping to hosts says nothing about their cores.
  const std::string mapping = launch_setting("MCA_rmaps_base_mapping_policy");
  const auto names = [&](const char* word) { return mapping.find(word) != std::string::npos; };
  if (names("pe=") || (!mapping.empty() && !names("node") && !names("slot"))) {
    return true;
  }
  // Something like numactl has then come between.
  const std::string ranks = launch_setting("COMM_WORLD_SIZE");
  return (ranks == "1" || ranks == "2") && platform::allowed_cores().size() > 1;
}

// The text after `key` in one of a process's files, whose entries end in `end`.
std::optional<std::string> entry_of(pid_t process, const char* file, std::string_view key,
                                    char end) {
  std::ifstream entries(formatted("/proc/{}/{}", process, file));
  for (std::string entry; std::getline(entries, entry, end);) {
    if (entry.starts_with(key)) {
      return entry.substr(key.size());
    }
  }
  return std::nullopt;
}

// mpirun or its daemon, past any script that it has started the program through.
pid_t launcher() {
  pid_t process = getppid();
  while (entry_of(process, "environ", "OMPI_COMM_WORLD_RANK=", '\0')) {
    process = std::stoi(entry_of(process, "status", "PPid:", '\n').value_or("1"));
  }
  return process;
}

}  // namespace

void undo_default_binding() {
  platform::system::CpuMask mask;
  if (!launch_setting("MCA_orte_bound_at_launch").empty() && !is_binding_chosen() &&
      sched_getaffinity(launcher(), sizeof(mask), reinterpret_cast<cpu_set_t*>(&mask)) == 0) {
    platform::system::set_thread_affinity(mask);
  }
}

}  // namespace idaten::cli
