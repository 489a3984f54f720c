#include "llm/kv_pool.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "support/errors.h"

namespace idaten::llm {
namespace {

TEST(KvPool, PagesAreZeroedApartAndStayPutAsItGrows) {
  // Large enough that a few pages span several slabs.
  constexpr size_t page_bytes = size_t{9} << 20;
  KvPool pool(page_bytes);
  std::vector<std::pair<int32_t, std::byte*>> taken;
  while (taken.size() < 9) {
    const int32_t id = pool.acquire();
    std::byte* page = pool.pages()[id];
    EXPECT_EQ(page[0], std::byte{0});
    EXPECT_EQ(page[page_bytes - 1], std::byte{0});
    taken.emplace_back(id, page);
  }
  std::ranges::sort(taken, {}, [](const auto& entry) { return entry.second; });
  for (size_t index = 0; index < taken.size(); ++index) {
    const auto [id, page] = taken[index];
    EXPECT_EQ(pool.pages()[id], page);
    EXPECT_TRUE(index == 0 || taken[index - 1].second + page_bytes <= page) << index;
  }
}

TEST(KvPool, CountsOnlyHeldPagesAndReusesAReleasedOneFirst) {
  KvPool pool(1024);
  EXPECT_TRUE(pool.pages().empty());
  const int32_t first = pool.acquire();
  pool.acquire();
  EXPECT_EQ(pool.bytes_in_use(), 2048);
  pool.release(first);
  EXPECT_EQ(pool.bytes_in_use(), 1024);
  EXPECT_EQ(pool.acquire(), first);
}

TEST(KvPool, APageThatCannotFitIsAnError) {
  KvPool pool(size_t{1} << 50);
  EXPECT_THAT([&] { pool.acquire(); }, testing::fails_with(ErrorCode::OutOfMemory, "KV cache"));
  EXPECT_EQ(pool.bytes_in_use(), 0);
}

}  // namespace
}  // namespace idaten::llm
