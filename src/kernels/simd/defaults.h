// What an ISA's header may leave out. These lie in the outer namespace, so its own hide them.
#pragma once

#include <cstddef>

namespace idaten::kernels {

// How far ahead of a stream to prefetch: enough to cover DRAM's latency.
inline constexpr size_t prefetch_distance = 2048;
// In how many streams a thread reads the weights of a matmul: 4 or 2.
inline constexpr size_t weight_streams = 4;
// Whether it pays to prefetch much further than that, and into the next panels.
inline constexpr bool has_deep_prefetch = true;

// How many floats one load brings in that each multiply a whole vector: `lanes` where a multiply
// can name a lane, and 1 where the load has to broadcast.
inline constexpr size_t factor_lanes = 1;
inline constexpr bool has_byte_shifts = false;

inline constexpr size_t strided_tile_rows = 6;
// More pixels would run out of general registers for their addresses.
inline constexpr size_t most_tile_pixels = 8;

// Whether every format in bit planes gets a one-row tile of its own, or only the common ones.
inline constexpr bool tiles_every_format = true;
// Whether int8 layers fill the registers. Few shapes of tile keep a fallback tier small.
inline constexpr bool has_tall_integer_tiles = true;
// Whether there is an add_quad_products, for matmul/crossed_product.h.
inline constexpr bool has_crossed_dots = false;

// How many rows a block dot takes. With 2, its vector is a square of two rows by two columns.
inline constexpr size_t dot_rows = 1;
// For how many steps a block dot uses one vector of activations.
inline constexpr size_t steps_per_load = 1;
// A tile with more block dots than this is crowded, and takes a block in several passes.
template <int Bits>
constexpr size_t most_dots = ~size_t{0};

struct DotPass {
  size_t rows;
  size_t panels;
  size_t held_vectors;  // Of each panel: these wait in registers while the rows go by.
};
inline constexpr DotPass crowded_pass = {};

// Centred codes of this many bits or more come to a block dot signed, in the top of each byte.
inline constexpr int least_signed_bits = 9;
// Codes of this many bits or more meet their activations as 16-bit words.
inline constexpr int least_word_bits = 9;

}  // namespace idaten::kernels
