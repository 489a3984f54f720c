// The row kernels' operators that only some families of language models have.
#include <gtest/gtest.h>

#include "runtime/runner.h"
#include "support/each_isa.h"

namespace idaten::runtime {
namespace {

using namespace idaten::testing;

class RowOperatorsTest : public IsaTest {
 protected:
  void expect_like_the_reference(Sketch& sketch) {
    for (const size_t rows : {1, 7}) {
      const Feeds feeds = sketch.feeds(rows);
      EXPECT_TRUE(each(near, Runner(sketch.graph, {.isa = isa()}).run(feeds),
                       evaluate(sketch.graph, feeds), 1e-5));
    }
  }
};
INSTANTIATE_TEST_SUITE_P(, RowOperatorsTest, each_isa());

TEST_P(RowOperatorsTest, RopeTurnsOnlyTheStartOfAHead) {
  for (const bool interleaved : {false, true}) {
    Sketch sketch;
    const ir::Value table = ir::apply(ir::RotaryTable{interleaved, 1.5F},
                                      {sketch.indices_below(9), sketch.constant({11})});
    const ir::Value x = sketch.tensor({dynamic, 3, 37});
    sketch.output(ir::apply(ir::Rope{interleaved}, {x, table}));
    // After a norm it works in place.
    sketch.output(ir::apply(ir::Rope{interleaved}, {rms_norm(x, {}, 1e-5F), table}));
    expect_like_the_reference(sketch);
  }
}

TEST_P(RowOperatorsTest, AResidualNormHasTheBitsOfItsParts) {
  for (const size_t width : {1, 31, 67}) {
    Sketch sketch;
    const ir::Value x = sketch.matrix(width);
    const ir::Value scale = sketch.constant({width});
    const ir::Value y = silu(x);
    sketch.output(ir::apply(ir::ResidualNorm{1e-5F, 0.7F}, {y, scale, x}));
    // As an output, the norm stays a node of its own.
    const ir::Value apart = rms_norm(y, {scale}, 1e-5F);
    sketch.output((x + apart) * sketch.number(0.7F));
    sketch.output(apart);
    expect_like_the_reference(sketch);
    const Results results = Runner(sketch.graph, {.isa = isa()}).run(sketch.feeds(5));
    EXPECT_TRUE(same_bits(results[0], results[1]));
  }
}

}  // namespace
}  // namespace idaten::runtime
