#include "containers/hub.h"
#include "support/errors.h"
#include "support/scratch_folder.h"

namespace idaten::containers {
namespace {

using testing::fails_with;

TEST(ModelName, AnExistingPathIsItself) {
  const testing::ScratchFolder folder;
  const auto file = folder.write("model.gguf", "");
  EXPECT_EQ(resolve_model(file.string(), {}), file);
  EXPECT_EQ(resolve_model(folder.path().string(), {}), folder.path());
}

TEST(ModelName, AMissingPathSuggestsTheHubOnlyIfItCouldBeThere) {
  for (const std::string name : {"some-owner/name-0.6B", "some-owner/name/q4.gguf"}) {
    EXPECT_THAT([&] { resolve_model(name, {}); }, fails_with(ErrorCode::NotFound, "hf:" + name));
  }
  for (const char* name : {"absent", "./absent", "/absent/name", "absent/model.gguf"}) {
    EXPECT_THAT([&] { resolve_model(name, {}); },
                ::testing::ThrowsMessage<Error>(::testing::EndsWith("No such file or directory")));
  }
}

TEST(ModelName, AMalformedHubNameShowsTheForms) {
  for (const char* name : {"hf:", "hf:gpt2", "hf:/name", "hf:../name", "hf:a--b/c", "hf:a/b?c",
                           "hf:a/b/config.json", "hf:a/b/../c.gguf", "hf:a/b//c.gguf"}) {
    EXPECT_THAT([&] { resolve_model(name, {}); },
                fails_with(ErrorCode::InvalidArgument, "expected hf:owner/name"))
        << name;
  }
}

}  // namespace
}  // namespace idaten::containers
