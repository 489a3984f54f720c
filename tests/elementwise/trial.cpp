#include "elementwise/trial.h"

#include <algorithm>
#include <deque>

#include "reference/evaluator.h"
#include "runtime/execution.h"
#include "support/guarded.h"

namespace idaten::testing {

ir::Value Trial::given(const ir::TensorView& elements) {
  feeds_.emplace_back(elements);
  return ir::input(graph, "x" + std::to_string(feeds_.size()), elements.type.dtype,
                   elements.shape());
}

ir::Value Trial::dense(const Shape& shape, DType dtype) {
  const ir::Literal literal(ir::TensorType{dtype, shape});
  const ir::TensorView view = literal.view();
  size_t index = 0;
  for (const float value : random_.floats(view.size(), is_float(dtype) ? 3 : 100)) {
    view.set(index++, dtype == DType::Bool ? std::max(value, 0.0F) : value);
  }
  if (dtype == DType::I8 || dtype == DType::U8) {
    std::generate_n(view.data, view.size(), [&] { return std::byte(random_.below(256)); });
  }
  return given(view);
}

ir::Value Trial::ordered(const Shape& shape, const Shape& order, DType dtype) {
  Shape stored;
  std::vector<size_t> permutation(shape.rank());
  for (const size_t axis : order) {
    permutation[axis] = stored.rank();
    stored.push_back(shape[axis]);
  }
  return ir::apply(ir::Transpose{permutation}, {dense(stored, dtype)});
}

ir::Value Trial::scattered(const Shape& shape, DType dtype) {
  if (shape.rank() == 0) {
    return dense(shape, dtype);
  }
  Shape whole;
  std::vector<int64_t> starts;
  std::vector<int64_t> ends;
  std::vector<int64_t> steps;
  for (const size_t extent : shape) {
    const auto skipped = random_.pick<int64_t>({0, 0, 0, 1});
    const auto step = random_.pick<int64_t>({1, 1, 1, 1, 1, 1, 2, -1});
    const int64_t length = skipped + (static_cast<int64_t>(extent) - 1) * std::abs(step) + 1;
    whole.push_back(length);
    starts.push_back(step > 0 ? skipped : length - 1);
    ends.push_back(step > 0 ? length : skipped - 1 - length);
    steps.push_back(step);
  }
  Shape order;
  const bool is_shuffled = random_.one_in(2);
  for (const int32_t axis : random_.permutation(shape.rank())) {
    order.push_back(is_shuffled ? axis : order.rank());
  }
  return ir::apply(
      ir::Slice{},
      {ordered(whole, order, dtype), integers(starts), integers(ends), {}, integers(steps)});
}

std::vector<ir::Literal> Trial::run(size_t threads) {
  platform::WorkerPool pool(threads);
  const runtime::Program program(graph, pool, isa_);
  runtime::Execution execution(program, pool);
  std::vector<Shape> shapes(feeds_.size());
  std::ranges::transform(feeds_, shapes.begin(), [](const auto& feed) { return feed.type.shape; });
  execution.reshape(shapes);

  std::deque<Guarded<std::byte>> buffers;
  for (size_t index = 0; index < feeds_.size(); ++index) {
    execution.bind_input(index, buffers.emplace_back(feeds_[index].bytes).data());
  }
  std::vector<ir::TensorView> outputs;
  for (const ir::ValueId id : graph.outputs()) {
    const ir::TensorType type = {graph.value(id).type.dtype,
                                 execution.output_shape(outputs.size())};
    execution.bind_output(outputs.size(), buffers.emplace_back(type.bytes()).data());
    outputs.push_back({type, buffers.back().data()});
  }
  execution.invoke();

  labels_.clear();
  for (const runtime::StepReport& step : execution.step_reports()) {
    labels_.push_back(step.kernel);
  }
  return {outputs.begin(), outputs.end()};
}

std::vector<ir::Literal> Trial::reference_results() const {
  std::vector<ir::TensorView> inputs(feeds_.size());
  std::ranges::transform(feeds_, inputs.begin(), &ir::Literal::view);
  reference::Evaluator evaluator(graph);
  const std::vector<ir::TensorView> expected = evaluator.run(inputs);
  return {expected.begin(), expected.end()};
}

::testing::AssertionResult Trial::matches_reference(double tolerance, double steps) {
  const std::vector<ir::Literal> results = run(1);
  if (results != run(3)) {
    return ::testing::AssertionFailure() << "the results depend on the number of threads";
  }
  if (std::ranges::count(labels_, "reference") != 0) {
    return ::testing::AssertionFailure() << "no kernel was used";
  }
  const std::vector<ir::Literal> expected = reference_results();
  for (size_t output = 0; output < results.size(); ++output) {
    const ir::TensorView result = results[output].view();
    for (size_t index = 0, size = result.size(); index < size; ++index) {
      const auto value = result.get<double>(index);
      const auto wanted = expected[output].view().get<double>(index);
      const double room =
          is_float(result.type.dtype) ? tolerance * std::max(std::abs(wanted), 1.0) : steps;
      const bool is_near = std::isfinite(wanted) && std::abs(value - wanted) <= room;
      if (value != wanted && !is_near && !(std::isnan(value) && std::isnan(wanted))) {
        return ::testing::AssertionFailure()
               << "element " << index << " of output " << output << ", "
               << result.shape().to_string() << ", is " << value << ", not " << wanted;
      }
    }
  }
  return ::testing::AssertionSuccess();
}

}  // namespace idaten::testing
