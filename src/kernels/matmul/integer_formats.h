// The packed form of each block-quantised format: how one column goes into a panel, and how a
// block of the panel comes out into registers. quant/unpack.h says what the stored bits mean.
#pragma once

#include "kernels/matmul/scales.h"

namespace idaten::kernels::IDATEN_ISA {

template <typename Unpacker>
consteval int largest_level() {
  int largest = 0;
  if constexpr (Unpacker::has_levels) {
    for (const int level : Unpacker::levels) {
      largest = larger(largest, larger(level, -level));
    }
  } else if constexpr (requires { Unpacker::largest_level; }) {
    largest = Unpacker::largest_level;
  }
  return largest;
}

// Levels from a table or a codebook become the narrowest centred codes that hold them.
template <typename Unpacker, int Largest = largest_level<Unpacker>(),
          int Bits = Largest == 0   ? Unpacker::bits
                     : Largest < 8  ? 4
                     : Largest < 16 ? 5
                                    : 8>
using SchemeOf = CodeScheme < Bits,
      Largest == 0 ? Unpacker::zero : 1 << (Bits - 1), block_depth / Unpacker::group_values,
      Unpacker::has_minimum > ;

template <quant::Format Format>
struct StoredBlocks {
  using Unpacker = quant::Unpacker<Format>;
  using Stored = typename Unpacker::Block;
  using Scheme = SchemeOf<Unpacker>;
  using Math = typename Scheme::Math;
  static constexpr size_t runs = quant::info(Format).block_elements / block_depth;
};

// Bit planes, a map from codes to levels, and a scale scheme. What blocks share follows the first.
template <quant::Format Format, template <typename> class ScaleScheme>
struct PlanarFormat : StoredBlocks<Format> {
  using Base = StoredBlocks<Format>;
  using Base::runs;
  using typename Base::Math;
  using typename Base::Scheme;
  using typename Base::Unpacker;
  using Planes = BitPlanes<Unpacker::bits>;
  using Scales = ScaleScheme<Unpacker>;
  static constexpr size_t own_bytes = Planes::bytes + Scales::own_bytes;
  static constexpr size_t block_bytes = own_bytes + Scales::shared_bytes / runs;  // On average.

  static IDATEN_INLINE size_t block_offset(size_t block) {
    return block * own_bytes + pieces(block, runs) * Scales::shared_bytes;
  }

  static void pack_column(const std::byte* row, size_t depth, size_t lane, std::byte* panel) {
    constexpr bool is_signed = Scheme::is_signed && !Unpacker::has_levels;
    for (size_t block = 0; block < depth / block_depth; ++block) {
      const auto& stored = reinterpret_cast<const typename Base::Stored*>(row)[block / runs];
      const quant::Run run = Unpacker::run(stored, block % runs);
      uint32_t codes[block_quads];
      IDATEN_UNROLL
      for (size_t quad = 0; quad < block_quads; ++quad) {
        codes[quad] = static_cast<uint32_t>(run.codes[quad / 2] >> (quad % 2 * 32)) ^
                      (is_signed ? 0x01010101U * Unpacker::zero : 0);
      }
      Planes::pack(codes, lane, panel + block_offset(block));
      Scales::pack(stored, run, lane, scale_place(panel, block));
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

// For formats that bit planes would enlarge: a panel has its columns' stored blocks in turn. Each
// column looks up its own codes, which is faster than a vector gather.
template <quant::Format Format>
struct VerbatimFormat : StoredBlocks<Format> {
  using Base = StoredBlocks<Format>;
  using Base::runs;
  using typename Base::Math;
  using typename Base::Scheme;
  using typename Base::Stored;
  using typename Base::Unpacker;
  static constexpr size_t block_bytes = lanes * sizeof(Stored) / runs;

  static IDATEN_INLINE size_t block_offset(size_t block) { return block * block_bytes; }

  static void pack_column(const std::byte* row, size_t depth, size_t lane, std::byte* panel) {
    for (size_t index = 0; index < depth / (runs * block_depth); ++index) {
      __builtin_memcpy(panel + (index * lanes + lane) * sizeof(Stored),
                       row + index * sizeof(Stored), sizeof(Stored));
    }
  }

  [[gnu::noinline]] static void decode(const std::byte* panel, size_t block,
                                       DecodedBlock<Math>& out) {
    const auto* stored = reinterpret_cast<const Stored*>(panel) + block / runs * lanes;
    uint64_t words[block_quads / 2][lanes];
    int32_t group_scales[Math::groups][lanes];
    uint16_t scales[lanes];
#pragma GCC unroll 1
    for (size_t lane = 0; lane < lanes; ++lane) {
      const quant::Run run = Unpacker::run(stored[lane], block % runs);
      for (size_t word = 0; word < block_quads / 2; ++word) {
        words[word][lane] = run.codes[word];
      }
      for (size_t group = 0; group < Math::groups; ++group) {
        group_scales[group][lane] = run.scales[group];
      }
      scales[lane] = Unpacker::scale_bits(stored[lane]);
    }
    IDATEN_UNROLL
    for (size_t vector = 0; vector < block_quads; ++vector) {
      const F32 first = load<F32>(words[vector / 2]);
      const F32 second = load<F32>(words[vector / 2] + lanes / 2);
      const F32 even = shuffle(first, second, [](size_t lane) { return 2 * lane; });
      const F32 odd = shuffle(first, second, [](size_t lane) { return 2 * lane + 1; });
      out.quads[vector] = add_to_bytes(place_quads(vector, bits_as<U32>(even), bits_as<U32>(odd)),
                                       Scheme::zero - Unpacker::zero);
    }
    for (size_t group = 0; group < Math::groups; ++group) {
      out.factors[group][0] =
          load_f16(scales) * Unpacker::unit * to_float(load<I32>(group_scales[group]));
    }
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
    return VerbatimFormat<Format>();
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
