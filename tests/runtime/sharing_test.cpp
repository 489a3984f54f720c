// Memory that is shared: between programs, between executions, and between values.
#include <gtest/gtest.h>

#include "runtime/runner.h"

namespace idaten::runtime {
namespace {

using namespace idaten::testing;
using ir::Value;

class Sharing : public ::testing::Test, protected Sketch {
 protected:
  Floats run(Execution& execution, const Feeds& data) {
    execution.reshape({data[0].type.shape});
    execution.bind_input(0, data[0].bytes.data());
    execution.invoke();
    return execution.output(0).to_vector<float>();
  }

  platform::WorkerPool pool{2};
};

TEST_F(Sharing, ProgramsOnOneCacheHoldOneCopyOfTheWeights) {
  output(project(project(matrix(64), 128), 64));
  WeightsCache cache;
  auto first = std::make_unique<Program>(graph, pool, lowering::default_isa(), &cache);
  const size_t one_copy = cache.bytes();
  EXPECT_EQ(one_copy, 2 * sizeof(float) * 64 * 128);
  auto second = std::make_unique<Program>(graph, pool, lowering::default_isa(), &cache);
  EXPECT_EQ(cache.bytes(), one_copy);

  first.reset();
  {
    const Feeds data = feeds(3);
    Execution execution(*second, pool);
    EXPECT_TRUE(near(run(execution, data), evaluate(graph, data)[0], 1e-5));
  }
  second.reset();
  EXPECT_EQ(cache.bytes(), 0);
}

TEST_F(Sharing, ExecutionsOnOneWorkspaceNeedTheLargerOfTheirSizes) {
  output(project(silu(project(matrix(64), 128)), 64));
  const Program program(graph, pool);
  const Feeds few = feeds(2);
  const Feeds many = feeds(90);
  Execution alone(program, pool);
  const Floats expected_few = run(alone, few);
  const Floats expected_many = run(alone, many);

  const auto workspace = std::make_shared<Workspace>();
  Execution small(program, pool, workspace);
  Execution large(program, pool, workspace);
  for (int round = 0; round < 2; ++round) {
    EXPECT_TRUE(same_bits(run(small, few), expected_few));
    EXPECT_TRUE(same_bits(run(large, many), expected_many));
    EXPECT_TRUE(same_bits(run(small, few), expected_few));
    EXPECT_EQ(workspace->bytes(), alone.workspace_bytes());
    workspace->release();
    EXPECT_EQ(workspace->bytes(), 0);
  }
}

TEST_F(Sharing, AChainOfElementwiseOperatorsWorksInPlace) {
  Value x = matrix(64);
  for (int link = 0; link < 5; ++link) {
    x = unary(UnaryKind::Sin, x);
  }
  output(x);
  Runner runner(graph, {});
  const Feeds data = feeds(10);
  EXPECT_TRUE(each(near, runner.run(data), evaluate(graph, data), 1e-5));
  EXPECT_EQ(runner.execution.workspace_bytes(), sizeof(float) * 10 * 64);
}

TEST_F(Sharing, AValueThatAViewStillShowsIsNotOverwritten) {
  const Value x = unary(UnaryKind::Sin, matrix(8));
  const Value view = slice_columns(x, 0, 1);
  output(unary(UnaryKind::Exp, x) * view);
  const Feeds data = feeds(4);
  EXPECT_TRUE(each(near, Runner(graph, {}).run(data), evaluate(graph, data), 1e-5));
}

TEST_F(Sharing, ACopyThatIsOverwrittenIsNotReadAgain) {
  const Value turned = ir::apply(ir::Transpose{}, {matrix(50)});
  const auto reshaped = [&](const std::vector<int64_t>& extents) {
    return ir::apply(ir::Reshape{}, {turned, ir::integers(graph, extents)});
  };
  output(unary(UnaryKind::Sin, unary(UnaryKind::Exp, reshaped({-1}))));
  output(unary(UnaryKind::Negate, reshaped({4, -1})));
  const Feeds data = feeds(40);
  EXPECT_TRUE(each(near, Runner(graph, {}).run(data), evaluate(graph, data), 1e-5));
}

TEST_F(Sharing, ProductsWriteStraightIntoTheConcatThatReadsThem) {
  const Value first = project(matrix(8), 24);
  output(ir::apply(ir::Concat{1}, {first, project(first, 5)}));
  Runner runner(graph, {});
  const Feeds data = feeds(7);
  EXPECT_TRUE(each(near, runner.run(data), evaluate(graph, data), 1e-5));
  for (const StepReport& step : runner.execution.step_reports()) {
    EXPECT_TRUE(std::holds_alternative<ir::Linear>(step.node->op)) << step.kernel;
  }
}

}  // namespace
}  // namespace idaten::runtime
