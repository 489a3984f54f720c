// Large buffers, taken straight from the operating system.
#pragma once

#include <cstddef>
#include <memory>
#include <string_view>

namespace idaten::platform {

// Zeroed and page-aligned. A page becomes resident when first touched, on the toucher's node.
// Huge pages are requested: they fault in five times faster and keep weight streams in the TLB.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(size_t size);  // Throws OutOfMemory.

  // A buffer that has been moved from is empty.
  std::byte* data() const { return mapping_ ? data_ : nullptr; }
  size_t size() const { return mapping_ ? size_ : 0; }

 private:
  struct Unmap {
    size_t bytes;
    void operator()(void* start) const;
  };

  std::unique_ptr<void, Unmap> mapping_;
  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

// Throws OutOfMemory, naming `purpose`, unless this much more would fit. Allocation alone does not
// tell: Linux grants almost any request, and kills the process when the pages are touched.
void require_memory(size_t bytes, std::string_view purpose);

size_t peak_resident_bytes();

}  // namespace idaten::platform
