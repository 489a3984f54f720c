// A file that is written under a temporary name and takes its final one only when it is whole.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>

namespace idaten::containers {

// Errors are Io, and name the final path.
class PartialFile {
 public:
  // Starts empty under a new name beside `path`, and is removed unless it is committed.
  explicit PartialFile(const std::filesystem::path& path);
  // Continues whatever `resumable` holds, and leaves it for the next attempt unless it is empty.
  PartialFile(std::filesystem::path path, std::filesystem::path resumable);
  ~PartialFile();
  PartialFile(const PartialFile&) = delete;
  PartialFile& operator=(const PartialFile&) = delete;

  const std::filesystem::path& temporary_path() const { return temporary_; }
  uint64_t size() const { return size_; }

  // Throws at once if the disk has no room for the file to grow to `final_size`.
  void require_space(uint64_t final_size) const;
  void append(std::span<const std::byte> bytes);
  void clear();
  // Flushes to the disk and renames, so that not even a power cut leaves a part under the name.
  void commit();

 private:
  void open(int flags);

  std::filesystem::path path_;
  std::filesystem::path temporary_;
  bool resumable_ = false;
  bool committed_ = false;
  int descriptor_ = -1;
  uint64_t size_ = 0;
};

}  // namespace idaten::containers
