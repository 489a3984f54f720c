// What the platform layer gets from the machine that the tests run on: memory, cores, features.
#include <gtest/gtest.h>

#include <algorithm>
#include <thread>

#include "platform/cpu_features.h"
#include "platform/memory.h"
#include "platform/topology.h"
#include "support/errors.h"

namespace idaten::platform {
namespace {

using ::testing::ElementsAre;
using testing::fails_with;

constexpr size_t huge_page_bytes = size_t{2} << 20;
constexpr size_t more_than_any_machine = size_t{1000} << (sizeof(size_t) == 8 ? 50 : 22);
const std::string its_size = std::to_string(more_than_any_machine >> 20) + " MiB";

TEST(Buffer, IsZeroedWritableAndAlignedToItsPages) {
  for (const size_t size : {size_t{1}, size_t{4097}, huge_page_bytes, huge_page_bytes + 1}) {
    const Buffer buffer(size);
    const size_t page = size < huge_page_bytes ? 4096 : huge_page_bytes;
    EXPECT_EQ(buffer.size(), size);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(buffer.data()) % page, 0);
    for (const size_t index : {size_t{0}, size / 2, size - 1}) {
      EXPECT_EQ(buffer.data()[index], std::byte{0});
    }
    buffer.data()[size - 1] = std::byte{1};
  }
}

TEST(Buffer, OfNoBytesHasNoMemory) {
  EXPECT_EQ(Buffer(0).data(), nullptr);
}

TEST(Buffer, ReportsASizeThatTheSystemRefuses) {
  EXPECT_THAT([] { return Buffer(more_than_any_machine); },
              fails_with(ErrorCode::OutOfMemory, "refused " + its_size));
}

TEST(RequireMemory, NamesWhatDoesNotFit) {
  EXPECT_NO_THROW(require_memory(1, "a byte"));
  EXPECT_THAT([] { require_memory(more_than_any_machine, "the moon"); },
              fails_with(ErrorCode::OutOfMemory, "for the moon: " + its_size + " needed"));
}

TEST(Topology, FollowsABindingAndSurvivesARefusedOne) {
  const unsigned cpu = allowed_cores().back().cpus.back();
  // On a thread of its own, so that later tests keep every CPU.
  std::thread([&] {
    const ThreadBinding granted(std::vector{cpu});
    const ThreadBinding refused(std::vector{1U << 20});
    ASSERT_EQ(allowed_cores().size(), 1);
    EXPECT_THAT(allowed_cores()[0].cpus, ElementsAre(cpu));
    EXPECT_EQ(default_thread_count(), 1);
  }).join();
}

#if defined(__x86_64__) || defined(__i386__)
TEST(CpuFeatures, AgreeWithTheCompilersRuntime) {
  const auto has = [](std::string_view name) {
    return std::ranges::count(cpu_features(), name) != 0;
  };
  EXPECT_EQ(has("sse2"), __builtin_cpu_supports("sse2") != 0);
  EXPECT_EQ(has("ssse3"), __builtin_cpu_supports("ssse3") != 0);
  EXPECT_EQ(has("sse4.1"), __builtin_cpu_supports("sse4.1") != 0);
  EXPECT_EQ(has("avxvnni"), __builtin_cpu_supports("avxvnni") != 0);
  EXPECT_EQ(has("fma"), __builtin_cpu_supports("fma") != 0);
  EXPECT_EQ(has("avx2"), __builtin_cpu_supports("avx2") != 0);
  EXPECT_EQ(has("avx512f"), __builtin_cpu_supports("avx512f") != 0);
  EXPECT_EQ(has("avx512bw"), __builtin_cpu_supports("avx512bw") != 0);
  EXPECT_EQ(has("avx512dq"), __builtin_cpu_supports("avx512dq") != 0);
  EXPECT_EQ(has("avx512vl"), __builtin_cpu_supports("avx512vl") != 0);
  EXPECT_EQ(has("avx512vnni"), __builtin_cpu_supports("avx512vnni") != 0);
  EXPECT_EQ(has("avx512vbmi"), __builtin_cpu_supports("avx512vbmi") != 0);
  EXPECT_EQ(has("avx512bf16"), __builtin_cpu_supports("avx512bf16") != 0);
}
#endif

}  // namespace
}  // namespace idaten::platform
