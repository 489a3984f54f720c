// All that the platform layer asks of the operating system. A port implements this file.
#pragma once

#include <array>
#include <atomic>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace idaten::platform::system {

// Room for the most CPUs that Linux supports.
struct CpuMask {
  static constexpr unsigned capacity = 8192;
  static constexpr unsigned word_bits = sizeof(uintptr_t) * CHAR_BIT;

  void add(unsigned cpu) {
    if (cpu < capacity) {
      words[cpu / word_bits] |= uintptr_t{1} << cpu % word_bits;
    }
  }
  bool has(unsigned cpu) const {
    return cpu < capacity && (words[cpu / word_bits] >> cpu % word_bits & 1) != 0;
  }

  std::array<uintptr_t, capacity / word_bits> words = {};
};

// Both are about the calling thread, and both fail on a system without affinity.
std::optional<CpuMask> thread_affinity();
bool set_thread_affinity(const CpuMask& mask);

// Asks to use x86's AMX tiles in every thread of the process. False if the system refuses.
bool request_tile_registers();

// Sleeps unless the word has changed from `seen`, and may return for no reason.
void wait_for_change(std::atomic<uint32_t>& word, uint32_t seen);
void wake_all(std::atomic<uint32_t>& word);

uint64_t process_id();
size_t peak_resident_bytes();

size_t page_bytes();
// Zeroed pages, or null.
void* map_pages(size_t bytes);
void unmap_pages(void* start, size_t bytes);
// Of whole pages, which stay mapped but lose their contents.
void discard_pages(void* start, size_t bytes);
void request_huge_pages(void* start, size_t bytes);
// Gives each page's NUMA node, or a negative number if it is not resident. False if the system will
// not say.
bool find_page_nodes(std::span<const void* const> pages, std::span<int> nodes);
// As far as the node has room.
void move_pages(std::span<const void* const> pages, unsigned node);

}  // namespace idaten::platform::system
