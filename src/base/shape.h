// The extents of a tensor, outermost first. A Shape never allocates, so steps can make them.
#pragma once

#include <array>
#include <cstddef>
#include <initializer_list>
#include <limits>
#include <string>

namespace idaten {

// An extent that is not known until an execution is reshaped.
inline constexpr size_t dynamic = std::numeric_limits<size_t>::max();

class Shape {
 public:
  static constexpr size_t max_rank = 8;

  Shape() = default;
  Shape(std::initializer_list<size_t> extents);

  // One whose very rank is not known until an execution is reshaped.
  static Shape unranked();
  static Shape filled(size_t rank, size_t extent);

  void push_back(size_t extent);

  bool is_ranked() const { return ranked_; }
  // Ranked, and with no dynamic extent.
  bool is_fixed() const;

  size_t rank() const { return rank_; }
  size_t operator[](size_t axis) const { return extents_[axis]; }
  size_t& operator[](size_t axis) { return extents_[axis]; }
  size_t back() const { return extents_[rank_ - 1]; }
  size_t& back() { return extents_[rank_ - 1]; }
  const size_t* begin() const { return extents_.data(); }
  const size_t* end() const { return extents_.data() + rank_; }

  // The product of the extents from `first_axis` on, or `dynamic` if one of them is.
  // Throws if it overflows.
  size_t elements(size_t first_axis = 0) const;

  // Whether the two could be equal once their dynamic extents are known.
  bool matches(const Shape& other) const;

  // "[?, 16, 128]"
  std::string to_string() const;

  bool operator==(const Shape&) const = default;

 private:
  std::array<size_t, max_rank> extents_{};
  size_t rank_ = 0;
  bool ranked_ = true;
};

}  // namespace idaten
