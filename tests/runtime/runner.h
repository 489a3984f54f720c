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
  };

  Runner(const ir::Graph& graph, const Options& options)
      : pool(options.threads), program(graph, pool, options.isa), execution(program, pool) {
    while (pages_.size() < options.pages) {
      pages_.push_back(page_storage_.emplace_back(program.page_bytes(), 0).data());
    }
    execution.bind_pages(pages_);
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
  std::deque<Guarded<std::byte>> page_storage_;
  std::vector<std::byte*> pages_;
  std::deque<Guarded<std::byte>> inputs_;
  std::deque<Guarded<float>> outputs_;
};

}  // namespace idaten::testing
