#include "common/partitioner.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <random>

#include "base/error.h"
#include "common/report.h"

namespace idaten::integrations {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Candidate taken(std::vector<size_t> producers, double work = default_least_work) {
  return {"node", "Taken", std::move(producers), {"", work}};
}

Candidate refused(std::vector<size_t> producers) {
  return {"node", "Refused", std::move(producers), {"no"}};
}

Candidate weight() {
  return {.stays_with_readers = true};
}

std::vector<Candidate> random_graph(std::mt19937& random, bool is_plain) {
  std::vector<Candidate> nodes;
  for (size_t index = 0; index < 30; ++index) {
    std::vector<size_t> producers(index == 0 ? 0 : random() % 3);
    std::ranges::generate(producers, [&] { return random() % index; });
    const double work = is_plain || random() % 4 == 0 ? default_least_work : 1;
    nodes.push_back(random() % 4 == 0 ? refused(producers) : taken(producers, work));
    nodes.back().stays_with_readers = !is_plain && random() % 4 == 0;
  }
  return nodes;
}

// Runs what it can of the host's nodes before each group, as a host would.
bool can_run(const std::vector<Candidate>& nodes, const Partitioning& result) {
  std::vector<bool> is_done(nodes.size());
  const auto run = [&](size_t index) {
    is_done[index] = std::ranges::all_of(
        nodes[index].producers, [&](size_t producer) -> bool { return is_done[producer]; });
    return static_cast<bool>(is_done[index]);
  };
  for (size_t next = 0;; ++next) {
    for (size_t index = 0; index < nodes.size(); ++index) {
      if (!result.reasons[index].empty()) {
        run(index);
      }
    }
    if (next == result.groups.size()) {
      return std::ranges::count(is_done, false) == 0;
    }
    if (!std::ranges::all_of(result.groups[next], run)) {
      return false;
    }
  }
}

// Of the paths that end at `index`, the most stretches of supported nodes. No two can be one group.
size_t most_stretches(const std::vector<Candidate>& nodes, size_t index) {
  const bool is_taken = nodes[index].verdict.refusal.empty();
  size_t most = is_taken ? 1 : 0;
  for (const size_t producer : nodes[index].producers) {
    const bool starts = is_taken && !nodes[producer].verdict.refusal.empty();
    most = std::max(most, most_stretches(nodes, producer) + (starts ? 1 : 0));
  }
  return most;
}

TEST(Partitioner, GroupsOfRandomGraphsCanRunInOrderAndHoldNoRefusedNode) {
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    const std::vector<Candidate> nodes = random_graph(random, round % 2 == 0);
    const Partitioning result = partition(nodes);
    ASSERT_TRUE(can_run(nodes, result)) << round;
    for (const Group& group : result.groups) {
      for (const size_t index : group) {
        ASSERT_EQ(nodes[index].verdict.refusal + result.reasons[index], "") << round;
      }
    }
  }
}

TEST(Partitioner, MakesAtMostOneGroupMoreThanAnyPathForces) {
  std::mt19937 random(2);
  for (int round = 0; round < 500; ++round) {
    const std::vector<Candidate> nodes = random_graph(random, true);
    const Partitioning result = partition(nodes);
    size_t forced = 0;
    for (size_t index = 0; index < nodes.size(); ++index) {
      forced = std::max(forced, most_stretches(nodes, index));
      ASSERT_EQ(result.reasons[index], nodes[index].verdict.refusal) << round;
    }
    ASSERT_LE(result.groups.size(), forced + 1) << round;
  }
}

TEST(Partitioner, AWeightGoesWhereItsReaderGoes) {
  const std::vector nodes = {weight(), weight(), taken({}), refused({2, 0}), taken({3, 1})};
  const Partitioning result = partition(nodes);
  EXPECT_THAT(result.groups, ElementsAre(Group{2}, Group{1, 4}));
  EXPECT_THAT(result.reasons[0], HasSubstr("stays with the host"));
}

TEST(Partitioner, ASmallBranchJoinsItsReaderAndASmallGroupIsDeclined) {
  const std::vector nodes = {taken({}, 1), refused({}), taken({0, 1}), refused({2}), taken({3}, 1)};
  const Partitioning result = partition(nodes);
  EXPECT_THAT(result.groups, ElementsAre(Group{0, 2}));
  EXPECT_THAT(result.reasons[4], HasSubstr("too small to pay"));
  EXPECT_THAT(partition(std::vector{taken({}, 1)}).groups, ElementsAre(Group{0}));
}

TEST(Partitioner, AGroupThatFailsItsDryRunStaysWithTheHost) {
  const auto check = [](const Group&) {
    return dry_run([]() -> ir::Graph { fail(ErrorCode::Unsupported, "not together"); });
  };
  const Partitioning result = partition(std::vector{taken({}), taken({0})}, 0, check);
  EXPECT_TRUE(result.groups.empty());
  EXPECT_THAT(result.reasons, ElementsAre("not together", "not together"));
}

TEST(Partitioner, TakesALongChainOfAlternatingNodes) {
  std::vector nodes = {taken({})};
  for (size_t index = 1; index < 100'000; ++index) {
    nodes.push_back(index % 2 == 0 ? taken({index - 1}) : refused({index - 1}));
  }
  EXPECT_EQ(partition(nodes).groups.size(), 50'000);
}

TEST(Partitioner, RefusesNodesOutOfOrder) {
  EXPECT_THROW(partition(std::vector{taken({1}), taken({})}), Error);
}

TEST(Report, KeepsANameOnItsLine) {
  std::vector nodes = {taken({}), refused({0})};
  nodes[1].name = "two\nlines\x1b";
  EXPECT_EQ(report(nodes, partition(nodes)),
            "Idaten takes 1 of 2 nodes, in 1 partition\n"
            "  partition 1: 1 Taken\n"
            "  the host keeps Refused 'two?lines?': no\n");
}

}  // namespace
}  // namespace idaten::integrations
