#include <gtest/gtest.h>

#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <numeric>
#include <thread>

#include "batches.h"
#include "runner.h"

namespace idaten::testing {
namespace {

// For each rank, the workers of each of its groups.
using Layout = std::vector<std::vector<size_t>>;

// Without a futex, as on Windows, libstdc++ 12's std::barrier loses wake-ups.
class Barrier {
 public:
  explicit Barrier(size_t count) : count_(count) {}

  void arrive_and_wait() {
    std::unique_lock lock(mutex_);
    const size_t phase = arrivals_++ / count_;
    arrived_.notify_all();
    arrived_.wait(lock, [&] { return arrivals_ / count_ != phase; });
  }

 private:
  size_t count_;
  size_t arrivals_ = 0;
  std::mutex mutex_;
  std::condition_variable arrived_;
};

// Ranks that are threads, and copy from each other between two barriers.
class ThreadRank final : public platform::Ranks {
 public:
  struct Job {
    explicit Job(size_t count) : shown(count), meeting(count) {}

    std::vector<std::span<const std::byte>> shown;
    Barrier meeting;
  };

  ThreadRank(Job& job, size_t rank) : job_(job), rank_(rank) {}

  size_t rank() const override { return rank_; }
  size_t count() const override { return job_.shown.size(); }
  std::string_view host() const override { return "here"; }

  void share_bytes(std::span<const std::byte> own, std::span<std::byte> all) override {
    std::ranges::copy(own, all.subspan(rank_ * own.size()).begin());
    exchange(own, [&](size_t other) { return all.subspan(other * own.size(), own.size()); }, true);
  }
  void broadcast(std::vector<int32_t>& /*words*/) override { ADD_FAILURE(); }
  void all_gather(float* buffer, const Regions& regions) noexcept override {
    gather_floats(buffer, regions, true);
  }
  void gather(float* buffer, const Regions& regions) noexcept override {
    gather_floats(buffer, regions, rank_ == 0);
  }
  [[noreturn]] void abort(std::string_view /*reason*/) noexcept override { std::abort(); }

  size_t floats_in_last_collective() const { return last_floats_; }

 private:
  void gather_floats(float* buffer, const Regions& regions, bool receives) {
    const auto region = [&](size_t of) {
      return std::as_writable_bytes(std::span(buffer + regions.starts[of], regions.counts[of]));
    };
    last_floats_ = std::reduce(regions.counts.begin(), regions.counts.end());
    exchange(region(rank_), region, receives);
  }

  template <typename PlaceOf>
  void exchange(std::span<const std::byte> own, const PlaceOf& place_of, bool receives) {
    job_.shown[rank_] = own;
    job_.meeting.arrive_and_wait();
    for (size_t other = 0; other < count() && receives; ++other) {
      const std::span<std::byte> place = place_of(other);
      EXPECT_EQ(place.size(), job_.shown[other].size());
      if (other != rank_ && place.size() == job_.shown[other].size()) {
        std::ranges::copy(job_.shown[other], place.begin());
      }
    }
    job_.meeting.arrive_and_wait();
  }

  Job& job_;
  size_t rank_;
  size_t last_floats_ = 0;
};

struct Outcome {
  Results results;
  size_t floats_in_last_collective = 0;
};

Outcome run_on(const Layout& layout, const ir::Graph& graph, const Feeds& feeds) {
  ThreadRank::Job job(layout.size());
  std::vector<Outcome> outcomes(layout.size());
  std::vector<std::thread> threads;
  threads.reserve(layout.size());
  for (size_t rank = 0; rank < layout.size(); ++rank) {
    threads.emplace_back([&, rank] {
      ThreadRank ranks(job, rank);
      Runner runner(graph, {.threads = std::reduce(layout[rank].begin(), layout[rank].end()),
                            .pages = batch_pages,
                            .groups = layout[rank],
                            .ranks = &ranks});
      outcomes[rank] = {runner.run(feeds), ranks.floats_in_last_collective()};
    });
  }
  std::ranges::for_each(threads, &std::thread::join);
  return outcomes.front();
}

ir::Graph sum_of(size_t segments, Random& random) {
  ir::Graph graph;
  const size_t depth = 32 * segments;
  const ir::Value x = ir::input(graph, "x", DType::F32, {dynamic, depth});
  const auto weight = ir::constant(graph, "w", random.tensor({16, depth}, quant::Format::F32));
  graph.add_output(linear(x, {weight}, segments).id);
  return graph;
}

TEST(Ranks, AnyRanksOfAnyGroupsKeepTheOrderOfASum) {
  Random random;
  for (size_t segments = 2; segments <= 42; segments += segments < 10 ? 1 : 4) {
    const ir::Graph graph = sum_of(segments, random);
    const Feeds feeds = {Feed({3, 32 * segments}, random.floats(segments * 3 * 32))};
    const Results expected = Runner(graph, {1}).run(feeds);
    for (const Layout& layout : {Layout{{1}, {1}}, {{1, 1, 1}, {2, 1}}, {{1}, {1, 1}, {1, 1, 1}}}) {
      ASSERT_TRUE(each(same_bits, run_on(layout, graph, feeds).results, expected))
          << segments << " in " << ::testing::PrintToString(layout);
    }
  }
}

TEST(Ranks, MoreNodesInARankSendNoMore) {
  Random random;
  const ir::Graph graph = sum_of(24, random);
  const Feeds feeds = {Feed({1, 768}, random.floats(768))};
  // Segments 0-7 and 8-11 are the first rank's subtrees, and 12-15 and 16-23 the second's.
  for (const Layout& layout : {Layout{{1}, {1}}, {{1, 1, 1, 1}, {1, 1, 1}}}) {
    EXPECT_EQ(run_on(layout, graph, feeds).floats_in_last_collective, 4 * 16);
  }
}

// With five ranks, some have no head and no part of the vocabulary.
TEST(Ranks, ADecoderHasTheSameLogitsThoughSomeRanksHaveNoShare) {
  const Feeds feeds = batch({{1, 0, 70}, {0, 0, 2}});
  for (const ToyDecoder& toy :
       {ToyDecoder{.has_biases = true}, {.heads = 6, .kv_heads = 1, .head_size = 32}}) {
    const ir::Graph graph = graph_of(toy);
    const Results expected = Runner(graph, {.threads = 1, .pages = batch_pages}).run(feeds);
    for (const Layout& layout : {Layout{{2, 1}, {1}}, Layout(5, {1}), Layout(3, {1, 1})}) {
      EXPECT_TRUE(each(same_bits, run_on(layout, graph, feeds).results, expected))
          << toy.heads << " heads, " << ::testing::PrintToString(layout);
    }
  }
}

}  // namespace
}  // namespace idaten::testing
