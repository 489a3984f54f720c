#include "base/mapped_file.h"

#include "base/error.h"

namespace idaten {

MappedFile::MappedFile(const File& file) : size_(static_cast<size_t>(file.size())) {
  if (size_ != file.size()) {
    fail(ErrorCode::OutOfMemory, "{}: its {} bytes do not fit in a 32-bit address space",
         file.path().string(), file.size());
  }
  if (size_ != 0) {
    address_ = map(file, size_);
  }
}

MappedFile::~MappedFile() {
  if (address_ != nullptr) {
    unmap();
  }
}

}  // namespace idaten
