#include "passes/pass_test.h"

namespace idaten::passes {
namespace {

class FoldIntoWeights : public PassTest<fold_into_weights> {
 protected:
  Value pad(const std::vector<int64_t>& amounts, Value fill = {}, ir::PadMode mode = {}) {
    return apply(ir::Pad{mode}, {image, list(amounts), fill});
  }

  const Value image = tensor({dynamic, 4, 5, 3});
};

TEST_F(FoldIntoWeights, TakesAChainOfScalesAndShiftsIntoALinear) {
  const Value y = constant({3}) + project(x, 3, {.bias = true}) * number(0.5);
  EXPECT_EQ(rewritten({(constant({1, 3}) * y - number(2)) / constant({3})}), "linear");
  EXPECT_EQ(rewritten({project(x, 3) / number(3)}), "linear");
}

TEST_F(FoldIntoWeights, TakesBatchNormIntoAConvolutionWithoutReadingItsWeight) {
  const Value y = apply(ir::Convolution{{{{3}, {2}}}, 2}, {image, watched({6, 2, 3, 2})});
  const Value normalised = y * constant({6, 1, 1}) + constant({1, 6, 1, 1});
  rewritten_unchecked({normalised});
  EXPECT_EQ(elements_read, 0);
  EXPECT_EQ(rewritten({normalised}), "convolution");
}

TEST_F(FoldIntoWeights, ScalesTheOutputsOfAGroupedTransposedConvolution) {
  const ir::Convolution op = {.window = {{{2, 2}, {2, 2}}}, .groups = 2, .transposed = true};
  EXPECT_EQ(
      rewritten({apply(op, {image, constant({4, 3, 2, 2}), constant({6})}) * constant({6, 1, 1})}),
      "convolution");
}

TEST_F(FoldIntoWeights, GivesANormItsScaleAndBias) {
  EXPECT_EQ(rewritten({layer_norm(x, {}, 0.1F) * constant({4}) + constant({4})}), "norm");
  EXPECT_EQ(rewritten({rms_norm(x, {constant({4}), constant({4})}, 0.1F) * number(2)}), "norm");
}

TEST_F(FoldIntoWeights, LeavesOperandsThatAreNotOneForEachChannel) {
  EXPECT_TRUE(
      keeps_as_it_is({convolve(image, 3) * constant({3}), convolve(image, 5) + constant({5, 1}),
                      project(x, 1) + constant({4}), project(x, 4) + constant({1, 1, 4}),
                      project(tensor({4, 4}), 4) * constant({4, 1}), project(x, 4) + tensor({4})}));
}

TEST_F(FoldIntoWeights, LeavesWhatIsNotAffineOrComesAfterAnEpilogue) {
  const Value activated = apply(ir::Linear{.epilogue = {{UnaryKind::Silu}}}, {x, constant({4, 4})});
  const Value summed = apply(ir::Linear{}, {x, constant({4, 4}), {}, x});
  EXPECT_TRUE(keeps_as_it_is({number(2) / project(x, 4), number(2) - project(x, 4),
                              activated + number(1), summed * number(2)}));
  EXPECT_EQ(rewritten_unchecked({project(x, 4) * number(INFINITY)}), "linear binary");
}

TEST_F(FoldIntoWeights, LeavesSharedResultsAndSharedOrNarrowWeights) {
  const Value y = project(x, 4);
  const Value weight = constant({4, 4});
  EXPECT_TRUE(keeps_as_it_is({y, y + number(1), linear(linear(x, {weight}), {weight}) * number(2),
                              project(x, 4, {quant::Format::F16}) * number(2)}));
  const Value shifted = project(x, 4) + number(1);
  EXPECT_EQ(rewritten({shifted, shifted * number(2)}), "linear binary");
}

TEST_F(FoldIntoWeights, TakesZeroPaddingIntoTheWindow) {
  EXPECT_EQ(rewritten({convolve(pad({0, 0, 1, 0, 0, 0, 2, 3}), 2, {3, 2, 1, 1, 0})}),
            "convolution");
  const Value by_axis = apply(ir::Pad{}, {image, list({1, 2}), number(0), list({-1})});
  EXPECT_EQ(rewritten({convolve(by_axis, 2, {2})}), "convolution");
}

TEST_F(FoldIntoWeights, LeavesOtherPadding) {
  const std::vector<int64_t> around = {0, 0, 1, 1, 0, 0, 1, 1};
  for (const Value padded : {pad(around, number(1)), pad(around, {}, ir::PadMode::Edge),
                             pad({0, 1, 1, 1, 0, 0, 1, 1}), pad({0, 0, 1, 1, 0, 0, -1, 1})}) {
    EXPECT_EQ(rewritten({convolve(padded, 2, {2})}), "pad convolution");
  }
}

}  // namespace
}  // namespace idaten::passes
