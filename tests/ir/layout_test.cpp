#include "ir/layout.h"

#include <gtest/gtest.h>

#include "support/random.h"

namespace idaten::ir {
namespace {

// Where each element lies, in row-major order of the shape.
std::vector<ptrdiff_t> offsets(const Shape& shape, const Strides& strides) {
  std::vector<ptrdiff_t> all(shape.elements());
  for (size_t element = 0; element < all.size(); ++element) {
    for (size_t axis = shape.rank(), rest = element; axis-- > 0; rest /= shape[axis]) {
      all[element] += static_cast<ptrdiff_t>(rest % shape[axis]) * strides[axis];
    }
  }
  return all;
}

Shape any_shape_of_24(testing::Random& random) {
  Shape shape = Shape::filled(random.between(1, 5), 1);
  for (const size_t factor : {2, 2, 2, 3}) {
    shape[random.below(shape.rank())] *= factor;
  }
  return shape;
}

// The only strides that could do: those of a step along each axis.
Strides first_steps(const Shape& shape, const std::vector<ptrdiff_t>& all) {
  Strides strides{};
  for (size_t axis = 0; axis < shape.rank(); ++axis) {
    strides[axis] = shape[axis] == 1 ? 0 : all[shape.elements(axis + 1)];
  }
  return strides;
}

TEST(Layout, AReshapeIsAViewExactlyWhenSomeStridesDescribeIt) {
  testing::Random random;
  size_t views = 0;
  constexpr size_t trials = 2000;
  for (size_t trial = 0; trial < trials; ++trial) {
    const Shape from = any_shape_of_24(random);
    const Shape to = any_shape_of_24(random);
    Strides strides = dense_strides(
        from, random.one_in(3) ? channels_last_order(from.rank()) : row_major_order(from.rank()));
    strides[random.below(from.rank())] *= random.pick<ptrdiff_t>({1, 1, 0, -1, 2});
    const std::vector<ptrdiff_t> expected = offsets(from, strides);
    const std::optional<Strides> found = reshaped_strides(from, strides, to);
    ASSERT_EQ(found.has_value(), offsets(to, first_steps(to, expected)) == expected)
        << from.to_string() << " to " << to.to_string();
    if (found) {
      ASSERT_EQ(offsets(to, *found), expected);
      ++views;
    }
  }
  EXPECT_GT(views, trials / 10);
  EXPECT_LT(views, trials);
}

TEST(Layout, SomeChannelsOfAnImageAreRunsAChannelStrideApart) {
  const AxisOrder order = channels_last_order(4);
  const Strides strides = dense_strides({2, 10, 3, 5}, order);
  EXPECT_EQ(order_of({2, 4, 3, 5}, strides), order);
  EXPECT_EQ(run_stride({2, 4, 3, 5}, strides, order), 10);
  EXPECT_FALSE(is_dense({2, 4, 3, 5}, strides, order));
  EXPECT_TRUE(is_dense({2, 10, 3, 5}, strides, order));
  EXPECT_EQ(run_stride({2, 10, 3, 4}, strides, order), std::nullopt);
}

}  // namespace
}  // namespace idaten::ir
