// Tiers round their float sums differently, but their integer arithmetic is one and the same.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>

#include "kernels/matmul_problem.h"
#include "quant/blocks.h"
#include "support/each_isa.h"
#include "support/random.h"

namespace idaten::kernels {
namespace {

using namespace idaten::testing;
using quant::Format;

// Enough for the one-row tile, for full tiles and a remainder, and for decoding ahead.
constexpr size_t row_counts[] = {1, 7, 131};
constexpr size_t columns = 19;

// Any codes, with scales that keep every weight a whole number within +-128.
template <typename Block>
std::vector<std::byte> whole_weights(Random& random, size_t blocks) {
  constexpr uint16_t one = 0x3c00;
  std::vector<std::byte> bytes(blocks * sizeof(Block));
  std::ranges::generate(bytes, [&] { return static_cast<std::byte>(random.below(256)); });
  for (size_t index = 0; index < bytes.size(); index += sizeof(Block)) {
    Block block;
    std::memcpy(&block, &bytes[index], sizeof(Block));
    block.scale = one;
    if constexpr (requires { block.minimum; }) {
      block.minimum = one;
    }
    if constexpr (requires { block.group_scales; }) {
      std::ranges::generate(block.group_scales, [&] { return random.pick<int8_t>({-3, 1, 4}); });
    }
    std::memcpy(&bytes[index], &block, sizeof(Block));
  }
  return bytes;
}

void expect_on_every_tier(const MatmulProblem& problem, const Floats& expected) {
  for (const Isa& isa : all_isas("integer_matmul")) {
    if (lowering::is_supported(isa)) {
      EXPECT_EQ(KernelProduct(isa.matmul(problem.format), problem).all_rows(), expected)
          << isa.name << ", " << quant::info(problem.format).name << ", " << problem.rows();
    }
  }
}

// No sum reaches 2^24 (256 * 128 * 127), so floats hold them all.
template <typename Block>
void expect_exact_sums(Format format) {
  constexpr size_t depth = 256;
  Random random;
  const size_t blocks = columns * depth / quant::info(format).block_elements;
  MatmulProblem problem = {format, depth, {}, whole_weights<Block>(random, blocks)};
  for (const size_t rows : row_counts) {
    const int largest = compiled_isas().front().matmul(format).largest_activation;
    problem.x.resize(rows * depth);
    for (size_t index = 0; index < problem.x.size(); ++index) {
      problem.x[index] = static_cast<float>(
          (index % block_depth == 5 ? 0 : static_cast<int>(random.below(2 * largest + 1))) -
          largest);
    }
    Floats expected;
    for (const Estimate& sum : exact_product(problem)) {
      expected.push_back(static_cast<float>(sum.value));
    }
    expect_on_every_tier(problem, expected);
  }
}

TEST(Tiers, AllSumWholeNumbersExactly) {
  expect_exact_sums<quant::Q8_0Block>(Format::Q8_0);
  expect_exact_sums<quant::Q4_0Block>(Format::Q4_0);
  expect_exact_sums<quant::Q4_1Block>(Format::Q4_1);
  expect_exact_sums<quant::Q6_KBlock>(Format::Q6_K);
}

// With one block there is no float sum to round, so any difference is one of codes or scales.
TEST(Tiers, AllQuantiseActivationsAlike) {
  Random random;
  const auto weights = whole_weights<quant::Q8_0Block>(random, columns);
  for (const size_t rows : row_counts) {
    const MatmulProblem problem = {Format::Q8_0, block_depth, random.floats(rows * block_depth),
                                   weights};
    const MatmulKernel& portable = compiled_isas().front().matmul(problem.format);
    expect_on_every_tier(problem, KernelProduct(portable, problem).all_rows());
  }
}

}  // namespace
}  // namespace idaten::kernels
