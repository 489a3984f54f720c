// The kernel of each block-quantised format: which tiles read its packed panels directly, and
// from how many rows on it is decoded ahead.
#pragma once

#include <utility>

#include "kernels/matmul/decoded.h"
#include "kernels/matmul/integer_formats.h"
#include "kernels/matmul/matmul.h"
#include "kernels/matmul/quantiser.h"

namespace idaten::kernels::IDATEN_ISA {

#ifdef IDATEN_AFFINE_FORMATS_ONLY
inline constexpr bool has_gguf_formats = false;
#else
inline constexpr bool has_gguf_formats = true;
#endif

// Tiles of its own cost each format seconds of compiling for each tier. The formats that most
// files are made of have every height; others have the one for a single row, where it counts most.
template <quant::Format Format>
consteval size_t direct_rows() {
  using enum quant::Format;
  if (Format == Q8_0) {
    return ~size_t{0};  // Whole bytes have nothing to gain from being decoded ahead.
  }
  if (Format == Q4_0 || Format == Q4_K || Format == Q6_K ||
      (Format == Q5_K && tiles_every_format)) {
    return rows_worth_decoding - 1;
  }
  return tiles_every_format && requires { typename PackedFormat<Format>::Planes; } ? 1 : 0;
}

template <typename Format>
struct DirectProduct : IntegerProduct<Format> {
  static constexpr size_t block_bytes = Format::block_bytes;

  static IDATEN_INLINE size_t block_offset(size_t block) { return Format::block_offset(block); }
};

template <quant::Format Format, template <typename> class Decoded = DecodedProduct>
void multiply_integers(const Matmul& matmul, const MatmulTask& task, std::byte* scratch) {
  using Packed = PackedFormat<Format>;
  if constexpr (constexpr size_t most = direct_rows<Format>(); most != 0) {
    if (task.rows <= most) {
      multiply<DirectProduct<Packed>, most>(matmul, task, scratch);
      return;
    }
  }
  using Product = Decoded<typename Packed::Math>;
  multiply_decoded<Product>(matmul, task, decoder_for<Packed, Product>, scratch);
}

template <typename Scheme>
[[gnu::noinline]] void unpack_decoded(const Decoder& decoder, const std::byte* panel, size_t depth,
                                      size_t lane, float* out) {
  using Math = typename Scheme::Math;
  for (size_t block = 0; block < depth / block_depth; ++block) {
    DecodedBlock<Math> decoded;
    decoder.decode(panel, block, 1, {panel + block * decoder.block_bytes + prefetch_distance, 0},
                   reinterpret_cast<std::byte*>(&decoded));
#pragma GCC unroll 1
    for (size_t quad = 0; quad < block_quads; ++quad) {
      const QuadPlace place = place_of_quad(quad, lane);
      const auto& factors = decoded.factors[quad * Math::groups / block_quads];
      for (size_t byte = 0; byte < 4; ++byte) {
        const int level = Scheme::level_of(decoded.quads[place.vector][place.lane] >> (8 * byte));
        float value = factors[0][lane] * static_cast<float>(level);
        if constexpr (Math::has_minimum) {
          value += factors[1][lane];
        }
        *out++ = value;
      }
    }
  }
}

template <typename Format>
void unpack_column(const std::byte* panel, size_t depth, size_t lane, float* out) {
  unpack_decoded<typename Format::Scheme>(
      decoder_for<Format, DecodedProduct<typename Format::Math>>, panel, depth, lane, out);
}

template <quant::Format Format, typename Packed = PackedFormat<Format>>
constexpr MatmulKernel integer_kernel = {
    .panel_width = lanes,
    .tile_rows = integer_tile_rows,
    .activation_block_bytes = sizeof(typename RowBlock<typename Packed::Math>::Row),
    .largest_activation = Packed::Math::largest_activation,
    .panel_bytes = panel_bytes<Packed>,
    .scratch_bytes = decoding_scratch_bytes<DecodedProduct<typename Packed::Math>>,
    .pack_panel = Packed::pack_panel,
    .unpack_column = unpack_column<Packed>,
    .pack_activations = quantise_tile<typename Packed::Scheme>,
    .multiply = multiply_integers<Format>,
};

// A build without GGUF's formats refuses such weights when they are compiled.
template <template <quant::Format> class KernelOf, quant::Format Format>
consteval MatmulKernel if_built() {
  if constexpr (has_gguf_formats || quant::is_affine(Format)) {
    return KernelOf<Format>::kernel;
  }
  return {};
}

// `KernelOf<format>::kernel`, for every block-quantised format.
template <template <quant::Format> class KernelOf>
consteval IntegerMatmulKernels for_every_format() {
  constexpr auto first = static_cast<size_t>(first_integer_format);
  return []<size_t... Index>(std::index_sequence<Index...>) {
    return IntegerMatmulKernels{
        {if_built<KernelOf, static_cast<quant::Format>(first + Index)>()...}};
  }(std::make_index_sequence<quant::formats.size() - first>());
}

}  // namespace idaten::kernels::IDATEN_ISA
