// Layers whose weights are mostly zeros.
#include <gtest/gtest.h>

#include "runtime/runner.h"
#include "support/each_isa.h"

namespace idaten::runtime {
namespace {

using namespace idaten::testing;
using ir::Value;

bool runs_sparse(const Runner& runner) {
  return std::ranges::count(runner.execution.step_reports(), "sparse matmul",
                            &StepReport::kernel) != 0;
}

class Sparse : public IsaTest, protected Sketch {
 protected:
  // One weight in `period` is not zero, on average, and the first column has no zeros.
  Value pruned(const Shape& shape, size_t period, quant::Format format = quant::Format::F32) {
    Floats values = random.floats(shape.elements());
    for (size_t index = shape[1]; index < values.size(); ++index) {
      values[index] = random.one_in(period) ? values[index] : 0;
    }
    return ir::constant(graph, "pruned", quant::convert(quant::from_floats(shape, values), format));
  }

  // Also checks the kernel, and that threads do not change a bit.
  void expect_reference(std::initializer_list<size_t> row_counts) {
    Runner one(graph, {.threads = 1, .isa = isa()});
    Runner three(graph, {.threads = 3, .isa = isa()});
    for (const size_t rows : row_counts) {
      const Feeds data = feeds(rows);
      const Results results = one.run(data);
      EXPECT_TRUE(runs_sparse(one));
      EXPECT_TRUE(each(near, results, evaluate(graph, data), 1e-5)) << rows << " rows";
      EXPECT_TRUE(each(same_bits, three.run(data), results)) << rows << " rows";
    }
  }
};
INSTANTIATE_TEST_SUITE_P(, Sparse, each_isa("sparse"));

TEST_P(Sparse, ALinearTakesANormAndAddsItsOwnInput) {
  const Value x = matrix(131) + number(1);
  const Value normal = ir::layer_norm(x, {constant({131}), constant({131})}, 1e-5F);
  output(ir::silu(ir::linear(normal, {pruned({131, 131}, 20), constant({131})})) + x + number(1));
  expect_reference({1, 7, 16, 33, 50, 70, 330});
}

TEST_P(Sparse, APointwiseConvolutionClamps) {
  const Value weight = pruned({147, 261, 1, 1}, 4, quant::Format::F16);
  const Value sums = ir::apply(ir::Convolution{{{{}, {}}}},
                               {tensor({dynamic, 261, 5, 7}), weight, constant({147})});
  output(ir::unary(UnaryKind::Clamp, sums, 0, 2));
  expect_reference({1, 2});
}

TEST_P(Sparse, AZeroTimesAnInfinityIsNanAsInADenseLayer) {
  constexpr size_t depth = 150;
  const Value x = matrix(depth);
  const Value weight = pruned({70, depth}, 20);
  output(ir::linear(x, {weight}));
  Floats values = random.floats(21 * depth);
  values[3] = values[depth + 3] = values[20 * depth + 149] = INFINITY;
  values[depth + 5] = -INFINITY;
  values[2 * depth + 130] = NAN;
  const Feeds data = {Feed({21, depth}, values)};

  Runner runner(graph, {.isa = isa()});
  Floats actual = runner.run(data)[0];
  Floats expected = evaluate(graph, data)[0];
  EXPECT_TRUE(runs_sparse(runner));
  EXPECT_GT(std::ranges::count_if(expected, [](float y) { return std::isinf(y); }), 2);
  for (Floats* results : {&actual, &expected}) {
    for (float& y : *results) {
      y = std::isnan(y) ? 50 : std::clamp(y, -40.0F, 40.0F);
    }
  }
  EXPECT_TRUE(near(actual, expected, 1e-6));
}

TEST_P(Sparse, TooFewZerosLeaveALayerDense) {
  output(ir::linear(matrix(64), {pruned({64, 64}, 4)}));
  output(
      ir::apply(ir::Convolution{{{{}, {}}}}, {tensor({1, 64, 8, 8}), pruned({64, 64, 1, 1}, 2)}));
  Runner runner(graph, {.isa = isa()});
  const Feeds data = feeds(3);
  EXPECT_TRUE(each(near, runner.run(data), evaluate(graph, data), 1e-5));
  EXPECT_FALSE(runs_sparse(runner));
}

}  // namespace
}  // namespace idaten::runtime
