#include "quant/stored_tensor.h"

#include <numeric>
#include <random>

#include "quant/codec.h"
#include "support/errors.h"
#include "support/scratch_folder.h"

namespace idaten::quant {
namespace {

using testing::fails_with;

// Each element is its own index.
StoredTensor counting(const Shape& shape) {
  std::vector<float> values(shape.elements());
  std::iota(values.begin(), values.end(), 0.0F);
  return from_floats(shape, values);
}

// Reads the whole tensor and random regions of it, each into a buffer of the exact size.
void expect_elements(const StoredTensor& tensor, const Shape& shape,
                     const std::function<float(size_t row, size_t column)>& expected) {
  ASSERT_EQ(tensor.shape, shape);
  const size_t block = info(tensor.format).block_elements;
  std::mt19937 generator(3);
  Region region{0, tensor.rows(), 0, tensor.columns()};
  for (int trial = 0; trial < 30; ++trial) {
    std::vector<float> values(region.rows * region.columns);
    std::vector<std::byte> stored(stored_bytes(tensor.format, values.size()));
    tensor.read(region, stored.data());
    decode(tensor.format, stored.data(), values);
    for (size_t i = 0; i < values.size(); ++i) {
      ASSERT_EQ(values[i], expected(region.first_row + i / region.columns,
                                    region.first_column + i % region.columns));
    }
    region.first_row = generator() % tensor.rows();
    region.rows = 1 + generator() % (tensor.rows() - region.first_row);
    region.first_column = generator() % (tensor.columns() / block) * block;
    region.columns = (1 + generator() % ((tensor.columns() - region.first_column) / block)) * block;
  }
}

TEST(StoredTensor, ReadsRegionsOfAFile) {
  const testing::ScratchFolder folder;
  // The gaps between a region's rows are short in the first shape, and often long in the second.
  for (const Shape& shape : {Shape{300, 500}, Shape{5, 9000}, Shape{2, 3, 7}}) {
    const StoredTensor source = counting(shape);
    std::string bytes(3 + source.bytes(), '\0');
    source.read_rows(0, source.rows(), reinterpret_cast<std::byte*>(&bytes[3]));
    const auto file = std::make_shared<File>(folder.write("weights", bytes));
    expect_elements(from_file(Format::F32, shape, file, 3), shape,
                    [&](size_t row, size_t column) { return row * shape.back() + column; });
  }
}

TEST(StoredTensor, RefusesAFileThatWasWrittenToAfterItWasOpened) {
  const testing::ScratchFolder folder;
  const auto path = folder.write("weights", "old!");
  std::filesystem::last_write_time(path,
                                   std::filesystem::last_write_time(path) - std::chrono::hours(1));
  const StoredTensor tensor = from_file(Format::F32, {1}, std::make_shared<File>(path), 0);
  EXPECT_EQ(tensor.to_floats().size(), 1);
  folder.write("weights", "new!");
  EXPECT_THROW(tensor.to_floats(), Error);
}

TEST(StoredTensor, MayBeAScalarOrEmpty) {
  EXPECT_THAT(from_floats({}, {7}).to_floats(), ::testing::ElementsAre(7));
  EXPECT_THAT(counting({4, 0}).to_floats(), ::testing::IsEmpty());
}

TEST(StoredTensor, SlicesAlongTheFirstAxis) {
  expect_elements(slice(counting({9, 5}), 2, 6), {6, 5},
                  [](size_t row, size_t column) { return (row + 2) * 5 + column; });
  expect_elements(slice(counting({9}), 2, 6), {6},
                  [](size_t, size_t column) { return column + 2; });
}

TEST(StoredTensor, ConcatenatesAlongTheFirstAxis) {
  expect_elements(
      concatenate({counting({3, 5}), counting({0, 5}), counting({3, 5}), counting({2, 5})}), {8, 5},
      [](size_t row, size_t column) { return row % 3 * 5 + column; });
  expect_elements(concatenate({counting({4}), counting({4}), counting({3})}), {11},
                  [](size_t, size_t column) { return column % 4; });
}

TEST(StoredTensor, PermutesRowsOrElementsAndMayRepeatThem) {
  for (const size_t factor : {5, 3}) {
    const auto source = [factor](size_t index) { return index * factor % 12; };
    expect_elements(permute(counting({12, 7}), source), {12, 7},
                    [&](size_t row, size_t column) { return source(row) * 7 + column; });
    expect_elements(permute(counting({12}), source), {12},
                    [&](size_t, size_t column) { return source(column); });
  }
}

TEST(StoredTensor, PermutingWithinHeadsTakesOneRead) {
  const StoredTensor source = counting({64, 4});
  int reads = 0;
  const StoredTensor counted{source.format, source.shape,
                             [&](const Region& region, std::byte* out) {
                               ++reads;
                               source.read(region, out);
                             }};
  permute(counted, [](size_t row) {
    return row / 16 * 16 + row % 2 * 8 + row % 16 / 2;
  }).to_floats();
  EXPECT_EQ(reads, 1);
}

TEST(StoredTensor, PermutesRunsOfColumns) {
  const auto source = [](size_t run) { return (run * 2 + 1) % 5; };
  // The first shape takes several batches of rows.
  for (const StoredTensor& matrix :
       {counting({900, 160}), convert(counting({3, 160}), Format::Q8_0)}) {
    const std::vector<float> values = matrix.to_floats();
    expect_elements(permute_columns(matrix, 32, source), matrix.shape,
                    [&](size_t row, size_t column) {
                      return values[row * 160 + source(column / 32) * 32 + column % 32];
                    });
  }
}

TEST(StoredTensor, TransposesBothElementSizes) {
  for (const Format format : {Format::F32, Format::F16}) {
    expect_elements(transpose(convert(counting({37, 19}), format)), {19, 37},
                    [](size_t row, size_t column) { return column * 19 + row; });
  }
}

TEST(StoredTensor, ConvertsRegionsThatCutTheSourcesBlocks) {
  const Shape shape{3, 512};
  std::vector<float> values = counting(shape).to_floats();
  std::vector<std::byte> stored(stored_bytes(Format::Q6_K, values.size()));
  encode(Format::Q6_K, values, stored.data());
  const StoredTensor source = from_bytes(Format::Q6_K, shape, stored);
  decode(Format::Q6_K, stored.data(), values);
  const auto expected = [&](size_t row, size_t column) { return values[row * 512 + column]; };
  expect_elements(convert(source, Format::F32), shape, expected);

  encode(Format::Q4_0, values, stored.data());
  decode(Format::Q4_0, stored.data(), values);
  expect_elements(convert(source, Format::Q4_0), shape, expected);
}

TEST(StoredTensor, RefusesViewsThatDoNotFit) {
  const StoredTensor matrix = counting({4, 32});
  const StoredTensor blocks = convert(matrix, Format::Q8_0);
  const auto invalid = [](const char* text) {
    return fails_with(ErrorCode::InvalidArgument, text);
  };
  EXPECT_THAT([&] { from_floats({3}, {1, 2}); }, invalid("takes 12 bytes, not 8"));
  EXPECT_THAT([&] { slice(matrix, 3, 2); }, invalid("outside"));
  EXPECT_THAT([&] { slice(counting({2, 2, 2}), 0, 1); }, invalid("[2, 2, 2]"));
  EXPECT_THAT([&] { concatenate({matrix, blocks}); }, invalid("F32 [4, 32] and Q8_0 [4, 32]"));
  EXPECT_THAT([&] { concatenate({matrix, counting({4, 31})}); }, invalid("[4, 31]"));
  EXPECT_THAT([&] { permute(matrix, [](size_t row) { return row + 1; }).to_floats(); },
              invalid("row 4"));
  EXPECT_THAT([&] { permute_columns(blocks, 16, std::identity()); }, invalid("blocks of 32"));
  EXPECT_THAT([&] { convert(matrix, Format::Q6_K); }, invalid("blocks of 256"));
  EXPECT_THAT([&] { transpose(blocks); }, fails_with(ErrorCode::Unsupported, "Q8_0"));
}

}  // namespace
}  // namespace idaten::quant
