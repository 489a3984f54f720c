#include "containers/partial_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <random>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/system_error.h"

namespace idaten::containers {

PartialFile::PartialFile(const std::filesystem::path& path)
    : path_(path),
      temporary_(fmt::format("{}.{:08x}.partial", path.string(), std::random_device()())) {
  open(O_EXCL);
}

PartialFile::PartialFile(std::filesystem::path path, std::filesystem::path resumable)
    : path_(std::move(path)), temporary_(std::move(resumable)), resumable_(true) {
  open(0);
}

PartialFile::~PartialFile() {
  ::close(descriptor_);
  if (!committed_ && (!resumable_ || size_ == 0)) {
    ::unlink(temporary_.c_str());
  }
}

void PartialFile::open(int flags) {
  // The rename would fail on a folder only after all the work, and would replace a device.
  std::error_code ignored;
  if (const auto status = std::filesystem::status(path_, ignored);
      exists(status) && !is_regular_file(status)) {
    fail(ErrorCode::Io, "{}: cannot write: not a regular file", path_.string());
  }
  descriptor_ = ::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0666);
  if (descriptor_ < 0) {
    fail_with_errno(path_.native(), Access::Write);
  }
  size_ = static_cast<uint64_t>(std::max<off_t>(0, ::lseek(descriptor_, 0, SEEK_END)));
}

void PartialFile::require_space(uint64_t final_size) const {
  // Some network file systems report a capacity of zero; an error reports the largest number.
  std::error_code ignored;
  const auto space = std::filesystem::space(temporary_, ignored);
  if (space.capacity != 0 && final_size > size_ && final_size - size_ > space.available) {
    fail(ErrorCode::Io, "{}: cannot write: {} bytes are needed but the disk has {} free",
         path_.string(), final_size - size_, space.available);
  }
}

void PartialFile::append(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    // Where locks do not work, two downloads then write the same bytes to the same places.
    const ssize_t count =
        ::pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(size_));
    if (count < 0 && errno == EINTR) {
      continue;
    }
    if (count < 0) {
      fail_with_errno(path_.native(), Access::Write);
    }
    size_ += static_cast<uint64_t>(count);
    bytes = bytes.subspan(static_cast<size_t>(count));
  }
}

void PartialFile::clear() {
  if (::ftruncate(descriptor_, 0) != 0) {
    fail_with_errno(path_.native(), Access::Write);
  }
  size_ = 0;
}

void PartialFile::commit() {
  if (::fsync(descriptor_) != 0 || std::rename(temporary_.c_str(), path_.c_str()) != 0) {
    fail_with_errno(path_.native(), Access::Write);
  }
  committed_ = true;
}

}  // namespace idaten::containers
