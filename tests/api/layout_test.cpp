// External tensors with a channel stride, in buffers that end at their last element.
#include <gtest/gtest.h>

#include <bit>

#include "api/networks.h"
#include "support/guarded.h"

namespace idaten::testing {
namespace {

struct Layout {
  int axis;
  size_t gap;
};

// Where each element of a row-major tensor lies.
std::vector<size_t> places(const idt::Shape& shape, Layout layout) {
  const size_t axis = (layout.axis + shape.size()) % shape.size();
  const size_t inner = elements({shape.begin() + static_cast<ptrdiff_t>(axis) + 1, shape.end()});
  std::vector<size_t> result(elements(shape));
  for (size_t index = 0; index < result.size(); ++index) {
    const size_t run = index / inner / shape[axis] * inner + index % inner;
    result[index] = run * (shape[axis] + layout.gap) + index / inner % shape[axis];
  }
  return result;
}

size_t stride_of(const idt::Shape& shape, Layout layout) {
  return shape[(layout.axis + shape.size()) % shape.size()] + layout.gap;
}

using Build = idt::Value (*)(idt::Graph&, idt::Value);
const std::pair<const char*, Build> networks[] = {
    {"none", [](idt::Graph&, idt::Value x) { return x; }},
    {"unary", [](idt::Graph&, idt::Value x) { return idt::sigmoid(x); }},
    {"binary", [](idt::Graph&, idt::Value x) { return x * idt::relu(x); }},
    {"winograd",
     [](idt::Graph& graph, idt::Value x) {
       return x + idt::convolution(x, weights(graph, {19, 19, 3, 3}), {{"padding", "same"}});
     }},
    {"pointwise", [](idt::Graph& graph,
                     idt::Value x) { return idt::convolution(x, weights(graph, {21, 19, 1, 1})); }},
    {"strided",
     [](idt::Graph& graph, idt::Value x) {
       return idt::convolution(x, weights(graph, {5, 19, 3, 2}), {{"strides", {2, 1}}});
     }},
    {"depthwise",
     [](idt::Graph& graph, idt::Value x) {
       return idt::convolution(x, weights(graph, {19, 1, 3, 3}), {{"groups", 19}});
     }},
    {"pool", [](idt::Graph&, idt::Value x) { return idt::maximum_pool(x, {{"window", 2}}); }},
    {"resize",
     [](idt::Graph&, idt::Value x) { return idt::resize(x, {{"scales", {1, 1, 2, 2}}}); }},
    {"linear",
     [](idt::Graph& graph, idt::Value x) { return idt::linear(x, weights(graph, {13, 7})); }},
    {"matmul",
     [](idt::Graph&, idt::Value x) {
       return idt::attention(x, idt::transpose(x, {{"permutation", {0, 1, 3, 2}}}), x);
     }},
    {"softmax", [](idt::Graph&, idt::Value x) { return idt::softmax(x, {{"axis", 1}}); }},
    {"norm", [](idt::Graph&, idt::Value x) { return idt::layer_norm(x); }},
    {"concat",
     [](idt::Graph&, idt::Value x) { return idt::concat(idt::relu(x), x, {{"axis", 1}}); }},
    {"reference", [](idt::Graph&, idt::Value x) { return idt::apply("atan", {x}); }},
};

TEST(ChannelLayouts, GiveTheDenseResultAndLeaveTheGapsAlone) {
  const idt::Shape shape = {2, 19, 6, 7};
  const std::vector<float> values = noise(shape);
  for (const auto& [name, build] : networks) {
    idt::Graph graph;
    graph.output("y", build(graph, graph.input("x", shape)));
    idt::Execution execution{idt::Program(graph)};
    const std::vector<float> expected = run(execution, shape);
    const idt::Shape result = execution.output_shape(0);
    for (const Layout layout : {Layout{1, 0}, Layout{1, 5}, Layout{-1, 3}, Layout{0, 1}}) {
      SCOPED_TRACE(::testing::Message() << name << ", axis " << layout.axis << " +" << layout.gap);
      execution.set_input_layout(0, layout.axis, stride_of(shape, layout));
      execution.set_output_layout(0, layout.axis, stride_of(result, layout));
      execution.reshape({shape});
      const std::vector<size_t> from = places(shape, layout);
      const std::vector<size_t> to = places(result, layout);
      // The gaps hold NaN.
      const Guarded<float> input(from.back() + 1);
      const Guarded<float> output(to.back() + 1);
      for (size_t index = 0; index < values.size(); ++index) {
        input.data()[from[index]] = values[index];
      }
      idt::check(idt_execution_bind_input(execution.get(), 0, input.data(), 4 * (from.back() + 1)));
      idt::check(idt_execution_bind_output(execution.get(), 0, output.data(), 4 * (to.back() + 1)));
      execution.invoke();
      for (size_t index = 0; index < to.size(); ++index) {
        // A softmax sums in the order of its input's layout.
        ASSERT_NEAR(output.data()[to[index]], expected[index], 1e-6);
      }
      const auto is_untouched = [](float value) { return std::bit_cast<int32_t>(value) == -1; };
      EXPECT_EQ(std::ranges::count_if(output.to_vector(), is_untouched), to.back() + 1 - to.size());
    }
  }
}

TEST(ChannelLayouts, CostNoCopyAroundAConvolution) {
  idt::Graph graph;
  const idt::Shape shape = {1, 8, 9, 9};
  graph.output("y", idt::convolution(graph.input("x", shape), weights(graph, {12, 8, 1, 1})));
  idt::Execution execution{idt::Program(graph)};
  execution.set_input_layout(0, 1, 10);
  execution.set_output_layout(0, 1, 16);
  execution.reshape({shape});
  std::vector<float> input(81 * 10);
  std::vector<float> output(81 * 16);
  execution.bind_input(0, input);
  execution.bind_output(0, output);
  EXPECT_EQ(execution.profile().size(), 1);
}

TEST(ChannelLayouts, HoldForAnInputThatIsReadAfterACut) {
  idt::Graph graph;
  const idt::Value x = graph.input("x", {2, 2});
  const idt::Value places = idt::transpose(idt::apply("non_zero", {x}));
  graph.output("y", idt::apply("gather_nd", {x, places}));
  idt::Execution execution{idt::Program(graph)};
  execution.set_input_layout(0, -1, 3);
  execution.reshape({{2, 2}});
  for (const std::vector<float>& input : {std::vector<float>{0, 5, 9, 7, 0}, {5, 0, 9, 0, 7}}) {
    execution.bind_input(0, input);
    execution.invoke();
    EXPECT_EQ(execution.output(0), (std::vector<float>{5, 7}));
  }
}

}  // namespace
}  // namespace idaten::testing
