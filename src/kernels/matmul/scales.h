// The scale schemes of packed panels. Each keeps `own_bytes` beside every block's codes, and
// `shared_bytes` for the blocks that came from one stored block. Both are read for all of a panel's
// columns at once, and every product of them is exact.
#pragma once

#include "kernels/matmul/codes.h"
#include "kernels/matmul/stored_columns.h"
#include "quant/unpack.h"

namespace idaten::kernels::IDATEN_ISA {

inline constexpr size_t f16_vector_bytes = 2 * lanes;

template <typename Byte>
struct ScalePlace {
  Byte* own;
  Byte* shared;
  size_t run;  // Which of the blocks that share.
};
using ScaleSource = ScalePlace<const std::byte>;
using ScaleTarget = ScalePlace<std::byte>;

// An f16 scale, and perhaps an f16 minimum.
template <typename Unpacker>
struct OneLevel {
  static constexpr size_t own_bytes = 0;
  static constexpr size_t shared_bytes = (Unpacker::has_minimum ? 2 : 1) * f16_vector_bytes;

  static IDATEN_INLINE void pack(const typename Unpacker::Block& stored, EveryColumn read,
                                 ScaleTarget to) {
    if (to.run == 0) {
      store_halves(to.shared, Unpacker::scale_bits(stored, read));
      if constexpr (Unpacker::has_minimum) {
        store_halves(to.shared + f16_vector_bytes, Unpacker::minimum_bits(stored, read));
      }
    }
  }

  // Kind 0 is the scale, and kind 1 the minimum.
  static IDATEN_INLINE F32 factors(ScaleSource from, size_t /*group*/, size_t kind) {
    return load_f16(from.shared + kind * f16_vector_bytes);
  }
};

// Those, times a signed byte for each group.
template <typename Unpacker>
struct ByteFactors : OneLevel<Unpacker> {
  static constexpr size_t groups = block_depth / Unpacker::group_values;
  static constexpr size_t own_bytes = groups * lanes;
  static_assert(!Unpacker::has_minimum);

  static IDATEN_INLINE void pack(const typename Unpacker::Block& stored, EveryColumn read,
                                 ScaleTarget to) {
    OneLevel<Unpacker>::pack(stored, read, to);
    IDATEN_UNROLL
    for (size_t group = 0; group < groups; ++group) {
      store_bytes(to.own + group * lanes,
                  Unpacker::group_scale(stored, groups * to.run + group, read));
    }
  }

  static IDATEN_INLINE F32 factors(ScaleSource from, size_t group, size_t kind) {
    return OneLevel<Unpacker>::factors(from, group, kind) *
           to_float(load_i8(from.own + group * lanes));
  }
};

// Those, times numbers of `Bits` bits less `Zero`. A block's numbers make one field, of 16 bits or
// of 12: then a byte is its own, and the rest is a nibble of a shared word.
template <typename Unpacker, int Bits, int Zero = 0>
struct BitFactors {
  using Outer = OneLevel<Unpacker>;
  static constexpr size_t groups = block_depth / Unpacker::group_values;
  static constexpr size_t kinds = Unpacker::has_minimum ? 2 : 1;
  static constexpr bool has_nibble = groups * kinds * Bits == 12;
  static constexpr size_t own_bytes = (has_nibble ? 1 : 2) * lanes;
  static constexpr size_t shared_bytes = Outer::shared_bytes + (has_nibble ? vector_bytes : 0);

  static IDATEN_INLINE void pack(const typename Unpacker::Block& stored, EveryColumn read,
                                 ScaleTarget to) {
    Outer::pack(stored, read, to);
    U32 field = {};
    IDATEN_UNROLL
    for (size_t group = 0; group < groups; ++group) {
      const size_t index = groups * to.run + group;
      field |= (Unpacker::group_scale(stored, index, read) + Zero) << (group * kinds * Bits);
      if constexpr (Unpacker::has_minimum) {
        field |= Unpacker::group_minimum(stored, index, read) << ((group * kinds + 1) * Bits);
      }
    }
    if constexpr (has_nibble) {
      store_bytes(to.own, field >> 4);
      std::byte* nibbles = to.shared + Outer::shared_bytes;
      store(nibbles, (to.run == 0 ? U32{} : load<U32>(nibbles)) | (field & 15) << (4 * to.run));
    } else {
      store_halves(to.own, field);
    }
  }

  static IDATEN_INLINE F32 factors(ScaleSource from, size_t group, size_t kind) {
    U32 field;
    if constexpr (has_nibble) {
      const U32 nibbles = load<U32>(from.shared + Outer::shared_bytes);
      const U32 top = bits_as<U32>(load_i8(from.own));
      field = group + kind == 0 ? top << 4 | (nibbles >> (4 * from.run) & 15) : top >> 2;
    } else {
      field = load_u16(from.own) >> ((group * kinds + kind) * Bits);
    }
    return Outer::factors(from, group, kind) *
           to_float(bits_as<I32>(field & ((1U << Bits) - 1)) - Zero);
  }
};

// An affine format's word for each group. Its zero becomes a minimum.
template <typename Unpacker>
struct GroupWords {
  static constexpr size_t groups = block_depth / Unpacker::group_values;
  static constexpr size_t own_bytes = 0;
  static constexpr size_t shared_bytes = groups * vector_bytes;

  static IDATEN_INLINE void pack(const typename Unpacker::Block& stored, EveryColumn read,
                                 ScaleTarget to) {
    for (size_t group = 0; to.run == 0 && group < groups; ++group) {
      store(to.shared + group * vector_bytes, Unpacker::group_word(stored, group, read));
    }
  }

  static IDATEN_INLINE F32 factors(ScaleSource from, size_t group, size_t kind) {
    const I32 word = load<I32>(from.shared + group * vector_bytes);
    const F32 scale = bits_as<F32>(word & ~0xff);
    return kind == 0 ? scale : scale * to_float(Unpacker::zero - (word & 0xff));
  }
};

// MXFP4's 2^(byte - 127), halved because its levels count halves.
template <typename Unpacker>
struct PowerOfTwo {
  static constexpr size_t own_bytes = lanes;
  static constexpr size_t shared_bytes = 0;

  static IDATEN_INLINE void pack(const typename Unpacker::Block& stored, EveryColumn read,
                                 ScaleTarget to) {
    store_bytes(to.own, Unpacker::scale_bits(stored, read));
  }

  static IDATEN_INLINE F32 factors(ScaleSource from, size_t /*group*/, size_t /*kind*/) {
    const I32 exponent = load_i8(from.own) & 0xff;
    // The second is the larger only for the two subnormal results.
    return bits_as<F32>(larger((exponent - 1) * (1 << 23), (exponent + 1) * (1 << 21)));
  }
};

// NVFP4's unsigned E4M3 float for each group, halved likewise.
template <typename Unpacker>
struct SmallFloats {
  static constexpr size_t own_bytes = 2 * lanes;
  static constexpr size_t shared_bytes = 0;

  static IDATEN_INLINE void pack(const typename Unpacker::Block& stored, EveryColumn read,
                                 ScaleTarget to) {
    for (size_t group = 0; group < 2; ++group) {
      const U32 bits = read.value(stored.group_scales[2 * to.run + group]);
      // GGUF reads NaN as zero.
      store_bytes(to.own + group * lanes, bits == 0x7f ? U32{} : bits & 0x7f);
    }
  }

  static IDATEN_INLINE F32 factors(ScaleSource from, size_t group, size_t /*kind*/) {
    const F32 normal = bits_as<F32>((load_i8(from.own + group * lanes) << 20) + (119 << 23));
    // The second is the value of a subnormal, and the smaller only for a subnormal.
    return smaller(normal, normal + normal - 0x1p-7F);
  }
};

}  // namespace idaten::kernels::IDATEN_ISA
