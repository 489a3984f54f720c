#include "reference/evaluator.h"

#include <gmock/gmock.h>

#include "ir/builder.h"
#include "reference/tensors.h"
#include "support/errors.h"

namespace idaten::reference {
namespace {

using namespace ir;
using namespace idaten::testing;

std::vector<Literal> run(Evaluator& evaluator, const std::vector<Literal>& inputs) {
  std::vector<TensorView> views(inputs.size());
  std::ranges::transform(inputs, views.begin(), &Literal::view);
  const std::vector<TensorView> outputs = evaluator.run(views);
  return {outputs.begin(), outputs.end()};
}

Literal truth(bool value) {
  return literal_of(DType::Bool, {}, {int64_t{value}});
}

Value count_to(Value limit) {
  Graph& graph = *limit.graph;
  return apply(Range{}, {scalar(graph, DType::I64, 0), limit, scalar(graph, DType::I64, 1)});
}

// Doubles x while it is below 10, and stacks either each x or the numbers below it.
Evaluator doubling(bool has_condition, bool stacks_ranges = false) {
  const auto body = std::make_shared<Graph>();
  input(*body, "iteration", DType::I64, {});
  input(*body, "condition", DType::Bool, {});
  const Value x = input(*body, "x", DType::I64, {});
  const Value doubled = x + x;
  body->add_output(binary(BinaryKind::Less, doubled, input(*body, "limit", DType::I64, {})).id);
  body->add_output(doubled.id);
  body->add_output(stacks_ranges ? count_to(x).id : x.id);

  Graph graph;
  const std::vector<Value> inputs = {input(graph, "trips", DType::I64, {}),
                                     has_condition ? scalar(graph, DType::Bool, 1) : Value{},
                                     scalar(graph, DType::I64, 3), scalar(graph, DType::I64, 10)};
  for (const Value output : apply_all(Loop{body, 1}, inputs)) {
    graph.add_output(output.id);
  }
  return Evaluator(std::move(graph));
}

TEST(Evaluator, FollowsShapesThatDependOnData) {
  Graph graph;
  graph.add_output(count_to(input(graph, "limit", DType::I64, {})).id);
  Evaluator evaluator(std::move(graph));
  EXPECT_EQ(run(evaluator, {i64({}, {3})})[0], list({0, 1, 2}));
  EXPECT_EQ(run(evaluator, {i64({}, {-1})})[0], list({}));
  EXPECT_THAT([&] { run(evaluator, {}); },
              fails_with(ErrorCode::InvalidArgument, "1 inputs, not 0"));
  EXPECT_THAT([&] { run(evaluator, {f32({}, {3})}); },
              fails_with(ErrorCode::InvalidArgument, "limit"));
}

TEST(Evaluator, RunsOnlyTheChosenBranch) {
  const auto picking = [](int64_t index) {
    const auto branch = std::make_shared<Graph>();
    const Value x = input(*branch, "x", DType::I64, {dynamic});
    branch->add_output(take_rows(x, integers(*branch, {index})).id);
    return branch;
  };
  Graph graph;
  const Value condition = input(graph, "condition", DType::Bool, {});
  graph.add_output(apply(If{picking(1), picking(2)}, {condition, integers(graph, {7, 8})}).id);
  Evaluator evaluator(std::move(graph));
  EXPECT_EQ(run(evaluator, {truth(true)})[0], list({8}));
  EXPECT_THAT([&] { run(evaluator, {truth(false)}); },
              fails_with(ErrorCode::InvalidArgument, "gather: an index is out of range"));
}

TEST(Evaluator, EndsALoopByItsCountOrItsCondition) {
  Evaluator evaluator = doubling(true);
  EXPECT_EQ(run(evaluator, {i64({}, {0})}), (std::vector{i64({}, {3}), list({})}));
  EXPECT_EQ(run(evaluator, {i64({}, {1})}), (std::vector{i64({}, {6}), list({3})}));
  EXPECT_EQ(run(evaluator, {i64({}, {9})}), (std::vector{i64({}, {12}), list({3, 6})}));
}

TEST(Evaluator, IgnoresTheBodysConditionInACountedLoop) {
  Evaluator evaluator = doubling(false);
  EXPECT_EQ(run(evaluator, {i64({}, {4})})[1], list({3, 6, 12, 24}));
}

TEST(Evaluator, RefusesToStackDifferentShapes) {
  Evaluator evaluator = doubling(true, true);
  EXPECT_THAT([&] { run(evaluator, {i64({}, {2})}); },
              fails_with(ErrorCode::InvalidArgument, "shape [6] to a stack of [1, 3]"));
}

TEST(Evaluator, KeepsCachesBetweenRuns) {
  Graph graph;
  const Value values = input(graph, "values", DType::F32, {1, 1, 2});
  const Value positions = input(graph, "positions", DType::I32, {1});
  const Value sequences = {&graph, graph.add_constant("sequences", list({0}, DType::I32))};
  const Value pages = {&graph, graph.add_constant("pages", literal_of(DType::I32, {1, 1}, {1}))};
  const Value cache = apply(StoreKv{}, {values, values, positions, sequences, pages});
  // With a scale of zero, attention is the mean of the values.
  graph.add_output(apply(Attention{0}, {values, cache, positions, sequences, pages}).id);
  Evaluator evaluator(std::move(graph), 2);
  const auto step = [&](int64_t position, double value) {
    return run(evaluator, {f32({1, 1, 2}, {value, 1}), list({position}, DType::I32)})[0];
  };
  EXPECT_EQ(step(0, 2), f32({1, 1, 2}, {2, 1}));
  EXPECT_EQ(step(1, 6), f32({1, 1, 2}, {4, 1}));
  EXPECT_THAT([&] { step(page_positions, 0); },
              fails_with(ErrorCode::InvalidArgument, "out of range"));
}

}  // namespace
}  // namespace idaten::reference
