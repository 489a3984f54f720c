// Read-only access to a file, by offset, from any number of threads.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace idaten {

using FileTime = std::chrono::sys_time<std::chrono::nanoseconds>;

// What the system says of a file. Writing to the file, or putting another in its place, changes it.
struct FileStamp {
  uint64_t size = 0;
  uint64_t number = 0;  // Within its file system.
  FileTime modified;
  FileTime changed;  // Unlike `modified`, a copy cannot keep it.
};

// Weights are copied out, not mapped: they are repacked at once anyway, a copy leaves no source
// pages resident, and a file that shrinks meanwhile is an Error instead of a SIGBUS.
class File {
 public:
  // Throws NotFound, or Io for anything but a readable regular file.
  explicit File(std::filesystem::path path);
  ~File();
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  const std::filesystem::path& path() const { return path_; }
  // Both as they were when it was opened.
  uint64_t size() const { return stamp_.size; }
  const FileStamp& stamp() const { return stamp_; }

  // Fills all of `out`, or throws.
  void read(uint64_t offset, std::span<std::byte> out) const;
  // Throws if it has been written to since it was opened. Putting another in its place is harmless.
  void check_unchanged() const;

 private:
  friend class MappedFile;
  friend class PartialFile;

  // No system moves 2 GiB at once, and some refuse to try.
  static constexpr size_t largest_transfer = size_t{1} << 30;

  struct Unnoted {};
  File(std::filesystem::path path, Unnoted);

  FileTime modified_now() const;
  // Returns how many bytes it read: none at the end of the file.
  size_t read_some(uint64_t offset, std::span<std::byte> out) const;

  std::filesystem::path path_;
#ifdef _WIN32
  void* handle_ = nullptr;
#else
  int descriptor_ = -1;
#endif
  FileStamp stamp_;
};

// Notes every File that this thread opens while it lives. A loader learns from it all that a model
// was read from, however many shards, indexes and data files its readers followed.
class OpenedFiles {
 public:
  OpenedFiles();
  ~OpenedFiles();
  OpenedFiles(const OpenedFiles&) = delete;
  OpenedFiles& operator=(const OpenedFiles&) = delete;

  const std::vector<FileStamp>& stamps() const { return stamps_; }

 private:
  friend class File;

  OpenedFiles* outer_;
  std::vector<FileStamp> stamps_;
};

// The whole of a text file without its UTF-8 byte-order mark. Refuses one over `max_bytes`, and a
// Git LFS pointer.
std::string read_text_file(const std::filesystem::path& path, size_t max_bytes);

// Whether writing here would lose nothing but an earlier file that starts with `opening`.
bool may_replace(const std::filesystem::path& path, std::string_view opening);

// Throws InvalidFile if `file` is the pointer that Git LFS leaves in place of a large file.
void reject_lfs_pointer(const File& file);

}  // namespace idaten
