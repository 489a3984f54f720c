// The kernels that IDATEN_HALF_PRODUCTS=bf16 chooses.
#include <gtest/gtest.h>

#include "kernels/matmul_problem.h"
#include "support/each_isa.h"
#include "support/random.h"

namespace idaten::kernels {
namespace {

using namespace idaten::testing;
using quant::Format;

std::vector<Isa> rounding_isas() {
  std::vector<Isa> isas = all_isas("bf16_matmul");
  std::erase_if(isas, [](const Isa& isa) { return isa.matmul(Format::BF16).rounding == nullptr; });
  return isas;
}

class RoundedMatmulTest : public IsaTest {
 protected:
  MatmulProblem make_problem(size_t rows, size_t columns, size_t depth) {
    const quant::StoredTensor weights = random.tensor({columns, depth}, Format::BF16);
    MatmulProblem problem = {Format::BF16, depth, random.floats(rows * depth),
                             std::vector<std::byte>(weights.bytes())};
    weights.read_rows(0, columns, problem.weights.data());
    return problem;
  }

  // Eight significant bits, ties to even.
  static std::vector<Estimate> expected_of(MatmulProblem problem) {
    for (float& value : problem.x) {
      int exponent = 0;
      const float fraction = std::frexp(value, &exponent);
      value = std::ldexp(std::nearbyint(fraction * 256), exponent - 8);
    }
    return exact_product(problem);
  }

  const MatmulKernel& kernel = *isa().matmul(Format::BF16).rounding;
  Random random;
};

GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(RoundedMatmulTest);
INSTANTIATE_TEST_SUITE_P(, RoundedMatmulTest, ::testing::ValuesIn(rounding_isas()));

TEST_P(RoundedMatmulTest, UnpacksExactlyWhatTheCodecDecodes) {
  const MatmulProblem problem = make_problem(1, kernel.panel_width, 77);
  const Guarded<std::byte> panel(kernel.panel_bytes(problem.depth), 0);
  const Guarded<std::byte> stored(problem.weights);
  kernel.pack_panel(stored.data(), kernel.panel_width, problem.depth, panel.data());
  const Guarded<float> out(kernel.panel_width * problem.depth);
  for (size_t lane = 0; lane < kernel.panel_width; ++lane) {
    kernel.unpack_column(panel.data(), problem.depth, lane, out.data() + lane * problem.depth);
  }
  EXPECT_EQ(out.to_vector(), problem.decoded_weights());
}

TEST_P(RoundedMatmulTest, MatchesTheOracleOnRoundedActivationsForEveryDepth) {
  for (size_t depth = 1; depth <= 2 * block_depth + 1; ++depth) {
    MatmulProblem problem = make_problem(kernel.tile_rows + 1, 3, depth);
    // Two ties, of which one goes down and the other up.
    problem.x.front() = 1 + 0x1p-8F;
    problem.x.back() = 1 + 0x3p-8F;
    ASSERT_TRUE(within(KernelProduct(kernel, problem).all_rows(), expected_of(problem))) << depth;
  }
}

TEST_P(RoundedMatmulTest, GivesARowTheSameBitsForEveryNumberOfRows) {
  MatmulProblem problem = make_problem(2 * kernel.tile_rows + 1, 4 * kernel.panel_width + 3, 97);
  problem.segment_ends = {1, 2, 4};
  EXPECT_TRUE(within(KernelProduct(kernel, problem).all_rows(), expected_of(problem)));
  EXPECT_TRUE(each_row_keeps_its_bits(kernel, problem));
}

TEST_P(RoundedMatmulTest, IsChosenOnlyOnRequestAndOnlyForBf16) {
  const auto chosen = [](Format format, std::string_view setting) {
    return &lowering::matmul_kernel(isa(), format, lowering::Arithmetic::F32, setting);
  };
  EXPECT_EQ(chosen(Format::BF16, "bf16"), &kernel);
  EXPECT_EQ(chosen(Format::BF16, "exact"), &isa().matmul(Format::BF16));
  EXPECT_EQ(chosen(Format::BF16, ""), &isa().matmul(Format::BF16));
  EXPECT_EQ(chosen(Format::F16, "bf16"), &isa().matmul(Format::F16));
}

}  // namespace
}  // namespace idaten::kernels
