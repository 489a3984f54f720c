// For Linux and Android. Other POSIX systems go without affinity, huge pages and page lookup.
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>
#ifdef __linux__
#include <sched.h>
#include <sys/syscall.h>
#endif

#include <fstream>
#include <string>
#include <vector>

#include "platform/system.h"

namespace idaten::platform::system {

std::optional<CpuMask> thread_affinity() {
#ifdef __linux__
  if (CpuMask mask; sched_getaffinity(0, sizeof(mask), reinterpret_cast<cpu_set_t*>(&mask)) == 0) {
    return mask;
  }
#endif
  return std::nullopt;
}

bool set_thread_affinity([[maybe_unused]] const CpuMask& mask) {
#ifdef __linux__
  return sched_setaffinity(0, sizeof(mask), reinterpret_cast<const cpu_set_t*>(&mask)) == 0;
#else
  return false;
#endif
}

bool request_tile_registers() {
#if defined(__linux__) && defined(__x86_64__)
  // Tiles add 8 KiB to a signal frame, so Linux refuses if a thread's signal stack is too small.
  constexpr int request_permission = 0x1023;  // ARCH_REQ_XCOMP_PERM, from Linux 5.16 on.
  constexpr int tile_data = 18;
  return syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
#else
  return false;
#endif
}

void wait_for_change(std::atomic<uint32_t>& word, uint32_t seen) {
  word.wait(seen);
}

void wake_all(std::atomic<uint32_t>& word) {
  word.notify_all();
}

uint64_t process_id() {
  // Every run asks, and the system call would be a fifth of a tiny one.
  static pid_t known = getpid();
  static const bool is_kept = pthread_atfork(nullptr, nullptr, [] { known = getpid(); }) == 0;
  return static_cast<uint64_t>(is_kept ? known : getpid());
}

size_t peak_resident_bytes() {
#ifdef __linux__
  // getrusage starts from the peak of whatever process started this one.
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (size_t kibibytes = 0; word == "VmHWM:" && status >> kibibytes) {
      return kibibytes * 1024;
    }
  }
#endif
#ifdef __APPLE__
  constexpr size_t unit = 1;
#else
  constexpr size_t unit = 1024;
#endif
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<size_t>(usage.ru_maxrss) * unit;
}

size_t page_bytes() {
  return static_cast<size_t>(sysconf(_SC_PAGESIZE));
}

void* map_pages(size_t bytes) {
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return start == MAP_FAILED ? nullptr : start;
}

void unmap_pages(void* start, size_t bytes) {
  munmap(start, bytes);
}

void discard_pages(void* start, size_t bytes) {
  madvise(start, bytes, MADV_DONTNEED);
}

void request_huge_pages([[maybe_unused]] void* start, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  madvise(start, bytes, MADV_HUGEPAGE);
#endif
}

bool find_page_nodes([[maybe_unused]] std::span<const void* const> pages,
                     [[maybe_unused]] std::span<int> nodes) {
  // Android kills an app that makes this call.
#if defined(SYS_move_pages) && !defined(__ANDROID__)
  return syscall(SYS_move_pages, 0, pages.size(), pages.data(), nullptr, nodes.data(), 0) == 0;
#else
  return false;
#endif
}

void move_pages([[maybe_unused]] std::span<const void* const> pages,
                [[maybe_unused]] unsigned node) {
#if defined(SYS_move_pages) && !defined(__ANDROID__)
  constexpr int move_own_pages = 2;  // MPOL_MF_MOVE
  const std::vector<int> targets(pages.size(), static_cast<int>(node));
  std::vector<int> results(pages.size());
  syscall(SYS_move_pages, 0, pages.size(), pages.data(), targets.data(), results.data(),
          move_own_pages);
#endif
}

}  // namespace idaten::platform::system
