// An ONNX or TFLite model, compiled, with the inputs that the command line gives it.
#pragma once

#include <optional>
#include <string>

#include "commands.h"
#include "frontends/model.h"
#include "graphs/inputs.h"
#include "runtime/execution.h"

namespace idaten::cli {

class GraphEngine {
 public:
  GraphEngine(const Options& options, MissingInputs missing);

  // Plans for the inputs' shapes, binds them, and runs once.
  void first_run();

  const frontends::Model& model() const { return model_; }
  const Inputs& inputs() const { return inputs_; }
  const runtime::Program& program() const { return *program_; }
  runtime::Execution& execution() { return *execution_; }
  size_t threads() const { return pool_.workers(); }
  // Reading the model and compiling it.
  double load_seconds() const { return load_seconds_; }
  // "ids [1, 128], mask [1, 128]"
  std::string describe_input_shapes() const;

 private:
  std::vector<Shape> input_shapes() const;

  platform::WorkerPool pool_;
  frontends::Model model_;
  Inputs inputs_;
  std::optional<runtime::Program> program_;
  std::optional<runtime::Execution> execution_;
  double load_seconds_ = 0;
};

}  // namespace idaten::cli
