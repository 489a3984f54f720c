// An array that ends at an inaccessible page, so that an overrun crashes in any build.
#pragma once

#ifdef _WIN32
#include <windows.h>
#undef near
#undef far
#else
#include <sys/mman.h>
#include <unistd.h>
#endif

#include <algorithm>
#include <cstring>
#include <new>
#include <vector>

#include "base/arithmetic.h"

namespace idaten::testing {

template <typename T>
class Guarded {
 public:
  // Every byte starts as `fill`. The default makes a float of any width NaN.
  explicit Guarded(size_t size, int fill = 0xff) : size_(size) {
    const size_t usable = round_up(size * sizeof(T), page_bytes());
    mapped_ = usable + page_bytes();
    if (!map(usable)) {
      throw std::bad_alloc();
    }
    std::memset(start_, fill, usable);
    const size_t room = usable / sizeof(T);
    data_ = static_cast<T*>(start_) + room - size;
  }
  explicit Guarded(const std::vector<T>& values) : Guarded(values.size()) {
    std::copy(values.begin(), values.end(), data_);
  }
  ~Guarded() { unmap(); }
  Guarded(const Guarded&) = delete;
  Guarded& operator=(const Guarded&) = delete;

  T* data() const { return data_; }
  // For an optional argument.
  T* data_or_null() const { return size_ == 0 ? nullptr : data_; }
  std::vector<T> to_vector() const { return {data_, data_ + size_}; }

 private:
#ifdef _WIN32
  static size_t page_bytes() { return 4096; }
  bool map(size_t usable) {
    start_ = VirtualAlloc(nullptr, mapped_, MEM_RESERVE, PAGE_NOACCESS);
    return start_ != nullptr &&
           (usable == 0 || VirtualAlloc(start_, usable, MEM_COMMIT, PAGE_READWRITE) != nullptr);
  }
  void unmap() { VirtualFree(start_, 0, MEM_RELEASE); }
#else
  static size_t page_bytes() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }
  bool map(size_t usable) {
    start_ = mmap(nullptr, mapped_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return start_ != MAP_FAILED &&
           mprotect(static_cast<char*>(start_) + usable, page_bytes(), PROT_NONE) == 0;
  }
  void unmap() { munmap(start_, mapped_); }
#endif

  size_t size_;
  size_t mapped_;
  void* start_;
  T* data_;
};

}  // namespace idaten::testing
