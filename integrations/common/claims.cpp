#include "common/claims.h"

#include <algorithm>
#include <map>
#include <string>

#include "base/error.h"
#include "passes/passes.h"
#include "runtime/execution.h"

namespace idaten::integrations {
namespace {

using WorkByName = std::map<std::string, double>;

// The kernels of a node's steps, with its open extents at `extent`. It has none if that does not
// fit it, or if its shape depends on data. No weights are packed, and nothing runs.
std::vector<std::string> kernels_of(const ir::Graph& graph, const ir::Node& node, size_t extent) {
  try {
    ir::Graph alone;
    std::vector<Shape> shapes;
    std::vector<ir::ValueId> inputs = node.inputs;
    for (ir::ValueId& id : inputs) {
      if (id != ir::absent && graph.value(id).is_constant()) {
        id = alone.add_constant(graph.value(id));
      } else if (id != ir::absent) {
        ir::TensorType type = graph.value(id).type;
        for (size_t axis = 0; axis < type.shape.rank(); ++axis) {
          type.shape[axis] = type.shape[axis] == dynamic ? extent : type.shape[axis];
        }
        shapes.push_back(type.shape);
        id = alone.add_input({}, type);
      }
    }
    for (const ir::ValueId id : alone.add_node(node.op, inputs).outputs) {
      alone.add_output(id);
    }
    platform::WorkerPool pool(1);
    const runtime::Program program(alone, pool, lowering::default_isa(), nullptr,
                                   runtime::Program::Weights::Unread);
    runtime::Execution execution(program, pool);
    execution.reshape(shapes);
    std::vector<std::string> kernels;
    for (const runtime::StepReport& step : execution.step_reports()) {
      kernels.push_back(step.kernel);
    }
    return kernels;
  } catch (const Error&) {
    return {};
  }
}

// The lowering itself is asked, so no list of kernels is kept twice.
bool lacks_kernel(const ir::Graph& graph, const ir::Node& node) {
  // An extent of 1 broadcasts to any other, and a larger one holds a window.
  std::vector<std::string> kernels = kernels_of(graph, node, 1);
  if (kernels.empty()) {
    kernels = kernels_of(graph, node, likely_extent);
  }
  return std::ranges::count(kernels, "reference") != 0;
}

WorkByName slow_work_of(const ir::Graph& imported) {
  const ir::Graph graph = passes::optimise(imported);
  WorkByName slow;
  for (const ir::Node& node : graph.nodes()) {
    const double work = work_of(graph, node);
    if (work >= default_least_work && lacks_kernel(graph, node)) {
      slow[node.name] += work;
    }
  }
  return slow;
}

// Gives whether it has refused any.
bool refuse_slow_nodes(std::span<Candidate> nodes, const WorkByName& slow) {
  // An operation takes up to a hundred times as long without a kernel, so a smaller share of them
  // costs less than a tenth of the time. Cutting the graph could cost as much.
  constexpr double least_share = 0.001;
  std::vector<Candidate*> found;
  double slow_work = 0;
  double all_work = 0;
  for (Candidate& node : nodes) {
    all_work += node.stays_with_readers ? 0 : node.verdict.work;
    if (const auto entry = slow.find(node.name);
        entry != slow.end() && node.verdict.refusal.empty() && !node.host_may_lack_it) {
      found.push_back(&node);
      slow_work += entry->second;
    }
  }
  if (found.empty() || slow_work < least_share * all_work) {
    return false;
  }
  for (Candidate* node : found) {
    node->verdict.refusal = "Idaten has no kernel for this case; slow_operators would take it";
  }
  return true;
}

}  // namespace

Partitioning choose_claims(std::vector<Candidate> nodes, const Options& options,
                           const std::function<ir::Graph(const Group&)>& import) {
  std::map<Group, WorkByName> probed;
  // A cut can undo a fusion, and so leave another node without its kernel.
  while (true) {
    WorkByName slow;
    Partitioning result = partition(nodes, options.least_work, [&](const Group& group) {
      return dry_run([&] {
        ir::Graph graph = import(group);
        if (!options.slow_operators) {
          if (!probed.contains(group)) {
            probed.emplace(group, slow_work_of(graph));
          }
          for (const auto& [name, work] : probed.at(group)) {
            slow[name] += work;
          }
        }
        return graph;
      });
    });
    if (!refuse_slow_nodes(nodes, slow)) {
      return result;
    }
  }
}

}  // namespace idaten::integrations
