#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <thread>

#include "api/networks.h"
#include "runtime/allocations.h"

namespace idaten::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatNear;

TEST(PublicGraphs, ReadAsExpressions) {
  idt::Graph graph;
  const idt::Value x = graph.input("x", {2, 3});
  const idt::Value w = graph.constant({2, 3}, {1, 0, 0, 1, 1, 1});
  graph.output("y", 10 - idt::relu(idt::linear(-x, w) / 2 + 1) * 3);
  const idt::Program program(graph);
  idt::Execution execution(program);
  const std::array<float, 6> input = {1, 2, 3, -4, -5, -6};
  std::array<float, 4> output{};
  execution.bind_input(0, input);
  execution.bind_output(0, output);
  execution.invoke();
  EXPECT_THAT(output, ElementsAre(8.5, 10, 1, -15.5));
}

TEST(PublicGraphs, TakeSizesThatAreKnownOnlyAtRunTime) {
  idt::Graph graph;
  const idt::Value x = graph.input("x", {2, 3, 4});
  const idt::Value flat = idt::reshape(x, {{"extents", {x.shape()[0], -1}}});
  EXPECT_THAT(flat.shape(), ElementsAre(2, 12));
  EXPECT_EQ(idt::reshape(flat, {{"extents", x.shape()}}).shape(), x.shape());
  EXPECT_THAT(idt::reduce_sum(x, {{"axes", 0}}).shape(), ElementsAre(3, 4));
}

TEST(PublicGraphs, DescribeTheirPorts) {
  const idt::Program program(classifier());
  ASSERT_EQ(program.inputs().size(), 1);
  EXPECT_STREQ(program.inputs()[0].name, "image");
  EXPECT_EQ(program.inputs()[0].shape.extents[0], IDT_DYNAMIC);
  const idt_tensor_info output = program.outputs().at(0);
  EXPECT_STREQ(output.name, "scores");
  EXPECT_EQ(output.dtype, IDT_F32);
  EXPECT_EQ(output.shape.rank, 2);
  EXPECT_EQ(output.shape.extents[1], 7);
}

TEST(PublicGraphs, KeepWeightsInABlockFormat) {
  // One block: the f16 scale 0.5, and the codes 0 to 31.
  std::array<uint8_t, 34> block = {0x00, 0x38};
  std::iota(block.begin() + 2, block.end(), 0);
  idt::Graph graph;
  const idt::Value x = graph.input("x", {1, 32});
  const idt_shape shape = {2, {1, 32}};
  idt::Value w = {graph.get()};
  idt::check(idt_graph_add_weights(graph.get(), "q8_0", &shape, block.data(), 34, &w.id));
  graph.output("y", idt::linear(x, w));
  const std::vector<float> input = noise({32});
  float sum = 0;
  for (size_t index = 0; index < 32; ++index) {
    sum += input[index] * 0.5F * static_cast<float>(index);
  }
  EXPECT_THAT(run(idt::Program(graph), {1, 32}), ElementsAre(FloatNear(sum, 0.3F)));
}

TEST(PublicGraphs, GiveOutputsWhoseShapeDependsOnData) {
  idt::Graph graph;
  graph.output("places", idt::apply("non_zero", {graph.input("x", {5})}));
  idt::Execution execution{idt::Program(graph)};
  idt_shape shape;
  idt::check(idt_execution_output_shape(execution.get(), 0, &shape));
  EXPECT_EQ(shape.rank, IDT_DYNAMIC);
  const std::array<float, 5> input = {0, 3, 0, 0, 1};
  execution.bind_input(0, input);
  execution.invoke();
  idt::Shape found;
  EXPECT_THAT(execution.output<int64_t>(0, &found), ElementsAre(1, 4));
  EXPECT_THAT(found, ElementsAre(1, 2));
  EXPECT_THROW(execution.output<float>(0), idt::Error);
}

TEST(PublicGraphs, RunTheChosenBranch) {
  const auto scaling = [](double factor) {
    idt::Graph branch;
    branch.output("y", branch.input("x", {}) * factor);
    return branch;
  };
  idt::Graph graph;
  const idt::Value x = graph.input("x", {});
  graph.output("y", idt::apply("conditional", {idt::apply("less", {x, x * x}), x},
                               {{"then_branch", scaling(2)}, {"else_branch", scaling(10)}}));
  idt::Execution execution{idt::Program(graph)};
  for (const auto& [value, expected] : {std::pair(3.0F, 6.0F), std::pair(0.5F, 5.0F)}) {
    const std::array input = {value};
    execution.bind_input(0, input);
    execution.invoke();
    EXPECT_THAT(execution.output(0), ElementsAre(expected));
  }
}

TEST(PublicGraphs, ProfileTheirSteps) {
  idt::Graph graph;
  const idt::Value x = graph.input("x", {64, 32});
  graph.output("y", idt::gelu(idt::linear(x, weights(graph, {48, 32}), {{"name", "dense"}})));
  idt::Execution execution{idt::Program(graph)};
  const std::vector<float> input = noise({64, 32});
  execution.bind_input(0, input);
  double flops = 0;
  double seconds = 0;
  for (const idt_step& step : execution.profile()) {
    EXPECT_STREQ(step.op, "linear+activation");
    EXPECT_STRNE(step.kernel, "reference");
    flops += step.flops;
    seconds += step.seconds;
  }
  EXPECT_EQ(flops, 2 * 64 * 32 * 48);
  EXPECT_GT(seconds, 0);
}

TEST(PublicGraphs, InvokeWithoutAllocating) {
  idt::Execution execution{idt::Program(classifier())};
  const std::vector<float> input = noise(image);
  std::vector<float> output(2 * 7);
  execution.reshape({image});
  const size_t before = allocations();
  execution.bind_input(0, input);
  execution.bind_output(0, output);
  execution.invoke();
  EXPECT_EQ(allocations(), before);
}

TEST(Sharing, TwoProgramsOnOneCacheHoldOneCopyOfTheWeights) {
  const idt::WeightsCache cache;
  const idt::Program first(classifier(), nullptr, &cache);
  const size_t one_copy = cache.bytes();
  EXPECT_GE(one_copy, sizeof(float) * 24 * (5 * 9 + 24 + 7));
  const idt::Program second(classifier(), nullptr, &cache);
  EXPECT_EQ(cache.bytes(), one_copy);
  EXPECT_EQ(run(second, image), run(idt::Program(classifier()), image));
}

TEST(Sharing, TwoProgramsOnOneWorkspaceHoldTheLargerNeed) {
  const idt::Shape large = {3, 5, 90, 90};
  const auto need = [](const std::vector<idt::Shape>& shapes) {
    const idt::Workspace workspace;
    std::vector<idt::Execution> executions;
    for (const idt::Shape& shape : shapes) {
      const idt::Program program(classifier());
      EXPECT_EQ(run(executions.emplace_back(program, &workspace), shape), run(program, shape));
    }
    return workspace.bytes();
  };
  EXPECT_LT(need({image}), need({large}));
  EXPECT_EQ(need({image, large}), need({large}));
  EXPECT_EQ(need({large, image}), need({large}));
}

TEST(Sharing, ATrimmedWorkspaceGrowsAgain) {
  const idt::Workspace workspace;
  idt::Execution execution(idt::Program(classifier()), &workspace);
  const std::vector<float> expected = run(execution, image);
  workspace.trim();
  EXPECT_EQ(workspace.bytes(), 0);
  EXPECT_EQ(run(execution, image), expected);
}

void backwards(void* calls, size_t count, void (*task)(void*, size_t), void* context) {
  ++*static_cast<size_t*>(calls);
  while (count-- > 0) {
    task(context, count);
  }
}

void on_new_threads(void* calls, size_t count, void (*task)(void*, size_t), void* context) {
  ++*static_cast<size_t*>(calls);
  std::vector<std::jthread> threads;
  while (count-- > 0) {
    threads.emplace_back(task, context, count);
  }
}

TEST(Pools, NeverChangeAResult) {
  const std::vector<float> expected = run(idt::Program(classifier()), image);
  for (const auto& [threads, groups] : {std::pair<size_t, size_t>(1, 0), {3, 0}, {2, 2}, {1, 2}}) {
    const idt::Pool pool({sizeof(idt_pool_options), threads, groups});
    EXPECT_EQ(run(idt::Program(classifier(), &pool), image), expected);
  }
  for (const idt_parallel_for loop : {backwards, on_new_threads}) {
    size_t calls = 0;
    const idt::Pool pool({sizeof(idt_pool_options), 3, 0, loop, &calls});
    const idt::Program program(classifier(), &pool);
    calls = 0;
    EXPECT_EQ(run(program, image), expected);
    EXPECT_EQ(calls, 1);
  }
}

}  // namespace
}  // namespace idaten::testing
