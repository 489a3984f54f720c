// Rules E1 and E2 of idaten.h.
#include <gtest/gtest.h>

#include <array>

#include "api/networks.h"
#include "api/statuses.h"
#include "runtime/allocations.h"

namespace idaten::testing {
namespace {

TEST(BadCalls, NullHandlesAndResults) {
  idt_shape shape = {1, {1}};
  idt_value value = 0;
  idt_tensor_info info;
  const idt_tensor_info* infos = nullptr;
  const idt_step* steps = nullptr;
  const void* data = nullptr;
  size_t count = 0;
  idt_program* program = nullptr;
  idt_execution* execution = nullptr;
  idt_graph* loaded = nullptr;
  const idt::Graph graph;
  const std::function<idt_status()> calls[] = {
      [&] { return idt_pool_create(nullptr, nullptr); },
      [&] { return idt_weights_cache_create(nullptr, nullptr); },
      [&] { return idt_weights_cache_bytes(nullptr, &count); },
      [&] { return idt_workspace_create(nullptr); },
      [&] { return idt_workspace_bytes(nullptr, &count); },
      [&] { return idt_workspace_trim(nullptr); },
      [&] { return idt_graph_create(nullptr); },
      [&] { return idt_graph_load(nullptr, &loaded); },
      [&] { return idt_graph_load_bytes(nullptr, 4, &loaded); },
      [&] { return idt_graph_add_input(nullptr, "x", IDT_F32, &shape, &value); },
      [&] { return idt_graph_add_input(graph.get(), "x", IDT_F32, nullptr, &value); },
      [&] { return idt_graph_add_input(graph.get(), "x", IDT_F32, &shape, nullptr); },
      [&] { return idt_graph_add_output(nullptr, "y", value); },
      [&] { return idt_graph_add_constant(graph.get(), IDT_F32, &shape, nullptr, 4, &value); },
      [&] { return idt_graph_add_weights(graph.get(), nullptr, &shape, &count, 4, &value); },
      [&] { return idt_graph_add_node(graph.get(), nullptr, &value, 1, nullptr, 0, &value, 1); },
      [&] { return idt_graph_add_node(graph.get(), "relu", nullptr, 1, nullptr, 0, &value, 1); },
      [&] { return idt_graph_add_node(graph.get(), "relu", &value, 1, nullptr, 1, &value, 1); },
      [&] { return idt_graph_add_node(graph.get(), "relu", &value, 1, nullptr, 0, nullptr, 1); },
      [&] { return idt_graph_value_info(nullptr, value, &info); },
      [&] { return idt_program_create(nullptr, nullptr, &program); },
      [&] { return idt_program_inputs(nullptr, &infos, &count); },
      [&] { return idt_program_outputs(nullptr, &infos, &count); },
      [&] { return idt_execution_create(nullptr, nullptr, &execution); },
      [&] { return idt_execution_set_input_layout(nullptr, 0, 1, 0); },
      [&] { return idt_execution_set_output_layout(nullptr, 0, 1, 0); },
      [&] { return idt_execution_reshape(nullptr, &shape, 1); },
      [&] { return idt_execution_output_shape(nullptr, 0, &shape); },
      [&] { return idt_execution_bind_input(nullptr, 0, &count, 4); },
      [&] { return idt_execution_bind_output(nullptr, 0, &count, 4); },
      [&] { return idt_execution_invoke(nullptr); },
      [&] { return idt_execution_output(nullptr, 0, &data, &info); },
      [&] { return idt_execution_set_profiling(nullptr, true); },
      [&] { return idt_execution_profile(nullptr, &steps, &count); },
  };
  for (const auto& call : calls) {
    EXPECT_TRUE(refused(call(), "is NULL")) << "call " << &call - calls;
  }
  idt_execution_set_cancelled(nullptr, true);
}

TEST(BadCalls, AFailedCreationGivesNull) {
  const idt::Graph empty;
  auto* program = reinterpret_cast<idt_program*>(empty.get());
  EXPECT_TRUE(refused(idt_program_create(empty.get(), nullptr, &program), "no outputs"));
  EXPECT_EQ(program, nullptr);
  idt_graph* graph = nullptr;
  EXPECT_TRUE(refused(idt_graph_load("absent.onnx", &graph), "absent.onnx", IDT_NOT_FOUND));
  EXPECT_TRUE(refused(idt_graph_load_bytes("\xff\xff", 2, &graph), "ONNX", IDT_INVALID_FILE));
}

TEST(BadCalls, OptionStructsMayBeOlderOrNewer) {
  struct Newer {
    idt_pool_options known;
    size_t added;
  };
  idt_pool* pool = nullptr;
  Newer options = {{0, 1}, 0};
  EXPECT_TRUE(refused(idt_pool_create(&options.known, &pool), "sizeof"));
  options = {{sizeof options, 1}, 7};
  EXPECT_TRUE(refused(idt_pool_create(&options.known, &pool), "newer", IDT_UNSUPPORTED));
  options.added = 0;
  EXPECT_NO_THROW(idt::Pool{options.known});
  options.known.groups = 100000;
  EXPECT_TRUE(refused(idt_pool_create(&options.known, &pool), "100000"));
  options.known.size = offsetof(idt_pool_options, groups);
  EXPECT_NO_THROW(idt::Pool{options.known});
}

template <typename Action>
idt_status status_of(const Action& action) {
  try {
    action();
  } catch (const idt::Error& error) {
    return error.status();
  }
  return IDT_OK;
}

TEST(BadCalls, LeaveAGraphAsItWas) {
  idt::Graph other;
  const idt::Value foreign = other.input("x", {1, 2, 4, 4});
  idt::Graph graph;
  const idt::Value x = graph.input("x", {1, 2, 4, 4});
  const idt::Value w = weights(graph, {3, 2, 3, 3});
  constexpr size_t huge = SIZE_MAX / 4;
  const std::pair<std::function<void()>, const char*> cases[] = {
      {[&] { x + foreign; }, "not a value of this graph"},
      {[&] { idt::relu({graph.get(), x.id + 1000}); }, "not a value of this graph"},
      {[&] { idt::relu({graph.get(), 1}); }, "not a value of this graph"},
      {[&] { graph.output("y", {}); }, "not a value of this graph"},
      {[&] { idt::relu({graph.get(), IDT_NO_VALUE}); }, "needs its input x"},
      {[&] { idt::relu(x, x); }, "takes 1 inputs, not 2"},
      {[&] { idt::apply_all("relu", 2, {x}); }, "has 1 results, not 2"},
      {[&] { idt::apply("rellu", {x}); }, "no operator \"rellu\""},
      {[&] { idt::convolution(x, w, {{"stride", 2}}); }, "no attribute stride; its attributes"},
      {[&] { idt::convolution(x, w, {{"strides", {1, 2, 3}}}); }, "1 or 2 numbers as strides"},
      {[&] { idt::convolution(x, w, {{"strides", 0}}); }, "stride is 0"},
      {[&] { idt::convolution(x, w, {{"strides", -1}}); }, "cannot be negative"},
      {[&] { idt::convolution(x, w, {{"strides", 1.5}}); }, "whole numbers"},
      {[&] { idt::convolution(x, w, {{"pads", 1e18}}); }, sizeof(size_t) == 8 ? "padding" : "size"},
      {[&] { idt::convolution(x, w, {{"groups", "two"}}); }, "needs numbers as groups"},
      {[&] { idt::convolution(x, w, {{"padding", "valid"}}); }, "choices are explicit, same"},
      {[&] { idt::convolution(x, w, {{"groups", 1}, {"groups", 1}}); }, "given twice"},
      {[&] { idt::reshape(x, {{"extents", {5, -1}}}); }, "reshape"},
      {[&] { x + w; }, "[3, 2, 3, 3]"},
      {[&] { graph.input("x", {1}); }, "input named x already"},
      {[&] { graph.input("z", {1}, 99); }, "99 is not an idt_dtype"},
      {[&] { graph.input("z", idt::Shape(9, 1)); }, "rank 9"},
      {[&] { graph.input("z", {0, huge, huge}); }, "overflows"},
      {[&] { graph.constant({3}, {1, 2}); }, "takes 12 bytes, not 8"},
      {[&] { graph.constant({idt::dynamic}, {1}); }, "fixed shape"},
  };
  for (const auto& [call, words] : cases) {
    const idt_status status = status_of(call);
    EXPECT_TRUE(status != IDT_OK && refused(status, words, status)) << words;
  }
  graph.output("y", idt::convolution(x, w));
  other.output("y", idt::convolution(foreign, weights(other, {3, 2, 3, 3})));
  EXPECT_EQ(run(idt::Program(graph), {1, 2, 4, 4}), run(idt::Program(other), {1, 2, 4, 4}));
}

TEST(BadCalls, LeaveAnExecutionUsable) {
  const idt::Program program(classifier());
  idt::Execution execution(program);
  idt_execution* handle = execution.get();
  std::vector<float> buffer(elements(image) + 1);
  const size_t bytes = 4 * elements(image);
  idt_shape shape = {4, {1, 5, SIZE_MAX / 64, 64}};
  const void* data = nullptr;
  idt_tensor_info info;
  const idt_step* steps = nullptr;
  size_t count = 0;

  EXPECT_TRUE(refused(idt_execution_invoke(handle), "reshape it first"));
  EXPECT_TRUE(refused(idt_execution_bind_input(handle, 0, &buffer[0], bytes), "reshape it first"));
  EXPECT_TRUE(refused(idt_execution_reshape(handle, &shape, 1), "overflows"));
  EXPECT_TRUE(refused(idt_execution_reshape(handle, &shape, 0), "1 inputs, not 0"));
  shape = {4, {1, 6, 8, 8}};
  EXPECT_TRUE(refused(idt_execution_reshape(handle, &shape, 1), "not [1, 6, 8, 8]"));
  if (sizeof(size_t) == 8) {
    shape = {4, {1, 5, 500000, 500000}};
    EXPECT_TRUE(refused(idt_execution_reshape(handle, &shape, 1), "", IDT_OUT_OF_MEMORY));
  }

  execution.reshape({image});
  EXPECT_TRUE(refused(idt_execution_invoke(handle), "input image is not bound"));
  EXPECT_TRUE(refused(idt_execution_output(handle, 0, &data, &info), "invoke it first"));
  EXPECT_TRUE(refused(idt_execution_profile(handle, &steps, &count), "no profile"));
  EXPECT_TRUE(refused(idt_execution_bind_input(handle, 1, &buffer[0], bytes), "no input 1"));
  EXPECT_TRUE(refused(idt_execution_bind_output(handle, 1, &buffer[0], bytes), "no output 1"));
  EXPECT_TRUE(refused(idt_execution_bind_input(handle, 0, &buffer[0], bytes - 1), "needs 52800"));
  EXPECT_TRUE(refused(idt_execution_bind_output(handle, 0, &buffer[0], 55), "needs 56 bytes"));
  const char* odd = reinterpret_cast<const char*>(buffer.data()) + 1;
  EXPECT_TRUE(refused(idt_execution_bind_input(handle, 0, odd, bytes), "not aligned"));

  shape = {4, {2, 5, 40, 33}};
  execution.set_input_layout(0, 1, 4);
  EXPECT_TRUE(refused(idt_execution_reshape(handle, &shape, 1), "less than the 5 channels"));
  execution.set_input_layout(0, 4);
  EXPECT_TRUE(refused(idt_execution_reshape(handle, &shape, 1), "no axis 4"));
  execution.set_input_layout(0, 1, SIZE_MAX / 8);
  EXPECT_TRUE(refused(idt_execution_reshape(handle, &shape, 1), "overflows"));
  execution.set_input_layout(0, -1);
  execution.set_output_layout(0, -1, 8);
  execution.reshape({image});
  execution.bind_input(0, buffer);
  EXPECT_TRUE(refused(idt_execution_invoke(handle), "has a layout, but is not bound"));
  execution.set_output_layout(0, -1);

  EXPECT_EQ(run(execution, image), run(program, image));
}

// Each call is tried with its first allocation failing, then its second, until it succeeds.
TEST(BadCalls, AnyAllocationMayFail) {
  const idt::Shape shape = {1, 3, 6, 6};
  const std::vector<float> input = noise(shape);
  const std::vector<float> kernel = noise({4, 3, 3, 3});
  const auto job = [&](const auto& call) {
    const idt_shape image_shape = {4, {1, 3, 6, 6}};
    const idt_shape any_batch = {4, {IDT_DYNAMIC, 3, 6, 6}};
    const idt_shape kernel_shape = {4, {4, 3, 3, 3}};
    const idt_pool_options threads = {sizeof threads, 2};
    const idt_attribute strides = {"strides", 1, {2}};
    idt_program_options shared = {sizeof shared};
    idt_graph* graph = nullptr;
    idt_program* program = nullptr;
    idt_execution* execution = nullptr;
    std::array<idt_value, 2> in = {};
    idt_value y = 0;
    call([&] { return idt_pool_create(&threads, &shared.pool); });
    call([&] { return idt_weights_cache_create(nullptr, &shared.weights_cache); });
    call([&] { return idt_graph_create(&graph); });
    call([&] { return idt_graph_add_input(graph, "x", IDT_F32, &any_batch, in.data()); });
    call([&] {
      return idt_graph_add_constant(graph, IDT_F32, &kernel_shape, kernel.data(), 432, &in[1]);
    });
    call([&] { return idt_graph_add_node(graph, "convolution", &in[0], 2, &strides, 1, &y, 1); });
    for (const char* op : {"relu", "non_zero"}) {
      call([&] { return idt_graph_add_node(graph, op, &y, 1, nullptr, 0, &y, 1); });
    }
    call([&] { return idt_graph_add_output(graph, "y", y); });
    call([&] { return idt_program_create(graph, &shared, &program); });
    call([&] { return idt_execution_create(program, nullptr, &execution); });
    call([&] { return idt_execution_reshape(execution, &image_shape, 1); });
    call([&] { return idt_execution_bind_input(execution, 0, input.data(), 432); });
    call([&] { return idt_execution_invoke(execution); });
    const void* data = nullptr;
    idt_tensor_info found = {};
    call([&] { return idt_execution_output(execution, 0, &data, &found); });
    const auto* places = static_cast<const int64_t*>(data);
    const int64_t sum = std::reduce(places, places + 4 * found.shape.extents[1]);
    idt_execution_release(execution);
    idt_program_release(program);
    idt_graph_release(graph);
    idt_weights_cache_release(shared.weights_cache);
    idt_pool_release(shared.pool);
    return sum;
  };

  const int64_t expected = job([](const auto& call) { ASSERT_EQ(call(), IDT_OK); });
  const size_t live = live_allocations();
  size_t failures = 0;
  const int64_t found = job([&](const auto& call) {
    for (size_t allowed = 0;; ++allowed, ++failures) {
      const idt_status status = (FailingAllocations(allowed), call());
      if (status == IDT_OK) {
        return;
      }
      ASSERT_TRUE(refused(status, "out of memory", IDT_OUT_OF_MEMORY));
    }
  });
  EXPECT_EQ(live_allocations(), live);
  EXPECT_EQ(found, expected);
  EXPECT_GT(failures, 200);
}

}  // namespace
}  // namespace idaten::testing
