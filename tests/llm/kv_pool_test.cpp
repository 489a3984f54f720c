#include "llm/kv_pool.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "platform/resource_limits.h"
#include "support/errors.h"

namespace idaten::llm {
namespace {

KvPool pool_of(const std::vector<size_t>& part_bytes) {
  std::vector<KvPool::Part> parts(part_bytes.size());
  std::ranges::transform(part_bytes, parts.begin(),
                         [](size_t bytes) { return KvPool::Part{bytes}; });
  return KvPool(parts);
}

TEST(KvPool, PagesAreZeroedApartAndStayPutAsItGrows) {
  // Large enough that a few pages span several slabs.
  constexpr size_t page_bytes = size_t{9} << 20;
  KvPool pool = pool_of({page_bytes});
  std::vector<std::pair<int32_t, std::byte*>> taken;
  while (taken.size() < 9) {
    const int32_t id = pool.acquire();
    std::byte* page = pool.pages(0)[id];
    EXPECT_EQ(page[0], std::byte{0});
    EXPECT_EQ(page[page_bytes - 1], std::byte{0});
    taken.emplace_back(id, page);
  }
  std::ranges::sort(taken, {}, [](const auto& entry) { return entry.second; });
  for (size_t index = 0; index < taken.size(); ++index) {
    const auto [id, page] = taken[index];
    EXPECT_EQ(pool.pages(0)[id], page);
    EXPECT_TRUE(index == 0 || taken[index - 1].second + page_bytes <= page) << index;
  }
}

TEST(KvPool, CountsOnlyHeldPagesAndReusesAReleasedOneFirst) {
  KvPool pool = pool_of({1000, 0, 24});
  EXPECT_TRUE(pool.pages(0).empty());
  const int32_t first = pool.acquire();
  pool.acquire();
  EXPECT_EQ(pool.bytes_in_use(), 2048);
  pool.release(first);
  EXPECT_EQ(pool.bytes_in_use(), 1024);
  EXPECT_EQ(pool.acquire(), first);
}

TEST(KvPool, PagesThatFitOnlyOneByOneAreNotPromised) {
  constexpr size_t page_bytes = size_t{32} << 20;
  const uint64_t memory = platform::read_resource_limits().memory_bytes.value_or(SIZE_MAX / 2);
  KvPool pool = pool_of({page_bytes});
  EXPECT_FALSE(pool.try_to_have_free(static_cast<size_t>(memory / page_bytes * 2)));
  EXPECT_TRUE(pool.try_to_have_free(1));
}

TEST(KvPool, APageThatCannotFitIsAnError) {
  KvPool pool = pool_of({size_t{1} << 50});
  EXPECT_THAT([&] { pool.acquire(); }, testing::fails_with(ErrorCode::OutOfMemory, "KV cache"));
  EXPECT_EQ(pool.bytes_in_use(), 0);
}

}  // namespace
}  // namespace idaten::llm
