// Visiting a shape's elements in row-major order, in several layouts at once.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>

#include "ir/layout.h"

namespace idaten::reference {

// One for each of a walk's layouts, in elements.
using Offsets = std::array<ptrdiff_t, 4>;

// Elements that are evenly spaced in every layout.
struct Run {
  size_t position;  // How many elements the walk has visited before these.
  size_t count;
  Offsets first;
  Offsets step;
};

// Axes that continue one another in every layout are merged, so runs are as long as they can be.
class Walk {
 public:
  Walk(const Shape& shape, std::initializer_list<ir::Strides> layouts);

  // Calls body(run).
  template <typename Body>
  void runs(const Body& body, size_t longest = SIZE_MAX) const {
    std::array<size_t, Shape::max_rank> at{};
    Offsets row{};
    Run run = {0, 0, {}, axes_[0].step};
    do {
      run.first = row;
      for (size_t left = axes_[0].extent; left > 0; left -= run.count) {
        run.count = std::min(left, longest);
        body(run);
        run.position += run.count;
        move(run.first, run.step, static_cast<ptrdiff_t>(run.count));
      }
    } while (next_row(at, row));
  }

  // Calls body(position, offsets).
  template <typename Body>
  void elements(const Body& body) const {
    runs([&](const Run& run) {
      Offsets offsets = run.first;
      for (size_t index = 0; index < run.count; ++index) {
        body(run.position + index, offsets);
        move(offsets, run.step, 1);
      }
    });
  }

 private:
  struct Axis {
    size_t extent = 1;
    Offsets step{};
  };

  static void move(Offsets& offsets, const Offsets& step, ptrdiff_t times) {
    for (size_t layout = 0; layout < offsets.size(); ++layout) {
      offsets[layout] += step[layout] * times;
    }
  }

  bool next_row(std::array<size_t, Shape::max_rank>& at, Offsets& row) const {
    for (size_t axis = 1; axis < rank_; ++axis) {
      if (++at[axis] < axes_[axis].extent) {
        move(row, axes_[axis].step, 1);
        return true;
      }
      move(row, axes_[axis].step, 1 - static_cast<ptrdiff_t>(axes_[axis].extent));
      at[axis] = 0;
    }
    return false;
  }

  std::array<Axis, Shape::max_rank> axes_;  // Innermost first.
  size_t rank_ = 0;
};

// Moves to the next coordinates in row-major order. After the last it returns to zero, and false.
inline bool advance(Shape& coordinates, const Shape& extents) {
  for (size_t axis = extents.rank(); axis-- > 0;) {
    if (++coordinates[axis] < extents[axis]) {
      return true;
    }
    coordinates[axis] = 0;
  }
  return false;
}

// Zeros, as many as the shape has axes.
inline Shape origin_of(const Shape& shape) {
  return Shape::filled(shape.rank(), 0);
}

Shape axes_between(const Shape& shape, size_t begin, size_t end);

// The strides with which a row-major tensor is read as one of a shape that it broadcasts to.
ir::Strides repeating(const Shape& from, const Shape& to);

// A row-major tensor as [outer, extent, inner], around one of its axes.
struct Lines {
  size_t outer;
  size_t extent;
  size_t inner;  // Also the stride along a line.

  size_t count() const { return outer * inner; }
  size_t start(size_t line) const { return line / inner * extent * inner + line % inner; }
};

// Both take an axis that may count from the end.
size_t axis_of(const Shape& shape, int64_t axis);
Lines lines_along(const Shape& shape, int64_t axis);

}  // namespace idaten::reference
