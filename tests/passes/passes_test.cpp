#include <set>

#include "passes/pass_test.h"
#include "support/random_graph.h"

namespace idaten::passes {
namespace {

using quant::Format;

using RemoveDeadNodes = PassTest<remove_dead_nodes>;

TEST_F(RemoveDeadNodes, DropsAWholeChainAndItsWeightsButNoInput) {
  silu(project(matrix(3), 5));
  output(gelu_tanh(x));
  EXPECT_EQ(rewritten({}), "gelu_tanh");
  EXPECT_EQ(remove_dead_nodes(graph).values().size(), 3);
}

TEST_F(RemoveDeadNodes, KeepsAWriteToStateThatNothingReads) {
  const Value heads = reshape_rows(x, {2, 2});
  attend(heads, store(heads, heads));
  EXPECT_EQ(rewritten({silu(x)}), "reshape store_kv silu");
}

using FuseResidualNorms = PassTest<fuse_residual_norms>;

TEST_F(FuseResidualNorms, TakesASumOnEitherSideAndAFactorAfterIt) {
  const auto norm = [&](Value value) { return rms_norm(value, {constant({4})}, 1e-5F); };
  EXPECT_EQ(rewritten({x + norm(silu(x))}), "silu residual_norm");
  EXPECT_EQ(rewritten({number(0.5) * (norm(x) + x)}), "residual_norm");
  EXPECT_EQ(rewritten({norm(x) + norm(x)}), "norm residual_norm");
  const Value sum = x + norm(x);
  EXPECT_EQ(rewritten({sum, sum * number(2)}), "residual_norm binary");
}

TEST_F(FuseResidualNorms, LeavesOtherNormsAndOtherSums) {
  const Value scale = constant({4});
  EXPECT_TRUE(keeps_as_it_is({x + layer_norm(x, {scale}, 1e-5F)}));
  EXPECT_TRUE(keeps_as_it_is({x + rms_norm(x, {scale, constant({4})}, 1e-5F)}));
  EXPECT_TRUE(keeps_as_it_is({scale + rms_norm(x, {scale}, 1e-5F)}));
  const Value shared = rms_norm(x, {scale}, 1e-5F);
  EXPECT_TRUE(keeps_as_it_is({x + shared, shared}));
}

using FuseEpilogues = PassTest<fuse_epilogues>;

TEST_F(FuseEpilogues, FoldsAnActivationAndAResidualOnEitherSide) {
  EXPECT_EQ(rewritten({gelu_tanh(project(x, 4, {.bias = true})) + x}), "linear+gelu_tanh+residual");
  EXPECT_EQ(rewritten({x + project(x, 4)}), "linear+residual");
}

TEST_F(FuseEpilogues, FoldsAResidualThatIsComputedAfterTheLinear) {
  const Value y = project(x, 4);
  EXPECT_EQ(rewritten({y + silu(x)}), "silu linear+residual");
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
  EXPECT_EQ(rewritten({y, silu(y)}), "linear silu");
  const Value twice = project(x, 4);
  EXPECT_EQ(rewritten({twice * twice}), "linear binary");
}

TEST_F(FuseEpilogues, KeepsTheOrderOfOperations) {
  EXPECT_EQ(rewritten({silu(project(x, 4) + x)}), "linear+residual silu");
  EXPECT_EQ(rewritten({project(x, 4) + x + x}), "linear+residual binary");
  EXPECT_EQ(rewritten({silu(silu(project(x, 4)))}), "linear+silu silu");
  EXPECT_EQ(rewritten({silu(project(x, 4) * project(x, 4))}), "linear+gate silu");
  EXPECT_EQ(rewritten({silu(project(x, 4)) * silu(project(x, 4))}),
            "linear+silu linear+silu binary");
}

TEST_F(FuseEpilogues, GatesOnlyLinearsThatAreAlike) {
  for (const testing::Layer& other :
       {testing::Layer{Format::F16}, {.bias = true}, {.segments = 2}}) {
    EXPECT_EQ(rewritten({project(x, 4) * project(x, 4, other)}), "linear linear binary");
  }
  EXPECT_EQ(rewritten({project(x, 4) * project(matrix(4), 4)}), "linear linear binary");
}

TEST_F(FuseEpilogues, DoesNotCopyASharedWeightIntoAGate) {
  const Value shared = constant({4, 4});
  const Value first = linear(x, {shared}) * project(x, 4);
  EXPECT_EQ(rewritten({linear(first, {shared}) + x}), "linear linear binary linear+residual");
}

TEST_F(FuseEpilogues, FoldsEachPartOfAConvolutionsEpilogue) {
  const Value image = tensor({dynamic, 4, dynamic, dynamic});
  const Value sum = image + unary(UnaryKind::HardSwish, convolve(image, 4, {3, 1, 1, 1, 1}));
  EXPECT_EQ(rewritten({relu(sum)}), "convolution+hard_swish+residual+clamp");
  EXPECT_EQ(rewritten({relu(silu(convolve(image, 4))) + image}), "convolution+silu+clamp binary");
  EXPECT_EQ(rewritten({unary(UnaryKind::Exp, convolve(image, 4))}), "convolution unary");
}

TEST_F(FuseEpilogues, LeavesASumOrAGateThatMayBroadcast) {
  EXPECT_EQ(rewritten({project(x, 4) + tensor({1, 4})}), "linear binary");
  EXPECT_EQ(rewritten({project(x, 4) + matrix(4)}), "linear binary");
  EXPECT_EQ(rewritten({project(x, 1) + x}), "linear binary");
  const Value gate = silu(project(x, 1));
  EXPECT_EQ(rewritten({gate * project(x, 4)}), "linear+silu linear binary");
}

TEST_F(FuseEpilogues, FollowsDynamicExtentsThroughViewsAndBroadcasts) {
  const Value other = matrix(4);
  const Value sum = x + other;
  EXPECT_EQ(rewritten({project(sum * other, 4) + sum}), "binary binary linear+residual");
  EXPECT_EQ(rewritten({project(sum, 4) + x}), "binary linear binary");
  const Value turned = transpose(reshape(x, {1, -1, 4}), {1, 0, 2});
  EXPECT_EQ(rewritten({project(reshape(turned, {-1, 4}), 4) + x}),
            "reshape transpose reshape linear+residual");
}

TEST_F(FuseEpilogues, KnowsWhichWindowsShrinkAnImageAlike) {
  const Value image = tensor({1, 4, dynamic, dynamic});
  const Value shortcut = convolve(image, 2, {1, 2});
  EXPECT_EQ(rewritten({convolve(image, 2, {3, 2, 1, 1, 1}) + shortcut}),
            "convolution convolution+residual");
  rows = 2;  // The results are 2 and 1 wide, and broadcast.
  EXPECT_EQ(rewritten({convolve(image, 2, {2, 2, 1, 1, 1}) + shortcut}),
            "convolution convolution binary");
}

using MergeLinears = PassTest<merge_linears>;

TEST_F(MergeLinears, StacksWeightsAndBiasesOfAnyFormat) {
  const Value q = project(x, 6, {.bias = true});
  const Value k = linear(x, {constant({2, 4}), constant({2}, Format::BF16)});
  const Value v = project(x, 3, {.bias = true});
  EXPECT_EQ(rewritten({silu(v), silu(q), silu(k)}), "linear slice slice slice silu silu silu");
}

TEST_F(MergeLinears, MergesEachFormatWithItsOwnKind) {
  const Value wide = matrix(32);
  std::vector<Value> parts;
  for (const Format format : {Format::Q4_0, Format::Q8_0, Format::F32, Format::Q4_0}) {
    parts.push_back(project(wide, 2, {format}));
  }
  EXPECT_EQ(rewritten({parts[0] + parts[1] + parts[2] + parts[3]}),
            "linear slice slice linear linear binary binary binary");
}

TEST_F(MergeLinears, LeavesLinearsThatDifferOrHaveEpilogues) {
  for (const Value y : {project(x, 4), project(x, 4, {.bias = true}),
                        project(x, 4, {.segments = 2}), project(matrix(4), 4),
                        apply(ir::Linear{.epilogue = {{UnaryKind::Silu}}}, {x, constant({4, 4})}),
                        apply(ir::Linear{.epilogue = {.low = 0}}, {x, constant({4, 4})}),
                        apply(ir::Linear{.gated = true}, {x, constant({4, 4})}),
                        apply(ir::Linear{}, {x, constant({4, 4}), {}, x})}) {
    output(silu(y));
  }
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
  EXPECT_EQ(rewritten({take_rows(y, row_indices(2))}), "gather norm linear binary");
}

TEST_F(HoistRowSelection, StopsAtAValueThatIsNeededWhole) {
  const Value whole = project(x, 4);
  EXPECT_EQ(rewritten({whole, take_rows(silu(whole), row_indices(2))}), "linear gather silu");
}

TEST_F(HoistRowSelection, StopsWhereDifferentSelectionsMeet) {
  const Value shared = project(x, 4);
  const Value first = take_rows(silu(shared), row_indices(2));
  EXPECT_EQ(rewritten({first, take_rows(silu(shared), row_indices(3))}),
            "linear gather silu gather silu");
}

TEST_F(HoistRowSelection, SelectsQueriesButCachesEveryToken) {
  const Value heads = reshape_rows(x, {2, 2});
  const Value cache = store(heads, heads);
  EXPECT_EQ(rewritten({take_rows(attend(silu(heads), cache), row_indices(2))}),
            "reshape store_kv gather silu gather gather attention");
}

TEST_F(HoistRowSelection, LeavesIndicesThatAreComputedLater) {
  const Value y = silu(x);
  const Value indices = take_rows(row_indices(1), row_indices(2));
  EXPECT_EQ(rewritten({take_rows(y, indices)}), "silu gather gather");
}

TEST_F(HoistRowSelection, KeepsTwoOutputsOfOneSelectionApart) {
  const Value y = silu(x);
  const Value indices = row_indices(2);
  EXPECT_EQ(rewritten({take_rows(y, indices), take_rows(y, indices)}), "silu gather gather");
}

TEST_F(HoistRowSelection, StopsAtWhatMixesOrBroadcastsRows) {
  const Value indices = row_indices(2);
  EXPECT_EQ(rewritten({take_rows(x + matrix(4), indices)}), "binary gather");
  EXPECT_EQ(rewritten({take_rows(apply(ir::Softmax{0}, {x}), indices)}), "softmax gather");
  EXPECT_EQ(rewritten({take_rows(reshape(x, {-1, 2}), indices)}), "reshape gather");
  EXPECT_EQ(rewritten({take_rows(x * constant({4}), indices)}), "gather binary");
}

ir::Graph optimise_for_one_group(const ir::Graph& graph) {
  return optimise(graph);
}

using Optimise = PassTest<optimise_for_one_group>;

TEST_F(Optimise, LeavesAGatedMlpAsTwoLinearsOfTheSelectedRows) {
  project(x, 9);
  const Value gate = silu(project(x, 6));
  const Value y = x + project(gate * project(x, 6), 4);
  EXPECT_EQ(rewritten({take_rows(y, row_indices(2))}), "gather linear+silu+gate linear+residual");
}

TEST_F(Optimise, KeepsNamesAndAnyKindOfOutput) {
  const ir::ValueId y = graph.add_node(ir::MatMul{}, {x.id, constant({4, 3}).id}, "head").output();
  graph.add_output(ir::silu({&graph, y}).id, "first");
  graph.add_output(x.id, "input");
  graph.add_output(graph.outputs()[0], "again");
  graph.add_output((number(1) + number(2)).id, "three");
  EXPECT_EQ(rewritten({}), "linear+silu");
  EXPECT_EQ(target.output_names(), graph.output_names());
  EXPECT_EQ(target.nodes()[0].name, "head");
}

TEST_F(Optimise, TakesChainsOfAnyDepth) {
  Value y = x;
  Value weight = constant({8, 8});
  for (size_t step = 0; step < 3000; ++step) {
    y = y * number(-1);
    weight = reshape(weight, {step % 2 == 0 ? 4 : 16, -1});
  }
  rewritten({y, weight});
  EXPECT_EQ(target.nodes().size(), 3000);
}

TEST(RandomGraphs, KeepTheirResultsThroughEveryPass) {
  const Pass passes[] = {hoist_row_selection, fuse_epilogues, merge_linears,
                         optimise_for_one_group};
  std::set<Pass> took_effect;
  for (uint32_t seed = 1; seed <= 60; ++seed) {
    RandomGraph sketch(seed);
    const Feeds feeds = sketch.feeds(6);
    const Results expected = evaluate(sketch.graph, feeds);
    for (const Pass pass : passes) {
      const ir::Graph target = remove_dead_nodes(pass(sketch.graph));
      // Rounding at other places can move a cached key to the next f16.
      ASSERT_TRUE(each(near, evaluate(target, feeds), expected, 1e-3))
          << "seed " << seed << ": " << outline(target);
      if (outline(target) != outline(remove_dead_nodes(sketch.graph))) {
        took_effect.insert(pass);
      }
    }
  }
  EXPECT_EQ(took_effect.size(), std::size(passes));
}

}  // namespace
}  // namespace idaten::passes
