// A file that takes its name only when it is whole.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>

#include "base/file.h"

namespace idaten {

// Errors are Io, and name the final path.
class PartialFile {
 public:
  // Starts empty beside `path`, and is removed unless it is committed. Where the system allows, it
  // has no name meanwhile, so that not even a killed process leaves it behind.
  explicit PartialFile(const std::filesystem::path& path);
  // Continues whatever `resumable` holds, and leaves it for the next attempt unless it is empty.
  PartialFile(std::filesystem::path path, std::filesystem::path resumable);
  ~PartialFile();
  PartialFile(const PartialFile&) = delete;
  PartialFile& operator=(const PartialFile&) = delete;

  // Of a resumable one.
  const std::filesystem::path& temporary_path() const { return temporary_; }
  uint64_t size() const { return size_; }

  // Throws at once if the disk has no room for the file to grow to `final_size`.
  void require_space(uint64_t final_size) const;
  void append(std::span<const std::byte> bytes);
  void clear();
  // Where files have modes, only the owner may use it, unless it replaces one that others could.
  void keep_private() const;
  // Flushes to the disk and renames, so that not even a power cut leaves a part under the name.
  // The file is dated `modified`, and has the mode of any that it replaces, if the file system
  // allows.
  void commit(std::optional<FileTime> modified = {});

 private:
  void require_replaceable() const;
  std::filesystem::path folder() const;
  // These call the system.
  void open();
  void close() const;
  size_t write_some(std::span<const std::byte> bytes) const;

  std::filesystem::path path_;
  std::filesystem::path temporary_;
  bool resumable_ = false;
  bool has_temporary_name_ = true;
#ifdef _WIN32
  void* handle_ = nullptr;
#else
  int descriptor_ = -1;
#endif
  uint64_t size_ = 0;
};

}  // namespace idaten
