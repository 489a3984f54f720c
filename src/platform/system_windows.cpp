// For Windows, without large pages (which need a privilege there), page lookup or AMX tiles.
#include <windows.h>
// This needs windows.h first.
#include <psapi.h>

#include <algorithm>

#include "platform/system.h"

namespace idaten::platform::system {

// A word of the mask is a processor group, and a thread's affinity lies within one.
std::optional<CpuMask> thread_affinity() {
  GROUP_AFFINITY affinity{};
  CpuMask mask;
  if (GetThreadGroupAffinity(GetCurrentThread(), &affinity) == 0 ||
      affinity.Group >= mask.words.size()) {
    return std::nullopt;
  }
  mask.words[affinity.Group] = affinity.Mask;
  return mask;
}

bool set_thread_affinity(const CpuMask& mask) {
  const auto word = std::ranges::find_if(mask.words, [](uintptr_t bits) { return bits != 0; });
  if (word == mask.words.end()) {
    return false;
  }
  const GROUP_AFFINITY affinity = {*word, static_cast<WORD>(word - mask.words.begin())};
  return SetThreadGroupAffinity(GetCurrentThread(), &affinity, nullptr) != 0;
}

bool request_tile_registers() {
  return false;
}

// Not std::atomic::wait, which loses wake-ups in MinGW's GCC 12.
void wait_for_change(std::atomic<uint32_t>& word, uint32_t seen) {
  WaitOnAddress(&word, &seen, sizeof(seen), INFINITE);
}

void wake_all(std::atomic<uint32_t>& word) {
  WakeByAddressAll(&word);
}

uint64_t process_id() {
  return GetCurrentProcessId();
}

size_t peak_resident_bytes() {
  PROCESS_MEMORY_COUNTERS counters{};
  GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof(counters));
  return counters.PeakWorkingSetSize;
}

size_t page_bytes() {
  SYSTEM_INFO information{};
  GetSystemInfo(&information);
  return information.dwPageSize;
}

void* map_pages(size_t bytes) {
  return VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void unmap_pages(void* start, size_t /*bytes*/) {
  VirtualFree(start, 0, MEM_RELEASE);
}

void discard_pages(void* start, size_t bytes) {
  VirtualAlloc(start, bytes, MEM_RESET, PAGE_READWRITE);
}

void request_huge_pages(void* /*start*/, size_t /*bytes*/) {}

bool find_page_nodes(std::span<const void* const> /*pages*/, std::span<int> /*nodes*/) {
  return false;
}

void move_pages(std::span<const void* const> /*pages*/, unsigned /*node*/) {}

}  // namespace idaten::platform::system
