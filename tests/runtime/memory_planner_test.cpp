#include "runtime/memory_planner.h"

#include <gtest/gtest.h>

#include "base/arithmetic.h"
#include "support/errors.h"
#include "support/random.h"

namespace idaten::runtime {
namespace {

using Lifetimes = std::vector<Lifetime>;

TEST(MemoryPlanner, NeverOverlapsLiveBuffersAndStaysNearTheBusiestStep) {
  testing::Random random;
  for (int trial = 0; trial < 200; ++trial) {
    Lifetimes buffers(random.between(1, 40));
    std::vector<size_t> live_bytes(30);
    for (Lifetime& buffer : buffers) {
      buffer.bytes = random.between(1, random.pick<size_t>({64, 1000, 100000}));
      buffer.first_step = random.below(20);
      buffer.last_step = buffer.first_step + random.below(random.pick<size_t>({2, 10}));
      for (size_t step = buffer.first_step; step <= buffer.last_step; ++step) {
        live_bytes[step] += round_up(buffer.bytes, 64);
      }
    }
    const MemoryPlan plan = plan_memory(buffers);
    for (size_t a = 0; a < buffers.size(); ++a) {
      ASSERT_EQ(plan.offsets[a] % 64, 0);
      ASSERT_LE(plan.offsets[a] + buffers[a].bytes, plan.bytes);
      for (size_t b = 0; b < a; ++b) {
        const bool share_time = buffers[a].first_step <= buffers[b].last_step &&
                                buffers[b].first_step <= buffers[a].last_step;
        const bool share_bytes = plan.offsets[a] < plan.offsets[b] + buffers[b].bytes &&
                                 plan.offsets[b] < plan.offsets[a] + buffers[a].bytes;
        ASSERT_FALSE(share_time && share_bytes) << "trial " << trial << ": " << a << " and " << b;
      }
    }
    ASSERT_LE(plan.bytes, std::ranges::max(live_bytes) * 3 / 2) << "trial " << trial;
  }
}

TEST(MemoryPlanner, AChainOfAnyLengthTakesTwoBuffers) {
  Lifetimes chain;
  for (size_t step = 0; step < 100; ++step) {
    chain.push_back({640, step, step + 1});
  }
  EXPECT_EQ(plan_memory(chain).bytes, 1280);
}

TEST(MemoryPlanner, TakesTheSmallestGapThatFits) {
  // The first and third end early, and leave gaps of 640 and 512 bytes for the last.
  const Lifetimes buffers = {{640, 0, 0}, {576, 0, 1}, {512, 0, 0}, {448, 0, 1}, {64, 1, 1}};
  const MemoryPlan plan = plan_memory(buffers);
  EXPECT_EQ(plan.offsets[4], plan.offsets[2]);
}

TEST(MemoryPlanner, FindsABetterOrderThanLargestFirst) {
  // By size, the two large ones share the bottom, and the two that meet them and each other stack.
  constexpr size_t unit = 1 << 20;
  const Lifetimes buffers = {
      {3 * unit, 0, 0}, {3 * unit, 2, 2}, {2 * unit, 0, 1}, {2 * unit, 1, 2}};
  EXPECT_EQ(plan_memory(buffers).bytes, 5 * unit);
}

TEST(MemoryPlanner, ShrinkingBuffersKeepTheMiddlesOfThoseThatTheyReuse) {
  Lifetimes chain;
  for (size_t step = 0; step < 8; ++step) {
    chain.push_back({size_t{1} << (20 - step), step, step + 1});
  }
  const MemoryPlan plan = plan_memory(chain);
  EXPECT_EQ(plan.bytes, chain[0].bytes + chain[1].bytes);
  const auto middle = [&](size_t id) { return plan.offsets[id] + chain[id].bytes / 2; };
  for (size_t id = 2; id < chain.size(); ++id) {
    EXPECT_EQ(middle(id), middle(id % 2)) << id;
  }
}

TEST(MemoryPlanner, NeedsNoBytesForNoBuffers) {
  EXPECT_EQ(plan_memory({}).bytes, 0);
}

TEST(MemoryPlanner, RefusesSizesThatOverflow) {
  const Lifetimes halves(2, {SIZE_MAX / 2 + 1, 0, 0});
  EXPECT_THAT([&] { plan_memory(halves); },
              testing::fails_with(ErrorCode::InvalidArgument, "overflows"));
}

}  // namespace
}  // namespace idaten::runtime
