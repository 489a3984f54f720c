#include "base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/error.h"

namespace idaten {

MappedFile::MappedFile(const File& file) : size_(static_cast<size_t>(file.size())) {
  if (size_ == 0) {
    return;
  }
  const int descriptor = ::open(file.path().c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  address_ =
      descriptor < 0 ? MAP_FAILED : ::mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, descriptor, 0);
  const int number = errno;
  if (descriptor >= 0) {
    ::close(descriptor);
  }
  if (address_ == MAP_FAILED) {
    fail(ErrorCode::Io, "{}: {}", file.path().string(), std::generic_category().message(number));
  }
}

MappedFile::~MappedFile() {
  if (address_ != nullptr) {
    ::munmap(address_, size_);
  }
}

}  // namespace idaten
