// `idaten cpu`: what Idaten finds on this machine, and what it chooses.
#include <set>

#include "common.h"
#include "lowering/isa_choice.h"
#include "platform/cpu_features.h"
#include "platform/topology.h"
#include "report.h"

namespace idaten::cli {

void cpu(const Options& options) {
  std::vector<std::string_view> compiled;
  std::vector<std::string_view> supported;
  for (const kernels::Isa& isa : kernels::compiled_isas()) {
    compiled.push_back(isa.name);
    if (lowering::is_supported(isa)) {
      supported.push_back(isa.name);
    }
  }
  const std::vector<platform::Core> cores = platform::allowed_cores();
  std::set<unsigned> nodes;
  size_t cpus = 0;
  for (const platform::Core& core : cores) {
    nodes.insert(core.node);
    cpus += core.cpus.size();
  }
  print_report({{"name", platform::cpu_name()},
                {"features", platform::cpu_features()},
                {"isa", lowering::default_isa().name},
                {"compiled_isas", compiled},
                {"supported_isas", supported},
                {"numa_nodes", nodes.size()},
                {"cores", cores.size()},
                {"hardware_threads", cpus},
                {"threads", thread_count(options)}},
               options.json);
}

}  // namespace idaten::cli
