#include "runtime/program.h"

#include "passes/passes.h"

namespace idaten::runtime {

Program::Program(const ir::Graph& graph, platform::WorkerPool& pool, const kernels::Isa& isa)
    : graph_(passes::optimise(graph)), isa_(isa), constants_(isa) {
  lowering::Compilation compilation = {graph_, isa, constants_};
  for (const ir::Node& node : graph_.nodes()) {
    emitters_.push_back(lowering::lower(node, compilation));
  }
  page_bytes_ = compilation.page_bytes;
  constants_.pack(graph_, pool);
}

void Program::emit(lowering::StepList& steps) const {
  for (const lowering::Emitter& emitter : emitters_) {
    emitter(steps);
  }
}

}  // namespace idaten::runtime
