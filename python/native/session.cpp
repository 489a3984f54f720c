#include "session.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"

namespace idaten::python {
namespace {

Port make_port(const std::string& name, const ir::TensorType& type,
               std::vector<std::string> axis_names) {
  axis_names.resize(type.shape.rank());
  return {name, to_python(name), type, std::move(axis_names),
          with_subject(name, [&] { return ArrayType(type.dtype); })};
}

std::string list_names(const std::vector<Port>& ports) {
  std::string names;
  for (const Port& port : ports) {
    names += (names.empty() ? "" : ", ") + port.name;
  }
  return ports.empty() ? "none" : names;
}

size_t find_port(const std::vector<Port>& ports, nb::handle name, std::string_view kind) {
  const auto found = std::ranges::find_if(ports, [&](const Port& port) {
    return nb::isinstance<nb::str>(name) && port.key.equal(name);
  });
  if (found == ports.end()) {
    fail(ErrorCode::InvalidArgument, "the model has no {0} {1}; its {0}s are: {2}", kind,
         nb::repr(name).c_str(), list_names(ports));
  }
  return found - ports.begin();
}

}  // namespace

Session::Session(const std::function<frontends::Model()>& load, size_t threads,
                 const CachePath& cache, bool native_f16)
    : pool_(api::graph_pool(threads)) {
  const std::shared_ptr<runtime::WeightsCache> weights = open_cache(cache);
  const frontends::Model model = [&] {
    const ReleasedGil released;
    frontends::Model loaded = load();
    program_ = std::make_unique<runtime::Program>(
        loaded.graph, *api::for_one_caller(pool_), lowering::default_isa(), weights.get(),
        runtime::Program::Weights::Packed,
        native_f16 ? runtime::Arithmetic::NativeF16 : runtime::Arithmetic::F32);
    return loaded;
  }();
  const ir::Graph& graph = model.graph;
  for (size_t index = 0; index < graph.inputs().size(); ++index) {
    const ir::ValueInfo& input = graph.value(graph.inputs()[index]);
    inputs_.push_back(make_port(input.name, input.type, model.input_dim_names[index]));
  }
  for (size_t index = 0; index < graph.outputs().size(); ++index) {
    outputs_.push_back(make_port(graph.output_names()[index], model.output_type(index),
                                 model.output_dim_names[index]));
  }
}

nb::list Call::results() const {
  nb::list arrays;
  for (const size_t index : wanted) {
    arrays.append(outputs[index].object());
  }
  return arrays;
}

nb::list Session::run(const nb::list& output_names, const nb::dict& feed, RunOptions* options) {
  Call call = prepare(output_names, feed);
  perform(call, options);
  return call.results();
}

Call Session::prepare(const nb::list& output_names, const nb::dict& feed) const {
  Call call = {
      find_outputs(output_names), read_inputs(feed), {}, std::vector<Array>(outputs_.size())};
  for (size_t index = 0; index < inputs_.size(); ++index) {
    call.shapes.push_back(
        with_subject(inputs_[index].name, [&] { return call.inputs[index].shape(); }));
  }
  return call;
}

std::vector<Shape> Session::plan(const std::vector<Shape>& shapes) {
  if (shapes.size() != inputs_.size()) {
    fail(ErrorCode::InvalidArgument, "{} shapes are given for {} inputs", shapes.size(),
         inputs_.size());
  }
  std::unique_ptr<Runner> runner = planned_runner(shapes);
  const runtime::Execution& execution = runner->execution;
  std::vector<Shape> results(outputs_.size(), Shape::unranked());
  for (size_t index = 0; index < results.size(); ++index) {
    if (execution.has_output_shape(index)) {
      results[index] = execution.output_shape(index);
    }
  }
  runners_.give_back(std::move(runner));
  return results;
}

std::unique_ptr<Runner> Session::planned_runner(const std::vector<Shape>& shapes) {
  for (size_t index = 0; index < shapes.size(); ++index) {
    program_->graph().check_input(index, {inputs_[index].type.dtype, shapes[index]});
  }
  // A runner that throws is not given back, so no later run meets a half-made plan.
  std::unique_ptr<Runner> runner = runners_.take(*program_, pool_, shapes);
  if (runner->planned_shapes != shapes) {
    const ReleasedGil released;
    runner->execution.reshape(shapes);
    runner->planned_shapes = shapes;
  }
  return runner;
}

std::vector<size_t> Session::find_outputs(const nb::list& names) const {
  std::vector<size_t> wanted;
  for (const nb::handle name : names) {
    wanted.push_back(find_port(outputs_, name, "output"));
  }
  if (wanted.empty()) {
    wanted.resize(outputs_.size());
    std::iota(wanted.begin(), wanted.end(), 0);
  }
  return wanted;
}

std::vector<Array> Session::read_inputs(const nb::dict& feed) const {
  std::vector<Array> arrays(inputs_.size());
  for (const auto& [name, value] : feed) {
    const size_t index = find_port(inputs_, name, "input");
    arrays[index] = inputs_[index].arrays.read(value, inputs_[index].name);
  }
  for (size_t index = 0; index < arrays.size(); ++index) {
    if (!arrays[index]) {
      fail(ErrorCode::InvalidArgument, "input {} is missing; the model's inputs are: {}",
           inputs_[index].name, list_names(inputs_));
    }
  }
  return arrays;
}

bool Session::perform(Call& call, RunOptions* options) {
  std::unique_ptr<Runner> runner = planned_runner(call.shapes);
  runtime::Execution& execution = runner->execution;
  bool has_new_array = false;
  const auto fit = [&](size_t index, const Shape& shape) {
    if (!call.outputs[index] || call.outputs[index].shape() != shape) {
      call.outputs[index] = outputs_[index].arrays.allocate(shape);
      has_new_array = true;
    }
  };
  for (size_t index = 0; index < inputs_.size(); ++index) {
    execution.bind_input(index, call.inputs[index].data());
  }
  for (const size_t index : call.wanted) {
    if (execution.has_output_shape(index)) {
      fit(index, execution.output_shape(index));
    }
  }
  for (size_t index = 0; index < outputs_.size(); ++index) {
    if (execution.has_output_shape(index)) {
      execution.bind_output(index, call.outputs[index] ? call.outputs[index].data() : nullptr);
    }
  }
  {
    std::optional<RunOptions::Flag> cancel;
    if (options != nullptr) {
      cancel.emplace(*options);
    }
    const ReleasedGil released;
    execution.invoke(cancel ? cancel->get() : nullptr);
  }
  for (const size_t index : call.wanted) {
    if (!execution.has_output_shape(index)) {
      const ir::TensorView output = execution.output(index);
      fit(index, output.shape());
      const Array& array = call.outputs[index];
      std::copy_n(output.data, array.bytes(), static_cast<std::byte*>(array.data()));
    }
  }
  runners_.give_back(std::move(runner));
  return has_new_array;
}

}  // namespace idaten::python
