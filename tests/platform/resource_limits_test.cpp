#include "platform/resource_limits.h"

#include <gtest/gtest.h>

#include "base/error.h"
#include "support/scratch_folder.h"

namespace idaten::platform {
namespace {

class ResourceLimitsTest : public ::testing::Test {
 protected:
  void join(std::string_view cgroups) const { root.write("proc/self/cgroup", cgroups); }
  void set(const std::string& file, std::string_view contents) const {
    root.write("sys/fs/cgroup/" + file, contents);
  }
  ResourceLimits limits() const { return read_resource_limits(root.path()); }

  testing::ScratchFolder root;
};

TEST_F(ResourceLimitsTest, KnowsNoLimitWithoutTheFiles) {
  EXPECT_EQ(limits().cpus, std::nullopt);
  EXPECT_EQ(limits().memory_bytes, std::nullopt);
}

TEST_F(ResourceLimitsTest, CountsAvailableMemoryAndFreeSwap) {
  root.write("proc/meminfo",
             "MemTotal: 9000 kB\nMemFree: 10 kB\nMemAvailable:   300 kB\nSwapFree: 20 kB\n");
  EXPECT_EQ(limits().memory_bytes, 320 * 1024);
}

TEST_F(ResourceLimitsTest, CountsOnlyTheNodesOfItsCpuset) {
  root.write("proc/meminfo", "MemAvailable: 9000 kB\nSwapFree: 1 kB\n");
  root.write("sys/devices/system/node/has_memory", "0-3\n");
  for (int node = 0; node < 4; ++node) {
    root.write(formatted("sys/devices/system/node/node{}/meminfo", node),
               formatted("Node {0} MemFree: 100 kB\nNode {0} Active(anon): 7 kB\n"
                         "Node {0} Inactive(file): 20 kB\n",
                         node));
  }
  for (const auto& [own, kibibytes] : {std::pair{"0-3", 9001}, {"0-1,3", 361}, {"2", 121}}) {
    root.write("proc/self/status", std::string("Name:\tx\nMems_allowed_list:\t") + own + "\n");
    EXPECT_EQ(limits().memory_bytes, kibibytes * 1024) << own;
  }
}

TEST_F(ResourceLimitsTest, ReadsVersion2AndLetsThePageCacheGiveWay) {
  join("0::/job\n");
  set("job/cpu.max", "150000 100000\n");
  set("job/memory.max", "8589934592\n");
  set("job/memory.stat", "anon_thp 7\nanon 592\nfile 4000000\n");
  EXPECT_EQ(limits().cpus, 1.5);
  EXPECT_EQ(limits().memory_bytes, 8589934000);
}

TEST_F(ResourceLimitsTest, ReadsVersion1) {
  join("5:memory:/docker/a\n4:cpu,cpuacct:/docker/b\n1:name=systemd:/init\n0::/\n");
  set("cpu,cpuacct/docker/b/cpu.cfs_quota_us", "25000\n");
  set("cpu,cpuacct/docker/b/cpu.cfs_period_us", "50000\n");
  set("memory/docker/a/memory.limit_in_bytes", "5000\n");
  set("memory/docker/a/memory.stat", "rss 1\ntotal_cache 3000\ntotal_rss 1000\n");
  EXPECT_EQ(limits().cpus, 0.5);
  EXPECT_EQ(limits().memory_bytes, 4000);
}

TEST_F(ResourceLimitsTest, UnderstandsHowEachVersionSpellsNoLimit) {
  root.write("proc/meminfo", "MemAvailable: 4 kB\n");
  join("2:memory:/\n1:cpu:/\n0::/\n");
  set("cpu.max", "max 100000\n");
  set("memory.max", "max\n");
  set("cpu/cpu.cfs_quota_us", "-1\n");
  set("cpu/cpu.cfs_period_us", "100000\n");
  set("memory/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(limits().cpus, std::nullopt);
  EXPECT_EQ(limits().memory_bytes, 4096);
}

TEST_F(ResourceLimitsTest, TakesTheTightestAncestorAndNoSibling) {
  join("0::/a/b:c/d\n");
  set("a/cpu.max", "400000 100000\n");
  set("a/b:c/cpu.max", "200000 100000\n");
  set("a/b:c/d/cpu.max", "300000 100000\n");
  set("a/other/cpu.max", "100000 100000\n");
  set("a/memory.max", "1000\n");
  set("a/b:c/d/memory.max", "2000\n");
  EXPECT_EQ(limits().cpus, 2);
  EXPECT_EQ(limits().memory_bytes, 1000);
}

TEST_F(ResourceLimitsTest, FindsAContainersOwnCgroupMountedAsTheRoot) {
  join("0::/kubepods/pod/container\n");
  set("cpu.max", "300000 100000\n");
  EXPECT_EQ(limits().cpus, 3);
}

TEST_F(ResourceLimitsTest, LeavesNothingWhenUsageIsOverTheLimit) {
  join("0::/\n");
  set("memory.max", "1000\n");
  set("memory.stat", "anon 1001\n");
  EXPECT_EQ(limits().memory_bytes, 0);
}

TEST_F(ResourceLimitsTest, IgnoresAQuotaThatMakesNoSense) {
  join("0::/\n");
  for (const char* contents : {"", "100000", "100000 0", "0 100000", "lots of it"}) {
    set("cpu.max", contents);
    EXPECT_EQ(limits().cpus, std::nullopt) << contents;
  }
}

}  // namespace
}  // namespace idaten::platform
