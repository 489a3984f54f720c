// The kernels of language models: matmul, paged attention and passes over rows.
#include <fmt/core.h>

#include <numeric>

#include "base/arithmetic.h"
#include "cases.h"
#include "kernels/attention/kernels.h"
#include "kernels/matmul_problem.h"
#include "lowering/isa_choice.h"

namespace idaten::bench {
namespace {

using kernels::Isa;
using platform::Buffer;

void matmul(quant::Format format, lowering::Arithmetic arithmetic, size_t rows, State& state,
            const Isa& isa) {
  constexpr size_t depth = 1024;
  constexpr size_t columns = 128;
  const kernels::MatmulKernel& kernel = lowering::matmul_kernel(isa, format, arithmetic);
  const size_t panel_bytes = kernel.panel_bytes(depth);
  const Buffer weights(columns / kernel.panel_width * panel_bytes);
  testing::Random random;
  for (size_t panel = 0; panel < columns / kernel.panel_width; ++panel) {
    const std::vector<std::byte> stored =
        testing::random_weights(random, format, kernel.panel_width, depth);
    kernel.pack_panel(stored.data(), kernel.panel_width, depth,
                      weights.data() + panel * panel_bytes);
  }

  constexpr uint32_t blocks = depth / kernels::block_depth;
  const size_t row_bytes = blocks * kernel.activation_block_bytes;
  const Floats in(rows * depth);
  const Buffer tiles(rows * row_bytes);
  for (size_t row = 0; row < rows; row += kernel.tile_rows) {
    kernel.pack_activations(in.data() + row * depth, depth, std::min(kernel.tile_rows, rows - row),
                            depth, tiles.data() + row * row_bytes);
  }

  const Floats out(rows * columns);
  const Buffer scratch(kernel.scratch_bytes(depth));
  const kernels::Matmul product = {.activations = tiles.data(),
                                   .weights = weights.data(),
                                   .bundles = divide_up(columns, 4 * kernel.panel_width),
                                   .depth = depth,
                                   .segment_ends = &blocks,
                                   .segments = 1,
                                   .out = out.data(),
                                   .out_stride = columns,
                                   .columns = columns};
  measure(state, 2 * rows * columns * depth,
          [&] { kernel.multiply(product, {0, rows, 0, product.bundles}, scratch.data()); });
}

// Every token sees all the positions.
void attention(quant::Format format, size_t tokens, State& state, const Isa& isa) {
  constexpr size_t heads = 4;
  constexpr size_t head_size = 128;
  constexpr size_t page_count = 8;
  constexpr size_t length = page_count * kernels::page_positions;
  const kernels::AttentionKernel& kernel = isa.attention();
  const kernels::CachedHead head = {head_size, format};
  const Buffer cache(page_count * kernel.head_bytes(head));
  std::vector<std::byte*> pages;
  const Floats stored(length * head_size);
  for (size_t position = 0; position < length; ++position) {
    if (position % kernels::page_positions == 0) {
      pages.push_back(cache.data() + pages.size() * kernel.head_bytes(head));
    }
    const float* values = stored.data() + position * head_size;
    kernel.store(head, values, values, position % kernels::page_positions, pages.back());
  }
  std::vector<int32_t> page_ids(page_count);
  std::iota(page_ids.begin(), page_ids.end(), 0);
  const std::vector<int32_t> positions(tokens, length - 1);
  const Floats queries(tokens * heads * head_size);
  const Floats out(tokens * heads * head_size);
  const Buffer scratch(kernel.scratch_bytes(head, tokens * heads));
  const kernels::Attention task = {.queries = queries.data(),
                                   .query_stride = heads * head_size,
                                   .out = out.data(),
                                   .out_stride = heads * head_size,
                                   .tokens = tokens,
                                   .heads = heads,
                                   .head = head,
                                   .scale = 0.1F,
                                   .positions = positions.data(),
                                   .page_ids = page_ids.data(),
                                   .pages = pages.data()};
  measure(state, 4 * tokens * heads * head_size * length,
          [&] { kernel.attend(task, scratch.data()); });
}

constexpr size_t row_width = 2048;

void rms_norm(State& state, const Isa& isa) {
  const Floats in(row_width);
  const Floats out(row_width);
  const kernels::Norm norm = {.width = row_width, .epsilon = 1e-6F, .scale = in.data()};
  measure(state, row_width, [&] { isa.rows().normalize(norm, in.data(), 1, out.data()); });
}

void sum_exponentials(State& state, const Isa& isa) {
  const Floats in(row_width);
  measure(state, row_width, [&] { isa.rows().sum_exponentials(in.data(), row_width, 1, 1); });
}

}  // namespace

std::vector<Case> model_cases() {
  std::vector<Case> cases = {
      {"attention", "1_token", std::bind_front(attention, quant::Format::F16, 1)},
      {"attention", "1_token_q8_0", std::bind_front(attention, quant::Format::Q8_0, 1)},
      {"attention", "24_tokens", std::bind_front(attention, quant::Format::F16, 24)},
      {"rows", "rms_norm", rms_norm},
      {"rows", "sum_exponentials", sum_exponentials}};
  for (const quant::FormatInfo& info : quant::formats) {
    for (const size_t rows : {1, 12, 240}) {
      cases.push_back({kernels::matmul_family(info.format), fmt::format("{}x{}", info.name, rows),
                       std::bind_front(matmul, info.format, lowering::Arithmetic::F32, rows)});
    }
  }
  for (const size_t rows : {1, 12, 240}) {
    cases.push_back(
        {"fixed_point", fmt::format("F16x{}", rows),
         std::bind_front(matmul, quant::Format::F16, lowering::Arithmetic::FixedPoint, rows)});
  }
  return cases;
}

}  // namespace idaten::bench
