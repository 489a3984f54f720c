#include "platform/worker_layout.h"

#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include "platform/memory_nodes.h"
#include "platform/topology.h"
#include "support/errors.h"
#include "support/random.h"

namespace idaten::platform {
namespace {

using ::testing::ElementsAre;
using testing::fails_with;

constexpr NumaChoice automatic = {};
constexpr NumaChoice off = {NumaChoice::Off};

NumaChoice exactly(size_t count) {
  return {NumaChoice::Count, count};
}

// From each node's count of allowed cores. Core i has the CPUs i and 1000 + i.
Machine machine_of(const std::vector<size_t>& cores, std::optional<double> quota = {}) {
  Machine machine = {{}, cores.size(), quota};
  for (unsigned node = 0, cpu = 0; node < cores.size(); ++node) {
    for (size_t core = 0; core < cores[node]; ++core, ++cpu) {
      machine.cores.push_back({{cpu, 1000 + cpu}, node});
    }
  }
  return machine;
}

// "threads: workers@node ...", without the node for an unbound group.
std::string plan(size_t threads, NumaChoice choice, const Machine& machine) {
  const WorkerLayout layout = plan_workers(threads, choice, machine);
  std::string text = fmt::format("{}:", layout.threads);
  for (const WorkerGroup& group : layout.groups) {
    EXPECT_EQ(group.cpus.empty(), !group.node);
    text += fmt::format(" {}", group.workers);
    text += group.node ? fmt::format("@{}", *group.node) : "";
  }
  return text;
}

TEST(WorkerLayout, BindsNothingOnOneNodeOrWhenOff) {
  EXPECT_EQ(plan(0, automatic, machine_of({8})), "8: 8");
  EXPECT_EQ(plan(0, exactly(1), machine_of({8})), "8: 8");
  EXPECT_EQ(plan(0, exactly(3), machine_of({8})), "8: 3 3 2");
  EXPECT_EQ(plan(0, off, machine_of({48, 48})), "96: 96");
  EXPECT_EQ(plan(5, off, machine_of({48, 48})), "5: 5");
}

TEST(WorkerLayout, GivesEachNodeAGroupWithAllItsCpus) {
  EXPECT_EQ(plan(0, automatic, machine_of({48, 48, 48, 48})), "192: 48@0 48@1 48@2 48@3");
  EXPECT_EQ(plan(0, automatic, machine_of({43, 43, 42})), "128: 43@0 43@1 42@2");
  EXPECT_EQ(plan(15, automatic, machine_of({8, 8, 8, 8, 8, 8})), "15: 3@0 3@1 3@2 2@3 2@4 2@5");
  EXPECT_THAT(plan_workers(2, automatic, machine_of({2, 2})).groups[1].cpus,
              ElementsAre(2, 3, 1002, 1003));
}

TEST(WorkerLayout, SharesThreadsInProportionToUnequalNodes) {
  const Machine machine = machine_of({4, 24, 12});
  EXPECT_EQ(plan(10, automatic, machine), "10: 1@0 6@1 3@2");
  EXPECT_EQ(plan(80, automatic, machine), "80: 8@0 48@1 24@2");
  EXPECT_EQ(plan(3, automatic, machine), "3: 2@1 1@2");
  EXPECT_EQ(plan(1, automatic, machine), "1: 1@1");
}

TEST(WorkerLayout, LeavesOutNodesWithoutAllowedCores) {
  EXPECT_EQ(plan(0, automatic, machine_of({0, 6, 0, 2})), "8: 6@1 2@3");
  EXPECT_EQ(plan(0, automatic, machine_of({0, 0, 5, 0})), "5: 5@2");
  EXPECT_EQ(plan(0, exactly(4), machine_of({4, 4, 0, 0})), "8: 2@0 2@0 2@1 2@1");
}

TEST(WorkerLayout, KeepsTheDefaultWithinTheQuotaAndTheLimits) {
  EXPECT_EQ(plan(0, automatic, machine_of({48, 48}, 5.8)), "6: 3@0 3@1");
  EXPECT_EQ(plan(0, automatic, machine_of({48, 48}, 0.1)), "1: 1@0");
  EXPECT_EQ(plan(0, exactly(1), machine_of({4, 4}, 6)), "4: 4@0");
  EXPECT_EQ(plan(8, automatic, machine_of({48, 48}, 2)), "8: 4@0 4@1");
  EXPECT_EQ(plan(0, automatic, machine_of({600, 600})), "1024: 512@0 512@1");
  EXPECT_EQ(plan_workers(0, automatic, machine_of(std::vector<size_t>(70, 2))).groups.size(), 64);
}

TEST(WorkerLayout, TakesACountOfTheLargestNodes) {
  EXPECT_EQ(plan(0, exactly(2), machine_of({48, 48, 48, 48})), "96: 48@0 48@1");
  EXPECT_EQ(plan(0, exactly(2), machine_of({4, 12, 24})), "36: 12@1 24@2");
  EXPECT_EQ(plan(3, exactly(3), machine_of({4, 12, 24})), "3: 1@0 1@1 1@2");
}

TEST(WorkerLayout, SpreadsLogicalGroupsOverTheNodes) {
  EXPECT_EQ(plan(0, exactly(6), machine_of({4, 4})), "8: 2@0 1@0 1@0 2@1 1@1 1@1");
  EXPECT_EQ(plan(0, exactly(3), machine_of({8, 8})), "16: 4@0 4@0 8@1");
  EXPECT_EQ(plan(0, exactly(4), machine_of({4, 12})), "16: 4@0 4@1 4@1 4@1");
  EXPECT_EQ(plan(0, exactly(8), machine_of({2})), "2: 1 1 1 1 1 1 1 1");
  EXPECT_EQ(plan(1, exactly(3), machine_of({8, 8})), "1: 1@0 1@0 1@1");
}

TEST(WorkerLayout, AlwaysSuitsAPool) {
  testing::Random random;
  for (int trial = 0; trial < 300; ++trial) {
    std::vector<size_t> cores(random.between(1, 9));
    std::ranges::generate(cores, [&] { return random.pick<size_t>({0, 1, 2, 7, 48}); });
    ++cores[random.below(cores.size())];
    const size_t threads = random.between(1, 100);
    const NumaChoice choice = random.one_in(3) ? automatic : exactly(random.between(1, 64));
    const WorkerLayout layout = plan_workers(threads, choice, machine_of(cores));
    EXPECT_NO_THROW(check_layout(layout)) << fmt::format("{}", cores);
    EXPECT_EQ(layout.threads, threads);
    EXPECT_TRUE(choice.mode == NumaChoice::Auto || layout.groups.size() == choice.count);
  }
}

TEST(WorkerLayout, RefusesImpossibleCounts) {
  EXPECT_THAT([] { plan_workers(0, exactly(0)); },
              fails_with(ErrorCode::InvalidArgument, "count is 0; it must be from 1 to 64"));
  EXPECT_THAT([] { plan_workers(0, exactly(65)); },
              fails_with(ErrorCode::InvalidArgument, "count is 65; it must be from 1 to 64"));
  EXPECT_THAT([] { plan_workers(SIZE_MAX, automatic); },
              fails_with(ErrorCode::InvalidArgument, "it must be from 1 to 1024"));
}

// The node of each CPU, in order.
std::string chosen(const std::vector<MemoryNode>& nodes) {
  std::string text;
  for (const auto& [cpu, node] : choose_memory_nodes(nodes)) {
    text += std::to_string(node);
  }
  return text;
}

TEST(MemoryNodes, WithoutCpusOfTheirOwnLoseToDram) {
  EXPECT_EQ(chosen({{2, {0, 1}}, {0, {0, 1}}, {3, {2, 3}}, {1, {2, 3}}}), "0011");
  EXPECT_EQ(chosen({{0, {0, 1, 2, 3}}, {1, {0, 1}}, {2, {2, 3}}, {3, {}}}), "1122");
  EXPECT_EQ(chosen({{.number = 0, .cpus = {0}, .is_dram = false}, {1, {0, 1}}}), "11");
}

TEST(MemoryNodes, ThatAreEmptyOrExcludedGiveWayToTheNearest) {
  const MemoryNode unusable = {1, {1}, false, true, {{0, 32}, {1, 10}, {2, 12}, {3, 11}}};
  EXPECT_EQ(chosen({{0, {0}}, unusable, {2, {2}}, {3, {1}}}), "022");
  EXPECT_EQ(chosen({{0, {0}}, unusable, {2, {2}, false}}), "000");
}

TEST(MemoryNodes, ThatAreEquallyNearShareTheCpusWithoutMemory) {
  EXPECT_EQ(chosen({{0, {0}}, {1, {1}, false}, {2, {2}}, {3, {3}, false}}), "0022");
}

TEST(MemoryNodes, WithoutCpusServeIfTheCpusetAllowsNoOthers) {
  EXPECT_EQ(chosen({{0, {0}, false}, {1, {1}, false}, {2, {1}}, {3, {0}}}), "32");
  EXPECT_EQ(chosen({{0, {0}, false}, {1, {1}, false}}), "01");
}

}  // namespace
}  // namespace idaten::platform
