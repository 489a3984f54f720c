// What only Linux's own calls can check: mappings, memory policies, affinity and fork.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <fstream>

#include "platform/memory.h"
#include "platform/recorded_plan.h"
#include "platform/resource_limits.h"
#include "platform/topology.h"

namespace idaten::platform {
namespace {

using ::testing::ElementsAre;
using ::testing::ExitedWithCode;
using testing::Random;

constexpr size_t huge_page = size_t{2} << 20;
constexpr unsigned absent_node = 1000;
constexpr unsigned absent_cpu = 8000;

// Not by msync, since qemu keeps all of a 32-bit program's addresses mapped.
bool is_mapped(const std::byte* page) {
  const auto address = reinterpret_cast<uintptr_t>(page);
  std::ifstream maps("/proc/self/maps");
  uint64_t begin = 0;
  uint64_t end = 0;
  char dash = 0;
  for (std::string rest; std::getline(maps >> std::hex >> begin >> dash >> end, rest);) {
    if (begin <= address && address < end) {
      return true;
    }
  }
  return false;
}

std::vector<unsigned> cpus_of_this_thread() {
  cpu_set_t mask;
  EXPECT_EQ(sched_getaffinity(0, sizeof(mask), &mask), 0);
  std::vector<unsigned> cpus;
  for (unsigned cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &mask)) {
      cpus.push_back(cpu);
    }
  }
  return cpus;
}

// Negative if the system will not say.
int policy_of(const std::byte* page) {
  int policy = -1;
  syscall(SYS_get_mempolicy, &policy, nullptr, 0, page, MPOL_F_ADDR);
  return policy;
}

// A process reports only once, so each test of that runs `action` in a child.
template <typename Action>
void print_misplacements_and_exit(const Action& action) {
  on_misplacement([](std::string_view line) { fmt::print(stderr, "{}\n", line); });
  _exit(action() ? 0 : 1);
}

TEST(Buffer, KeepsItsMemoryThroughAMoveAndThenReturnsIt) {
  Buffer owner;
  {
    Buffer first(huge_page);
    first.data()[5] = std::byte{7};
    owner = std::move(first);
  }
  std::byte* data = owner.data();
  ASSERT_TRUE(is_mapped(data));
  EXPECT_EQ(data[5], std::byte{7});
  owner = {};
  EXPECT_FALSE(is_mapped(data));
}

TEST(Topology, ListsEachCpuOfTheAffinityMaskOnce) {
  std::vector<unsigned> cpus;
  for (const Core& core : allowed_cores()) {
    cpus.insert(cpus.end(), core.cpus.begin(), core.cpus.end());
  }
  EXPECT_THAT(cpus, ::testing::UnorderedElementsAreArray(cpus_of_this_thread()));
}

class NodeBuffer : public ::testing::Test {
 protected:
  void SetUp() override {
    const Buffer probe(1);
    if (!bind_memory({probe.data(), 1}, node)) {
      GTEST_SKIP() << "this system or build cannot bind memory";
    }
  }

  unsigned node = allowed_cores().back().node;
};

TEST_F(NodeBuffer, IsBoundAndFoundOnItsNode) {
  for (const size_t size : {size_t{5000}, 3 * huge_page}) {
    const Buffer buffer(size, node);
    const std::span<const std::byte> bytes(buffer.data() + 1, size - 1);
    EXPECT_NE(policy_of(&bytes.back()), MPOL_DEFAULT);
    EXPECT_NE(policy_of(&bytes.back()), MPOL_BIND) << "a full node would kill the process";
    EXPECT_EQ(share_on_node(bytes, node), std::nullopt);
    buffer.data()[size - 1] = std::byte{1};
    EXPECT_EQ(share_on_node(bytes, node), 1.0);
    EXPECT_EQ(share_on_node(bytes, node + 1), 0.0);
  }
  EXPECT_EQ(policy_of(Buffer(5000).data()), MPOL_DEFAULT);
}

TEST_F(NodeBuffer, ThatCannotBeMovedToItsNodeSaysSoOnce) {
  const auto settle_twice = [&] {
    const Buffer buffer(huge_page, node);
    std::memset(buffer.data(), 7, buffer.size());
    for (const unsigned target : {node, absent_node, absent_node + 1}) {
      settle({buffer.data(), buffer.size()}, target);
    }
    return buffer.data()[huge_page - 1] == std::byte{7};
  };
  EXPECT_EXIT(print_misplacements_and_exit(settle_twice), ExitedWithCode(0),
              "^NUMA node 1000 is too full for its share; [^\n]*\n$");
}

TEST(Misplacement, OfMemoryIsReportedOnceAndHarmless) {
  const auto use_absent_nodes = [] {
    const Buffer first(huge_page, absent_node);
    const Buffer second(1, UINT32_MAX);
    std::memset(first.data(), 7, first.size());
    return first.data()[huge_page - 1] == std::byte{7} && second.data()[0] == std::byte{0};
  };
  EXPECT_EXIT(print_misplacements_and_exit(use_absent_nodes), ExitedWithCode(0),
              "^the system refused to bind memory to NUMA node 1000; [^\n]*slower\n$");
}

TEST(Misplacement, OfThreadsIsReportedOnceAndHarmless) {
  const auto use_absent_cpus = [] {
    Random random;
    WorkerPool pool({std::vector<WorkerGroup>(2, {2, {absent_cpu}, absent_node}), 4});
    const bool ran = runs_a_plan(pool, random);
    on_every_worker(pool, 1, [](size_t, std::byte* scratch) { *scratch = std::byte{1}; });
    return ran;
  };
  EXPECT_EXIT(print_misplacements_and_exit(use_absent_cpus), ExitedWithCode(0),
              "^the system refused to bind a thread [^\n]*slower\n$");
}

TEST_F(NodeBuffer, IsTheScratchOfABoundGroup) {
  WorkerPool pool({{{1}, {1, {}, node}}, 2});
  int policies[2] = {};
  on_every_worker(pool, 1,
                  [&](size_t task, std::byte* scratch) { policies[task] = policy_of(scratch); });
  EXPECT_THAT(policies, ElementsAre(MPOL_DEFAULT, ::testing::Ne(MPOL_DEFAULT)));
}

TEST(WorkerPool, BindsItsWorkersAndGivesTheCallerItsMaskBack) {
  const std::vector<unsigned> all = cpus_of_this_thread();
  const std::vector first = {all.front()};
  const std::vector last = {all.back()};
  WorkerPool pool({{{2, last}, {2, first}, {1}}, 5});
  std::vector<std::vector<unsigned>> masks(pool.workers());
  on_every_worker(pool, 0, [&](size_t task, std::byte*) { masks[task] = cpus_of_this_thread(); });
  EXPECT_THAT(masks, ElementsAre(last, last, first, first, all));
  EXPECT_EQ(cpus_of_this_thread(), all);
}

TEST(WorkerPool, AForkedChildHasWorkersOfItsOwn) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "ThreadSanitizer cannot start threads after a fork";
#endif
  Random random;
  auto pool = std::make_unique<WorkerPool>(3);
  ASSERT_TRUE(runs_a_plan(*pool, random));
  for (const bool child_uses_pool : {true, false}) {
    const pid_t child = fork();
    ASSERT_NE(child, -1);
    if (child == 0) {
      alarm(60);  // A hung child must not outlive the test.
      if (child_uses_pool) {
        on_every_worker(*pool, 0, [](size_t, std::byte*) {});
      }
      const bool works = !child_uses_pool || runs_a_plan(*pool, random);
      pool.reset();
      _exit(works ? 0 : 1);
    }
    int status = -1;
    ASSERT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
    EXPECT_TRUE(runs_a_plan(*pool, random));
  }
}

}  // namespace
}  // namespace idaten::platform
