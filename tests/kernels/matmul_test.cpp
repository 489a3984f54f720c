#include <gtest/gtest.h>

#include <tuple>

#include "base/half.h"
#include "kernels/matmul_problem.h"
#include "platform/cpu_control.h"
#include "quant/blocks.h"
#include "support/each_isa.h"
#include "support/random.h"

namespace idaten::quant {

void PrintTo(const FormatInfo& format, std::ostream* out) {
  *out << format.name;
}

}  // namespace idaten::quant

namespace idaten::kernels {
namespace {

using namespace idaten::testing;
using quant::Format;
using Bytes = std::vector<std::byte>;

float any_code(Random& random, float largest) {
  return static_cast<float>(random.below(static_cast<size_t>(2 * largest + 1))) - largest;
}

class MatmulTest : public ::testing::TestWithParam<std::tuple<Isa, quant::FormatInfo>> {
 protected:
  void SetUp() override { skip_unless_supported(std::get<Isa>(GetParam())); }

  // Past five tiles, and past one bundle, each with a remainder.
  size_t many_rows() const { return 5 * kernel.tile_rows + 3; }
  size_t many_columns() const { return 4 * kernel.panel_width + 3; }
  size_t depth_of(size_t least) const { return round_up(least, info.block_elements); }

  // Every block holds whole numbers up to the largest code, times a power of two of its own.
  // Quantising to int8 then loses nothing, and each format can be held to the precision of f32.
  Floats lossless_activations(size_t rows, size_t depth) {
    Floats x(rows * depth);
    float step = 0;
    for (size_t index = 0; index < x.size(); ++index) {
      const bool starts_block = index % depth % block_depth == 0;
      step = starts_block ? random.pick({0x1p-5F, -0x1p-6F, 0x1p-7F, -0x1p-8F}) : step;
      x[index] = step * (starts_block ? largest : any_code(random, largest));
    }
    return x;
  }

  MatmulProblem make_problem(size_t rows, size_t columns, size_t depth) {
    return {info.format, depth, lossless_activations(rows, depth),
            random_weights(random, info.format, columns, depth)};
  }

  Floats multiply(const MatmulProblem& problem) const {
    return KernelProduct(kernel, problem).all_rows();
  }

  const quant::FormatInfo info = std::get<quant::FormatInfo>(GetParam());
  const MatmulKernel& kernel = std::get<Isa>(GetParam()).matmul(info.format);
  const float largest = kernel.largest_activation == 0 ? 127 : kernel.largest_activation;
  Random random;
};

// Tiles, epilogues and edges are shared by many formats, so these stand for the rest: all with
// tiles of every height, and one whose rows go through decoded weights.
constexpr Format representatives[] = {Format::F32,  Format::F16,  Format::BF16, Format::Q8_0,
                                      Format::Q4_0, Format::Q4_1, Format::Q4_K, Format::Q6_K};

std::vector<MatmulTest::ParamType> distinct_kernels(bool of_every_format) {
  std::vector<MatmulTest::ParamType> kernels;
  for (const quant::FormatInfo& info : quant::formats) {
    for (const Isa& isa : all_isas(matmul_family(info.format))) {
      if (of_every_format || std::ranges::count(representatives, info.format) != 0) {
        kernels.emplace_back(isa, info);
      }
    }
  }
  return kernels;
}

INSTANTIATE_TEST_SUITE_P(, MatmulTest, ::testing::ValuesIn(distinct_kernels(false)));

using MatmulFormatTest = MatmulTest;
INSTANTIATE_TEST_SUITE_P(, MatmulFormatTest, ::testing::ValuesIn(distinct_kernels(true)));

TEST_P(MatmulFormatTest, UnpacksExactlyWhatTheCodecDecodes) {
#ifdef __arm__
  const platform::FlushDenormals flush;  // As NEON always does there.
#endif
  const size_t width = kernel.panel_width;
  // Rows end inside a vector and with one, and the longest is several stretches in any format.
  const std::pair<size_t, size_t> shapes[] = {{width, 1},    {width, 77}, {width, 1024},
                                              {width, 5377}, {1, 513},    {width - 1, 513}};
  for (const auto& [columns, least_depth] : shapes) {
    const size_t depth = depth_of(least_depth);
    const Guarded<std::byte> panel(kernel.panel_bytes(depth), 0);
    const Guarded<std::byte> stored(arbitrary_weights(random, info.format, columns * depth));
    kernel.pack_panel(stored.data(), columns, depth, panel.data());
    Floats expected(width * depth);
    quant::decode(info.format, stored.data(), std::span(expected).first(columns * depth));
    for (size_t lane = 0; lane < width; ++lane) {
      const Guarded<float> out(depth);
      kernel.unpack_column(panel.data(), depth, lane, out.data());
      ASSERT_EQ(out.to_vector(), part(expected, lane * depth, depth))
          << columns << " columns of depth " << depth << ", lane " << lane;
    }
  }
}

TEST_P(MatmulFormatTest, PackingAddsAtMostThreePercent) {
  for (const size_t depth : {256, 1024, 9728}) {
    EXPECT_LE(100 * kernel.panel_bytes(depth),
              103 * kernel.panel_width * quant::stored_bytes(info.format, depth));
  }
}

TEST_P(MatmulFormatTest, MatchesTheOracleWithTheSameBitsForOneRowAndForMany) {
  MatmulProblem problem = make_problem(kernel.tile_rows + 3, kernel.panel_width + 1, 512);
  const KernelProduct product(kernel, problem);
  const Floats out = product.all_rows();
  ASSERT_TRUE(within(out, exact_product(problem)));
  EXPECT_TRUE(same_bits(product.rows(0, 1), part(out, 0, problem.columns())));

  // Segments that start and end inside a stored block.
  problem.first_block = 3;
  problem.segment_ends = {4, 9, 14};
  EXPECT_TRUE(same_bits(product.rows(0, 1), part(product.all_rows(), 0, problem.columns())));
}

TEST_P(MatmulTest, CarriesSumsThroughADeepProductAndATallOne) {
  MatmulProblem deep = make_problem(4 * kernel.tile_rows + 3, 2, 72 * block_depth);
  ASSERT_TRUE(within(multiply(deep), exact_product(deep)));
  deep.first_block = 2;
  deep.segment_ends = {3, 5, 16, 25, 26, 27, 36, 37, 38, 71};
  const KernelProduct product(kernel, deep);
  const Floats out = product.all_rows();
  for (const size_t row : {size_t{0}, deep.rows() - 2, deep.rows() - 1}) {
    EXPECT_TRUE(same_bits(product.rows(row, 1), part(out, 2 * row, 2))) << "row " << row;
  }

  const MatmulProblem tall = make_problem(271, 1, depth_of(1));
  EXPECT_TRUE(within(multiply(tall), exact_product(tall)));
}

TEST_P(MatmulTest, ATallTaskGivesTheBitsOfShortOnes) {
  const MatmulProblem problem =
      make_problem(9 * kernel.tile_rows + 1, many_columns(), depth_of(75));
  const KernelProduct product(kernel, problem);
  EXPECT_TRUE(same_bits(product.rows(0, problem.rows(), 10 * kernel.tile_rows),
                        product.rows(0, problem.rows(), kernel.tile_rows)));
}

TEST_P(MatmulTest, MatchesTheOracleForEveryNumberOfRows) {
  const MatmulProblem problem = make_problem(many_rows(), many_columns(), depth_of(65));
  const std::vector<Estimate> expected = exact_product(problem);
  const KernelProduct product(kernel, problem);
  for (size_t rows = 1; rows <= problem.rows(); ++rows) {
    ASSERT_TRUE(within(product.rows(0, rows), part(expected, 0, rows * problem.columns())))
        << rows << " rows";
  }
}

TEST_P(MatmulTest, MatchesTheOracleForEveryNumberOfColumns) {
  const size_t most = 8 * kernel.panel_width + 1;
  const MatmulProblem widest = make_problem(kernel.tile_rows + 1, most, depth_of(5));
  const std::vector<Estimate> expected = exact_product(widest);
  for (size_t columns = 1; columns <= most; ++columns) {
    MatmulProblem problem = widest;
    problem.weights.resize(columns * problem.column_bytes());
    const KernelProduct product(kernel, problem);
    ASSERT_TRUE(within(product.rows(0, 1), part(expected, 0, columns))) << columns << " columns";
    const Floats out = product.all_rows();
    for (size_t row = 0; row < problem.rows(); ++row) {
      ASSERT_TRUE(within(part(out, row * columns, columns), part(expected, row * most, columns)))
          << columns << " columns, row " << row;
    }
  }
}

TEST_P(MatmulTest, MatchesTheOracleForEveryDepth) {
  const size_t most = info.block_elements == 1 ? 2 * block_depth + 1 : 5 * info.block_elements;
  for (size_t depth = info.block_elements; depth <= most; depth += info.block_elements) {
    const MatmulProblem problem = make_problem(kernel.tile_rows + 1, 3, depth);
    ASSERT_TRUE(within(multiply(problem), exact_product(problem))) << "depth " << depth;
  }
}

TEST_P(MatmulTest, AppliesEveryCombinationOfEpilogues) {
  const MatmulProblem plain = make_problem(2, 2 * (2 * kernel.panel_width + 1), depth_of(33));
  for (const UnaryKind activation : {UnaryKind::Identity, UnaryKind::Silu, UnaryKind::GeluTanh}) {
    for (unsigned options = 0; options < 8; ++options) {
      MatmulProblem problem = plain;
      problem.activation = activation;
      problem.gated = (options & 1) != 0;
      problem.bias = random.floats((options & 2) != 0 ? problem.weight_columns() : 0);
      problem.residual = random.floats((options & 4) != 0 ? 2 * problem.columns() : 0);
      ASSERT_TRUE(within(multiply(problem), exact_product(problem)))
          << "activation " << static_cast<int>(activation) << ", options " << options;
    }
  }
}

TEST_P(MatmulTest, ActivationsHoldFarFromZero) {
  const Floats points = {-1e9, -200, -88.5, -87, -20, -5, -1e-20, 0, 5, 20, 87, 88.5, 200, 1e9};
  MatmulProblem problem = make_problem(1, points.size(), depth_of(1));
  problem.x = Floats(problem.depth);
  problem.bias = points;
  for (const UnaryKind activation : {UnaryKind::Silu, UnaryKind::GeluTanh}) {
    problem.activation = activation;
    const Floats out = multiply(problem);
    for (size_t index = 0; index < points.size(); ++index) {
      const double expected = activate(activation, points[index]);
      EXPECT_NEAR(out[index], expected, 1e-6 * std::abs(expected) + 1e-9) << points[index];
    }
  }
}

TEST_P(MatmulTest, RoundsActivationsToTheNearestStep) {
  // With one activation beside the block's largest, no other error can hide its own.
  MatmulProblem problem = make_problem(64, 1, depth_of(block_depth));
  problem.x = Floats(problem.x.size());
  for (size_t row = 0; row < problem.rows(); ++row) {
    problem.x[row * problem.depth + row % block_depth] = largest;
    problem.x[row * problem.depth + (row + 1) % block_depth] = random.floats(1, largest - 1)[0];
  }
  MatmulProblem rounded = problem;
  for (float& value : rounded.x) {
    value = info.block_elements == 1 ? value : std::round(value);
  }
  EXPECT_TRUE(within(multiply(problem), exact_product(rounded)));
}

TEST_P(MatmulTest, StaysWithinHalfAStepOfEachActivationAtAnyScale) {
  MatmulProblem problem = make_problem(3, 5, depth_of(96));
  for (const float bound : {1e-20F, 1.0F, 1e20F}) {
    problem.x = random.floats(problem.x.size(), bound);
    const double half_step = info.block_elements == 1 ? 0 : bound / (2.0 * largest);
    EXPECT_TRUE(within(multiply(problem), exact_product(problem, half_step))) << bound;
  }
}

TEST_P(MatmulTest, ARowIsTheSameAloneAndAmongOthers) {
  MatmulProblem problem = make_problem(many_rows(), 2 * many_columns(), depth_of(160));
  problem.x = random.floats(problem.x.size());
  problem.gated = true;
  problem.activation = UnaryKind::Silu;
  problem.residual = random.floats(problem.rows() * problem.columns());
  problem.segment_ends = {1, 3, static_cast<uint32_t>(problem.depth / block_depth)};
  const KernelProduct product(kernel, problem);

  Floats alone;
  for (size_t row = 0; row < problem.rows(); ++row) {
    std::ranges::copy(product.rows(row, 1), std::back_inserter(alone));
  }
  for (size_t rows = 2; rows <= problem.rows(); ++rows) {
    const size_t first = problem.rows() - rows;
    ASSERT_TRUE(same_bits(product.rows(first, rows),
                          part(alone, first * problem.columns(), rows * problem.columns())))
        << rows << " rows";
  }
  for (size_t tiles = 1; tiles <= 5; ++tiles) {
    ASSERT_TRUE(same_bits(product.rows(0, problem.rows(), tiles * kernel.tile_rows), alone))
        << "tasks of " << tiles << " tiles";
  }
}

TEST_P(MatmulTest, ANonFiniteActivationSpoilsItsOwnRowOnly) {
  MatmulProblem problem = make_problem(3, 5, depth_of(64));
  const Floats clean = multiply(problem);
  for (const float poison : {NAN, INFINITY}) {
    problem.x[problem.depth + 40] = poison;
    const Floats out = multiply(problem);
    EXPECT_TRUE(same_bits(part(out, 0, 5), part(clean, 0, 5)));
    EXPECT_TRUE(std::ranges::none_of(part(out, 5, 5), [](float y) { return std::isfinite(y); }));
    EXPECT_TRUE(same_bits(part(out, 10, 5), part(clean, 10, 5)));
  }
}

// Neighbours add up level by level; one without a partner moves up as it is.
float sum_as_tree(Floats level) {
  while (level.size() > 1) {
    Floats next;
    for (size_t index = 0; index < level.size(); index += 2) {
      next.push_back(index + 1 < level.size() ? level[index] + level[index + 1] : level[index]);
    }
    level = next;
  }
  return level[0];
}

float sum_as_trees_of_eight(const Floats& terms) {
  float total = 0;
  for (size_t first = 0; first < terms.size(); first += 8) {
    total += sum_as_tree(part(terms, first, std::min<size_t>(8, terms.size() - first)));
  }
  return total;
}

TEST_P(MatmulTest, SumsSegmentsAsTreesOfEightThenInOrder) {
  constexpr size_t blocks = 48;
  constexpr size_t columns = 9;
  MatmulProblem whole = make_problem(1, columns, blocks * block_depth);
  for (size_t segments = 1; segments <= 40; ++segments) {
    whole.x = random.floats(whole.depth);
    whole.segment_ends.clear();
    // Row i of this problem is zero outside segment i, and adding zeros rounds nothing.
    MatmulProblem apart = whole;
    apart.x = Floats(segments * whole.depth);
    for (size_t segment = 0; segment < segments; ++segment) {
      const size_t begin = segment * blocks / segments;
      const size_t end = (segment + 1) * blocks / segments;
      std::copy_n(&whole.x[begin * block_depth], (end - begin) * block_depth,
                  &apart.x[segment * whole.depth + begin * block_depth]);
      whole.segment_ends.push_back(end);
    }
    const Floats parts = multiply(apart);
    const Floats out = multiply(whole);
    for (size_t column = 0; column < columns; ++column) {
      Floats terms(segments);
      for (size_t segment = 0; segment < segments; ++segment) {
        terms[segment] = parts[segment * columns + column];
      }
      ASSERT_EQ(out[column], sum_as_trees_of_eight(terms)) << segments << " segments";
    }
  }
}

// A block whose codes have the bits that `pattern` gives for each byte, and whose scales are one.
template <typename Block, typename Pattern>
Bytes unscaled_block(const Pattern& pattern) {
  Block block;
  std::generate_n(reinterpret_cast<uint8_t*>(&block), sizeof(block), pattern);
  block.scale = float_to_f16(1);
  if constexpr (requires { block.minimum; }) {
    block.minimum = 0;
  }
  if constexpr (requires { block.group_scales; }) {
    std::ranges::fill(block.group_scales, 1);
  }
  const auto bytes = std::as_bytes(std::span(&block, 1));
  return {bytes.begin(), bytes.end()};
}

template <typename Block>
Bytes uniform_block(uint8_t pattern) {
  return unscaled_block<Block>([=] { return pattern; });
}

struct Extreme {
  Format format;
  Bytes block;
  float weight;
};

using IntegerSumTest = IsaTest;
INSTANTIATE_TEST_SUITE_P(, IntegerSumTest, each_isa("integer_matmul"));

// Every tier must give these same whole numbers, all of which are below 2^24.
TEST_P(IntegerSumTest, EqualsPlainIntegerArithmetic) {
  constexpr size_t depth = 256;
  Random random;
  const auto check = [&]<typename Block>(Format format, Block /*type*/) {
    const MatmulKernel& kernel = isa().matmul(format);
    const auto largest = static_cast<float>(kernel.largest_activation);
    MatmulProblem problem = {format, depth, Floats((5 * kernel.tile_rows + 1) * depth)};
    while (problem.weight_columns() < 5) {
      const Bytes block = unscaled_block<Block>([&] { return random.below(256); });
      problem.weights.insert(problem.weights.end(), block.begin(), block.end());
    }
    for (size_t index = 0; index < problem.x.size(); ++index) {
      problem.x[index] = index % block_depth == 0 ? largest : any_code(random, largest);
    }
    Floats expected;
    for (const Estimate& sum : exact_product(problem)) {
      expected.push_back(static_cast<float>(sum.value));
    }
    EXPECT_EQ(KernelProduct(kernel, problem).all_rows(), expected) << quant::info(format).name;
  };
  check(Format::Q8_0, quant::Q8_0Block{});
  check(Format::Q4_0, quant::Q4_0Block{});
  check(Format::Q4_1, quant::Q4_1Block{});
  check(Format::Q5_0, quant::Q5_0Block{});
  check(Format::Q5_1, quant::Q5_1Block{});
  check(Format::IQ4_NL, quant::IQ4_NLBlock{});
  check(Format::TQ2_0, quant::TQ2_0Block{});
  check(Format::Q6_K, quant::Q6_KBlock{});
}

TEST_P(IntegerSumTest, NeverSaturatesAtTheExtremeCodes) {
  const Extreme extremes[] = {{Format::Q8_0, uniform_block<quant::Q8_0Block>(0x80), -128},
                              {Format::Q8_0, uniform_block<quant::Q8_0Block>(0x7f), 127},
                              {Format::Q4_0, uniform_block<quant::Q4_0Block>(0x00), -8},
                              {Format::Q4_0, uniform_block<quant::Q4_0Block>(0xff), 7},
                              {Format::Q4_1, uniform_block<quant::Q4_1Block>(0xff), 15},
                              {Format::Q5_0, uniform_block<quant::Q5_0Block>(0x00), -16},
                              {Format::Q5_0, uniform_block<quant::Q5_0Block>(0xff), 15},
                              {Format::Q5_1, uniform_block<quant::Q5_1Block>(0xff), 31},
                              {Format::IQ4_NL, uniform_block<quant::IQ4_NLBlock>(0x00), -127},
                              {Format::IQ4_NL, uniform_block<quant::IQ4_NLBlock>(0xff), 113},
                              {Format::Q6_K, uniform_block<quant::Q6_KBlock>(0x00), -32},
                              {Format::Q6_K, uniform_block<quant::Q6_KBlock>(0xff), 31}};
  constexpr size_t depth = 512;
  for (const auto& [format, block, weight] : extremes) {
    const MatmulKernel& kernel = isa().matmul(format);
    MatmulProblem problem = {format, depth};
    while (problem.weight_columns() == 0) {
      problem.weights.insert(problem.weights.end(), block.begin(), block.end());
    }
    for (const size_t rows : {size_t{1}, kernel.tile_rows, 5 * kernel.tile_rows + 1}) {
      for (const float sign : {1.0F, -1.0F}) {
        const float activation = sign * static_cast<float>(kernel.largest_activation);
        problem.x.assign(rows * depth, activation);
        const Floats expected(rows, weight * activation * depth);
        if (kernel.crossing != nullptr) {
          EXPECT_EQ(KernelProduct(*kernel.crossing, problem).all_rows(), expected);
        }
        EXPECT_EQ(KernelProduct(kernel, problem).all_rows(), expected)
            << quant::info(format).name << ": " << weight << " x " << activation;
      }
    }
  }
}

std::vector<Isa> crossing_isas() {
  std::vector<Isa> isas = all_isas("integer_matmul");
  std::erase_if(isas, [](const Isa& isa) { return isa.matmul(Format::Q4_0).crossing == nullptr; });
  return isas;
}

using CrossedDotsTest = IsaTest;
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(CrossedDotsTest);
INSTANTIATE_TEST_SUITE_P(, CrossedDotsTest, ::testing::ValuesIn(crossing_isas()));

TEST_P(CrossedDotsTest, GiveTheBitsOfThePlainOnes) {
  Random random;
  for (const quant::FormatInfo& info : quant::formats) {
    const MatmulKernel& kernel = isa().matmul(info.format);
    if (kernel.crossing == nullptr) {
      continue;
    }
    constexpr size_t depth = 768;
    MatmulProblem problem = {info.format, depth, random.floats(27 * depth),
                             random_weights(random, info.format, 67, depth)};
    problem.first_block = 1;
    problem.segment_ends = {2, 7, 23};
    const Floats expected = KernelProduct(kernel, problem).all_rows();
    const KernelProduct crossed(*kernel.crossing, problem);
    for (size_t rows = 1; rows <= problem.rows(); ++rows) {
      ASSERT_TRUE(same_bits(crossed.rows(0, rows), part(expected, 0, rows * problem.columns())))
          << info.name << ", " << rows << " rows";
    }
  }
}

}  // namespace
}  // namespace idaten::kernels
