#include "base/partial_file.h"

#include <algorithm>
#include <random>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace idaten {

PartialFile::PartialFile(const std::filesystem::path& path) : path_(path), temporary_(path) {
  temporary_ += formatted(".{:08x}.partial", std::random_device()());
  require_replaceable();
  open();
}

PartialFile::PartialFile(std::filesystem::path path, std::filesystem::path resumable)
    : path_(std::move(path)), temporary_(std::move(resumable)), resumable_(true) {
  require_replaceable();
  open();
}

PartialFile::~PartialFile() {
  close();
  if (has_temporary_name_ && (!resumable_ || size_ == 0)) {
    std::error_code ignored;
    std::filesystem::remove(temporary_, ignored);
  }
}

// The rename would fail on a folder only after all the work, and would replace a device.
void PartialFile::require_replaceable() const {
  std::error_code ignored;
  if (const auto status = std::filesystem::status(path_, ignored);
      exists(status) && !is_regular_file(status)) {
    fail(ErrorCode::Io, "{}: cannot write: not a regular file", path_.string());
  }
}

std::filesystem::path PartialFile::folder() const {
  return temporary_.parent_path() / ".";
}

void PartialFile::require_space(uint64_t final_size) const {
  // Some network file systems report a capacity of zero; an error reports the largest number.
  std::error_code ignored;
  const auto space = std::filesystem::space(folder(), ignored);
  if (space.capacity != 0 && final_size > size_ && final_size - size_ > space.available) {
    fail(ErrorCode::Io, "{}: cannot write: {} bytes are needed but the disk has {} free",
         path_.string(), final_size - size_, space.available);
  }
}

void PartialFile::append(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const size_t count = write_some(bytes.first(std::min(bytes.size(), File::largest_transfer)));
    size_ += count;
    bytes = bytes.subspan(count);
  }
}

}  // namespace idaten
