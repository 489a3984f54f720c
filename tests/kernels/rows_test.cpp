#include <gtest/gtest.h>

#include "support/each_isa.h"
#include "support/floats.h"
#include "support/guarded.h"
#include "support/random.h"

namespace idaten::kernels {
namespace {

using namespace idaten::testing;

// Past four of the widest vectors.
constexpr size_t widest = 67;
constexpr size_t runs = 3;

class RowsTest : public IsaTest {
 protected:
  const RowKernels& kernels = isa().rows();
  Random random;
};

INSTANTIATE_TEST_SUITE_P(, RowsTest, each_isa("rows"));

std::vector<Estimate> exact_norm(const Norm& norm, const Floats& x) {
  std::vector<Estimate> results;
  for (size_t first = 0; first < x.size(); first += norm.width) {
    const Floats run = part(x, first, norm.width);
    const double mean =
        norm.centred ? std::accumulate(run.begin(), run.end(), 0.0) / norm.width : 0;
    double variance = 0;
    for (const double value : run) {
      variance += (value - mean) * (value - mean) / norm.width;
    }
    const double deviation = std::sqrt(variance + norm.epsilon);
    for (size_t index = 0; index < norm.width; ++index) {
      const double bias = norm.bias != nullptr ? norm.bias[index] : 0;
      results.push_back({(run[index] - mean) / deviation * norm.scale[index] + bias,
                         8 * rounding * (1 + (std::abs(run[index]) + std::abs(mean)) / deviation)});
    }
  }
  return results;
}

TEST_P(RowsTest, NormalizesRunsOfEveryWidth) {
  for (size_t width = 1; width <= widest; ++width) {
    for (unsigned options = 0; options < 4; ++options) {
      // Far from zero, a variance from the mean of squares would lose its digits.
      Floats x = random.floats(runs * width);
      std::for_each_n(x.begin(), width, [](float& value) { value += 1000; });
      const Guarded<float> scale(random.floats(width));
      const Guarded<float> bias(random.floats((options & 1) != 0 ? width : 0));
      const Norm norm = {width, (options & 2) != 0, 0.01F, scale.data(), bias.data_or_null()};
      const Guarded<float> out(x.size());
      kernels.normalize(norm, Guarded<float>(x).data(), runs, out.data());
      ASSERT_TRUE(within(out.to_vector(), exact_norm(norm, x)))
          << "width " << width << ", options " << options;
    }
  }
}

TEST_P(RowsTest, RotatesPairsInBothLayoutsAtEveryWidth) {
  for (size_t width = 2; width <= 2 * widest; width += 2) {
    for (const bool interleaved : {false, true}) {
      const Floats x = random.floats(runs * width);
      const Guarded<float> cosines(random.floats(width));
      const Guarded<float> sines(random.floats(width));
      const Guarded<float> out(x.size());
      kernels.rotate({width, interleaved, cosines.data(), sines.data()}, Guarded<float>(x).data(),
                     runs, out.data());
      std::vector<Estimate> expected;
      for (size_t index = 0; index < x.size(); ++index) {
        const size_t own = index % width;
        const size_t partner = interleaved ? own ^ 1 : (own + width / 2) % width;
        expected.push_back({double{x[index]} * cosines.data()[own] +
                                double{x[index - own + partner]} * sines.data()[own],
                            4 * rounding});
      }
      ASSERT_TRUE(within(out.to_vector(), expected)) << "width " << width << ", " << interleaved;
    }
  }
}

TEST_P(RowsTest, FindsANegativeMaximumAnywhereAmongNaN) {
  for (size_t count = 1; count <= widest; ++count) {
    const Guarded<float> x(count);
    EXPECT_EQ(kernels.maximum(x.data(), count), -INFINITY);
    for (size_t at = 0; at < count; ++at) {
      std::generate_n(x.data(), count, [&] { return random.pick({-3.0F, -INFINITY, NAN}); });
      x.data()[at] = -2;
      ASSERT_EQ(kernels.maximum(x.data(), count), -2) << at << " of " << count;
    }
  }
}

TEST_P(RowsTest, TheExponentialIsWithinSixRoundings) {
  double worst = 0;
  for (const float draw : random.floats(20000, 87)) {
    const float x = -std::abs(draw);
    const double error = kernels.sum_exponentials(&x, 1, 0, 1) / std::exp(double{x}) - 1;
    ASSERT_FALSE(std::isnan(error)) << x;
    worst = std::max(worst, std::abs(error));
  }
  EXPECT_LE(worst, 6 * rounding);
}

TEST_P(RowsTest, TheExponentialIsExactAtItsEndsAndKeepsNaN) {
  const auto exponential = [&](float x) { return kernels.sum_exponentials(&x, 1, 0, 1); };
  EXPECT_EQ(exponential(0), 1);
  for (const float x : {-88.0F, -200.0F, -1e10F, -3e38F, -INFINITY}) {
    EXPECT_EQ(exponential(x), 0) << x;
  }
  EXPECT_TRUE(std::isnan(exponential(NAN)));
}

TEST_P(RowsTest, SumsExponentialsOfAnyCountWithoutLosingSmallTerms) {
  std::vector<size_t> counts(widest + 1);
  std::iota(counts.begin(), counts.end(), 0);
  counts.insert(counts.end(), {511, 512, 513, 50021});
  for (const size_t count : counts) {
    const Floats x = random.floats(count, 4);
    double expected = 0;
    for (const double value : x) {
      expected += std::exp((value - 4) * 0.5);
    }
    ASSERT_NEAR(kernels.sum_exponentials(Guarded<float>(x).data(), count, 4, 0.5F), expected,
                10 * rounding * expected)
        << count << " values";
  }
}

TEST_P(RowsTest, TheBandwidthProbeReadsEveryWord) {
  const std::vector<int32_t> words = random.indices(size_t{12} * 1024, INT32_MAX);
  const Guarded<int32_t> data(words);
  for (const size_t streams : {1, 2, 3, 4}) {
    EXPECT_EQ(kernels.read_streams(reinterpret_cast<const std::byte*>(data.data()),
                                   words.size() * sizeof(int32_t), streams),
              std::accumulate(words.begin(), words.end(), 0U, std::bit_xor<uint32_t>()));
  }
}

}  // namespace
}  // namespace idaten::kernels
