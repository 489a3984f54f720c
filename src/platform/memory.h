// Large buffers, taken straight from the operating system.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

namespace idaten::platform {

// Zeroed and page-aligned. A page becomes resident when first touched, on the toucher's node unless
// the buffer has one. Other nodes serve if that one is short of free memory; see settle().
// Huge pages are requested: they fault in five times faster and keep weight streams in the TLB.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(size_t size, std::optional<unsigned> node = {});  // Throws OutOfMemory.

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

// Of the resident pages, the share that is on `node`. Empty if there are none, or the system will
// not say.
std::optional<double> share_on_node(std::span<const std::byte> bytes, unsigned node);

// Moves to `node` the resident pages that are elsewhere. They spill whenever the page cache has
// taken the node's free memory, as reading a model does; moving them makes the cache give way. A
// node that is truly full is reported as a misplacement.
void settle(std::span<const std::byte> bytes, std::optional<unsigned> node);

// `report` hears of the first time in this process that memory or a thread cannot be put where it
// belongs. It may be called on any thread, and must not throw.
void on_misplacement(void (*report)(std::string_view line));
void report_misplacement(std::string_view what_happened);

}  // namespace idaten::platform
