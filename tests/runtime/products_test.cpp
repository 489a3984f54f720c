// Matmul and attention of operands that are not constant, and recurrent layers.
#include <gtest/gtest.h>

#include "runtime/runner.h"
#include "support/each_isa.h"

namespace idaten::runtime {
namespace {

using namespace idaten::testing;
using ir::Value;

class Operands : public Sketch {
 public:
  Value operand(const Shape& shape) {
    data.emplace_back(shape, random.floats(shape.elements()));
    return ir::input(graph, "operand", DType::F32, shape);
  }

  // A view of [batch, tokens, heads, size] in the given order.
  Value heads(size_t tokens, size_t size, const std::vector<size_t>& order) {
    return ir::apply(ir::Transpose{order}, {operand({2, tokens, 3, size})});
  }

  // Also checks the kernel, and that threads do not change a bit.
  ::testing::AssertionResult matches_reference(const kernels::Isa& isa, const std::string& kernel) {
    Runner runner(graph, {.threads = 3, .isa = isa});
    const Results results = runner.run(data);
    if (std::ranges::count(runner.execution.step_reports(), kernel, &StepReport::kernel) != 1) {
      return ::testing::AssertionFailure() << "no step is " << kernel;
    }
    const auto same = each(same_bits, results, Runner(graph, {.threads = 1, .isa = isa}).run(data));
    return same ? each(near, results, evaluate(graph, data), 1e-5) : same;
  }

  Feeds data;
};

using Products = IsaTest;
INSTANTIATE_TEST_SUITE_P(, Products, each_isa());

TEST_P(Products, MatMulCoversEveryRemainderOfItsTiles) {
  for (size_t columns = 1; columns <= 8 * isa().dense().lanes; ++columns) {
    const size_t rows = 1 + columns % (2 * isa().dense().tile_rows + 1);
    Operands sketch;
    const Value left = sketch.operand({2, 1, rows, 5});
    sketch.output(ir::apply(ir::MatMul{}, {left, sketch.operand({3, 5, columns})}));
    ASSERT_TRUE(sketch.matches_reference(isa(), "batched matmul")) << rows << " x " << columns;
  }
}

TEST_P(Products, MatMulIsCutIntoTasksBothWays) {
  Operands sketch;
  const Value left = ir::apply(ir::Transpose{}, {sketch.operand({600, 55})});
  sketch.output(ir::apply(ir::MatMul{}, {left, sketch.operand({600, 140})}));
  EXPECT_TRUE(sketch.matches_reference(isa(), "batched matmul"));
}

TEST_P(Products, TextAttentionKeepsToEachText) {
  for (const size_t head_size : {3, 16, 21}) {
    Operands sketch;
    const Indices offsets = {0, 1, 1, 4, 20, 37, 112};
    const Value joined = sketch.operand({112, 6 * head_size});
    const auto part = [&](size_t index) {
      return reshape_rows(slice_columns(joined, 2 * index * head_size, 2 * head_size),
                          {2, head_size});
    };
    sketch.data.emplace_back(offsets);
    const Value starts = ir::input(sketch.graph, "offsets", DType::I32, {dynamic});
    sketch.output(ir::apply(ir::TextAttention{0.3F, 75}, {part(0), part(1), part(2), starts}));
    ASSERT_TRUE(sketch.matches_reference(isa(), "text attention")) << head_size;

    for (const Indices& bad : {Indices{0, 76, 112}, Indices{1, 60, 112}, Indices{0, 60, 111},
                               Indices{0, 60, 50, 112}, Indices{0, -1, 112}}) {
      sketch.data.back() = Feed(bad);
      EXPECT_THROW(Runner(sketch.graph, {.isa = isa()}).run(sketch.data), Error);
      EXPECT_THROW(evaluate(sketch.graph, sketch.data), Error);
    }
  }
}

TEST_P(Products, AttentionReadsStridedHeadsAndBroadcastMasks) {
  for (const size_t positions : {1, 7, 32, 75}) {
    for (const Shape& mask : {Shape{}, Shape{2, 1, 1, positions}, Shape{53, positions}}) {
      Operands sketch;
      const Value queries = sketch.heads(53, 10, {0, 2, 1, 3});
      const Value keys = sketch.heads(positions, 10, {0, 2, 3, 1});
      const Value values = sketch.heads(positions, positions == 32 ? 16 : 21, {0, 2, 1, 3});
      sketch.output(
          ir::apply(ir::DotProductAttention{0.3F},
                    {queries, keys, values, mask.rank() == 0 ? Value() : sketch.operand(mask)}));
      ASSERT_TRUE(sketch.matches_reference(isa(), "attention"))
          << positions << " " << mask.to_string();
    }
  }
}

TEST_P(Products, AMaskedKeyMayBeNan) {
  Operands sketch;
  const auto given = [&](const Shape& shape, const Floats& values) {
    sketch.data.emplace_back(shape, values);
    return ir::input(sketch.graph, "operand", DType::F32, shape);
  };
  sketch.output(
      ir::apply(ir::DotProductAttention{}, {given({1, 1}, {1}), given({1, 2}, {NAN, 1}),
                                            given({2, 1}, {3, 5}), given({1, 2}, {-INFINITY, 0})}));
  EXPECT_TRUE(sketch.matches_reference(isa(), "attention"));
  EXPECT_EQ(evaluate(sketch.graph, sketch.data), Results{{5}});
}

TEST_P(Products, RecurrentLayersRunEitherWay) {
  using enum UnaryKind;
  const std::tuple<ir::Cell, size_t, std::vector<UnaryFunction>> cells[] = {
      {ir::Cell::Plain, 1, {{Tanh}}},
      {ir::Cell::Gru, 3, {{Sigmoid}, {Tanh}}},
      {ir::Cell::Lstm, 4, {{Sigmoid}, {Tanh}, {Tanh}}}};
  constexpr size_t width = 19;
  for (const auto& [cell, gates, functions] : cells) {
    for (const auto direction :
         {ir::Direction::Forward, ir::Direction::Backward, ir::Direction::Both}) {
      const bool full = direction == ir::Direction::Both;
      const size_t ways = full ? 2 : 1;
      const size_t batch = full ? 11 : 1;
      ir::Recurrent op = {cell, direction, functions};
      op.linear_before_reset = true;
      op.activations.insert(op.activations.end(), functions.begin(),
                            full ? functions.end() : functions.begin());
      Operands sketch;
      std::vector inputs = {sketch.operand({4, batch, 5}),
                            sketch.constant({ways, gates * width, 5}),
                            sketch.constant({ways, gates * width, width})};
      if (full) {
        inputs.insert(inputs.end(),
                      {sketch.constant({ways, 2 * gates * width}), Value(),
                       sketch.operand({ways, batch, width}),
                       cell == ir::Cell::Lstm ? sketch.operand({ways, batch, width}) : Value()});
      }
      for (const Value result : apply_all(op, inputs)) {
        sketch.output(result);
      }
      ASSERT_TRUE(sketch.matches_reference(isa(), "recurrence"))
          << gates << " gates, " << ways << " ways";
    }
  }
}

}  // namespace
}  // namespace idaten::runtime
