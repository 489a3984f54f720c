// A file's bytes in the address space, for a reader that skips most of them or shares them.
#pragma once

#include <cstddef>
#include <string_view>

#include "base/file.h"

namespace idaten {

// Only the pages that are looked at become resident, and only while this lives. Touching a page
// that the file has lost meanwhile is a SIGBUS.
class MappedFile {
 public:
  // Whether another file can take the name of one that is mapped.
#ifdef _WIN32
  static constexpr bool allows_replacement = false;
#else
  static constexpr bool allows_replacement = true;
#endif

  explicit MappedFile(const File& file);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  std::string_view bytes() const { return {static_cast<const char*>(address_), size_}; }

 private:
  static void* map(const File& file, size_t size);
  void unmap() const;

  void* address_ = nullptr;
  size_t size_;
};

}  // namespace idaten
