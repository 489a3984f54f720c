// The packed form of each block-quantised format: how columns go into a panel, and how a
// block of the panel comes out into registers. quant/unpack.h says what the stored bits mean.
#pragma once

#include "kernels/matmul/interleaved_formats.h"
#include "kernels/matmul/scales.h"

namespace idaten::kernels::IDATEN_ISA {

// Bit planes, a map from codes to levels, and a scale scheme. What blocks share follows the first.
template <quant::Format Format, template <typename> class ScaleScheme>
struct PlanarFormat : StoredBlocks<Format> {
  using Base = StoredBlocks<Format>;
  using Base::runs;
  using typename Base::Math;
  using typename Base::Scheme;
  using typename Base::Stored;
  using typename Base::Unpacker;
  using Planes = BitPlanes<Unpacker::bits>;
  using Scales = ScaleScheme<Unpacker>;
  static constexpr size_t own_bytes = Planes::bytes + Scales::own_bytes;
  static constexpr size_t block_bytes = own_bytes + Scales::shared_bytes / runs;  // On average.

  static IDATEN_INLINE size_t block_offset(size_t block) {
    return block * own_bytes + pieces(block, runs) * Scales::shared_bytes;
  }

  static void pack_panel(const std::byte* stored, size_t columns, size_t depth, std::byte* panel) {
    // A stretch of every column is transposed at a time, into a fraction of the L1 cache.
    constexpr size_t stretch_bytes = 640;
    constexpr size_t most = stretch_bytes / sizeof(Stored);
    U32 words[stretch_bytes / 4 + StoredColumns::spare_words];
    const size_t total = depth / block_depth / runs;
    const StoredColumns rows = {stored, columns, total * sizeof(Stored)};
    for (size_t first = 0; first < total; first += most) {
      const size_t count = smaller(most, total - first);
      rows.load_stretch(first * sizeof(Stored), count * sizeof(Stored), words);
      pack_blocks(reinterpret_cast<const Stored*>(stored) + first, count, words,
                  panel + block_offset(first * runs));
    }
  }

  static IDATEN_INLINE U32 quads(const std::byte* panel, size_t block, size_t vector) {
    const std::byte* planes = panel + block_offset(block);
    if constexpr (Unpacker::has_levels) {
      static constexpr ByteTable table = level_table();
      return look_up_bytes(table, Planes::template quads<0>(planes, vector));
    } else {
      return Planes::template quads<Scheme::position>(planes, vector);
    }
  }

  static IDATEN_INLINE F32 factors(const std::byte* panel, size_t block, size_t group,
                                   size_t kind) {
    return Scales::factors(scale_place(panel, block), group, kind);
  }

  static IDATEN_INLINE void decode(const std::byte* panel, size_t block, DecodedBlock<Math>& out) {
    IDATEN_UNROLL
    for (size_t vector = 0; vector < block_quads; ++vector) {
      out.quads[vector] = quads(panel, block, vector);
    }
    for_each_pair<Math::groups, Math::has_minimum ? 2 : 1>([&](size_t group, size_t kind) {
      out.factors[group][kind] = factors(panel, block, group, kind);
    });
  }

 private:
  [[gnu::noinline]] static void pack_blocks(const Stored* stored, size_t count,
                                            const U32* __restrict words,
                                            std::byte* __restrict out) {
    constexpr bool is_signed = Scheme::is_signed && !Unpacker::has_levels;
    for (size_t index = 0; index < count; ++index, out += block_offset(runs)) {
      const size_t start = index * sizeof(Stored);
      const EveryColumn read = {stored + index, words + start / 4,
                                sizeof(Stored) % 4 == 0 ? 0 : start % 4};
      IDATEN_UNROLL
      for (size_t run = 0; run < runs; ++run) {
        U32 codes[block_quads];
        IDATEN_UNROLL
        for (size_t quad = 0; quad < block_quads; ++quad) {
          codes[quad] = Unpacker::quad(stored[index], run, quad, read) ^
                        (is_signed ? 0x01010101U * Unpacker::zero : 0);
        }
        Planes::pack(codes, out + block_offset(run));
        Scales::pack(stored[index], read, scale_place(out, run));
      }
    }
  }

  template <typename Byte>
  static IDATEN_INLINE ScalePlace<Byte> scale_place(Byte* panel, size_t block) {
    return {panel + block_offset(block) + Planes::bytes,
            panel + block / runs * (runs * block_bytes) + own_bytes, block % runs};
  }

  static consteval ByteTable level_table() {
    ByteTable table{};
    for (size_t code = 0; code < sizeof(Unpacker::levels); ++code) {
      table.bytes[code] = Scheme::byte_of(Unpacker::levels[code]);
    }
    return table;
  }
};

template <typename Unpacker>
using FourBitFactors = BitFactors<Unpacker, 4>;
template <typename Unpacker>
using SixBitFactors = BitFactors<Unpacker, 6, Unpacker::has_minimum ? 0 : 32>;

template <quant::Format Format>
consteval auto packed_format() {
  using enum quant::Format;
  if constexpr (Format == TQ1_0 || requires { quant::Unpacker<Format>::largest_level; }) {
    return InterleavedFormat<Format>();
  } else if constexpr (quant::is_affine(Format)) {
    return PlanarFormat<Format, GroupWords>();
  } else if constexpr (Format == Q2_K) {
    return PlanarFormat<Format, FourBitFactors>();
  } else if constexpr (Format == Q3_K || Format == Q4_K || Format == Q5_K) {
    return PlanarFormat<Format, SixBitFactors>();
  } else if constexpr (Format == Q6_K || Format == IQ4_XS) {
    return PlanarFormat<Format, ByteFactors>();
  } else if constexpr (Format == MXFP4) {
    return PlanarFormat<Format, PowerOfTwo>();
  } else if constexpr (Format == NVFP4) {
    return PlanarFormat<Format, SmallFloats>();
  } else {
    static_assert(!quant::Unpacker<Format>::has_group_factors);
    return PlanarFormat<Format, OneLevel>();
  }
}

template <quant::Format Format>
using PackedFormat = decltype(packed_format<Format>());

}  // namespace idaten::kernels::IDATEN_ISA
