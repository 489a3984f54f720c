#include "passes/division.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <tuple>

namespace idaten::passes {
namespace {

std::span<const size_t> cuts_within(std::span<const size_t> cuts, Interval range) {
  return {std::ranges::lower_bound(cuts, range.begin), std::ranges::upper_bound(cuts, range.end)};
}

// How many of the shards, and of the pieces, go to the left.
struct Bisection {
  size_t shards;
  size_t pieces;
};

// The slower side should be as fast as can be; then the sides should be alike.
Bisection bisect(size_t pieces, std::span<const size_t> strengths) {
  const size_t total = std::accumulate(strengths.begin(), strengths.end(), size_t{0});
  Bisection best{};
  std::optional<std::tuple<double, double, size_t>> best_cost;
  size_t left = 0;
  for (size_t shards = 1; shards < strengths.size(); ++shards) {
    left += strengths[shards - 1];
    const size_t fair = pieces * left / total;
    for (const size_t taken : {fair, std::min(fair + 1, pieces)}) {
      const auto [faster, slower] =
          std::minmax({static_cast<double>(taken) / static_cast<double>(left),
                       static_cast<double>(pieces - taken) / static_cast<double>(total - left)});
      const std::tuple cost = {slower, -faster, std::max(shards, strengths.size() - shards)};
      if (!best_cost || cost < *best_cost) {
        best = {shards, taken};
        best_cost = cost;
      }
    }
  }
  return best;
}

void divide_range(const Cuts& cuts, Interval range, std::span<const size_t> strengths,
                  Split& split) {
  if (strengths.size() == 1) {
    split.push_back(range);
    return;
  }
  std::span<const size_t> places = cuts_within(cuts.coarse, range);
  if (places.size() <= 2) {
    places = cuts_within(cuts.fine, range);
  }
  const auto [shards, pieces] = bisect(places.size() - 1, strengths);
  divide_range(cuts, {range.begin, places[pieces]}, strengths.first(shards), split);
  divide_range(cuts, {places[pieces], range.end}, strengths.subspan(shards), split);
}

}  // namespace

void Shards::add_rank(std::span<const size_t> strengths) {
  strengths_.insert(strengths_.end(), strengths.begin(), strengths.end());
  rank_ends_.push_back(strengths_.size());
}

Interval Shards::of_rank(size_t rank) const {
  return {rank == 0 ? 0 : rank_ends_[rank - 1], rank_ends_[rank]};
}

size_t Shards::rank_of(size_t shard) const {
  return std::ranges::upper_bound(rank_ends_, shard) - rank_ends_.begin();
}

Split Shards::divide(const Cuts& cuts) const {
  Split by_rank;
  divide_range(cuts, {cuts.fine.front(), cuts.fine.back()}, std::vector<size_t>(ranks(), 1),
               by_rank);
  return divide_within_ranks(cuts, by_rank);
}

Split Shards::divide_in_turn(size_t count, size_t turn) const {
  Split by_rank;
  const size_t left_over = count % ranks();
  for (size_t rank = 0, begin = 0; rank < ranks(); ++rank, begin = by_rank.back().end) {
    const bool gets_more = (rank + turn * left_over) % ranks() < left_over;
    by_rank.push_back({begin, begin + count / ranks() + (gets_more ? 1 : 0)});
  }
  Cuts cuts = {.fine = std::vector<size_t>(count + 1)};
  std::iota(cuts.fine.begin(), cuts.fine.end(), 0);
  return divide_within_ranks(cuts, by_rank);
}

Split Shards::divide_within_ranks(const Cuts& cuts, const Split& by_rank) const {
  Split split;
  for (size_t rank = 0; rank < ranks(); ++rank) {
    const Interval own = of_rank(rank);
    divide_range(cuts, by_rank[rank], std::span(strengths_).subspan(own.begin, own.size()), split);
  }
  return split;
}

}  // namespace idaten::passes
