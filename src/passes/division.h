// Shares a row of things, such as heads or columns, out among shards of unequal strength.
#pragma once

#include <compare>
#include <cstddef>
#include <span>
#include <vector>

namespace idaten::passes {

struct Interval {
  size_t begin = 0;
  size_t end = 0;

  size_t size() const { return end - begin; }
  auto operator<=>(const Interval&) const = default;
};

// One range for each shard. A shard may get nothing.
using Split = std::vector<Interval>;

// Where a row may be cut, in ascending order, both of its ends included. The pieces between
// neighbours count as equal work.
struct Cuts {
  std::vector<size_t> coarse;
  // These include the coarse ones, and are used only among shards that share one coarse piece.
  std::vector<size_t> fine;
};

// The shards of all ranks, numbered rank by rank.
class Shards {
 public:
  Shards() = default;
  // Of a process on its own.
  explicit Shards(std::span<const size_t> strengths) { add_rank(strengths); }

  void add_rank(std::span<const size_t> strengths);

  size_t size() const { return strengths_.size(); }
  size_t ranks() const { return rank_ends_.size(); }
  Interval of_rank(size_t rank) const;
  size_t rank_of(size_t shard) const;

  // Consecutive ranges, as near as the cuts allow to equal shares for the ranks, and within each
  // to the proportions of its shards' strengths.
  Split divide(const Cuts& cuts) const;
  // Of things that may be cut anywhere. With each turn, other ranks get those that are left over.
  Split divide_in_turn(size_t count, size_t turn) const;

 private:
  Split divide_within_ranks(const Cuts& cuts, const Split& by_rank) const;

  std::vector<size_t> strengths_;
  std::vector<size_t> rank_ends_;
};

}  // namespace idaten::passes
