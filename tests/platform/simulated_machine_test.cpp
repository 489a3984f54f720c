// A machine that hwloc simulates. A process loads one topology, so this is a program of its own.
#include <gmock/gmock.h>

#include <cstdlib>

#include "platform/memory.h"
#include "platform/recorded_plan.h"

namespace idaten::platform {
namespace {

TEST(SimulatedMachine, IsPlannedForAndRunOnWithoutComplaint) {
  // Each package has its DRAM and a node of memory alone.
  setenv("HWLOC_SYNTHETIC", "pack:4 [numa] [numa] core:48 pu:2", 1);
  on_misplacement([](std::string_view line) { ADD_FAILURE() << line; });

  const WorkerLayout layout = plan_workers(0, {});
  ASSERT_EQ(layout.groups.size(), 4);
  for (unsigned index = 0; index < 4; ++index) {
    const WorkerGroup& group = layout.groups[index];
    EXPECT_EQ(group.workers, 48);
    EXPECT_EQ(group.node, 2 * index);
    ASSERT_EQ(group.cpus.size(), 96);
    EXPECT_EQ(group.cpus[0], 96 * index);
  }

  testing::Random random;
  WorkerPool pool(layout);
  on_every_worker(pool, 1, [](size_t, std::byte* scratch) { *scratch = std::byte{1}; });
  EXPECT_TRUE(runs_a_plan(pool, random));
}

}  // namespace
}  // namespace idaten::platform
