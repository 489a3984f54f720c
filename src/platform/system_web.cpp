// For WebAssembly, whose one linear memory has no pages, and whose threads have no CPUs.
#include <emscripten/heap.h>
#include <emscripten/threading.h>

#include <cmath>
#include <cstdlib>
#include <cstring>

#include "platform/system.h"

namespace idaten::platform::system {

std::optional<CpuMask> thread_affinity() {
  return std::nullopt;
}

bool set_thread_affinity(const CpuMask& /*mask*/) {
  return false;
}

bool request_tile_registers() {
  return false;
}

void wait_for_change(std::atomic<uint32_t>& word, uint32_t seen) {
  // The first thread reads files for the others, which it does whenever it starts to wait.
  const double milliseconds = emscripten_is_main_runtime_thread() != 0 ? 0.1 : INFINITY;
  emscripten_futex_wait(&word, seen, milliseconds);
}

void wake_all(std::atomic<uint32_t>& word) {
  emscripten_futex_wake(&word, INT_MAX);
}

uint64_t process_id() {
  return 1;
}

size_t peak_resident_bytes() {
  return emscripten_get_heap_size();
}

size_t page_bytes() {
  return 4096;
}

void* map_pages(size_t bytes) {
  void* start = nullptr;
  return posix_memalign(&start, page_bytes(), bytes) == 0 ? std::memset(start, 0, bytes) : nullptr;
}

void unmap_pages(void* start, size_t /*bytes*/) {
  std::free(start);
}

void discard_pages(void* /*start*/, size_t /*bytes*/) {}

void request_huge_pages(void* /*start*/, size_t /*bytes*/) {}

bool find_page_nodes(std::span<const void* const> /*pages*/, std::span<int> /*nodes*/) {
  return false;
}

void move_pages(std::span<const void* const> /*pages*/, unsigned /*node*/) {}

}  // namespace idaten::platform::system
