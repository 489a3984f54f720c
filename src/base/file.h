// Read-only access to a file, by offset, from any number of threads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

namespace idaten {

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
  uint64_t size() const { return size_; }

  // Fills all of `out`, or throws.
  void read(uint64_t offset, std::span<std::byte> out) const;

 private:
  friend class MappedFile;

  // Returns how many bytes it read: none at the end of the file.
  size_t read_some(uint64_t offset, std::span<std::byte> out) const;

  std::filesystem::path path_;
#ifdef _WIN32
  void* handle_ = nullptr;
#else
  int descriptor_ = -1;
#endif
  uint64_t size_ = 0;
};

// The whole of a text file without its UTF-8 byte-order mark. Refuses one over `max_bytes`, and a
// Git LFS pointer.
std::string read_text_file(const std::filesystem::path& path, size_t max_bytes);

// Throws InvalidFile if `file` is the pointer that Git LFS leaves in place of a large file.
void reject_lfs_pointer(const File& file);

}  // namespace idaten
