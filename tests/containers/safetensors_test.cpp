#include "containers/safetensors.h"

#include <fmt/format.h>

#include "containers/bytes.h"
#include "support/errors.h"
#include "support/scratch_folder.h"

namespace idaten::containers {
namespace {

using testing::bytes_of;
using ::testing::ElementsAre;
using testing::fails_with;
using ::testing::Key;
using testing::with_length;

std::string tensor(std::string_view name, std::string_view dtype, std::string_view shape,
                   std::string_view offsets) {
  return fmt::format(R"("{}": {{"dtype": "{}", "shape": [{}], "data_offsets": [{}]}})", name, dtype,
                     shape, offsets);
}

std::string file(const std::string& members, const std::string& data = std::string(64, '\0')) {
  return with_length("{" + members + "}  ") + data;
}

std::string scalar_file(std::string_view name, float value) {
  return file(tensor(name, "F32", "", "0, 4"), bytes_of(value));
}

class Safetensors : public ::testing::Test {
 protected:
  TensorMap read() { return read_safetensors(folder.path()); }

  void expect_refusal(std::string_view name, const std::string& bytes, const std::string& message,
                      ErrorCode code = ErrorCode::InvalidFile) {
    folder.write(name, bytes);
    EXPECT_THAT([&] { read(); }, fails_with(code, message));
  }

  testing::ScratchFolder folder;
};

TEST_F(Safetensors, ReadsTheThreeFloatTypesAndSkipsAttentionMasks) {
  folder.write(
      "model.safetensors",
      file(R"("__metadata__": {"format": "pt"},)" + tensor("a", "F32", "2, 1", "5, 13") + "," +
               tensor("b", "F16", "1", "0, 2") + "," + tensor("c", "BF16", "", "2, 4") + "," +
               tensor("h.0.attn.bias", "BOOL", "1, 1", "4, 5") + "," +
               tensor("empty", "F32", "0, 3", "5, 5"),
           bytes_of(uint16_t{0x3c00}, uint16_t{0x4000}, true, 3.F, 4.F)));
  const TensorMap tensors = read();
  ASSERT_THAT(tensors, ElementsAre(Key("a"), Key("b"), Key("c"), Key("empty")));
  EXPECT_EQ(tensors.at("a").shape, Shape({2, 1}));
  EXPECT_THAT(tensors.at("a").to_floats(), ElementsAre(3, 4));
  EXPECT_THAT(tensors.at("b").to_floats(), ElementsAre(1));
  EXPECT_THAT(tensors.at("c").to_floats(), ElementsAre(2));
}

TEST_F(Safetensors, ReadsShardsThroughLinksAndAnIndexSavedOnWindows) {
  folder.write("blobs/1", scalar_file("a", 1));
  folder.write("snapshot/two.safetensors", scalar_file("b", 2));
  folder.write("snapshot/model.safetensors.index.json",
               "\xEF\xBB\xBF{\r\n"
               R"("weight_map": {"a": "one.safetensors", "b": "two.safetensors"}})"
               "\r\n");
  std::filesystem::create_symlink("../blobs/1", folder.path() / "snapshot/one.safetensors");
  const TensorMap tensors = read_safetensors(folder.path() / "snapshot");
  EXPECT_THAT(tensors.at("a").to_floats(), ElementsAre(1));
  EXPECT_THAT(tensors.at("b").to_floats(), ElementsAre(2));
}

TEST_F(Safetensors, RefusesABadIndex) {
  const auto index = [](std::string_view second) {
    return fmt::format(R"({{"weight_map": {{"a": "one", "b": {}}}}})", second);
  };
  folder.write("one", scalar_file("a", 1));
  folder.write("copy", scalar_file("a", 2));
  expect_refusal(safetensors_index, index(R"("../one")"), "the shard ../one is outside the folder");
  expect_refusal(safetensors_index, index(R"("/one")"), "the shard /one is outside the folder");
  expect_refusal(safetensors_index, index(R"("absent")"), "absent: No such", ErrorCode::NotFound);
  expect_refusal(safetensors_index, index(R"("copy")"), "tensor a is also in another shard");
  expect_refusal(safetensors_index, index("7"), "index.json: there is no weight_map");
  expect_refusal(safetensors_index, index(""), "index.json: invalid JSON");
  expect_refusal(safetensors_index, "[]", "index.json: the file holds a JSON array");
}

TEST_F(Safetensors, RefusesABadFile) {
  const auto refuses = [&](const std::string& bytes, const std::string& message) {
    expect_refusal(safetensors_file, bytes, "model.safetensors: " + message);
  };
  const std::string good = tensor("a", "F32", "2", "0, 8");
  refuses("", "not a safetensors file");
  refuses("<!DOCTYPE html>", "not a safetensors file");
  refuses(testing::lfs_pointer, "this is a Git LFS pointer");
  refuses(file(good).substr(0, 20), "the header ends at byte");
  refuses(file(good, "1234567"), "tensor a ends at byte");
  refuses(file(good + ","), "the header is not valid JSON");
  refuses(file(good + "," + tensor("b", "F32", "2", "4, 12")), "tensors a and b overlap");
  refuses(file(tensor("a", "F32", "3", "0, 8")), "tensor a has 8 bytes, but F32 [3] takes 12");
  refuses(file(tensor("a", "F32", "4294967296, 4294967296", "0, 0")),
          "tensor a has the impossible");
  for (const std::string& members :
       {tensor("a", "F32", "-2", "0, 8"), tensor("a", "F32", "2", "8, 0"),
        tensor("a", "F32", "2", "0"), tensor("a", "F32", "1, 1, 1, 1, 1, 1, 1, 1, 1", "0, 4"),
        std::string(R"("a": [[]])")}) {
    refuses(file(members), "tensor a lacks a valid");
  }
  refuses(file(R"("a": )" + std::string(100'000, '[') + std::string(100'000, ']')),
          "the header is not valid JSON: values are nested");
}

TEST_F(Safetensors, ListsAllUnsupportedTypes) {
  expect_refusal(safetensors_file,
                 file(tensor("q.qweight", "I32", "1", "0, 4") + "," +
                      tensor("k.weight", "F8_E4M3", "4", "4, 8") + "," +
                      tensor("v.weight", "U8", "4", "8, 12")),
                 "types F8_E4M3 (as in k.weight), I32 (as in q.qweight), U8 (as in v.weight);",
                 ErrorCode::Unsupported);
}

TEST_F(Safetensors, SaysWhatAFolderHoldsInstead) {
  expect_refusal("config.json", "{}", "has neither model.safetensors", ErrorCode::NotFound);
  expect_refusal("pytorch_model.bin", "", "(pytorch_model.bin)", ErrorCode::Unsupported);
  expect_refusal("q4.gguf", "", (folder.path() / "q4.gguf").string(), ErrorCode::NotFound);
}

}  // namespace
}  // namespace idaten::containers
