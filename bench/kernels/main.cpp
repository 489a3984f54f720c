// Runs each case as FAMILY/CASE/TIER, on every tier that has kernels of its own in the family.
#include <fmt/core.h>

#include "cases.h"
#include "lowering/isa_choice.h"
#include "platform/cpu_control.h"

int main(int argc, char** argv) {
  using namespace idaten;
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) {
    return 1;
  }
  for (const auto& cases : {bench::model_cases(), bench::graph_cases()}) {
    for (const auto& [family, name, run] : cases) {
      for (const kernels::Isa& isa : kernels::compiled_isas()) {
        if (isa.origin(family) == isa.name && lowering::is_supported(isa)) {
          benchmark::RegisterBenchmark(fmt::format("{}/{}/{}", family, name, isa.name).c_str(), run,
                                       isa);
        }
      }
    }
  }
  const platform::FlushDenormals as_workers_do;
  benchmark::RunSpecifiedBenchmarks();
}
