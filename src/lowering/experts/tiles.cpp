#include "lowering/experts/tiles.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/arithmetic.h"
#include "platform/memory.h"

namespace idaten::lowering::experts {
namespace {

// A block has at least a byte for each element. Calling memcpy for so few would cost as much as
// packing them again.
void copy_block(const std::byte* from, size_t bytes, std::byte* to) {
  constexpr size_t run = kernels::block_depth;
  std::memcpy(to, from, run);
  for (size_t end = bytes; end > run; end -= run) {
    std::memcpy(to + end - run, from + end - run, run);
  }
}

// `tile` is where the row's first block goes.
void place_row(const std::byte* row, size_t blocks, size_t block_bytes, size_t height,
               std::byte* tile) {
  for (size_t block = 0; block < blocks; ++block) {
    copy_block(row + block * block_bytes, block_bytes, tile + block * height * block_bytes);
  }
}

}  // namespace

bool keeps_rows_apart(const kernels::MatmulKernel& kernel) {
  constexpr size_t blocks = 2;
  constexpr size_t depth = blocks * kernels::block_depth;
  std::vector<float> values(kernel.tile_rows * depth);
  std::iota(values.begin(), values.end(), 1.0F);
  const size_t block_bytes = kernel.activation_block_bytes;
  const size_t tile_bytes = kernel.tile_rows * blocks * block_bytes;
  const platform::Buffer buffer(3 * tile_bytes, {}, platform::Buffer::Pages::Small);
  std::byte* const together = buffer.data();
  std::byte* const placed = together + tile_bytes;
  std::byte* const alone = placed + tile_bytes;
  for (size_t height = 2; height <= kernel.tile_rows; ++height) {
    kernel.pack_activations(values.data(), depth, height, depth, together);
    for (size_t row = 0; row < height; ++row) {
      kernel.pack_activations(&values[row * depth], depth, 1, depth, alone);
      place_row(alone, blocks, block_bytes, height, placed + row * block_bytes);
    }
    if (!std::equal(together, placed, placed)) {
      return false;
    }
  }
  return true;
}

void TileGatherer::pack_ahead(StepList& steps, size_t lines) {
  const size_t row_bytes = weights->activation_row_bytes();
  const Tensor packed = steps.temporary(checked_multiply(lines, row_bytes));
  const auto body = [=, in = x, kernel = weights->kernel](size_t first, size_t count,
                                                          std::byte* scratch) {
    auto* finished = reinterpret_cast<float*>(scratch);
    for (size_t line = first; line < first + count; ++line) {
      in.compute(line, 1, finished);
      kernel->pack_activations(finished, in.width, 1, in.width,
                               packed.data<std::byte>() + line * row_bytes);
    }
  };
  steps.add_by_rows({"pack rows"}, x.used({&packed, 1}), lines, x.width, body, 1,
                    x.width * sizeof(float));
  packed_lines = packed;
  x = {.width = x.width};  // So that its memory is free from here on.
}

size_t TileGatherer::scratch_bytes() const {
  return weights->kernel->tile_rows * x.width * sizeof(float);
}

void TileGatherer::gather(std::span<const uint32_t> slots, std::byte* tiles,
                          std::byte* scratch) const {
  const kernels::MatmulKernel& kernel = *weights->kernel;
  const size_t row_bytes = weights->activation_row_bytes();
  const std::byte* packed = packed_lines.data<std::byte>();
  auto* finished = reinterpret_cast<float*>(scratch);
  for (size_t top = 0; top < slots.size(); top += kernel.tile_rows) {
    const size_t height = std::min(kernel.tile_rows, slots.size() - top);
    std::byte* tile = tiles + top * row_bytes;
    for (size_t row = 0; row < height; ++row) {
      const size_t line = slots[top + row] / slots_per_line;
      if (packed != nullptr) {
        place_row(packed + line * row_bytes, weights->blocks(), kernel.activation_block_bytes,
                  height, tile + row * kernel.activation_block_bytes);
      } else {
        x.compute(line, 1, finished + row * x.width);
      }
    }
    if (packed == nullptr) {
      kernel.pack_activations(finished, x.width, height, x.width, tile);
    }
  }
}

}  // namespace idaten::lowering::experts
