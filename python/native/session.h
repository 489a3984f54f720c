// A graph that runs on NumPy arrays. Call it with the GIL, which it releases while it works.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "arrays.h"
#include "bindings.h"
#include "frontends/model.h"
#include "run_options.h"
#include "runners.h"

namespace idaten::python {

// An input or an output.
struct Port {
  std::string name;
  nb::str key;  // The name, as Python has it.
  ir::TensorType type;
  std::vector<std::string> axis_names;
  ArrayType arrays;
};

class Session {
 public:
  // No threads means the default count.
  Session(const std::function<frontends::Model()>& load, size_t threads, const CachePath& cache,
          bool native_f16);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  size_t threads() const { return pool_->workers(); }
  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }

  // No names means every output. The options may be null. `reused` is empty, or has an array for
  // each output, which takes the result if its shape is right.
  nb::list run(const nb::list& output_names, const nb::dict& feed, RunOptions* options,
               const nb::list& reused);

  // Prepares for inputs of these shapes, and gives the outputs'. One that depends on data is
  // unranked.
  std::vector<Shape> plan(std::vector<Shape> shapes);

  void release_memory() { runners_.clear(); }

 private:
  std::unique_ptr<Runner> planned_runner(std::vector<Shape> shapes);
  std::vector<size_t> find_outputs(const nb::list& names) const;
  std::vector<Array> read_inputs(const nb::dict& feed) const;
  nb::list invoke(runtime::Execution& execution, const std::vector<size_t>& wanted,
                  RunOptions* options, const nb::list& reused) const;

  api::Pool pool_;
  std::unique_ptr<const runtime::Program> program_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  Runners runners_;
};

}  // namespace idaten::python
