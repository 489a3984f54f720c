// Large buffers, taken straight from the operating system.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

namespace idaten::platform {

inline constexpr size_t huge_page = size_t{2} << 20;

// Zeroed and page-aligned. A page becomes resident when first touched, on the toucher's node unless
// the buffer has one. Other nodes serve if that one is short of free memory; see settle().
// Huge pages are requested: they fault in five times faster and keep weight streams in the TLB.
class Buffer {
 public:
  // Small pages suit a buffer of which little is touched.
  enum class Pages { Huge, Small };

  Buffer() = default;
  // Throws OutOfMemory.
  explicit Buffer(size_t size, std::optional<unsigned> node = {}, Pages pages = Pages::Huge);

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

// Gives back the pages that lie wholly within this part of a Buffer.
void discard(std::span<const std::byte> bytes);

// For a mapped file, whose pages are huge if they enter the page cache after this request, or were
// written in aligned pieces that large, on a file system that supports it.
void request_huge_pages(std::span<const std::byte> mapping);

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
