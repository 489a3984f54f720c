#include "base/file.h"

#ifndef _WIN32
#include <sys/stat.h>
#endif

#include <thread>

#include "base/mapped_file.h"
#include "support/errors.h"
#include "support/scratch_folder.h"

namespace idaten {
namespace {

using testing::fails_with;
using testing::ScratchFolder;

std::string read(const File& file, uint64_t offset, size_t count) {
  std::string text(count, '\0');
  file.read(offset, std::as_writable_bytes(std::span(text)));
  return text;
}

TEST(File, ReadsAtAnyOffset) {
  const ScratchFolder folder;
  const File file(folder.write("digits", "0123456789"));
  EXPECT_EQ(file.size(), 10);
  EXPECT_EQ(read(file, 7, 3), "789");
  EXPECT_EQ(read(file, 2, 2), "23");
  EXPECT_EQ(read(file, 10, 0), "");
}

TEST(File, ServesSeveralThreadsAtOnce) {
  const ScratchFolder folder;
  const File file(folder.write("digits", "0123456789"));
  std::vector<std::jthread> readers;
  readers.reserve(4);
  for (size_t digit = 0; digit < 4; ++digit) {
    readers.emplace_back([&file, digit] {
      for (int trial = 0; trial < 100; ++trial) {
        ASSERT_EQ(read(file, digit, 1), std::to_string(digit));
      }
    });
  }
}

TEST(MappedFile, ShowsTheFileThatWasOpenedEvenIfItsNameIsTaken) {
  const ScratchFolder folder;
  const File file(folder.write("digits", "0123456789"));
  std::filesystem::rename(file.path(), folder.path() / "moved");
  folder.write("digits", "other");
  EXPECT_EQ(MappedFile(file).bytes(), "0123456789");
  EXPECT_EQ(MappedFile(File(folder.write("empty", ""))).bytes(), "");
}

TEST(File, ReportsAFileThatShrinksWhileOpen) {
  const ScratchFolder folder;
  const File file(folder.write("digits", "0123456789"));
  std::filesystem::resize_file(file.path(), 4);
  EXPECT_THAT([&] { read(file, 2, 6); }, fails_with(ErrorCode::InvalidFile, "ends before byte 8"));
}

TEST(File, RefusesAllButRegularFilesWithoutWaiting) {
  const ScratchFolder folder;
#ifdef _WIN32
  const std::filesystem::path special = "NUL";
#else
  const std::filesystem::path special = folder.path() / "pipe";
  ASSERT_EQ(::mkfifo(special.c_str(), 0600), 0);
#endif
  EXPECT_THAT([&] { File{folder.path() / "absent"}; }, fails_with(ErrorCode::NotFound, "absent"));
  EXPECT_THAT([&] { File{special}; }, fails_with(ErrorCode::Io, "not a regular"));
  EXPECT_THAT([&] { File{folder.path()}; }, fails_with(ErrorCode::Io, "not a regular"));
}

TEST(TextFile, LosesItsByteOrderMarkOnly) {
  const ScratchFolder folder;
  EXPECT_EQ(read_text_file(folder.write("text", "\xEF\xBB\xBF{}\r\n"), 100), "{}\r\n");
  EXPECT_EQ(read_text_file(folder.write("empty", ""), 100), "");
}

TEST(TextFile, IsRefusedOverTheLimitOrAsAnLfsPointer) {
  const ScratchFolder folder;
  const auto pointer = folder.write("text", "version https://git-lfs.github.com/spec/v1\nsize 9\n");
  EXPECT_THAT([&] { read_text_file(pointer, 10); },
              fails_with(ErrorCode::InvalidFile, "limit of 10"));
  EXPECT_THAT([&] { read_text_file(pointer, 100); }, fails_with(ErrorCode::InvalidFile, "Git LFS"));
}

}  // namespace
}  // namespace idaten
