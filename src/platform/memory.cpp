#include "platform/memory.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include <cstdint>

#include "base/arithmetic.h"
#include "base/error.h"
#include "platform/resource_limits.h"

namespace idaten::platform {
namespace {

constexpr size_t huge_page = size_t{2} << 20;

double mebibytes(uint64_t bytes) {
  return static_cast<double>(bytes) / (1 << 20);
}

}  // namespace

Buffer::Buffer(size_t size) : size_(size) {
  if (size == 0) {
    return;
  }
  const bool huge = size >= huge_page;
  const size_t bytes = checked_add(size, huge ? huge_page : 0);
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) {
    fail(ErrorCode::OutOfMemory, "out of memory: the system refused {:.0f} MiB", mebibytes(size));
  }
  mapping_ = {start, Unmap{bytes}};
  data_ = static_cast<std::byte*>(start);
  if (huge) {
    const auto address = reinterpret_cast<uintptr_t>(start);
    data_ += round_up(address, huge_page) - address;
    madvise(data_, size, MADV_HUGEPAGE);
  }
}

void Buffer::Unmap::operator()(void* start) const {
  munmap(start, bytes);
}

void require_memory(size_t bytes, std::string_view purpose) {
  // Asking costs several file reads, more than a small buffer is worth.
  constexpr size_t negligible = size_t{16} << 20;
  const auto available = bytes < negligible ? std::nullopt : read_resource_limits().memory_bytes;
  if (available && bytes > *available) {
    fail(ErrorCode::OutOfMemory,
         "not enough memory for {}: {:.0f} MiB needed, {:.0f} MiB available", purpose,
         mebibytes(bytes), mebibytes(*available));
  }
}

size_t peak_resident_bytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<size_t>(usage.ru_maxrss) * 1024;
}

}  // namespace idaten::platform
