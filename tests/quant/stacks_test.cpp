#include "quant/stacks.h"

#include <gtest/gtest.h>

#include <functional>

namespace idaten::quant {
namespace {

using Rule = std::function<float(size_t entry, size_t row, size_t column)>;

float numbered(size_t entry, size_t row, size_t column) {
  return static_cast<float>(100 * entry + 10 * row + column);
}

// A stack of vectors has only column 0.
StoredTensor stack_by(const Shape& shape, const Rule& rule) {
  const size_t columns = shape.elements(2);
  std::vector<float> values(shape.elements());
  for (size_t index = 0; index < values.size(); ++index) {
    values[index] = rule(index / shape.elements(1), index / columns % shape[1], index % columns);
  }
  return from_floats(shape, values);
}

void expect_same_regions(const StoredTensor& view, const StoredTensor& expected) {
  ASSERT_EQ(view.shape, expected.shape);
  for (size_t first = 0; first < view.rows(); ++first) {
    for (size_t rows = 1; first + rows <= view.rows(); ++rows) {
      const Region region = {first, rows, rows % 2, view.columns() - 1};
      std::vector<std::byte> seen(rows * region.columns * sizeof(float));
      std::vector<std::byte> wanted = seen;
      view.read(region, seen.data());
      expected.read(region, wanted.data());
      ASSERT_EQ(seen, wanted) << rows << " rows from " << first;
    }
  }
}

TEST(Stacks, EveryRegionOfAViewHasTheElementsThatItsRuleNames) {
  for (const Shape& shape : {Shape{3, 6, 4}, Shape{3, 6}}) {
    const auto expect = [&](const StoredTensor& view, size_t entries, size_t rows,
                            const Rule& rule) {
      Shape changed = shape;
      changed[0] = entries;
      changed[1] = rows;
      expect_same_regions(view, stack_by(changed, rule));
    };
    const StoredTensor stack = stack_by(shape, numbered);
    expect(slice_entries(stack, 1, 2), 2, 6, [](size_t entry, size_t row, size_t column) {
      return numbered(entry + 1, row, column);
    });
    expect(slice_rows(stack, 2, 3), 3, 3, [](size_t entry, size_t row, size_t column) {
      return numbered(entry, row + 2, column);
    });
    expect(alternate_rows(stack, 1), 3, 3, [](size_t entry, size_t row, size_t column) {
      return numbered(entry, 2 * row + 1, column);
    });
    expect(join_rows(slice_rows(stack, 3, 3), slice_rows(stack, 0, 3)), 3, 6,
           [](size_t entry, size_t row, size_t column) {
             return numbered(entry, (row + 3) % 6, column);
           });
  }
}

TEST(Stacks, EachMatrixIsTransposedApart) {
  expect_same_regions(transpose_entries(stack_by({3, 6, 4}, numbered)),
                      stack_by({3, 4, 6}, [](size_t entry, size_t first, size_t second) {
                        return numbered(entry, second, first);
                      }));
}

}  // namespace
}  // namespace idaten::quant
