// Stored keys and values as the right operands of strided_product.h, converted as a tile reads
// them. A code times its scale is exact. A tile may be wider than what is left of an operand, and
// gives meaningless sums for the rest.
#pragma once

#include "kernels/attention/cache.h"

namespace idaten::kernels::IDATEN_ISA {

template <bool Quantised>
struct StoredKeys {
  static constexpr size_t stored_vector_bytes = lanes * (Quantised ? 1 : 2);

  const std::byte* vectors[page_positions / lanes];  // Each is all the elements of some positions.
  const float* scales;
  size_t scale_stride;  // From vector to vector.

  template <size_t Vectors>
  class Columns {
   public:
    // It repeats the last vector, since the following ones would cost bandwidth.
    IDATEN_INLINE Columns(const StoredKeys& keys, size_t first, size_t end)
        : scales_(keys.scales + first * keys.scale_stride), scale_stride_(keys.scale_stride) {
      IDATEN_UNROLL
      for (size_t vector = 0; vector < Vectors; ++vector) {
        starts_[vector] = keys.vectors[smaller(first + vector, end - 1)];
      }
    }

    IDATEN_INLINE void start_step(size_t step) {
      if (Quantised && step % code_block == 0) [[unlikely]] {
        const float* block = scales_ + opaque(step) / code_block * lanes;
        IDATEN_UNROLL
        for (size_t vector = 0; vector < Vectors; ++vector, block += scale_stride_) {
          factors_[vector] = load<F32>(block);
        }
      }
    }
    IDATEN_INLINE F32 read(size_t vector) const {
      const std::byte* from = starts_[vector] + offset_;
      return Quantised ? to_float(load_i8(from)) * factors_[vector] : load_f16(from);
    }
    IDATEN_INLINE void advance() { offset_ = opaque(offset_ + stored_vector_bytes); }

   private:
    const std::byte* starts_[Vectors];
    size_t offset_ = 0;
    const float* scales_;
    size_t scale_stride_;
    F32 factors_[Vectors] = {};
  };
};

template <bool Quantised>
struct StoredValues {
  static constexpr size_t stored_vector_bytes = lanes * (Quantised ? 1 : 2);

  const std::byte* elements;
  size_t stride;
  const float* scales;
  size_t blocks;

  template <size_t Vectors>
  class Columns {
   public:
    IDATEN_INLINE Columns(const StoredValues& values, size_t first, size_t /*end*/)
        : next_(values.elements + first * stored_vector_bytes),
          stride_(values.stride),
          scales_(values.scales + first * lanes / code_block),
          blocks_(values.blocks) {}

    IDATEN_INLINE void start_step(size_t /*step*/) const {}
    IDATEN_INLINE F32 read(size_t vector) const {
      const std::byte* from = next_ + vector * stored_vector_bytes;
      return Quantised ? to_float(load_i8(from)) * scales_[vector * lanes / code_block]
                       : load_f16(from);
    }
    IDATEN_INLINE void advance() {
      next_ = opaque(next_ + stride_);
      scales_ += blocks_;
    }

   private:
    const std::byte* next_;
    size_t stride_;
    const float* scales_;
    size_t blocks_;
  };
};

}  // namespace idaten::kernels::IDATEN_ISA
