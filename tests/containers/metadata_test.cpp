#include "containers/metadata.h"

#include "support/errors.h"

namespace idaten::containers {
namespace {

using testing::fails_with;

TEST(Metadata, WidensNumbers) {
  Metadata metadata;
  metadata.set("small", int8_t{7});
  metadata.set("large", UINT64_MAX);
  metadata.set("real", 0.25F);
  EXPECT_EQ(metadata.count("small"), 7);
  EXPECT_EQ(metadata.count("large"), UINT64_MAX);
  EXPECT_EQ(metadata.number("small"), 7);
  EXPECT_EQ(metadata.number("real"), 0.25);
}

TEST(Metadata, ReplacesAndErases) {
  Metadata metadata;
  metadata.set("key", 1);
  metadata.set("key", false);
  EXPECT_EQ(metadata.flag("key"), false);
  metadata.erase("key");
  metadata.erase("key");
  EXPECT_FALSE(metadata.count("key") || metadata.number("key") || metadata.flag("key") ||
               metadata.text("key") || metadata.list<float>("key"));
}

TEST(Metadata, RefusesAValueOfAnotherKindByName) {
  Metadata metadata;
  metadata.set("minus", -1);
  metadata.set("real", 2.0);
  metadata.set("yes", true);
  metadata.set("ids", std::vector<int32_t>{1});
  const auto invalid = [](const char* text) { return fails_with(ErrorCode::InvalidFile, text); };
  EXPECT_THAT([&] { metadata.count("minus"); }, invalid("minus is -1"));
  EXPECT_THAT([&] { metadata.count("real"); }, invalid("real is not an integer"));
  EXPECT_THAT([&] { metadata.number("yes"); }, invalid("yes is not a number"));
  EXPECT_THAT([&] { metadata.flag("minus"); }, invalid("minus is not true or false"));
  EXPECT_THAT([&] { metadata.text("ids"); }, invalid("ids is not a string"));
  EXPECT_THAT([&] { metadata.list<float>("ids"); }, invalid("ids is not a list of f32"));
}

}  // namespace
}  // namespace idaten::containers
