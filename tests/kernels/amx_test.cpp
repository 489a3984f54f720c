// What the AMX kernels promise beyond the other matmul tests, and the model that stands in for AMX.
#include <gtest/gtest.h>

#include <array>

#include "kernels/matmul_problem.h"
#include "kernels/simd/x86/tile_model.h"
#include "support/each_isa.h"
#include "support/random.h"

namespace idaten::kernels {
namespace {

using namespace idaten::testing;
using quant::Format;

Isa isa_named(std::string_view name) {
  const std::vector<Isa> isas = all_isas();
  return *std::ranges::find(isas, name, &Isa::name);
}

MatmulProblem random_problem(Format format, size_t rows, size_t width, size_t depth) {
  Random random;
  return {format, depth, random.floats(rows * depth), random_weights(random, format, width, depth)};
}

std::vector<Isa> amx_isas() {
  std::vector<Isa> isas = all_isas();
  std::erase_if(isas, [](const Isa& isa) { return !isa.name.starts_with("amx"); });
  return isas;
}

using AmxTest = IsaTest;
INSTANTIATE_TEST_SUITE_P(, AmxTest, ::testing::ValuesIn(amx_isas()));

TEST_P(AmxTest, IntegerWeightsGiveTheBitsOfTheVectorTierForEveryNumberOfRows) {
  const Isa vectors = isa_named(isa().name == "amx" ? "avx512vnni" : "generic512");
  for (const Format format : {Format::Q8_0, Format::Q4_0, Format::Q4_1, Format::Q6_K}) {
    MatmulProblem problem = random_problem(format, 25, 67, 512);
    problem.first_block = 3;
    problem.segment_ends = {4, 5, 7, 8, 9, 10, 11, 12, 13, 14};
    const Floats expected = KernelProduct(vectors.matmul(format), problem).all_rows();
    const KernelProduct product(isa().matmul(format), problem);
    for (size_t rows = 1; rows <= problem.rows(); ++rows) {
      ASSERT_TRUE(same_bits(product.rows(0, rows), part(expected, 0, rows * problem.columns())))
          << quant::info(format).name << ", " << rows << " rows";
    }
  }
}

TEST_P(AmxTest, Bf16WeightsSeeEveryBitOfAnActivation) {
  constexpr size_t depth = 40;
  MatmulProblem problem = random_problem(Format::BF16, 33, depth, depth);
  Floats identity(depth * depth);
  for (size_t index = 0; index < depth; ++index) {
    identity[index * depth + index] = 1;
  }
  quant::encode(Format::BF16, identity, problem.weights.data());
  std::ranges::copy(Floats{0x1.fffffep127F, -0x1.000002p0F, 0x1.fffffep-100F}, problem.x.begin());
  EXPECT_TRUE(same_bits(KernelProduct(isa().matmul(Format::BF16), problem).all_rows(), problem.x));
}

TEST_P(AmxTest, Bf16WeightsUseNoBlockOutsideTheSegments) {
  MatmulProblem problem = random_problem(Format::BF16, 33, 5, 5 * block_depth);
  MatmulProblem zeroed = problem;
  problem.first_block = 1;
  problem.segment_ends = {2, 4};
  for (size_t index = 0; index < problem.x.size(); ++index) {
    if (index / block_depth % 5 % 4 == 0) {
      problem.x[index] = NAN;
      zeroed.x[index] = 0;
    }
  }
  EXPECT_TRUE(
      within(KernelProduct(isa().matmul(Format::BF16), problem).all_rows(), exact_product(zeroed)));
}

TEST(AmxModel, TheKernelsLoadAConfigurationOnlyIfTheThreadHasAnother) {
  for (const Format format : {Format::Q4_0, Format::BF16}) {
    const MatmulKernel& kernel = isa_named("amx-model").matmul(format);
    const MatmulProblem problem = random_problem(format, 2 * kernel.tile_rows, 70, 64);
    const KernelProduct product(kernel, problem);
    const Floats expected = product.all_rows();
    const size_t loaded = tile_model::configs_loaded();
    product.rows(0, problem.rows(), kernel.tile_rows);
    EXPECT_EQ(tile_model::configs_loaded(), loaded);

    tile_model::load_config({.palette = 1, .row_bytes = {8}, .rows = {2}});  // Another library's.
    EXPECT_TRUE(same_bits(product.all_rows(), expected));
  }
}

// Tile 0 has one sum, and tiles 1 and 2 are a row and a column of two words.
template <typename Sum, typename Element>
Sum model_product(void (*add)(int, int, int), Sum sum,
                  const std::array<Element, 8 / sizeof(Element)>& left,
                  const std::array<Element, 8 / sizeof(Element)>& right) {
  tile_model::load_config({.palette = 1, .row_bytes = {4, 8, 4}, .rows = {1, 1, 2}});
  tile_model::load(0, &sum, 0);
  tile_model::load(1, left.data(), 0);
  tile_model::load(2, right.data(), 4);
  add(0, 1, 2);
  tile_model::store(0, &sum, 0);
  return sum;
}

TEST(AmxModel, MultipliesSignedBytes) {
  EXPECT_EQ((model_product<int32_t, int8_t>(tile_model::add_i8_products, 5,
                                            {-128, 127, 0, 0, 0, 0, 0, -1},
                                            {-128, -128, 9, 0, 0, 0, 0, 3})),
            5 + 16384 - 16256 - 3);
}

TEST(AmxModel, SumsEvenAndOddBf16StepsApartAndFlushesDenormals) {
  constexpr uint16_t one = 0x3f80;
  constexpr uint16_t huge = 0x4f00;  // 2^31
  const auto product = [](float sum, const std::array<uint16_t, 4>& left, uint16_t factor) {
    return model_product<float, uint16_t>(tile_model::add_bf16_products, sum, left,
                                          {factor, factor, factor, factor});
  };
  EXPECT_EQ(product(3, {huge, one, huge | 0x8000, one}, one), 5);
  EXPECT_EQ(product(0, {0x007f}, huge), 0);
}

TEST(AmxModelDeathTest, FaultsWhereACpuWould) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  tile_model::load_config({});
  EXPECT_DEATH(tile_model::zero(0), "not configured");
  EXPECT_DEATH(tile_model::load_config({.palette = 1, .row_bytes = {4}, .rows = {17}}), "shape");
  tile_model::load_config({.palette = 1, .row_bytes = {4, 8, 4}, .rows = {1, 1, 1}});
  EXPECT_DEATH(tile_model::zero(3), "not valid");
  EXPECT_DEATH(tile_model::add_i8_products(0, 1, 2), "do not match");
}

}  // namespace
}  // namespace idaten::kernels
