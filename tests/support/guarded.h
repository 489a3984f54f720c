// An array that ends at an inaccessible page, so that an overrun crashes in any build.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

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
    const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
    const size_t usable = round_up(size * sizeof(T), page);
    mapped_ = usable + page;
    start_ = mmap(nullptr, mapped_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start_ == MAP_FAILED ||
        mprotect(static_cast<char*>(start_) + usable, page, PROT_NONE) != 0) {
      throw std::bad_alloc();
    }
    std::memset(start_, fill, usable);
    data_ = static_cast<T*>(start_) + usable / sizeof(T) - size;
  }
  explicit Guarded(const std::vector<T>& values) : Guarded(values.size()) {
    std::copy(values.begin(), values.end(), data_);
  }
  ~Guarded() { munmap(start_, mapped_); }
  Guarded(const Guarded&) = delete;
  Guarded& operator=(const Guarded&) = delete;

  T* data() const { return data_; }
  // For an optional argument.
  T* data_or_null() const { return size_ == 0 ? nullptr : data_; }
  std::vector<T> to_vector() const { return {data_, data_ + size_}; }

 private:
  size_t size_;
  size_t mapped_;
  void* start_;
  T* data_;
};

}  // namespace idaten::testing
