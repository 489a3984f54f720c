// The limits on an untrusted template, and the meter that enforces them while it renders.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

namespace idaten::text::jinja {

namespace limits {
inline constexpr size_t source_bytes = size_t{1} << 20;
inline constexpr size_t syntax_depth = 64;  // Brackets and blocks inside each other.
inline constexpr size_t expression_height = 256;
inline constexpr size_t evaluation_depth = 400;
inline constexpr size_t value_depth = 100;
inline constexpr size_t range_length = 100'000;  // As in jinja2's sandbox.
inline constexpr size_t text_bytes = size_t{64} << 20;
inline constexpr size_t memory_bytes = size_t{256} << 20;
inline constexpr uint64_t least_steps = 10'000'000;
inline constexpr uint64_t most_steps = 100'000'000;
}  // namespace limits

// What one render may still use. It belongs to the thread instead of being passed around so that
// the primitives (allocating, copying, decoding, comparing) can charge it themselves, and no filter
// built on them can forget to. Where a thread has no Budget, as in parsing, nothing is charged.
class Budget {
 public:
  Budget();
  ~Budget();
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;

  // Call it once the request has been read in. A template that never ends is then stopped soon,
  // while a long conversation gets what it needs, even if the work is quadratic in the messages.
  void fit_to_request(size_t messages);

  // The weights make a step take about the same time whatever it is spent on.
  static void spend_steps(uint64_t count) { spend(count * step_cost); }
  static void spend_characters(uint64_t count) { spend(count * (step_cost / 4)); }
  static void spend_bytes(uint64_t count) { spend(count); }

  static void allocate(size_t bytes);
  static void release(size_t bytes) noexcept;

  // One step, and one level of recursion for as long as it lives.
  class Level {
   public:
    Level();
    ~Level();
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
  };

 private:
  static constexpr uint64_t step_cost = 128;

  static void spend(uint64_t cost);

  uint64_t steps_ = limits::most_steps;
  uint64_t work_ = 0;
  size_t memory_ = 0;
  size_t depth_ = 0;
};

// An allocator that charges the thread's Budget.
template <typename T>
struct Metered {
  using value_type = T;

  Metered() = default;
  template <typename Other>
  Metered(const Metered<Other>& /*other*/) {}

  T* allocate(size_t count) {
    Budget::allocate(count * sizeof(T));
    return std::allocator<T>().allocate(count);
  }

  void deallocate(T* pointer, size_t count) noexcept {
    Budget::release(count * sizeof(T));
    std::allocator<T>().deallocate(pointer, count);
  }

  bool operator==(const Metered&) const = default;
};

template <typename T>
using Vector = std::vector<T, Metered<T>>;

template <typename T, typename... Args>
std::shared_ptr<T> share(Args&&... args) {
  return std::allocate_shared<T>(Metered<T>(), std::forward<Args>(args)...);
}

}  // namespace idaten::text::jinja
