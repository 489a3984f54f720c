#include "passes/passes.h"

#include <gtest/gtest.h>

#include <set>

#include "ir/schema.h"
#include "support/random_graph.h"

namespace idaten::passes {
namespace {

using namespace idaten::testing;
using ir::Value;
using quant::Format;
using Pass = ir::Graph (*)(const ir::Graph&);

// The operators in order, each Linear with its epilogue: "norm linear+silu+gate".
std::string outline(const ir::Graph& graph) {
  std::string text;
  for (const ir::Node& node : graph.nodes()) {
    text += text.empty() ? "" : " ";
    text += ir::schema_of(node.op).name;
    if (const auto* op = std::get_if<ir::Linear>(&node.op)) {
      text += op->activation == ir::UnaryFunction::Silu ? "+silu" : op->activation ? "+gelu" : "";
      text += op->gated ? "+gate" : "";
      text += node.inputs[ir::Linear::Residual] != ir::absent ? "+residual" : "";
    }
  }
  return text;
}

template <Pass Rewrite>
class PassTest : public ::testing::Test, protected Sketch {
 protected:
  // The outline after the pass, which must also keep the results.
  std::string rewritten(std::initializer_list<Value> outputs) {
    ir::Graph source = graph;
    for (const Value value : outputs) {
      source.add_output(value.id);
    }
    const ir::Graph target = Rewrite(source);
    const Feeds data = feeds(7);
    EXPECT_TRUE(each(near, evaluate(target, data), evaluate(source, data), 1e-6));
    return outline(target);
  }

  const Value x = matrix(4);
};

using RemoveDeadNodes = PassTest<remove_dead_nodes>;

TEST_F(RemoveDeadNodes, DropsAWholeChainAndItsWeightsButNoInput) {
  silu(project(matrix(3), 5));
  output(gelu_tanh(x));
  EXPECT_EQ(rewritten({}), "unary");
  EXPECT_EQ(remove_dead_nodes(graph).values().size(), 3);
}

TEST_F(RemoveDeadNodes, KeepsAWriteToStateThatNothingReads) {
  const Value heads = reshape_rows(x, {2, 2});
  attend(heads, store(heads, heads));
  EXPECT_EQ(rewritten({silu(x)}), "reshape_rows store_kv unary");
}

using FuseEpilogues = PassTest<fuse_epilogues>;

TEST_F(FuseEpilogues, FoldsAnActivationAndAResidualOnEitherSide) {
  EXPECT_EQ(rewritten({gelu_tanh(project(x, 4, {.bias = true})) + x}), "linear+gelu+residual");
  EXPECT_EQ(rewritten({x + project(x, 4)}), "linear+residual");
}

TEST_F(FuseEpilogues, FoldsAResidualThatIsComputedAfterTheLinear) {
  const Value y = project(x, 4);
  EXPECT_EQ(rewritten({y + silu(x)}), "unary linear+residual");
}

TEST_F(FuseEpilogues, FoldsAGateOnEitherSide) {
  const Value gate = silu(project(x, 4, {.bias = true}));
  const Value up = project(x, 4, {.bias = true});
  output(up * gate + x);
  EXPECT_EQ(rewritten({}), "linear+silu+gate+residual");
  EXPECT_EQ(rewritten({silu(project(x, 3)) * project(x, 3)}),
            "linear+silu+gate+residual linear+silu+gate");
}

TEST_F(FuseEpilogues, LeavesAResultThatIsNeededAsItIs) {
  const Value y = project(x, 4);
  EXPECT_EQ(rewritten({y, silu(y)}), "linear unary");
  const Value twice = project(x, 4);
  EXPECT_EQ(rewritten({twice * twice}), "linear binary");
}

TEST_F(FuseEpilogues, KeepsTheOrderOfOperations) {
  EXPECT_EQ(rewritten({silu(project(x, 4) + x)}), "linear+residual unary");
  EXPECT_EQ(rewritten({project(x, 4) + x + x}), "linear+residual binary");
  EXPECT_EQ(rewritten({silu(silu(project(x, 4)))}), "linear+silu unary");
  EXPECT_EQ(rewritten({silu(project(x, 4) * project(x, 4))}), "linear+gate unary");
  EXPECT_EQ(rewritten({silu(project(x, 4)) * silu(project(x, 4))}),
            "linear+silu linear+silu binary");
}

TEST_F(FuseEpilogues, GatesOnlyLinearsThatAreAlike) {
  for (const Layer& other : {Layer{Format::F16}, Layer{.bias = true}, Layer{.segments = 2}}) {
    EXPECT_EQ(rewritten({project(x, 4) * project(x, 4, other)}), "linear linear binary");
  }
  EXPECT_EQ(rewritten({project(x, 4) * project(matrix(4), 4)}), "linear linear binary");
}

TEST_F(FuseEpilogues, DoesNotCopyASharedWeightIntoAGate) {
  const Value shared = constant({4, 4});
  const Value first = linear(x, {shared}) * project(x, 4);
  EXPECT_EQ(rewritten({linear(first, {shared}) + x}), "linear linear binary linear+residual");
}

using MergeLinears = PassTest<merge_linears>;

TEST_F(MergeLinears, StacksWeightsAndBiasesOfAnyFormat) {
  const Value q = project(x, 6, {.bias = true});
  const Value k = linear(x, {constant({2, 4}), constant({2}, Format::BF16)});
  const Value v = project(x, 3, {.bias = true});
  EXPECT_EQ(rewritten({silu(v), silu(q), silu(k)}),
            "linear slice_columns slice_columns slice_columns unary unary unary");
}

TEST_F(MergeLinears, MergesEachFormatWithItsOwnKind) {
  const Value wide = matrix(32);
  std::vector<Value> parts;
  for (const Format format : {Format::Q4_0, Format::Q8_0, Format::F32, Format::Q4_0}) {
    parts.push_back(project(wide, 2, {format}));
  }
  EXPECT_EQ(rewritten({parts[0] + parts[1] + parts[2] + parts[3]}),
            "linear slice_columns slice_columns linear linear binary binary binary");
}

TEST_F(MergeLinears, LeavesLinearsThatDifferOrHaveEpilogues) {
  project(x, 4);
  project(x, 4, {.bias = true});
  project(x, 4, {.segments = 2});
  project(matrix(4), 4);
  ir::apply(ir::Linear{.activation = ir::UnaryFunction::Silu}, {x, constant({4, 4})});
  ir::apply(ir::Linear{.gated = true}, {x, constant({4, 4})});
  ir::apply(ir::Linear{}, {x, constant({4, 4}), {}, x});
  EXPECT_EQ(rewritten({}), outline(graph));
}

TEST_F(MergeLinears, LeavesOutputsAndSharedWeights) {
  const Value shared = constant({4, 4});
  const Value out = project(x, 4);
  const Value sum = project(x, 4) + linear(x, {shared});
  const Value looked_up = embedding(shared, indices_below(4));
  EXPECT_EQ(rewritten({out, sum, looked_up}), "linear linear linear binary embedding");
}

using HoistRowSelection = PassTest<hoist_row_selection>;

TEST_F(HoistRowSelection, SelectsOnceBeforeEverythingThatWorksRowByRow) {
  const Value y = x + project(rms_norm(x, {constant({4})}, 0.1F), 4);
  EXPECT_EQ(rewritten({take_rows(y, row_indices(2))}), "take_rows norm linear binary");
}

TEST_F(HoistRowSelection, StopsAtAValueThatIsNeededWhole) {
  const Value whole = project(x, 4);
  EXPECT_EQ(rewritten({whole, take_rows(silu(whole), row_indices(2))}), "linear take_rows unary");
}

TEST_F(HoistRowSelection, StopsWhereDifferentSelectionsMeet) {
  const Value shared = project(x, 4);
  const Value first = take_rows(silu(shared), row_indices(2));
  EXPECT_EQ(rewritten({first, take_rows(silu(shared), row_indices(3))}),
            "linear take_rows unary take_rows unary");
}

TEST_F(HoistRowSelection, SelectsQueriesButCachesEveryToken) {
  const Value heads = reshape_rows(x, {2, 2});
  const Value cache = store(heads, heads);
  EXPECT_EQ(rewritten({take_rows(attend(silu(heads), cache), row_indices(2))}),
            "reshape_rows store_kv take_rows unary take_rows take_rows attention");
}

TEST_F(HoistRowSelection, LeavesIndicesThatAreComputedLater) {
  const Value y = silu(x);
  const Value indices = take_rows(row_indices(1), row_indices(2));
  EXPECT_EQ(rewritten({take_rows(y, indices)}), "unary take_rows take_rows");
}

TEST_F(HoistRowSelection, KeepsTwoOutputsOfOneSelectionApart) {
  const Value y = silu(x);
  const Value indices = row_indices(2);
  EXPECT_EQ(rewritten({take_rows(y, indices), take_rows(y, indices)}), "unary take_rows take_rows");
}

using Optimise = PassTest<optimise>;

TEST_F(Optimise, LeavesAGatedMlpAsTwoLinearsOfTheSelectedRows) {
  project(x, 9);
  const Value gate = silu(project(x, 6));
  const Value y = x + project(gate * project(x, 6), 4);
  EXPECT_EQ(rewritten({take_rows(y, row_indices(2))}),
            "take_rows linear+silu+gate linear+residual");
}

TEST(RandomGraphs, KeepTheirResultsThroughEveryPass) {
  const Pass passes[] = {remove_dead_nodes, hoist_row_selection, fuse_epilogues, merge_linears,
                         optimise};
  std::set<Pass> took_effect;
  std::set<size_t> operators;
  for (uint32_t seed = 1; seed <= 60; ++seed) {
    RandomGraph sketch(seed);
    const Feeds feeds = sketch.feeds(6);
    const Results expected = evaluate(sketch.graph, feeds);
    for (const Pass pass : passes) {
      const ir::Graph target = pass(sketch.graph);
      // Rounding at other places can move a cached key to the next f16.
      ASSERT_TRUE(each(near, evaluate(target, feeds), expected, 1e-3))
          << "seed " << seed << ": " << outline(target);
      if (outline(target) != outline(sketch.graph)) {
        took_effect.insert(pass);
      }
    }
    for (const ir::Node& node : sketch.graph.nodes()) {
      operators.insert(node.op.index());
    }
  }
  EXPECT_EQ(took_effect.size(), std::size(passes));
  EXPECT_EQ(operators.size(), std::variant_size_v<ir::Operator>);
}

}  // namespace
}  // namespace idaten::passes
