// The kernels that multiply a language model's F16 and BF16 weights in fixed point.
#include <gtest/gtest.h>

#include <bit>
#include <cstring>
#include <numeric>

#include "kernels/matmul/fixed_point_kernels.h"
#include "kernels/matmul_problem.h"
#include "support/each_isa.h"
#include "support/random.h"

namespace idaten::kernels {
namespace {

using namespace idaten::testing;
using quant::Format;

std::vector<Isa> fixed_point_isas() {
  std::vector<Isa> isas = all_isas("fixed_point");
  std::erase_if(isas,
                [](const Isa& isa) { return isa.fixed_point_matmul(Format::F16) == nullptr; });
  return isas;
}

// Calls visit(first, count, length) for each block of each row.
void for_each_block(const Floats& values, size_t depth, const auto& visit) {
  for (size_t first = 0; first < values.size();) {
    const size_t count = std::min(block_depth, depth - first % depth);
    const auto add_square = [](double sum, double value) { return sum + value * value; };
    const float* block = &values[first];
    visit(first, count, std::sqrt(std::accumulate(block, block + count, 0.0, add_square)));
    first += count;
  }
}

std::vector<double> block_lengths(const Floats& values, size_t depth) {
  std::vector<double> lengths;
  for_each_block(values, depth, [&](size_t, size_t, double length) { lengths.push_back(length); });
  return lengths;
}

class FixedPointMatmulTest : public IsaTest {
 protected:
  static constexpr Format formats[] = {Format::F16, Format::BF16};
  // Half a step, as a share of a block's length.
  static constexpr double weight_error = 0x1p-15;
  static constexpr double activation_error = 0.51 / 32760;

  static const MatmulKernel& kernel(Format format = Format::F16) {
    return *isa().fixed_point_matmul(format);
  }

  static MatmulProblem problem_of(Format format, size_t depth, Floats x, const Floats& weights) {
    std::vector<std::byte> stored(quant::stored_bytes(format, weights.size()));
    quant::encode(format, weights, stored.data());
    return {format, depth, std::move(x), stored};
  }

  MatmulProblem make_problem(Format format, size_t rows, size_t columns, size_t depth) {
    return problem_of(format, depth, random.floats(rows * depth), random.floats(columns * depth));
  }

  static Floats multiply(const MatmulProblem& problem) {
    return KernelProduct(kernel(problem.format), problem).all_rows();
  }

  // By Cauchy and Schwarz, from the largest errors of both operands.
  static std::vector<Estimate> expected_of(const MatmulProblem& problem) {
    const size_t blocks = divide_up(problem.depth, block_depth);
    const std::vector<double> x = block_lengths(problem.x, problem.depth);
    const std::vector<double> w = block_lengths(problem.decoded_weights(), problem.depth);
    std::vector<Estimate> sums = exact_product(problem);
    for (size_t index = 0; index < sums.size(); ++index) {
      const double* row = &x[index / problem.columns() * blocks];
      const double* column = &w[index % problem.columns() * blocks];
      sums[index].error += std::sqrt(block_depth) * (weight_error + activation_error) *
                           std::inner_product(row, row + blocks, column, 0.0);
    }
    return sums;
  }

  Random random;
};

GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(FixedPointMatmulTest);
INSTANTIATE_TEST_SUITE_P(, FixedPointMatmulTest, ::testing::ValuesIn(fixed_point_isas()));

TEST_P(FixedPointMatmulTest, KeepsLargeWeightsExactlyAndTheRestToHalfAStep) {
  for (const Format format : formats) {
    const size_t width = kernel(format).panel_width;
    for (const auto& [columns, depth] : {std::pair<size_t, size_t>{width, 301}, {width - 1, 33}}) {
      const MatmulProblem problem = make_problem(format, 1, columns, depth);
      const Guarded<std::byte> panel(kernel(format).panel_bytes(depth), 0);
      const Guarded<std::byte> stored(problem.weights);
      kernel(format).pack_panel(stored.data(), columns, depth, panel.data());
      const Guarded<float> out(width * depth);
      for (size_t lane = 0; lane < width; ++lane) {
        kernel(format).unpack_column(panel.data(), depth, lane, out.data() + lane * depth);
      }
      Floats weights = problem.decoded_weights();
      weights.resize(width * depth);
      const double least_exact = format == Format::F16 ? 0x1p-4 : 0x1p-7;
      for_each_block(weights, depth, [&](size_t first, size_t count, double length) {
        for (size_t index = first; index < first + count; ++index) {
          const bool is_exact = std::abs(weights[index]) >= least_exact * length;
          ASSERT_NEAR(out.data()[index], weights[index], is_exact ? 0 : weight_error * length);
        }
      });
    }
  }
}

TEST_P(FixedPointMatmulTest, APanelPackedInPiecesIsTheSame) {
  constexpr size_t piece = fixed_point_group * block_depth;
  const MatmulProblem problem = make_problem(Format::F16, 1, 1, piece + 40);
  const Guarded<std::byte> whole(kernel().panel_bytes(problem.depth), 0);
  const Guarded<std::byte> pieced(kernel().panel_bytes(problem.depth), 0);
  const std::byte* stored = problem.weights.data();
  kernel().pack_panel(stored, 1, problem.depth, whole.data());
  kernel().pack_panel(stored + 2 * piece, 1, 40, pieced.data() + kernel().panel_bytes(piece));
  kernel().pack_panel(stored, 1, piece, pieced.data());
  EXPECT_EQ(pieced.to_vector(), whole.to_vector());
}

TEST_P(FixedPointMatmulTest, MatchesTheOracleForEveryDepth) {
  for (const Format format : formats) {
    for (size_t depth = 1; depth <= 5 * block_depth + 1; depth += depth < 66 ? 1 : 19) {
      const MatmulProblem problem = make_problem(format, 2, 3, depth);
      ASSERT_TRUE(within(multiply(problem), expected_of(problem))) << "depth " << depth;
    }
  }
}

TEST_P(FixedPointMatmulTest, ErrsLessThanRoundingActivationsToF16Would) {
  const MatmulProblem problem = make_problem(Format::F16, 4, 64, 256);
  MatmulProblem rounded = problem;
  rounded.x = problem_of(Format::F16, problem.depth, {}, problem.x).decoded_weights();
  const std::vector<Estimate> exact = exact_product(problem);
  const std::vector<Estimate> in_f16 = exact_product(rounded);
  const Floats out = multiply(problem);
  double own_squares = 0;
  double f16_squares = 0;
  for (size_t index = 0; index < out.size(); ++index) {
    own_squares += std::pow(out[index] - exact[index].value, 2);
    f16_squares += std::pow(in_f16[index].value - exact[index].value, 2);
  }
  EXPECT_LT(std::sqrt(own_squares), std::sqrt(f16_squares) / 2);
}

TEST_P(FixedPointMatmulTest, DotsOfParallelBlocksDoNotOverflowAtAnyScale) {
  // Each count of equal values has a length of its own, and some come right up to the bound.
  Floats blocks(block_depth * block_depth);
  for (const float weight : {1.0F, 1.4140625F, -1.9921875F, 0x1p-60F, 0x1p60F}) {
    for (const float activation : {1.0F, -0x1.fffffep0F, 1e-10F, 1e10F}) {
      const auto staircase = [&](float value) {
        for (size_t row = 0; row < block_depth; ++row) {
          std::fill_n(&blocks[row * block_depth], row + 1, value);
        }
        return blocks;
      };
      const MatmulProblem problem =
          problem_of(Format::BF16, block_depth, staircase(activation), staircase(weight));
      ASSERT_TRUE(within(multiply(problem), expected_of(problem))) << weight << " " << activation;
    }
  }
}

TEST_P(FixedPointMatmulTest, GivesARowTheSameBitsForEveryNumberOfRows) {
  MatmulProblem problem =
      make_problem(Format::BF16, 2 * kernel().tile_rows + 1, 4 * kernel().panel_width + 3, 161);
  problem.segment_ends = {1, 3, 6};
  EXPECT_TRUE(
      within(KernelProduct(kernel(Format::BF16), problem).all_rows(), expected_of(problem)));
  EXPECT_TRUE(each_row_keeps_its_bits(kernel(Format::BF16), problem));
}

TEST_P(FixedPointMatmulTest, ANonFiniteOperandSpoilsItsOwnRowOrColumnOnly) {
  constexpr size_t depth = 64;
  for (const float poison : {NAN, INFINITY}) {
    Floats x = random.floats(3 * depth);
    x[depth + 40] = poison;
    std::fill_n(x.begin(), block_depth, 0);
    MatmulProblem problem = problem_of(Format::BF16, depth, x, random.floats(3 * depth));
    const auto upper_half = static_cast<uint16_t>(std::bit_cast<uint32_t>(poison) >> 16);
    std::memcpy(&problem.weights[2 * (2 * depth + 7)], &upper_half, sizeof upper_half);
    const Floats out = multiply(problem);
    for (size_t index = 0; index < out.size(); ++index) {
      EXPECT_EQ(std::isfinite(out[index]), index / 3 != 1 && index % 3 != 2) << index;
    }
  }
}

TEST_P(FixedPointMatmulTest, IsChosenOnlyForSuchArithmeticAndUnlessExactnessIsAskedFor) {
  using enum lowering::Arithmetic;
  const auto chosen = [](Format format, lowering::Arithmetic arithmetic, std::string_view setting) {
    return &lowering::matmul_kernel(isa(), format, arithmetic, setting);
  };
  for (const Format format : formats) {
    EXPECT_EQ(chosen(format, FixedPoint, ""), &kernel(format));
    EXPECT_EQ(chosen(format, FixedPoint, "exact"), &isa().matmul(format));
    EXPECT_EQ(chosen(format, F32, ""), &isa().matmul(format));
  }
  EXPECT_EQ(chosen(Format::F32, FixedPoint, ""), &isa().matmul(Format::F32));
}

}  // namespace
}  // namespace idaten::kernels
