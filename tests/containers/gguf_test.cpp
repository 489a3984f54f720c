#include <random>

#include "base/arithmetic.h"
#include "containers/bytes.h"
#include "containers/gguf_reader.h"
#include "containers/gguf_writer.h"
#include "quant/blocks.h"
#include "support/errors.h"
#include "support/scratch_folder.h"

namespace idaten::containers {
namespace {

using testing::bytes_of;
using ::testing::ElementsAre;
using testing::fails_with;
using testing::with_length;

constexpr uint64_t huge = uint64_t{1} << 62;

std::string entry(const std::string& key, uint32_t type, const std::string& value) {
  return with_length(key) + bytes_of(type) + value;
}

std::string list(const std::string& key, uint32_t type, uint64_t count, const std::string& items) {
  return entry(key, 9, bytes_of(type, count) + items);
}

std::string matrix(const std::string& name, uint64_t columns, uint64_t rows, uint32_t type,
                   uint64_t offset) {
  return with_length(name) + bytes_of(2U, columns, rows, type, offset);
}

std::string padded(std::string bytes, size_t alignment = 32) {
  bytes.resize(round_up(bytes.size(), alignment));
  return bytes;
}

std::string header(const std::vector<std::string>& entries, const std::vector<std::string>& tensors,
                   uint32_t version = 3) {
  std::string bytes =
      "GGUF" + bytes_of(version, uint64_t{tensors.size()}, uint64_t{entries.size()});
  for (const auto& parts : {entries, tensors}) {
    for (const std::string& part : parts) {
      bytes += part;
    }
  }
  return bytes;
}

// Every type of value, and two tensors that end with the file.
std::string sample(uint32_t version = 3) {
  const std::vector entries = {entry("a", 0, bytes_of(uint8_t{200})),
                               entry("b", 1, bytes_of(int8_t{-2})),
                               entry("c", 2, bytes_of(uint16_t{60000})),
                               entry("d", 3, bytes_of(int16_t{-300})),
                               entry("e", 4, bytes_of(5U)),
                               entry("f", 5, bytes_of(-6)),
                               entry("g", 6, bytes_of(0.5F)),
                               entry("h", 7, bytes_of(true)),
                               entry("i", 8, with_length("text")),
                               entry("j", 10, bytes_of(huge)),
                               entry("k", 11, bytes_of(int64_t{-7})),
                               entry("l", 12, bytes_of(0.1)),
                               list("m", 8, 2, with_length("x") + with_length("")),
                               list("n", 7, 2, bytes_of(false, true)),
                               list("o", 12, 0, "")};
  return padded(header(entries, {matrix("first", 3, 2, 0, 0), matrix("second", 16, 1, 30, 32)},
                       version)) +
         padded(bytes_of(1.F, 2.F, 3.F, 4.F, 5.F, 6.F)) + padded(bytes_of(uint16_t{0x4000}));
}

class Gguf : public ::testing::Test {
 protected:
  TensorSet read(const std::string& bytes) { return read_gguf(folder.write("model.gguf", bytes)); }

  void expect_refusal(const std::string& bytes, const std::string& message,
                      ErrorCode code = ErrorCode::InvalidFile) {
    EXPECT_THAT([&] { read(bytes); }, fails_with(code, path.string() + ": " + message));
  }

  std::string written() { return read_text_file(path, size_t{1} << 20); }
  auto file_count() {
    return std::ranges::distance(std::filesystem::directory_iterator(folder.path()));
  }

  testing::ScratchFolder folder;
  std::filesystem::path path = folder.path() / "model.gguf";
};

TEST_F(Gguf, ReadsEveryTypeOfValueAndReversesShapes) {
  const Metadata::Entries expected = {{"a", uint8_t{200}},
                                      {"b", int8_t{-2}},
                                      {"c", uint16_t{60000}},
                                      {"d", int16_t{-300}},
                                      {"e", 5U},
                                      {"f", -6},
                                      {"g", 0.5F},
                                      {"h", true},
                                      {"i", std::string("text")},
                                      {"j", huge},
                                      {"k", int64_t{-7}},
                                      {"l", 0.1},
                                      {"m", std::vector<std::string>{"x", ""}},
                                      {"n", std::vector<bool>{false, true}},
                                      {"o", std::vector<double>{}}};
  for (const uint32_t version : {2, 3}) {
    const TensorSet set = read(sample(version));
    EXPECT_TRUE(set.metadata.entries() == expected);
    EXPECT_EQ(set.tensors.at("first").shape, Shape({2, 3}));
    EXPECT_THAT(set.tensors.at("first").to_floats(), ElementsAre(1, 2, 3, 4, 5, 6));
    EXPECT_EQ(set.tensors.at("second").format, quant::Format::BF16);
    EXPECT_EQ(set.tensors.at("second").to_floats()[0], 2);
  }
}

TEST_F(Gguf, ReadsALargeVocabularyWithNoTensorsOrPadding) {
  std::vector<std::string> tokens;
  std::string items;
  for (int id = 0; id < 40'000; ++id) {
    items += with_length(tokens.emplace_back(std::to_string(id)));
  }
  const TensorSet set = read(header({list("tokens", 8, tokens.size(), items)}, {}));
  EXPECT_EQ(*set.metadata.list<std::string>("tokens"), tokens);
  EXPECT_TRUE(set.tensors.empty());
}

TEST_F(Gguf, HonoursTheAlignmentBothWays) {
  const std::string bytes = padded(header({entry("general.alignment", 4, bytes_of(256U))},
                                          {matrix("a", 1, 1, 0, 0), matrix("b", 1, 1, 0, 256)}),
                                   256) +
                            padded(bytes_of(1.F), 256) + padded(bytes_of(2.F), 256);
  const TensorSet set = read(bytes);
  EXPECT_THAT(set.tensors.at("b").to_floats(), ElementsAre(2));
  write_gguf(path, set, {});
  EXPECT_EQ(written(), bytes);
}

TEST_F(Gguf, SaysThatEveryTruncationIsIncomplete) {
  const std::string bytes = sample();
  for (size_t length = 1; length < bytes.size(); ++length) {
    ASSERT_THAT([&] { read(bytes.substr(0, length)); },
                fails_with(ErrorCode::InvalidFile, "the download is probably incomplete"));
  }
}

TEST_F(Gguf, NamesOtherKindsOfFile) {
  expect_refusal("", "the file is empty");
  expect_refusal("<!DOCTYPE html>", "not a GGUF file");
  expect_refusal(testing::lfs_pointer, "this is a Git LFS pointer");
  expect_refusal(header({}, {}, 0x03000000), "the file is big-endian", ErrorCode::Unsupported);
  expect_refusal(header({}, {}, 1), "the file is GGUF version 1", ErrorCode::Unsupported);
  expect_refusal(header({entry("split.count", 2, bytes_of(uint16_t{3}))}, {}),
                 "this is shard 1 of 3 of a split model, so its name must end in -00001-of-00003");
}

TEST_F(Gguf, ChecksCountsBeforeAllocating) {
  expect_refusal("GGUF" + bytes_of(3U, huge, uint64_t{0}), "the header runs past the end");
  expect_refusal("GGUF" + bytes_of(3U, uint64_t{0}, huge), "the header runs past the end");
  expect_refusal(header({entry("a", 8, bytes_of(huge))}, {}), "the header runs past the end");
  expect_refusal(header({list("a", 6, huge, "")}, {}), "the header runs past the end");

  folder.write("model.gguf", header({list("a", 8, 1 << 26, "")}, {}));
  std::filesystem::resize_file(path, 1 << 30);
  EXPECT_THAT([&] { read_gguf(path); }, fails_with(ErrorCode::InvalidFile, "the file is damaged"));
}

TEST_F(Gguf, RefusesBadMetadata) {
  const std::string flag = entry("two\nlines", 7, bytes_of(true));
  expect_refusal(header({flag, flag}, {}), "the metadata key two\\x0alines appears twice");
  expect_refusal(header({entry("a", 13, "?")}, {}), "the metadata value a has the unknown type 13");
  expect_refusal(header({list("a", 9, 0, "")}, {}), "the metadata value a is a list of lists",
                 ErrorCode::Unsupported);
  expect_refusal(header({entry("general.alignment", 4, bytes_of(0U))}, {}),
                 "general.alignment is 0");
}

TEST_F(Gguf, RefusesBadTensors) {
  const auto with = [](const std::vector<std::string>& tensors) {
    return padded(header({}, tensors)) + std::string(256, '\0');
  };
  const std::string good = matrix("a", 16, 1, 0, 0);
  expect_refusal(with({good, matrix("a", 16, 1, 0, 64)}), "tensor a appears twice");
  expect_refusal(with({matrix("b", 16, 1, 0, 32), good}), "tensors a and b overlap");
  expect_refusal(with({matrix("a", 48, 2, 2, 0)}), "tensor a has rows of 48 values, but Q4_0");
  expect_refusal(with({matrix("a", 1, 1, 0, 4)}), "tensor a has the offset 4");
  expect_refusal(with({matrix("a", 8, 1, 0, UINT64_MAX - 31)}),
                 "tensor a has the impossible offset");
  expect_refusal(with({matrix("a", huge, 4, 0, 0)}), "tensor a has the impossible shape");
  expect_refusal(with({matrix("a", UINT64_MAX, 0, 0, 0)}), "tensor a has the impossible shape");
  expect_refusal(with({with_length("a") + bytes_of(9U)}), "tensor a has 9 dimensions");
  expect_refusal(with({matrix("a", 65, 1, 0, 0)}),
                 "tensor a ends at byte 356 but the file has 352");
}

TEST_F(Gguf, ListsAllUnsupportedTypesAndStillGivesMetadata) {
  expect_refusal(header({entry("name", 8, with_length("mixed"))},
                        {matrix("a", 256, 1, 15, 0), matrix("b", 256, 1, 26, 0),
                         matrix("c", 256, 1, 15, 0), matrix("d", 256, 1, 999, 0)}),
                 "unsupported tensor types I32 (as in b), Q8_K (as in a), number 999 (as in d);",
                 ErrorCode::Unsupported);
  EXPECT_EQ(read_gguf_metadata(path).text("name"), "mixed");
}

TEST_F(Gguf, ADamagedFileIsRefusedInOneLineOrReadableThroughout) {
  std::mt19937 generator(4);
  for (int trial = 0; trial < 1000; ++trial) {
    std::string bytes = sample();
    bytes[generator() % bytes.size()] = static_cast<char>(generator());
    TensorSet set;
    try {
      set = read(bytes);
    } catch (const Error& error) {
      ASSERT_THAT(error.what(), ::testing::Not(::testing::HasSubstr("\n")));
    }
    for (const auto& [name, tensor] : set.tensors) {
      ASSERT_EQ(tensor.to_floats().size(), tensor.shape.elements());
    }
  }
}

TEST_F(Gguf, WritesTheSameBytesEvenOverItsOwnSource) {
  write_gguf(path, read(sample()), {});
  EXPECT_EQ(written(), sample());
  EXPECT_EQ(file_count(), 1);
}

TEST_F(Gguf, WritesALargeTensorInChunksAndReportsEach) {
  // Every byte of a row is the row's number.
  constexpr size_t row_bytes = quant::stored_bytes(quant::Format::Q4_0, 1 << 20);
  TensorSet set;
  set.tensors["large"] = {
      quant::Format::Q4_0, {20, 1 << 20}, [](const quant::Region& region, std::byte* out) {
        for (size_t row = 0; row < region.rows; ++row) {
          std::fill_n(out + row * row_bytes, row_bytes,
                      static_cast<std::byte>(region.first_row + row));
        }
      }};
  std::vector<uint64_t> rows_done;
  write_gguf(path, set, [&](uint64_t done, uint64_t total) {
    EXPECT_EQ(total, 20 * row_bytes);
    rows_done.push_back(done / row_bytes);
  });
  EXPECT_THAT(rows_done, ElementsAre(8, 16, 20));

  std::array<std::byte, sizeof(quant::Q4_0Block)> block{};
  read_gguf(path).tensors.at("large").read({17, 1, 64, 32}, block.data());
  EXPECT_THAT(block, ::testing::Each(std::byte{17}));
}

TEST_F(Gguf, AFailedWriteLeavesTheOldFileAndNothingElse) {
  TensorSet set = read(sample());
  set.metadata.erase("a");
  const auto cancel = [](const auto&, const auto&) { fail(ErrorCode::Cancelled, "stop"); };
  EXPECT_THAT([&] { write_gguf(path, set, cancel); }, fails_with(ErrorCode::Cancelled, "stop"));
  set.tensors.at("second").read = cancel;
  EXPECT_THAT([&] { write_gguf(path, set, {}); }, fails_with(ErrorCode::Cancelled, "stop"));
  EXPECT_EQ(written(), sample());
  EXPECT_EQ(file_count(), 1);
}

TEST_F(Gguf, RefusesADestinationThatCannotWorkBeforeReadingAnything) {
  TensorSet set;
  set.tensors["vast"] = {quant::Format::F32, {size_t{1} << 30, size_t{1} << 30}};
  EXPECT_THAT([&] { write_gguf(path, set, {}); }, fails_with(ErrorCode::Io, "the disk has"));
  EXPECT_THAT([&] { write_gguf(folder.path(), set, {}); },
              fails_with(ErrorCode::Io, "not a regular"));
  EXPECT_THAT([&] { write_gguf(path / "inner", set, {}); },
              fails_with(ErrorCode::Io, "inner: cannot"));
  EXPECT_EQ(file_count(), 0);
}

}  // namespace
}  // namespace idaten::containers
