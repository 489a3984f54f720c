#include "graphs/engine.h"

#include <algorithm>

#include "base/error.h"
#include "base/stopwatch.h"
#include "common.h"
#include "containers/checks.h"
#include "terminal.h"

namespace idaten::cli {

GraphEngine::GraphEngine(const Options& options, MissingInputs missing)
    : pool_(thread_count(options)) {
  const std::filesystem::path path = locate_model(options);
  const Stopwatch reading;
  model_ = frontends::load_model(path);
  load_seconds_ = reading.seconds();

  inputs_ = gather_inputs(model_, options.graph, missing);

  const Stopwatch compiling;
  const std::vector<Shape> shapes = input_shapes();
  const auto fits = [&](const Shape& shape, ir::ValueId input) {
    return shape.matches(model_.graph.value(input).type.shape);
  };
  if (!std::ranges::equal(shapes, model_.graph.inputs(), fits)) {
    model_ = with_subject("with inputs " + describe_input_shapes(),
                          [&] { return frontends::load_model(path, {.input_shapes = shapes}); });
  }
  program_.emplace(
      model_.graph, pool_, lowering::default_isa(), open_weights_cache(options).get(),
      runtime::Program::Weights::Packed,
      options.graph.native_f16 ? runtime::Arithmetic::NativeF16 : runtime::Arithmetic::F32);
  model_.graph.release_sources();
  execution_.emplace(*program_, pool_);
  load_seconds_ += compiling.seconds();
}

std::vector<Shape> GraphEngine::input_shapes() const {
  std::vector<Shape> shapes;
  shapes.reserve(inputs_.tensors.size());
  for (const ir::Literal& tensor : inputs_.tensors) {
    shapes.push_back(tensor.type.shape);
  }
  return shapes;
}

void GraphEngine::first_run() {
  const std::vector<Shape> shapes = input_shapes();
  try {
    execution_->reshape(shapes);
    for (size_t index = 0; index < shapes.size(); ++index) {
      execution_->bind_input(index, inputs_.tensors[index].bytes.data());
    }
    execution_->invoke();
  } catch (const Error& error) {
    if (!inputs_.has_guessed_extents) {
      throw;
    }
    fail(error.code(), "{}; the inputs were taken to be {}, which --shape or --input changes",
         containers::printable(error.what()), describe_input_shapes());
  }
}

std::string GraphEngine::describe_input_shapes() const {
  std::string text;
  for (size_t index = 0; index < inputs_.tensors.size(); ++index) {
    text += formatted("{}{} {}", index == 0 ? "" : ", ",
                      containers::printable(model_.graph.value(model_.graph.inputs()[index]).name),
                      inputs_.tensors[index].type.shape.to_string());
  }
  return text;
}

}  // namespace idaten::cli
