// The parts of File and MappedFile that call a POSIX system.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "base/mapped_file.h"
#include "base/system_error.h"

namespace idaten {

File::File(std::filesystem::path path) : path_(std::move(path)) {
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
  size_ = static_cast<uint64_t>(status.st_size);
}

File::~File() {
  ::close(descriptor_);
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

}  // namespace idaten
