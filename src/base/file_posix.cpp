// The parts of File, MappedFile and PartialFile that call a POSIX system.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>

#include "base/error.h"
#include "base/mapped_file.h"
#include "base/partial_file.h"
#include "base/system_error.h"

namespace idaten {
namespace {

FileTime time_of(const timespec& time) {
  // Nanoseconds reach only 292 years either way.
  constexpr int64_t limit = 9'000'000'000;
  return FileTime(std::chrono::seconds(std::clamp<int64_t>(time.tv_sec, -limit, limit)) +
                  std::chrono::nanoseconds(time.tv_nsec));
}

FileStamp stamp_of(const struct stat& status) {
  const auto size = static_cast<uint64_t>(status.st_size);
#ifdef __APPLE__
  return {size, status.st_ino, time_of(status.st_mtimespec), time_of(status.st_ctimespec)};
#else
  return {size, status.st_ino, time_of(status.st_mtim), time_of(status.st_ctim)};
#endif
}

// The only path to a file that has no name.
std::string link_to(int descriptor) {
  return formatted("/proc/self/fd/{}", descriptor);
}

// Negative where the system or the file system cannot, or could not name the file later.
int open_nameless([[maybe_unused]] const std::filesystem::path& folder) {
#if defined(O_TMPFILE) && !defined(__ANDROID__)
  if (::access("/proc/self/fd", X_OK) == 0) {
    return ::open(folder.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
  }
#endif
  return -1;
}

}  // namespace

File::File(std::filesystem::path path, Unnoted /*tag*/) : path_(std::move(path)) {
  // Without O_NONBLOCK, opening a named pipe waits for a writer.
  descriptor_ = ::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor_ < 0) {
    fail_with_errno(path_.native());
  }
  struct stat status{};
  if (::fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    ::close(descriptor_);
    fail(ErrorCode::Io, "{}: not a regular file", path_.string());
  }
  stamp_ = stamp_of(status);
}

File::~File() {
  ::close(descriptor_);
}

FileTime File::modified_now() const {
  struct stat status{};
  if (::fstat(descriptor_, &status) != 0) {
    fail_with_errno(path_.native());
  }
  return stamp_of(status).modified;
}

size_t File::read_some(uint64_t offset, std::span<std::byte> out) const {
  while (true) {
    const ssize_t count = ::pread(descriptor_, out.data(), out.size(), static_cast<off_t>(offset));
    if (count >= 0) {
      return static_cast<size_t>(count);
    }
    if (errno != EINTR) {
      fail_with_errno(path_.native());
    }
  }
}

void* MappedFile::map(const File& file, size_t size) {
  void* address = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.descriptor_, 0);
  if (address == MAP_FAILED) {
    fail_with_errno(file.path().native());
  }
  return address;
}

void MappedFile::unmap() const {
  ::munmap(address_, size_);
}

void PartialFile::open() {
  descriptor_ = resumable_ ? -1 : open_nameless(folder());
  has_temporary_name_ = descriptor_ < 0;
  if (has_temporary_name_) {
    descriptor_ = ::open(temporary_.c_str(),
                         O_WRONLY | O_CREAT | O_CLOEXEC | (resumable_ ? 0 : O_EXCL), 0666);
  }
  if (descriptor_ < 0) {
    fail_with_errno(path_.native(), Access::Write);
  }
  size_ = static_cast<uint64_t>(std::max<off_t>(0, ::lseek(descriptor_, 0, SEEK_END)));
}

void PartialFile::close() const {
  ::close(descriptor_);
}

size_t PartialFile::write_some(std::span<const std::byte> bytes) const {
  while (true) {
    // Where locks do not work, two downloads then write the same bytes to the same places.
    const ssize_t count =
        ::pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(size_));
    if (count >= 0) {
      return static_cast<size_t>(count);
    }
    if (errno != EINTR) {
      fail_with_errno(path_.native(), Access::Write);
    }
  }
}

void PartialFile::clear() {
  if (::ftruncate(descriptor_, 0) != 0) {
    fail_with_errno(path_.native(), Access::Write);
  }
  size_ = 0;
}

void PartialFile::keep_private() const {
  ::fchmod(descriptor_, 0600);
}

void PartialFile::commit(std::optional<FileTime> modified) {
  const auto require = [&](int result) {
    if (result != 0) {
      fail_with_errno(path_.native(), Access::Write);
    }
  };
  if (struct stat old{}; ::stat(path_.c_str(), &old) == 0) {
    ::fchmod(descriptor_, old.st_mode & 0777);
  }
  require(::fsync(descriptor_));
  if (modified) {
    const auto time = std::chrono::floor<std::chrono::seconds>(*modified);
    std::array<timespec, 2> times = {};
    times[0].tv_nsec = UTIME_OMIT;
    times[1].tv_sec = static_cast<time_t>(time.time_since_epoch().count());
    times[1].tv_nsec = static_cast<long>((*modified - time).count());
    ::futimens(descriptor_, times.data());
  }
  // A link cannot replace a file.
  if (!has_temporary_name_) {
    require(::linkat(AT_FDCWD, link_to(descriptor_).c_str(), AT_FDCWD, temporary_.c_str(),
                     AT_SYMLINK_FOLLOW));
    has_temporary_name_ = true;
  }
  require(std::rename(temporary_.c_str(), path_.c_str()));
  has_temporary_name_ = false;
}

}  // namespace idaten
