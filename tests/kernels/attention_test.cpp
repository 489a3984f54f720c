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

struct Queries {
  std::vector<int32_t> positions;
  size_t heads;
  size_t window;
  Floats values;  // [positions][heads][head_size]
  float scale;
};

// One KV head of one sequence. Its pages are in no order, it is the second head in each, and every
// byte that was not stored reads as NaN.
class PagedHead {
 public:
  PagedHead(const AttentionKernel& kernel, size_t head_size, size_t capacity)
      : kernel_(kernel),
        head_size_(head_size),
        head_bytes_(kernel.head_bytes(head_size)),
        page_ids_(Random().permutation(divide_up(capacity, page_positions))) {
    while (pages_.size() * page_positions < capacity) {
      pages_.push_back(storage_.emplace_back(2 * head_bytes_).data());
    }
  }

  void append(const Floats& key, const Floats& value) {
    const size_t position = keys_.size() / head_size_;
    kernel_.store(Guarded<float>(key).data(), Guarded<float>(value).data(), head_size_,
                  position % page_positions,
                  pages_[page_ids_.data()[position / page_positions]] + head_bytes_);
    for (size_t index = 0; index < head_size_; ++index) {
      keys_.push_back(f16_to_float(float_to_f16(key[index])));
      values_.push_back(f16_to_float(float_to_f16(value[index])));
    }
  }

  Floats attend(const Queries& queries) const {
    const size_t tokens = queries.positions.size();
    const Guarded<float> in(queries.values);
    const Guarded<int32_t> positions(queries.positions);
    const Guarded<float> out(queries.values.size());
    const Guarded<std::byte> scratch(
        round_up(kernel_.scratch_bytes(tokens * queries.heads, head_size_), 64));
    kernel_.attend({.queries = in.data(),
                    .query_stride = queries.heads * head_size_,
                    .out = out.data(),
                    .out_stride = queries.heads * head_size_,
                    .tokens = tokens,
                    .heads = queries.heads,
                    .head_size = head_size_,
                    .scale = queries.scale,
                    .window = queries.window,
                    .positions = positions.data(),
                    .page_ids = page_ids_.data(),
                    .pages = pages_.data(),
                    .head_offset = head_bytes_},
                   scratch.data());
    return out.to_vector();
  }

  // For keys and values within +-1.
  std::vector<Estimate> exact(const Queries& queries) const {
    std::vector<Estimate> results;
    for (size_t row = 0; row < queries.positions.size() * queries.heads; ++row) {
      const float* query = &queries.values[row * head_size_];
      const size_t end = queries.positions[row / queries.heads] + 1;
      const size_t begin = queries.window == 0 || queries.window > end ? 0 : end - queries.window;
      std::vector<double> sums(head_size_);
      double total = 0;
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
  void start(size_t size, size_t capacity) {
    head_size = size;
    head.emplace(kernel, size, capacity);
  }

  void append(size_t count) {
    for (size_t index = 0; index < count; ++index) {
      const Floats key = random.floats(head_size);
      head->append(key, random.floats(head_size));
    }
  }

  Queries ask(const std::vector<int32_t>& positions, size_t heads, size_t window = 0) {
    return {positions, heads, window, random.floats(positions.size() * heads * head_size, 4),
            1 / std::sqrt(static_cast<float>(head_size))};
  }

  ::testing::AssertionResult is_right(const Queries& queries) const {
    return within(head->attend(queries), head->exact(queries));
  }

  // A token that sees one position returns its value as the cache holds it.
  Floats stored(const Floats& values) {
    start(values.size(), 1);
    head->append(values, values);
    return head->attend({{0}, 1, 0, Floats(values.size()), 1});
  }

  const AttentionKernel& kernel = isa().attention();
  Random random;
  size_t head_size = 0;
  std::optional<PagedHead> head;
};

INSTANTIATE_TEST_SUITE_P(, AttentionTest, each_isa("attention"));

TEST_P(AttentionTest, MatchesTheOracleForOddAndUsualHeadSizes) {
  for (const size_t size : {1, 2, 3, 7, 8, 15, 16, 17, 33, 48, 64, 80, 97, 128}) {
    start(size, 70);
    append(70);
    EXPECT_TRUE(is_right(ask({69}, 1))) << "head size " << size;
    EXPECT_TRUE(is_right(ask({0, 68, 69}, 3))) << "head size " << size;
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
  start(3, length);
  for (int32_t position = 0; position < length; ++position) {
    append(1);
    ASSERT_TRUE(is_right(ask({position}, 1))) << "position " << position;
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
        const Queries alone = {{positions[token]},
                               heads,
                               window,
                               part(batch.values, token * width, width),
                               batch.scale};
        ASSERT_TRUE(same_bits(head->attend(alone), part(together, token * width, width)))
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

}  // namespace
}  // namespace idaten::kernels
