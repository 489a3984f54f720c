// Rows of queries times a page's keys, or rows of weights times its values.
#pragma once

#include "kernels/attention/columns.h"
#include "kernels/strided_product.h"

namespace idaten::kernels::IDATEN_ISA {

inline constexpr size_t chunk_pages = chunk_positions / page_positions;

// Pages lie far apart, which the CPU cannot foresee, so products prefetch what later ones read. The
// requests are spread over all of the arithmetic, because a burst would stall the pipeline.
class Lookahead {
 public:
  static constexpr size_t fetch_lines = 4;
  static constexpr size_t fetch_bytes = fetch_lines * cache_line;

  // For bytes that are read by this many tiles, each of which fetches at the rate that it reads.
  explicit Lookahead(size_t tiles) : tiles_(tiles) {}
  Lookahead(const Lookahead&) = delete;

  void add_run(const std::byte* start, size_t bytes) {
    add({{start, start + cache_line, start + 2 * cache_line, start + 3 * cache_line},
         bytes,
         pieces(fetch_bytes, tiles_)});
  }
  // For one tile.
  void add_streams(const std::byte* const (&starts)[fetch_lines], size_t bytes) {
    add({{starts[0], starts[1], starts[2], starts[3]}, bytes, cache_line});
  }

  IDATEN_INLINE void fetch() {
    IDATEN_UNROLL
    for (const std::byte* start : next_->starts) {
      __builtin_prefetch(start + offset_);
    }
    offset_ += next_->pace;
    if (offset_ >= next_->bytes) [[unlikely]] {
      // It stays on the last lines.
      offset_ = next_ + 1 < end_ ? 0 : offset_ - next_->pace;
      next_ += next_ + 1 < end_ ? 1 : 0;
    }
  }

 private:
  struct Stretch {
    const std::byte* starts[fetch_lines];
    size_t bytes;
    size_t pace;
  };

  void add(const Stretch& stretch) { *end_++ = stretch; }

  size_t tiles_;
  Stretch stretches_[2 * chunk_pages];
  const Stretch* next_ = stretches_;
  Stretch* end_ = stretches_;
  size_t offset_ = 0;
};

template <typename Stored, size_t Vectors>
struct Prefetching : Stored::template Columns<Vectors> {
  // The steps that read as much as one fetch brings.
  static constexpr size_t period = Lookahead::fetch_bytes / (Vectors * Stored::stored_vector_bytes);

  Lookahead* ahead;  // In memory, to leave the registers to the tile.

  IDATEN_INLINE void start_step(size_t step) {
    Stored::template Columns<Vectors>::start_step(step);
    if (step % period == 0) {
      opaque(ahead)->fetch();
    }
  }
};

template <size_t Rows, typename Stored>
[[gnu::noinline]] void multiply_stored_rows(const StridedProduct& product, const Stored& stored,
                                            Lookahead& ahead) {
  constexpr size_t width = widest_strided_tile<Rows>;
  for (size_t first = 0; first < product.vectors; first += width) {
    multiply_vectors<Rows, width>(
        product, first, Prefetching<Stored, width>{{stored, first, product.vectors}, &ahead});
  }
}

// One tile, which converts in its registers.
template <typename Stored>
void multiply_stored(size_t rows, const StridedProduct& product, const Stored& stored,
                     Lookahead& ahead) {
  with_count<strided_tile_rows>(
      rows, [&](auto count) { multiply_stored_rows<count.value>(product, stored, ahead); });
}

struct RowTiles {
  // Tiles of equal height prefetch at an even rate. Narrow ones need all of their rows, though, to
  // hide the multipliers' latency.
  static constexpr bool are_even = strided_tile_columns == widest_tile;

  size_t rows;
  size_t count;
  size_t height;

  explicit RowTiles(size_t total)
      : rows(total),
        count(pieces(total, strided_tile_rows)),
        height(are_even ? pieces(total, count) : strided_tile_rows) {}

  size_t begin(size_t tile) const { return tile * height; }
  size_t size(size_t tile) const { return smaller(height, rows - begin(tile)); }
  // Otherwise, converting a page once is cheaper than doing so in each tile.
  bool are_few() const { return count <= 8; }
};

// `part(tile)` gives a tile's product, which has no steps or no vectors if it sees nothing of the
// page, and `whole` has the most of both. `strip` has room for a tile's width at every step.
template <typename Stored, typename Part>
void multiply_page(const Stored& stored, const RowTiles& tiles, const StridedProduct& whole,
                   const Part& part, Lookahead& ahead, float* strip) {
  if (tiles.are_few()) {
    for (size_t tile = 0; tile < tiles.count; ++tile) {
      if (const StridedProduct product = part(tile); product.steps * product.vectors != 0) {
        multiply_stored(tiles.size(tile), product, stored, ahead);
      }
    }
    return;
  }
  // A strip stays in the L1 cache while the rows go by.
  constexpr size_t width = strided_tile_columns / lanes;
  const size_t fetches = pieces(whole.steps, Prefetching<Stored, width>::period * tiles.count);
  for (size_t first = 0; first < whole.vectors; first += width) {
    typename Stored::template Columns<width> columns(stored, first, whole.vectors);
    for (size_t step = 0, steps = whole.steps; step < steps; ++step, columns.advance()) {
      columns.start_step(step);
      IDATEN_UNROLL
      for (size_t vector = 0; vector < width; ++vector) {
        store(strip + (step * width + vector) * lanes, columns.read(vector));
      }
    }
    for (size_t tile = 0; tile < tiles.count; ++tile) {
      for (size_t fetch = 0; fetch < fetches; ++fetch) {
        ahead.fetch();
      }
      if (StridedProduct product = part(tile); product.steps != 0 && product.vectors > first) {
        product.vectors = smaller(width, product.vectors - first);
        product.out += first * lanes;
        multiply_strided(tiles.size(tile), product, strip, strided_tile_columns);
      }
    }
  }
}

}  // namespace idaten::kernels::IDATEN_ISA
