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

// Consecutive ranges, as near to the proportions of `strengths` as the cuts allow.
Split divide(const Cuts& cuts, std::span<const size_t> strengths);

}  // namespace idaten::passes
