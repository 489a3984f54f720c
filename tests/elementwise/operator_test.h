// What the tests of the memory-bound operators share: shapes and layouts at random.
#pragma once

#include "elementwise/trial.h"
#include "ir/layout.h"
#include "support/each_isa.h"

namespace idaten::testing {

// Past two of the widest vectors, so that every remainder follows both none and a whole one.
inline constexpr size_t widest = 35;

class OperatorTest : public IsaTest {
 protected:
  // Calls build(trial, width) for each width, and checks what it has built.
  template <typename Build>
  void check_each_width(double tolerance, const Build& build, double steps = 0) {
    for (size_t width = 1; width <= widest; ++width) {
      Trial trial(isa(), random);
      build(trial, width);
      ASSERT_TRUE(trial.matches_reference(tolerance, steps)) << "at width " << width;
    }
  }

  // One of its axes has this extent.
  Shape shape_with(size_t width) {
    Shape shape = Shape::filled(random.between(1, 4), 1);
    for (size_t axis = 0; axis < shape.rank(); ++axis) {
      shape[axis] = random.between(1, 4);
    }
    shape[random.one_in(2) ? shape.rank() - 1 : random.below(shape.rank())] = width;
    return shape;
  }

  Shape broadcastable_to(const Shape& shape) {
    Shape part;
    for (size_t axis = random.one_in(3) ? random.below(shape.rank() + 1) : 0; axis < shape.rank();
         ++axis) {
      part.push_back(random.one_in(3) ? 1 : shape[axis]);
    }
    return part;
  }

  ir::Value image(Trial& trial, const Shape& shape, DType dtype = DType::F32) {
    return random.one_in(2) ? trial.scattered(shape, dtype)
                            : trial.ordered(shape, ir::channels_last_order(shape.rank()), dtype);
  }

  Shape image_shape(size_t channels) {
    Shape shape = {random.between(1, 2), channels, random.between(5, 9)};
    if (!random.one_in(3)) {
      shape.push_back(random.between(5, 9));
    }
    return shape;
  }

  ir::Window window_for(const Shape& shape) {
    ir::Window window = {
        .padding = random.one_in(4) ? ir::Padding::SameLower : ir::Padding::Explicit,
        .ceil_mode = random.one_in(2)};
    while (window.axes.size() < shape.rank() - 2) {
      const size_t size = random.between(1, 3);
      window.axes.push_back({size, random.between(1, 3), random.between(1, 2),
                             static_cast<int64_t>(random.below(size)),
                             static_cast<int64_t>(random.below(size))});
    }
    return window;
  }

  std::vector<int64_t> resized(const Shape& shape) {
    std::vector<int64_t> sizes(shape.begin(), shape.end());
    std::generate(sizes.begin() + 2, sizes.end(), [&] { return random.between(1, 20); });
    return sizes;
  }

  Random random;
};

}  // namespace idaten::testing
