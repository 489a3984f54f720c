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

// The arrays of a run.
struct Call {
  nb::list results() const;

  std::vector<size_t> wanted;
  std::vector<Array> inputs;
  std::vector<Shape> shapes;   // Of the inputs.
  std::vector<Array> outputs;  // One that is not wanted stays empty.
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

  // No names means every output. The options may be null.
  nb::list run(const nb::list& output_names, const nb::dict& feed, RunOptions* options);

  // The two halves of a run. A call may be performed again, and then reuses each output's array
  // whose shape still fits. The result tells whether an array had to be made.
  Call prepare(const nb::list& output_names, const nb::dict& feed) const;
  bool perform(Call& call, RunOptions* options);

  // Prepares for inputs of these shapes, and gives the outputs'. One that depends on data is
  // unranked.
  std::vector<Shape> plan(const std::vector<Shape>& shapes);

  void release_memory() { runners_.clear(); }

 private:
  std::unique_ptr<Runner> planned_runner(const std::vector<Shape>& shapes);
  std::vector<size_t> find_outputs(const nb::list& names) const;
  std::vector<Array> read_inputs(const nb::dict& feed) const;

  api::Pool pool_;
  std::unique_ptr<const runtime::Program> program_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  Runners runners_;
};

}  // namespace idaten::python
