// How both AMX loops use the eight tile registers. They form two banks, each of a tile of
// activations and its sums with the two panels of a pair; the tiles of the weights serve both.
#pragma once

#include "kernels/matmul/matmul.h"

namespace idaten::kernels::IDATEN_ISA::tiles {

inline constexpr size_t most_bank_rows = 16;

template <int Bank, int Panel>
inline constexpr int sums_tile = 2 * Bank + Panel;
template <int Bank>
inline constexpr int activations_tile = 4 + Bank;
template <int Panel>
inline constexpr int weights_tile = 6 + Panel;

// Loading a configuration waits for all earlier tile instructions, so the thread keeps its last
// one. Only the CPU knows which that is: another library may have used the thread meanwhile.
inline void configure(size_t first_bank_rows, size_t second_bank_rows, size_t depth_bytes) {
  TileConfig wanted = {.palette = 1};
  const auto shape = [&](int tile, size_t rows, size_t row_bytes) {
    wanted.rows[tile] = static_cast<uint8_t>(rows);
    wanted.row_bytes[tile] = static_cast<uint16_t>(row_bytes);
  };
  for (int panel = 0; panel < 2; ++panel) {
    shape(sums_tile<0, 0> + panel, first_bank_rows, vector_bytes);
    shape(sums_tile<1, 0> + panel, second_bank_rows, vector_bytes);
    shape(weights_tile<0> + panel, depth_bytes / 4, vector_bytes);
  }
  shape(activations_tile<0>, first_bank_rows, depth_bytes);
  shape(activations_tile<1>, second_bank_rows, depth_bytes);

  TileConfig current;
  store_config(current);
  const U32 differences = load<U32>(&current) ^ load<U32>(&wanted);
  if (largest_of_lanes(differences)[0] != 0) {
    load_config(wanted);
  }
}

IDATEN_INLINE void load_weights(const void* first_panel, const void* second_panel) {
  load_tile<weights_tile<0>>(first_panel, vector_bytes);
  load_tile<weights_tile<1>>(second_panel, vector_bytes);
}

template <int Bank>
IDATEN_INLINE void zero_sums() {
  zero_tile<sums_tile<Bank, 0>>();
  zero_tile<sums_tile<Bank, 1>>();
}

template <int Bank, typename Vector>
IDATEN_INLINE void store_sums(Vector (*rows)[2]) {
  store_tile<sums_tile<Bank, 0>>(&rows[0][0], sizeof(*rows));
  store_tile<sums_tile<Bank, 1>>(&rows[0][1], sizeof(*rows));
}

// The epilogue for the first `count` rows.
template <size_t Rows>
IDATEN_INLINE void store_rows(const Matmul& matmul, size_t pair, size_t first_row, size_t count,
                              const F32 (&sums)[Rows][2]) {
  PairSums results[Rows];
  IDATEN_UNROLL
  for (size_t row = 0; row < Rows; ++row) {
    results[row] = {{sums[row][0], sums[row][1]}};
  }
  store_pair(matmul, pair, first_row, count, results);
}

struct PanelPair {
  const std::byte* panels[2];
};

IDATEN_INLINE PanelPair panels_of(const Matmul& matmul, size_t pair, size_t stride) {
  return {{matmul.weights + pair * stride, matmul.weights + (pair + 2 * matmul.bundles) * stride}};
}

template <typename Product>
IDATEN_INLINE PanelPair panels_of(const Matmul& matmul, size_t pair) {
  return panels_of(matmul, pair, panel_bytes<Product>(matmul.depth));
}

}  // namespace idaten::kernels::IDATEN_ISA::tiles
