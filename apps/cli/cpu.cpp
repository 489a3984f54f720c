// `idaten cpu`: what Idaten finds on this machine, and what it chooses.

#include <array>
#include <set>

#include "base/error.h"
#include "common.h"
#include "kernels/attention/kernels.h"
#include "kernels/convolution/kernels.h"
#include "kernels/delta_net/kernels.h"
#include "lowering/isa_choice.h"
#include "platform/cpu_features.h"
#include "platform/topology.h"
#include "report.h"

namespace idaten::cli {
namespace {

// The rows and columns of results that a family's usual kernel holds in registers.
std::array<size_t, 2> tile_of(const kernels::Isa& isa, std::string_view family) {
  for (const quant::FormatInfo& info : quant::formats) {
    if (kernels::matmul_family(info.format) == family) {
      const kernels::MatmulKernel& matmul = lowering::matmul_kernel(isa, info.format);
      return {matmul.tile_rows, 2 * matmul.panel_width};
    }
  }
  if (family == "fixed_point") {
    const kernels::MatmulKernel& matmul =
        lowering::matmul_kernel(isa, quant::Format::F16, lowering::Arithmetic::FixedPoint);
    return {matmul.tile_rows, 2 * matmul.panel_width};
  }
  if (family == "attention") {
    return {isa.attention().tile_rows, isa.attention().tile_columns};
  }
  if (family == "delta_net") {
    return {1, isa.delta_net().strip_columns};
  }
  if (family == "dense") {
    return {isa.dense().tile_rows, isa.dense().tile_columns};
  }
  const kernels::ConvolutionKernels& convolution = isa.convolution();
  if (family == "convolution") {
    return {convolution.tile_pixels, convolution.panel_vectors * convolution.lanes};
  }
  return {1, convolution.lanes};
}

void add_kernels(Report& report, const kernels::Isa& isa, bool json) {
  for (const auto& [family, origin] : isa.origins) {
    if (family == "fixed_point" && isa.fixed_point_matmul(quant::Format::F16) == nullptr) {
      continue;
    }
    const auto tile = tile_of(isa, family);
    if (json) {
      report["kernels"][family] = {{"isa", origin}, {"tile", tile}};
    } else {
      report[formatted("{}_kernel", family)] =
          formatted("{}, tile {} x {}", origin, tile[0], tile[1]);
    }
  }
}

}  // namespace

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
  Report report = {{"name", platform::cpu_name()},
                   {"features", platform::cpu_features()},
                   {"isa", lowering::default_isa().name},
                   {"compiled_isas", compiled},
                   {"supported_isas", supported},
                   {"numa_nodes", nodes.size()},
                   {"cores", cores.size()},
                   {"hardware_threads", cpus},
                   {"threads", thread_count(options)}};
  add_kernels(report, lowering::default_isa(), options.json);
  print_report(report, options.json);
}

}  // namespace idaten::cli
