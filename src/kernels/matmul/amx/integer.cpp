// Matmul with block-quantised weights on AMX. Every group of 32 or 16 weights has its own scale, so
// each tile product is stored and then scaled on the vector units, with IntegerProduct's
// arithmetic. That gives the bits of the vector tiles, which still take the fewest rows.
#include "kernels/matmul/amx/registers.h"
#include "kernels/matmul/integer_kernels.h"
#include "kernels/table.h"

namespace idaten::kernels::IDATEN_ISA {
namespace tiles {
namespace {

// The scaling sets the pace. With twelve rows of a pair, its f32 sums stay in 24 registers.
constexpr size_t rows_per_tile = 12;

// Decoded codes are signed, which spares each dot product the correction for the zero point.
template <typename Math>
struct IntegerTiles : DecodedProduct<Math> {
  using Decoded = DecodedFormat<Math>;

  template <typename Scheme>
  static IDATEN_INLINE void prepare(DecodedBlock<Math> decoded, DecodedBlock<Math>& out) {
    IDATEN_UNROLL
    for (U32& quads : decoded.quads) {
      quads = add_to_bytes(quads, -Scheme::zero);
    }
    out = decoded;
  }
};

// Walks the blocks of a tile of activations. A short tile borrows rows from the block that follows,
// and their sums are dropped: that saves two changes of configuration for each pair of panels.
template <typename Activations>
struct BlockCursor {
  const Activations* block;
  size_t height;
  const Activations* last;    // Has none to borrow from,
  const Activations* padded;  // so this copy takes its place.

  IDATEN_INLINE const Activations* rows() const { return block == last ? padded : block; }
  IDATEN_INLINE void advance() { block += height; }
};

// The rows of a task that AMX takes.
template <typename Activations>
class TaskRows {
 public:
  TaskRows(const Matmul& matmul, size_t first_row, size_t end_row)
      : first(first_row), end(end_row), matmul_(matmul) {
    if (const size_t rest = (end - first) % rows_per_tile; rest != 0) {
      const size_t last_block = matmul.segment_ends[matmul.segments - 1] - 1;
      last_ = tile_at<Activations>(matmul, end - rest) + last_block * rest;
      for (size_t row = 0; row < rows_per_tile; ++row) {
        padded_[row] = last_[smaller(row, rest - 1)];
      }
    }
  }

  IDATEN_INLINE BlockCursor<Activations> cursor(size_t row) const {
    const size_t height = smaller(rows_per_tile, end - row);
    return {tile_at<Activations>(matmul_, row) + matmul_.first_block * height, height, last_,
            padded_};
  }

  const size_t first;
  const size_t end;

 private:
  // The vector tiles take any rest that is too short for one more block to fill.
  static_assert(2 * (integer_tile_rows + 1) >= rows_per_tile);

  const Matmul& matmul_;
  const Activations* last_ = nullptr;
  Activations padded_[rows_per_tile];
};

using Dots = I32[rows_per_tile][2];

// Yields the dot products of each group of each tile of rows in turn. A stored tile takes hundreds
// of cycles to reach a vector load, so the products run ahead of their scaling: while one bank
// multiplies, the other is stored.
template <typename Product>
class DotPipeline {
 public:
  using Activations = typename Product::Activations;
  static constexpr size_t slots = 4;

  IDATEN_INLINE DotPipeline(const Matmul& matmul, const TaskRows<Activations>& rows,
                            std::byte* const (&decoded)[2], Dots* ring)
      : rows_(rows),
        panels_{decoded[0], decoded[1]},
        ring_(ring),
        first_group_(matmul.first_block * groups),
        end_group_(matmul.segment_ends[matmul.segments - 1] * groups) {
    start_tile(rows.first);
    while (turn_ + 1 < slots) {
      advance();
    }
  }

  IDATEN_INLINE const Dots& next() {
    advance();
    return ring_[turn_ % slots];
  }

 private:
  static constexpr size_t groups = Product::Math::groups;

  IDATEN_INLINE void advance() {
    turn_ % 2 == 0 ? take_turn<0>() : take_turn<1>();
    ++turn_;
  }

  IDATEN_INLINE void start_tile(size_t row) {
    row_ = row;
    group_ = first_group_;
    cursor_ = rows_.cursor(row);
  }

  // On the first turn and the last few, what is stored is never read.
  template <int Bank>
  IDATEN_INLINE void take_turn() {
    if (group_ != end_group_) {
      const size_t block = group_ / groups;
      const size_t step = group_ % groups * Product::group_depth;
      load_tile<activations_tile<Bank>>(cursor_.rows()->codes + step, sizeof(Activations));
      load_weights(Product::Decoded::at(panels_[0], block).quads + step / 4,
                   Product::Decoded::at(panels_[1], block).quads + step / 4);
      zero_sums<Bank>();
      add_i8_products<sums_tile<Bank, 0>, activations_tile<Bank>, weights_tile<0>>();
      add_i8_products<sums_tile<Bank, 1>, activations_tile<Bank>, weights_tile<1>>();
      if (++group_ % groups == 0) {
        cursor_.advance();
      }
      if (group_ == end_group_ && row_ + rows_per_tile < rows_.end) {
        start_tile(row_ + rows_per_tile);
      }
    }
    store_sums<1 - Bank>(ring_[(turn_ - 1) % slots]);
  }

  const TaskRows<Activations>& rows_;
  const std::byte* panels_[2];
  Dots* ring_;
  size_t first_group_;
  size_t end_group_;
  size_t row_;
  size_t group_;
  BlockCursor<Activations> cursor_;
  size_t turn_ = 0;
};

// Into the L2 cache. The next pair arrives while this one is multiplied, a share with each block.
IDATEN_INLINE void prefetch_pair(const PanelPair& pair, size_t offset, size_t bytes) {
  for (size_t line = 0; line < bytes; line += cache_line) {
    __builtin_prefetch(pair.panels[0] + offset + line, 0, 2);
    __builtin_prefetch(pair.panels[1] + offset + line, 0, 2);
  }
}

template <typename Product>
IDATEN_INLINE void add_dots(const Dots& dots, const typename Product::Activations* rows,
                            std::byte* const (&decoded)[2], size_t block, size_t group,
                            F32 (&sums)[rows_per_tile][2]) {
  using Decoded = typename Product::Decoded;
  using Math = typename Product::Math;
  IDATEN_UNROLL
  for (size_t row = 0; row < rows_per_tile; ++row) {
    IDATEN_UNROLL
    for (size_t panel = 0; panel < 2; ++panel) {
      const auto& factors = Decoded::at(decoded[panel], block).factors[group];
      sums[row][panel] = add_scaled<Math>(sums[row][panel], to_float(dots[row][panel]), factors[0],
                                          factors[Math::has_minimum ? 1 : 0],
                                          SingleRows<Math>{rows, rows_per_tile}, row, group);
    }
  }
}

template <typename Product>
size_t scratch_bytes(size_t depth) {
  return larger(2 * (depth / block_depth) * sizeof(typename Product::Block),
                decoding_scratch_bytes<Product>(depth));
}

template <typename Product>
[[gnu::noinline]] void multiply_pair_on_tiles(const Matmul& matmul,
                                              const TaskRows<typename Product::Activations>& rows,
                                              size_t pair, size_t next_pair, const Decoder& decoder,
                                              std::byte* scratch) {
  constexpr size_t decoded_bytes = sizeof(typename Product::Block);
  const size_t blocks = matmul.depth / block_depth;
  std::byte* const decoded[2] = {scratch, scratch + blocks * decoded_bytes};
  const PanelPair packed = panels_of(matmul, pair, blocks * decoder.block_bytes);
  for (size_t half = 0; half < 2; ++half) {
    const std::byte* first = packed.panels[half] + matmul.first_block * decoder.block_bytes;
    decoder.decode(packed.panels[half], matmul.first_block,
                   matmul.segment_ends[matmul.segments - 1] - matmul.first_block,
                   {first + prefetch_distance, decoder.block_bytes},
                   decoded[half] + matmul.first_block * decoded_bytes);
  }

  const PanelPair upcoming = panels_of(matmul, next_pair, blocks * decoder.block_bytes);
  const size_t share = pieces(decoder.block_bytes, pieces(rows.end - rows.first, rows_per_tile));
  size_t fetched = matmul.first_block * decoder.block_bytes;
  Dots ring[DotPipeline<Product>::slots];
  DotPipeline<Product> pipeline(matmul, rows, decoded, ring);
  for (size_t row = rows.first; row < rows.end; row += rows_per_tile) {
    SegmentTree<rows_per_tile, 2> tree;
    auto cursor = rows.cursor(row);
    size_t block = matmul.first_block;
    for (size_t segment = 0; segment < matmul.segments; ++segment) {
      F32 sums[rows_per_tile][2] = {};
      for (const size_t end = matmul.segment_ends[segment]; block < end;
           ++block, cursor.advance()) {
        prefetch_pair(upcoming, fetched, share);
        fetched += share;
        IDATEN_UNROLL
        for (size_t group = 0; group < Product::Math::groups; ++group) {
          add_dots<Product>(pipeline.next(), cursor.rows(), decoded, block, group, sums);
        }
      }
      const bool last = segment + 1 == matmul.segments;
      tree.add(segment, last, sums);
      if (last) {
        store_rows(matmul, pair, row, cursor.height, sums);
      }
    }
  }
}

template <typename Product>
[[gnu::noinline]] void multiply_on_tiles(const Matmul& matmul, const MatmulTask& task,
                                         const Decoder& decoder,
                                         decltype(MatmulKernel::multiply) multiply_on_vectors,
                                         std::byte* scratch) {
  // Rows that fit one vector tile wait for memory either way, and there need no decoding ahead.
  const size_t rest = task.rows % rows_per_tile;
  const size_t vector_rows = rest <= integer_tile_rows ? rest : 0;
  if (vector_rows == task.rows) {
    multiply_on_vectors(matmul, task, scratch);
    return;
  }
  configure(rows_per_tile, rows_per_tile, Product::group_depth);
  const TaskRows<typename Product::Activations> rows(matmul, task.first_row,
                                                     task.first_row + task.rows - vector_rows);
  for (size_t bundle = task.first_bundle; bundle < task.first_bundle + task.bundles; ++bundle) {
    // The pairs that the vector tiles take, which then find them in the cache.
    for (size_t turn = 2 * bundle; turn < 2 * bundle + 2; ++turn) {
      multiply_pair_on_tiles<Product>(matmul, rows, pair_on_turn(matmul, turn, weight_streams),
                                      pair_on_turn(matmul, turn + 1, weight_streams), decoder,
                                      scratch);
    }
    if (vector_rows != 0) {
      multiply_on_vectors(matmul, {rows.end, vector_rows, bundle, 1}, scratch);
    }
  }
}

template <quant::Format Format>
struct KernelOf {
  using Product = IntegerTiles<typename PackedFormat<Format>::Math>;

  static void multiply(const Matmul& matmul, const MatmulTask& task, std::byte* scratch) {
    multiply_on_tiles<Product>(matmul, task, decoder_for<PackedFormat<Format>, Product>,
                               multiply_integers<Format>, scratch);
  }

  static constexpr MatmulKernel kernel = [] {
    MatmulKernel tiled = integer_kernel<Format>;
    tiled.tile_rows = rows_per_tile;
    tiled.scratch_bytes = scratch_bytes<Product>;
    tiled.multiply = multiply;
    return tiled;
  }();
};

}  // namespace
}  // namespace tiles

constinit const IntegerMatmulKernels integer_matmul_kernels = for_every_format<tiles::KernelOf>();

}  // namespace idaten::kernels::IDATEN_ISA
