#include <fmt/core.h>
#include <gtest/gtest.h>

#include <deque>
#include <optional>

#include "base/half.h"
#include "kernels/attention/kernels.h"
#include "support/each_isa.h"
#include "support/floats.h"
#include "support/guarded.h"
#include "support/random.h"

namespace idaten::kernels {
namespace {

using namespace idaten::testing;
using quant::Format;

constexpr Format formats[] = {Format::F16, Format::Q8_0};

// The step between Q8_0's values in the block of an element.
float step_at(const Floats& values, size_t index) {
  float largest = 0;
  for (size_t other = index / 32 * 32; other < values.size() && other / 32 == index / 32; ++other) {
    largest = std::max(largest, std::abs(values[other]));
  }
  return f16_to_float(float_to_f16(largest / 127));
}

Floats on_q8_0_steps(const Floats& values) {
  Floats rounded;
  for (size_t index = 0; index < values.size(); ++index) {
    rounded.push_back(std::round(values[index] / step_at(values, index)) * step_at(values, index));
  }
  return rounded;
}

// Some emulators round ties to f16 wrongly, so only the test of ties should meet one.
Floats off_f16_ties(Floats values) {
  for (float& value : values) {
    const uint16_t below = float_to_f16(std::nextafter(value, -INFINITY));
    if (below != float_to_f16(std::nextafter(value, INFINITY))) {
      value = f16_to_float(below);
    }
  }
  return values;
}

struct Queries {
  std::vector<int32_t> positions;
  size_t heads;
  size_t window;
  Floats values;  // [positions][heads][head_size]
  float scale;
  Floats sinks;  // For each head, or empty.
};

// One KV head of one sequence. Its pages are in no order, it is the second head in each, and every
// byte that was not stored reads as NaN.
class PagedHead {
 public:
  PagedHead(const AttentionKernel& kernel, const CachedHead& head, size_t capacity)
      : kernel_(kernel),
        head_(head),
        head_size_(head.size),
        head_bytes_(kernel.head_bytes(head)),
        page_ids_(Random().permutation(divide_up(capacity, page_positions))) {
    while (pages_.size() * page_positions < capacity) {
      pages_.push_back(storage_.emplace_back(2 * head_bytes_).data());
    }
  }

  void append(const Floats& key, const Floats& value) {
    const size_t position = keys_.size() / head_size_;
    kernel_.store(head_, Guarded<float>(key).data(), Guarded<float>(value).data(),
                  position % page_positions,
                  pages_[page_ids_.data()[position / page_positions]] + head_bytes_);
    const auto held = [&](float number) {
      return head_.format == Format::F16 ? f16_to_float(float_to_f16(number)) : number;
    };
    std::ranges::transform(key, std::back_inserter(keys_), held);
    std::ranges::transform(value, std::back_inserter(values_), held);
  }

  // The pages keep their bytes.
  void truncate(size_t positions) {
    keys_.resize(positions * head_size_);
    values_.resize(positions * head_size_);
  }

  // Reading them then faults.
  void release_pages_before(size_t position) {
    for (size_t page = 0; page < position / page_positions; ++page) {
      pages_[page_ids_.data()[page]] = nullptr;
    }
  }

  Floats attend(const Queries& queries) const {
    const size_t tokens = queries.positions.size();
    const Guarded<float> in(queries.values);
    const Guarded<int32_t> positions(queries.positions);
    const Guarded<float> out(queries.values.size());
    const Guarded<std::byte> scratch(
        round_up(kernel_.scratch_bytes(head_, tokens * queries.heads), 64));
    const Guarded<float> sinks(queries.sinks);
    kernel_.attend({.queries = in.data(),
                    .query_stride = queries.heads * head_size_,
                    .out = out.data(),
                    .out_stride = queries.heads * head_size_,
                    .tokens = tokens,
                    .heads = queries.heads,
                    .head = head_,
                    .scale = queries.scale,
                    .window = queries.window,
                    .sinks = queries.sinks.empty() ? nullptr : sinks.data(),
                    .positions = positions.data(),
                    .page_ids = page_ids_.data(),
                    .pages = pages_.data(),
                    .head_offset = head_bytes_},
                   scratch.data());
    return out.to_vector();
  }

  // For keys and values within +-1, and for Q8_0 on its steps.
  std::vector<Estimate> exact(const Queries& queries) const {
    std::vector<Estimate> results;
    for (size_t row = 0; row < queries.positions.size() * queries.heads; ++row) {
      const float* query = &queries.values[row * head_size_];
      const size_t end = queries.positions[row / queries.heads] + 1;
      const size_t begin = queries.window == 0 || queries.window > end ? 0 : end - queries.window;
      std::vector<double> sums(head_size_);
      double total =
          queries.sinks.empty() ? 0 : std::exp(double{queries.sinks[row % queries.heads]});
      for (size_t position = begin; position < end; ++position) {
        const float* key = &keys_[position * head_size_];
        const double weight =
            std::exp(queries.scale * std::inner_product(key, key + head_size_, query, 0.0));
        total += weight;
        for (size_t index = 0; index < head_size_; ++index) {
          sums[index] += weight * values_[position * head_size_ + index];
        }
      }
      // A score's absolute error is its weight's relative one.
      double score_bound = 0;
      for (size_t index = 0; index < head_size_; ++index) {
        score_bound += std::abs(query[index]) * queries.scale;
      }
      for (const double sum : sums) {
        results.push_back({sum / total, (16 + 4 * score_bound) * rounding});
      }
    }
    return results;
  }

 private:
  const AttentionKernel& kernel_;
  CachedHead head_;
  size_t head_size_;
  size_t head_bytes_;
  Guarded<int32_t> page_ids_;
  std::deque<Guarded<std::byte>> storage_;
  std::vector<std::byte*> pages_;
  Floats keys_;
  Floats values_;
};

class AttentionTest : public IsaTest {
 protected:
  void start(size_t size, size_t capacity, Format format = Format::F16) {
    head_size = size;
    is_quantised = format == Format::Q8_0;
    head.emplace(kernel, CachedHead{size, format}, capacity);
  }

  void append(size_t count) {
    for (size_t index = 0; index < count; ++index) {
      const Floats key = random_head();
      head->append(key, random_head());
    }
  }

  Floats random_head() {
    const Floats values = random.floats(head_size);
    return is_quantised ? on_q8_0_steps(values) : off_f16_ties(values);
  }

  static Queries token_of(const Queries& batch, size_t token) {
    const size_t width = batch.values.size() / batch.positions.size();
    return {{batch.positions[token]},
            batch.heads,
            batch.window,
            part(batch.values, token * width, width),
            batch.scale,
            batch.sinks};
  }

  Queries ask(const std::vector<int32_t>& positions, size_t heads, size_t window = 0) {
    return {positions, heads, window, random.floats(positions.size() * heads * head_size, 4),
            1 / std::sqrt(static_cast<float>(head_size))};
  }

  ::testing::AssertionResult is_right(const Queries& queries) const {
    return within(head->attend(queries), head->exact(queries));
  }

  // A token that sees one position returns its value as the cache holds it.
  Floats stored(const Floats& values, Format format = Format::F16) {
    start(values.size(), 1, format);
    head->append(values, values);
    return head->attend({{0}, 1, 0, Floats(values.size()), 1});
  }

  const AttentionKernel& kernel = isa().attention();
  Random random;
  size_t head_size = 0;
  bool is_quantised = false;
  std::optional<PagedHead> head;
};

INSTANTIATE_TEST_SUITE_P(, AttentionTest, each_isa("attention"));

TEST_P(AttentionTest, MatchesTheOracleForOddAndUsualHeadSizes) {
  for (const Format format : formats) {
    for (const size_t size : {1, 2, 3, 7, 8, 15, 16, 17, 33, 48, 64, 80, 97, 128, 256, 512}) {
      SCOPED_TRACE(fmt::format("{}, head size {}", quant::info(format).name, size));
      start(size, 70, format);
      append(70);
      EXPECT_TRUE(is_right(ask({69}, 1)));
      EXPECT_TRUE(is_right(ask({0, 68, 69}, 3)));
    }
  }
}

// One tile reads the pages side by side, a few read them in turn, and many widen them first.
TEST_P(AttentionTest, EveryWayThroughAWholeChunkIsRightAndGivesTheSameBits) {
  for (const Format format : formats) {
    for (const size_t size : {37, 128}) {
      SCOPED_TRACE(fmt::format("{}, head size {}", quant::info(format).name, size));
      start(size, 260, format);
      append(260);
      const Queries all = ask({259}, 8 * kernel.tile_rows + 1);
      const Floats together = head->attend(all);
      ASSERT_TRUE(within(together, head->exact(all)));
      for (size_t heads = 1; heads <= kernel.tile_rows + 1; ++heads) {
        const Queries some = {all.positions, heads, 0, part(all.values, 0, heads * size),
                              all.scale};
        ASSERT_TRUE(same_bits(head->attend(some), part(together, 0, heads * size))) << heads;
      }
    }
  }
}

TEST_P(AttentionTest, MatchesTheOracleForEveryGroupAndNumberOfTokens) {
  start(5, 2 * kernel.tile_rows + 1);
  std::vector<int32_t> positions;
  while (positions.size() <= 2 * kernel.tile_rows) {
    append(1);
    positions.push_back(static_cast<int32_t>(positions.size()));
    for (size_t heads = 1; heads <= 7; ++heads) {
      ASSERT_TRUE(is_right(ask(positions, heads))) << positions.size() << " x " << heads;
    }
  }
}

TEST_P(AttentionTest, IgnoresStaleBytesAfterTheLastPositionAtEveryLength) {
  constexpr int32_t length = 4 * page_positions + 20;
  for (const Format format : formats) {
    start(3, length, format);
    for (int32_t position = 0; position < length; ++position) {
      append(1);
      ASSERT_TRUE(is_right(ask({position}, 1))) << "position " << position;
    }
  }
}

TEST_P(AttentionTest, ANanReachesExactlyTheTokensThatSeeIt) {
  for (const Format format : formats) {
    for (const bool in_key : {false, true}) {
      start(35, 8, format);
      append(3);
      Floats bad = random_head();
      bad[33] = NAN;
      head->append(in_key ? bad : random_head(), in_key ? random_head() : bad);
      append(4);
      const Queries batch = ask({1, 2, 3, 4, 5, 7}, 1, 2);
      const Floats out = head->attend(batch);
      for (const size_t token : {0, 1, 4, 5}) {
        EXPECT_TRUE(within(part(out, token * 35, 35), head->exact(token_of(batch, token))))
            << token;
      }
      EXPECT_TRUE(std::isnan(out[2 * 35 + 33]) && std::isnan(out[3 * 35 + 33]));
    }
  }
}

TEST_P(AttentionTest, PositionsThatWereRolledBackLeaveNoTrace) {
  for (const Format format : formats) {
    start(5, page_positions, format);
    append(3);
    for (size_t position = 3; position < page_positions; ++position) {
      head->append(Floats(5, position % 2 == 0 ? NAN : INFINITY), Floats(5, NAN));
    }
    head->truncate(3);
    append(2);
    EXPECT_TRUE(is_right(ask({2, 3, 4}, 2)));
    EXPECT_TRUE(is_right(ask({2, 3, 4}, 3 * kernel.tile_rows)));
  }
}

TEST_P(AttentionTest, AWindowHidesEarlierPositions) {
  start(6, 530);
  append(530);
  for (const size_t window : {1, 2, 17, 64, 65, 256, 257, 1000}) {
    EXPECT_TRUE(is_right(ask({0, 16, 254, 255, 256, 257, 272, 511, 512, 529}, 1, window)))
        << "window " << window;
  }
}

TEST_P(AttentionTest, PagesBehindTheWindowAreNotReadAndChangeNoBit) {
  for (const Format format : formats) {
    for (const size_t window : {1, 64, 130, 300}) {
      start(6, 600, format);
      append(600);
      for (int32_t first = 310; first < 590; first += 31) {
        for (const size_t heads : {size_t{1}, 3 * kernel.tile_rows}) {
          const Queries batch = ask({first, first + 1, first + 9}, heads, window);
          const Floats whole = head->attend(batch);
          head->release_pages_before(first + 1 - window);
          ASSERT_TRUE(within(head->attend(batch), head->exact(batch))) << window << " " << first;
          ASSERT_TRUE(same_bits(head->attend(token_of(batch, 0)), part(whole, 0, heads * 6)));
        }
      }
    }
  }
}

TEST_P(AttentionTest, ASinkTakesItsShareOfEachHeadsSoftmax) {
  start(6, 300);
  append(300);
  for (const size_t window : {0, 20}) {
    Queries queries = ask({0, 5, 299}, 5, window);
    queries.sinks = {-200, -1, 0.5F, 6, 200};
    EXPECT_TRUE(is_right(queries)) << window;
  }
}

TEST_P(AttentionTest, CopesWithScoresBeyondTheRangeOfExp) {
  start(4, 530);
  append(530);
  Queries queries = ask({255, 256, 529}, 2);
  queries.scale = 40;
  EXPECT_TRUE(is_right(queries));
}

TEST_P(AttentionTest, ATokenIsTheSameAloneAndInABatch) {
  start(19, 530);
  append(530);
  const std::vector<int32_t> positions = {252, 253, 254, 255, 256, 257, 258, 529, 3, 64, 511, 0};
  for (const size_t window : {0, 5, 300}) {
    for (size_t heads = 1; heads <= 7; ++heads) {
      const Queries batch = ask(positions, heads, window);
      const Floats together = head->attend(batch);
      const size_t width = heads * head_size;
      for (size_t token = 0; token < positions.size(); ++token) {
        ASSERT_TRUE(
            same_bits(head->attend(token_of(batch, token)), part(together, token * width, width)))
            << fmt::format("window {}, {} heads, position {}", window, heads, positions[token]);
      }
    }
  }
}

TEST_P(AttentionTest, StoresTheNearestF16WithTiesToEven) {
  constexpr uint16_t largest = 0x7bff;
  Floats values;
  Floats expected;
  for (uint16_t bits = 0; bits < largest; ++bits) {
    const float sign = random.pick({1.0F, -1.0F});
    const float inner = sign * f16_to_float(bits);
    const float outer = sign * f16_to_float(bits + 1);
    const float tie = (inner + outer) / 2;
    values.insert(values.end(), {std::nextafter(tie, inner), tie, std::nextafter(tie, outer)});
    expected.insert(expected.end(), {inner, bits % 2 == 0 ? inner : outer, outer});
    if (values.size() > 500 || bits + 1 == largest) {
      ASSERT_EQ(stored(values), expected) << "up to the bits " << bits;
      values.clear();
      expected.clear();
    }
  }
}

TEST_P(AttentionTest, StoresTheLargestF16InPlaceOfInfinity) {
  EXPECT_EQ(stored({65504, 65520, -1e30F, INFINITY, -INFINITY}),
            (Floats{65504, 65504, -65504, 65504, -65504}));
}

TEST_P(AttentionTest, StoresTheNearestStepOfEachQuantisedBlock) {
  for (const float magnitude : {0.02F, 1.0F, 60000.0F}) {
    Floats values = random.floats(75, magnitude);
    values[40] = 1.05F * magnitude;
    const Floats held = stored(values, Format::Q8_0);
    for (size_t index = 0; index < values.size(); ++index) {
      const float step = step_at(values, index);
      EXPECT_EQ(held[index], std::round(held[index] / step) * step);
      EXPECT_NEAR(held[index], values[index], 0.5001 * step);
    }
  }
}

TEST_P(AttentionTest, QuantisesZeroTinyAndInfiniteBlocks) {
  EXPECT_EQ(stored({0, 0}, Format::Q8_0), (Floats{0, 0}));
  EXPECT_EQ(stored({1e-9F, -1e-30F}, Format::Q8_0), (Floats{0, 0}));
  // The scale rounds down to the least f16.
  EXPECT_EQ(stored({-180 * 0x1p-24F}, Format::Q8_0), (Floats{-127 * 0x1p-24F}));
  EXPECT_EQ(stored({INFINITY, -1e30F, 1}, Format::Q8_0), (Floats{127 * 516, -127 * 516, 0}));
}

}  // namespace
}  // namespace idaten::kernels
