#include "runtime/occupancy.h"

#include <algorithm>
#include <numeric>

namespace idaten::runtime {
namespace {

bool overlap(Extent left, Extent right) {
  return left.begin < right.end && right.begin < left.end;
}

bool covers(Extent outer, Extent inner) {
  return outer.begin <= inner.begin && inner.end <= outer.end;
}

// The extents are sorted, and apart.
void join_in(std::vector<Extent>& extents, Extent added) {
  const auto first = std::ranges::lower_bound(extents, added.begin, {}, &Extent::end);
  const auto end = std::ranges::upper_bound(extents, added.end, {}, &Extent::begin);
  if (first == end) {
    extents.insert(first, added);
    return;
  }
  *first = {std::min(first->begin, added.begin), std::max(std::prev(end)->end, added.end)};
  extents.erase(std::next(first), end);
}

}  // namespace

void Occupancy::add(size_t node, Extent steps, Extent during, Extent bytes) {
  if (!overlap(steps, during)) {
    return;
  }
  join_in(nodes_[node].at_some_step, bytes);
  if (!covers(during, steps)) {
    const size_t middle = std::midpoint(steps.begin, steps.end);
    add(node + 1, {steps.begin, middle}, during, bytes);
    add(node + 2 * (middle - steps.begin), {middle, steps.end}, during, bytes);
  } else if (steps.end - steps.begin > 1) {
    join_in(nodes_[node].throughout, bytes);
  }
}

void Occupancy::find(Extent during, std::vector<Extent>& taken) const {
  taken.clear();
  collect(0, {0, steps_}, during, taken);
  std::ranges::sort(taken, {}, &Extent::begin);
}

void Occupancy::collect(size_t node, Extent steps, Extent during,
                        std::vector<Extent>& taken) const {
  if (!overlap(steps, during)) {
    return;
  }
  const bool is_covered = covers(during, steps);
  const std::vector<Extent>& own = is_covered ? nodes_[node].at_some_step : nodes_[node].throughout;
  taken.insert(taken.end(), own.begin(), own.end());
  if (!is_covered) {
    const size_t middle = std::midpoint(steps.begin, steps.end);
    collect(node + 1, {steps.begin, middle}, during, taken);
    collect(node + 2 * (middle - steps.begin), {middle, steps.end}, during, taken);
  }
}

}  // namespace idaten::runtime
