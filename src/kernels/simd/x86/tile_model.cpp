#include "kernels/simd/x86/tile_model.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace idaten::kernels::tile_model {
namespace {

// The limits of palette 1.
constexpr int tile_count = 8;
constexpr size_t most_rows = 16;
constexpr size_t most_words = 16;

using Words = std::array<std::array<uint32_t, most_words>, most_rows>;

struct State {
  TileConfig config;
  std::array<Words, tile_count> tiles;
  size_t configs_loaded;
};
thread_local State state;

void require(bool condition, const char* fault) {
  if (!condition) {
    std::fprintf(stderr, "AMX would fault: %s\n", fault);
    std::abort();
  }
}

struct Tile {
  Words& data;
  size_t rows;
  size_t words;
};

Tile tile_at(int index) {
  const TileConfig& config = state.config;
  require(config.palette != 0, "the tiles are not configured");
  require(index >= 0 && index < tile_count && config.rows[index] != 0, "a tile is not valid");
  require(config.row_bytes[index] % 4 == 0, "a row is not whole words");
  return {state.tiles[index], config.rows[index], size_t{config.row_bytes[index]} / 4};
}

// Calls add_row(row of sums, row of left, right) for each row, and clears what lies outside `sums`.
template <typename AddRow>
void add_products(int sums_index, int left_index, int right_index, const AddRow& add_row) {
  require(sums_index != left_index && sums_index != right_index && left_index != right_index,
          "two operands are the same tile");
  const Tile sums = tile_at(sums_index);
  const Tile left = tile_at(left_index);
  const Tile right = tile_at(right_index);
  require(sums.rows == left.rows && sums.words == right.words && left.words == right.rows,
          "the tiles' shapes do not match");
  for (size_t row = 0; row < sums.rows; ++row) {
    add_row(sums.data[row], left.data[row], right);
    std::fill(sums.data[row].begin() + sums.words, sums.data[row].end(), 0);
  }
}

// Whatever MXCSR says, denormal inputs and results count as zero.
float flushed(uint32_t bits) {
  return std::bit_cast<float>((bits & 0x7f800000) == 0 ? bits & 0x80000000 : bits);
}

float flushed(float value) {
  return flushed(std::bit_cast<uint32_t>(value));
}

// A product of two bf16 is exact as a double, and as short as an f32, so this rounds as a fused
// multiply-add does.
float multiply_add(uint32_t left, uint32_t right, float sum) {
  return flushed(static_cast<float>(double{flushed(left)} * flushed(right) + sum));
}

}  // namespace

void load_config(const TileConfig& config) {
  require(config.palette <= 1, "there is no such palette");
  state = {.configs_loaded = state.configs_loaded + 1};
  if (config.palette == 0) {
    return;
  }
  require(std::ranges::max(config.reserved) == 0, "a reserved byte is set");
  require(config.start_row == 0, "the model cannot resume an interrupted instruction");
  for (int tile = 0; tile < std::ssize(config.rows); ++tile) {
    const size_t rows = config.rows[tile];
    const size_t bytes = config.row_bytes[tile];
    require(rows <= (tile < tile_count ? most_rows : 0) && bytes <= 4 * most_words &&
                (rows == 0) == (bytes == 0),
            "a tile cannot have that shape");
  }
  state.config = config;
}

void store_config(TileConfig& config) {
  config = state.config;
}

void zero(int tile) {
  tile_at(tile).data = {};
}

void load(int tile, const void* from, size_t stride) {
  const auto [data, rows, words] = tile_at(tile);
  data = {};
  for (size_t row = 0; row < rows; ++row) {
    std::memcpy(data[row].data(), static_cast<const std::byte*>(from) + row * stride, 4 * words);
  }
}

void store(int tile, void* to, size_t stride) {
  const auto [data, rows, words] = tile_at(tile);
  for (size_t row = 0; row < rows; ++row) {
    std::memcpy(static_cast<std::byte*>(to) + row * stride, data[row].data(), 4 * words);
  }
}

void add_i8_products(int sums, int left, int right) {
  add_products(sums, left, right, [](auto& totals, const auto& quads, const Tile& columns) {
    for (size_t step = 0; step < columns.rows; ++step) {
      for (int shift = 0; shift < 32; shift += 8) {
        const auto factor = static_cast<int8_t>(quads[step] >> shift);
        for (size_t column = 0; column < most_words; ++column) {
          totals[column] += factor * static_cast<int8_t>(columns.data[step][column] >> shift);
        }
      }
    }
  });
}

// The even and the odd steps of the depth are summed apart, from zero, and only then join the tile.
void add_bf16_products(int sums, int left, int right) {
  add_products(sums, left, right, [](auto& totals, const auto& pairs, const Tile& columns) {
    std::array<float, most_words> even{};
    std::array<float, most_words> odd{};
    for (size_t step = 0; step < columns.rows; ++step) {
      for (size_t column = 0; column < most_words; ++column) {
        const uint32_t pair = columns.data[step][column];
        even[column] = multiply_add(pairs[step] << 16, pair << 16, even[column]);
        odd[column] = multiply_add(pairs[step] & 0xffff0000, pair & 0xffff0000, odd[column]);
      }
    }
    for (size_t column = 0; column < most_words; ++column) {
      const float sum = flushed(totals[column]) + flushed(even[column] + odd[column]);
      totals[column] = std::bit_cast<uint32_t>(flushed(sum));
    }
  });
}

size_t configs_loaded() {
  return state.configs_loaded;
}

}  // namespace idaten::kernels::tile_model
