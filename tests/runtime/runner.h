// A program and one execution of it, fed from buffers that end at a guard page.
#pragma once

#include <deque>

#include "runtime/execution.h"
#include "support/graphs.h"
#include "support/guarded.h"

namespace idaten::testing {

class Runner {
 public:
  struct Options {
    size_t threads = 2;
    size_t pages = Sketch::pages;
    const kernels::Isa& isa = lowering::default_isa();
    std::vector<size_t> groups = {threads};  // The workers of each.
    runtime::Sync sync = runtime::Sync::AtGathers;
    runtime::Arithmetic arithmetic = runtime::Arithmetic::F32;
    platform::Ranks* ranks = nullptr;
  };

  Runner(const ir::Graph& graph, const Options& options)
      : pool(layout_of(options)),
        program(graph, pool, options.isa, nullptr, runtime::Program::Weights::Packed,
                options.arithmetic, options.ranks),
        execution(program, pool, std::make_shared<runtime::Workspace>(), options.sync) {
    for (const ir::PageKind kind : ir::page_kinds) {
      size_t index = 0;
      for (const size_t bytes : program.page_bytes(kind)) {
        std::vector<std::byte*>& part = pages_.emplace_back();
        while (part.size() < options.pages) {
          part.push_back(page_storage_.emplace_back(bytes, 0).data());
        }
        execution.bind_pages(index++, part, kind);
      }
    }
  }

  // Reshapes, and binds new buffers.
  void prepare(const Feeds& feeds) {
    std::vector<Shape> shapes;
    for (const Feed& feed : feeds) {
      shapes.push_back(feed.type.shape);
    }
    execution.reshape(shapes);
    inputs_.clear();
    outputs_.clear();
    for (size_t index = 0; index < feeds.size(); ++index) {
      execution.bind_input(index, inputs_.emplace_back(feeds[index].bytes).data());
    }
    for (size_t index = 0; index < program.graph().outputs().size(); ++index) {
      execution.bind_output(index,
                            outputs_.emplace_back(execution.output_shape(index).elements()).data());
    }
  }

  Results results() const {
    Results all;
    for (const Guarded<float>& output : outputs_) {
      all.push_back(output.to_vector());
    }
    return all;
  }

  Results run(const Feeds& feeds) {
    prepare(feeds);
    execution.invoke();
    return results();
  }

  platform::WorkerPool pool;
  const runtime::Program program;
  runtime::Execution execution;

 private:
  static platform::WorkerLayout layout_of(const Options& options) {
    platform::WorkerLayout layout = {.threads = options.threads};
    for (const size_t workers : options.groups) {
      layout.groups.push_back({workers});
    }
    return layout;
  }

  std::deque<Guarded<std::byte>> page_storage_;
  std::deque<std::vector<std::byte*>> pages_;
  std::deque<Guarded<std::byte>> inputs_;
  std::deque<Guarded<float>> outputs_;
};

}  // namespace idaten::testing
