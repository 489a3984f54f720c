// Matmul through decoded weights. A chunk of a pair of panels is decoded into the L1 cache, and
// all the rows pass over it while the next chunk is fetched. Only the decoder knows the format.
#pragma once

#include "kernels/matmul/integer_product.h"
#include "kernels/matmul/tile.h"

namespace idaten::kernels::IDATEN_ISA {

template <typename Arithmetic>
struct DecodedFormat {
  using Math = Arithmetic;
  using Block = DecodedBlock<Math>;

  static IDATEN_INLINE const Block& at(const std::byte* panel, size_t block) {
    return reinterpret_cast<const Block*>(panel)[block];
  }
  static IDATEN_INLINE U32 quads(const std::byte* panel, size_t block, size_t vector) {
    return at(panel, block).quads[vector];
  }
  static IDATEN_INLINE F32 factors(const std::byte* panel, size_t block, size_t group,
                                   size_t kind) {
    return at(panel, block).factors[group][kind];
  }
};

// A product of decoded weights says what it wants its blocks to be.
template <typename Math>
struct DecodedProduct : IntegerProduct<DecodedFormat<Math>> {
  using Block = DecodedBlock<Math>;

  template <typename Scheme>
  static IDATEN_INLINE void prepare(const Block& decoded, Block& out) {
    out = decoded;
  }
};

// What a decoder prefetches: a block's bytes at a time, from here on and `step` apart.
struct Fetching {
  const std::byte* from;
  size_t step;
};

struct Decoder {
  size_t block_bytes;  // On average, as packed.
  void (*decode)(const std::byte* panel, size_t first_block, size_t blocks, Fetching fetching,
                 std::byte* out);
};

template <typename Format, typename Product>
[[gnu::noinline]] void decode_blocks(const std::byte* panel, size_t first_block, size_t blocks,
                                     Fetching fetching, std::byte* out) {
#pragma GCC unroll 1
  for (size_t index = 0; index < blocks; ++index) {
    prefetch<Format::block_bytes>(fetching.from + index * fetching.step);
    DecodedBlock<typename Format::Math> decoded;
    Format::decode(panel, first_block + index, decoded);
    Product::template prepare<typename Format::Scheme>(
        decoded, reinterpret_cast<typename Product::Block*>(out)[index]);
  }
}

template <typename Format, typename Product>
inline constexpr Decoder decoder_for = {Format::block_bytes, decode_blocks<Format, Product>};

// The codes of a chunk take 16 KiB.
inline constexpr size_t most_chunk_blocks = 1024 / vector_bytes;
// A taller task is taken in bands, each of which decodes the weights again.
inline constexpr size_t most_band_rows = 264 / integer_tile_rows * integer_tile_rows;

// Decoding takes as long as about this many rows, and does their share of the fetching.
inline constexpr size_t decoding_rows = 4;

struct Chunk {
  size_t pair;
  size_t first_block;
  size_t end_block;
  size_t segment;  // That of the first block.
  const std::byte* decoded[2];
  // The next chunk as it is packed. Tiles fetch it as they go, and move `fetched` on.
  const std::byte* upcoming[2];
  size_t fetched;
};

// What a tile keeps from one chunk to the next.
template <size_t Rows>
struct Carry {
  SegmentTree<Rows, 2> tree;
  F32 sums[Rows][2];
};

// Some rows of a tile of activations that is `height` rows tall.
struct TileRows {
  size_t first_row;
  size_t height;
  size_t skipped;
  size_t fetch_lines;  // Of each panel, with each block.
};

template <typename Product, size_t Rows>
[[gnu::noinline, gnu::flatten]] void multiply_chunk(const Matmul& matmul, Chunk& chunk,
                                                    const TileRows& tile, std::byte* kept) {
  auto& carry = *reinterpret_cast<Carry<Rows>*>(kept);
  const size_t height = Rows == Product::tile_rows ? Rows : tile.height;
  const auto* activations = tile_at<typename Product::Activations>(matmul, tile.first_row) +
                            chunk.first_block * height + tile.skipped;
  const std::byte* panels[2] = {chunk.decoded[0], chunk.decoded[1]};
  const size_t fetch_bytes = tile.fetch_lines * cache_line;
  size_t fetched = chunk.fetched;
  chunk.fetched += (chunk.end_block - chunk.first_block) * fetch_bytes;

  size_t block = chunk.first_block;
  size_t segment = chunk.segment;
  F32 sums[Rows][2];
  for_each_pair<Rows, 2>([&](size_t row, size_t panel) { sums[row][panel] = F32{}; });
  if (block != (segment == 0 ? matmul.first_block : matmul.segment_ends[segment - 1])) {
    for_each_pair<Rows, 2>(
        [&](size_t row, size_t panel) { sums[row][panel] = carry.sums[row][panel]; });
  }
  while (block != chunk.end_block) {
    const size_t segment_end = matmul.segment_ends[segment];
#pragma GCC unroll 1
    for (const size_t end = smaller(segment_end, chunk.end_block); block < end; ++block) {
#pragma GCC unroll 1
      for (const size_t last = fetched + fetch_bytes; fetched < last; fetched += cache_line) {
        __builtin_prefetch(chunk.upcoming[0] + fetched);
        __builtin_prefetch(chunk.upcoming[1] + fetched);
      }
      Product::template accumulate<false>(activations, panels, 0, 0, sums);
      activations += height;
      panels[0] += sizeof(typename Product::Block);
      panels[1] += sizeof(typename Product::Block);
    }
    if (block != segment_end) {
      for_each_pair<Rows, 2>(
          [&](size_t row, size_t panel) { carry.sums[row][panel] = sums[row][panel]; });
      return;
    }
    const bool last = segment + 1 == matmul.segments;
    carry.tree.add(segment++, last, sums);
    if (last) {
      finish_tile<Product>(matmul, tile.first_row + tile.skipped, chunk.pair, sums);
      return;
    }
    for_each_pair<Rows, 2>([&](size_t row, size_t panel) { sums[row][panel] = F32{}; });
  }
}

template <typename Product>
inline constexpr size_t decoded_panel_bytes = most_chunk_blocks * sizeof(typename Product::Block);

template <typename Product>
size_t decoding_scratch_bytes(size_t /*depth*/) {
  return 2 * decoded_panel_bytes<Product> + most_band_rows * sizeof(Carry<1>);
}

// A short tile goes two rows at a time. That is nearly as fast as one of its own height would be,
// and spares the compiler all the other heights.
template <typename Product>
IDATEN_INLINE void multiply_band(const Matmul& matmul, Chunk& chunk, size_t first_row, size_t rows,
                                 size_t block_bytes, std::byte* carries) {
  constexpr size_t tile_rows = Product::tile_rows;
  const size_t chunk_bytes = (chunk.end_block - chunk.first_block + 1) * block_bytes;
  const auto fetch_lines = [&](size_t own) {
    return pieces(own * block_bytes, (rows + decoding_rows) * cache_line);
  };
  const size_t full_lines = fetch_lines(tile_rows);
  size_t row = 0;
  for (; row + tile_rows <= rows; row += tile_rows) {
    multiply_chunk<Product, tile_rows>(
        matmul, chunk,
        {first_row + row, tile_rows, 0, chunk.fetched < chunk_bytes ? full_lines : 0},
        carries + row * sizeof(Carry<1>));
  }
  for (size_t skipped = 0; row + skipped < rows; skipped += 2) {
    with_count<2>(smaller<size_t>(2, rows - row - skipped), [&](auto count) {
      multiply_chunk<Product, count.value>(
          matmul, chunk,
          {first_row + row, rows - row, skipped,
           chunk.fetched < chunk_bytes ? fetch_lines(count.value) : 0},
          carries + (row + skipped) * sizeof(Carry<1>));
    });
  }
}

template <typename Product>
[[gnu::noinline]] void multiply_decoded(const Matmul& matmul, const MatmulTask& task,
                                        const Decoder& decoder, std::byte* scratch) {
  std::byte* const decoded[2] = {scratch, scratch + decoded_panel_bytes<Product>};
  std::byte* carries = scratch + 2 * decoded_panel_bytes<Product>;
  const size_t stride = matmul.depth / block_depth * decoder.block_bytes;
  const auto panel_at = [&](size_t pair, size_t half) {
    return matmul.weights + (pair + half * 2 * matmul.bundles) * stride;
  };
  const size_t end_block = matmul.segment_ends[matmul.segments - 1];
  const size_t blocks = end_block - matmul.first_block;
  const size_t chunk_blocks = pieces(blocks, pieces(blocks, most_chunk_blocks));
  const auto pair_at = [&](size_t turn) {
    return pair_on_turn(matmul, 2 * task.first_bundle + turn, 4);
  };

  for (size_t row = 0; row < task.rows; row += most_band_rows) {
    const size_t rows = smaller(most_band_rows, task.rows - row);
    const size_t fetch_step = decoder.block_bytes * decoding_rows / (rows + decoding_rows);
    for (size_t turn = 0; turn < 2 * task.bundles; ++turn) {
      Chunk chunk = {.pair = pair_at(turn), .end_block = matmul.first_block};
      while (chunk.end_block != end_block) {
        chunk.first_block = chunk.end_block;
        chunk.end_block = smaller(chunk.first_block + chunk_blocks, end_block);
        while (matmul.segment_ends[chunk.segment] <= chunk.first_block) {
          ++chunk.segment;
        }
        for (size_t half = 0; half < 2; ++half) {
          const std::byte* panel = panel_at(chunk.pair, half);

          chunk.decoded[half] = decoded[half];
          chunk.upcoming[half] =
              chunk.end_block != end_block
                  ? panel + chunk.end_block * decoder.block_bytes
                  : panel_at(pair_at(turn + 1), half) + matmul.first_block * decoder.block_bytes;
          decoder.decode(panel, chunk.first_block, chunk.end_block - chunk.first_block,
                         {chunk.upcoming[half], fetch_step}, decoded[half]);
        }
        chunk.fetched = (chunk.end_block - chunk.first_block) * fetch_step;
        multiply_band<Product>(matmul, chunk, task.first_row + row, rows, decoder.block_bytes,
                               carries);
      }
    }
  }
}

}  // namespace idaten::kernels::IDATEN_ISA
