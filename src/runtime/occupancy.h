// Which bytes of an arena are taken during which steps.
#pragma once

#include <cstddef>
#include <vector>

namespace idaten::runtime {

struct Extent {
  size_t begin;
  size_t end;
};

// A segment tree over the steps, whose nodes join extents that touch. Its cost therefore hardly
// depends on how long buffers live, or on how many live at once.
class Occupancy {
 public:
  explicit Occupancy(size_t steps) : steps_(steps), nodes_(2 * steps) {}

  void add(Extent during, Extent bytes) { add(0, {0, steps_}, during, bytes); }
  // What is taken in any of these steps, sorted by beginnings. The extents may overlap each other.
  void find(Extent during, std::vector<Extent>& taken) const;

 private:
  struct Node {
    std::vector<Extent> throughout;
    std::vector<Extent> at_some_step;
  };

  void add(size_t node, Extent steps, Extent during, Extent bytes);
  void collect(size_t node, Extent steps, Extent during, std::vector<Extent>& taken) const;

  size_t steps_;
  std::vector<Node> nodes_;  // Each is followed by its earlier half's nodes, then the later's.
};

}  // namespace idaten::runtime
