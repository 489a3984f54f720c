#include "base/shape.h"

#include "base/arithmetic.h"
#include "base/narrowing.h"
#include "support/errors.h"

namespace idaten {
namespace {

using testing::fails_with;

TEST(Shape, CountsElementsFromAnyAxis) {
  EXPECT_EQ(Shape().elements(), 1);
  EXPECT_EQ(Shape({2, 3, 5}).elements(), 30);
  EXPECT_EQ(Shape({2, 0, 5}).elements(), 0);
  EXPECT_EQ(Shape({dynamic, 3, 5}).elements(), dynamic);
  EXPECT_EQ(Shape({dynamic, 3, 5}).elements(1), 15);
}

TEST(Shape, ADynamicExtentMatchesAnyButEqualsNone) {
  EXPECT_TRUE(Shape({dynamic, 3}).matches({7, 3}));
  EXPECT_FALSE(Shape({dynamic, 3}).matches({7, 4}));
  EXPECT_FALSE(Shape({dynamic}).matches({7, 1}));
  EXPECT_NE(Shape({dynamic, 3}), Shape({7, 3}));
}

TEST(Shape, PrintsOutermostFirst) {
  EXPECT_EQ(Shape({dynamic, 16, 128}).to_string(), "[?, 16, 128]");
  EXPECT_EQ(Shape().to_string(), "[]");
}

TEST(Shape, RefusesTooManyAxesOrElements) {
  EXPECT_THAT([] { Shape({1, 1, 1, 1, 1, 1, 1, 1, 1}); },
              fails_with(ErrorCode::Unsupported, "more than 8 dimensions"));
  EXPECT_THAT([] { Shape({dynamic / 2, 3}).elements(); },
              fails_with(ErrorCode::InvalidArgument, "overflows"));
}

TEST(Arithmetic, IsRightUpToTheLargestSize) {
  EXPECT_EQ(round_up(0, 32), 0);
  EXPECT_EQ(round_up(33, 32), 64);
  EXPECT_EQ(divide_up(SIZE_MAX, 2), SIZE_MAX / 2 + 1);
  EXPECT_EQ(checked_add(SIZE_MAX - 1, 1), SIZE_MAX);
  EXPECT_THAT([] { checked_add(SIZE_MAX, 1); },
              fails_with(ErrorCode::InvalidArgument, "overflows"));
}

TEST(Narrowing, RefusesACountThatIsNoFixedExtent) {
  EXPECT_EQ(checked_size(uint64_t{SIZE_MAX - 1}), SIZE_MAX - 1);
  for (const uint64_t count : {uint64_t{dynamic}, UINT64_MAX}) {
    EXPECT_THAT([&] { checked_size(count); }, fails_with(ErrorCode::Unsupported, "-bit program"));
  }
  EXPECT_THAT([] { checked_size(int64_t{-2}); }, fails_with(ErrorCode::Unsupported, "size -2"));
}

}  // namespace
}  // namespace idaten
