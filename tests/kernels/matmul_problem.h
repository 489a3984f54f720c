// A matmul as plain arrays, and two ways to compute it: with a kernel, and in double precision.
#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "kernels/kernel_set.h"
#include "quant/codec.h"
#include "support/floats.h"
#include "support/guarded.h"
#include "support/random.h"

namespace idaten::testing {

struct MatmulProblem {
  quant::Format format;
  size_t depth;
  Floats x;                        // [rows][depth]
  std::vector<std::byte> weights;  // [weight columns][depth], as stored
  Floats bias;                     // This and the rest are optional.
  Floats residual;
  UnaryKind activation = UnaryKind::Identity;
  bool gated = false;
  std::vector<uint32_t> segment_ends;
  size_t first_block = 0;

  size_t rows() const { return x.size() / depth; }
  size_t column_bytes() const { return quant::stored_bytes(format, depth); }
  size_t weight_columns() const { return weights.size() / column_bytes(); }
  size_t columns() const { return gated ? weight_columns() / 2 : weight_columns(); }

  Floats decoded_weights() const {
    Floats values(weight_columns() * depth);
    quant::decode(format, weights.data(), values);
    return values;
  }
};

// Blocks of any bits whose values are finite, and whose largest magnitude is within the bounds.
inline std::vector<std::byte> arbitrary_weights(Random& random, quant::Format format,
                                                size_t elements, float least = 0,
                                                float most = INFINITY) {
  const quant::FormatInfo& info = quant::info(format);
  std::vector<std::byte> stored(quant::stored_bytes(format, elements));
  Floats values(info.block_elements);
  const auto is_small = [&](float value) { return std::abs(value) < least; };
  const auto fits = [&](float value) { return std::abs(value) < most; };
  for (size_t first = 0; first < stored.size(); first += info.block_bytes) {
    do {
      std::generate_n(&stored[first], info.block_bytes,
                      [&] { return static_cast<std::byte>(random.below(256)); });
      quant::decode(format, &stored[first], values);
    } while (!std::ranges::all_of(values, fits) || std::ranges::all_of(values, is_small) ||
             (is_affine(format) &&
              quant::find_bad_scale(format, std::span(stored).subspan(first, info.block_bytes))));
  }
  return stored;
}

// Of a moderate size. Arbitrary bits stand in where encoding is a slow search, or is not offered.
inline std::vector<std::byte> random_weights(Random& random, quant::Format format, size_t columns,
                                             size_t depth) {
  if (quant::info(format).block_elements > kernels::block_depth || !quant::can_encode(format)) {
    const float most = format == quant::Format::NVFP4 ? 4096 : 16;
    return arbitrary_weights(random, format, columns * depth, 0x1p-10F, most);
  }
  const quant::StoredTensor weights = random.tensor({columns, depth}, format);
  std::vector<std::byte> stored(weights.bytes());
  weights.read_rows(0, columns, stored.data());
  return stored;
}

// Packs the weights once. Every buffer that the kernel sees is of exactly the size it asks for.
class KernelProduct {
 public:
  KernelProduct(const kernels::MatmulKernel& kernel, const MatmulProblem& problem)
      : kernel_(kernel),
        problem_(problem),
        bundles_(divide_up(problem.weight_columns(), 4 * kernel.panel_width)),
        weights_(4 * bundles_ * kernel.panel_bytes(problem.depth), 0),
        bias_(problem.bias.empty() ? 0 : 4 * bundles_ * kernel.panel_width, 0) {
    const size_t second_half = 2 * bundles_ * kernel.panel_width;
    const Guarded<std::byte> stored(problem.weights);
    for (size_t column = 0; column < problem.weight_columns(); ++column) {
      const size_t lane =
          column < problem.columns() ? column : second_half + column - problem.columns();
      if (lane % kernel.panel_width == 0) {
        const size_t rest = problem.columns() - column % problem.columns();
        kernel.pack_panel(
            stored.data() + column * problem.column_bytes(), std::min(kernel.panel_width, rest),
            problem.depth,
            weights_.data() + lane / kernel.panel_width * kernel.panel_bytes(problem.depth));
      }
      if (!problem.bias.empty()) {
        bias_.data()[lane] = problem.bias[column];
      }
    }
  }

  Floats all_rows() const { return rows(0, problem_.rows()); }

  // Computes some rows as if there were no others: in one task or, given `task_rows`, in tasks of
  // that height and one bundle.
  Floats rows(size_t first, size_t count, size_t task_rows = 0) const {
    const size_t depth = problem_.depth;
    const size_t columns = problem_.columns();
    const size_t blocks = divide_up(depth, kernels::block_depth);
    const size_t row_bytes = blocks * kernel_.activation_block_bytes;
    const Guarded<float> x(part(problem_.x, first * depth, count * depth));
    const Guarded<std::byte> tiles(count * row_bytes);
    for (size_t row = 0; row < count; row += kernel_.tile_rows) {
      kernel_.pack_activations(x.data() + row * depth, depth,
                               std::min(kernel_.tile_rows, count - row), depth,
                               tiles.data() + row * row_bytes);
    }

    const std::vector<uint32_t> whole = {static_cast<uint32_t>(blocks)};
    const auto& ends = problem_.segment_ends.empty() ? whole : problem_.segment_ends;
    const Guarded<uint32_t> segment_ends(ends);
    const Guarded<float> residual(problem_.residual.empty()
                                      ? Floats()
                                      : part(problem_.residual, first * columns, count * columns));
    const Guarded<float> out(count * columns);
    const Guarded<std::byte> scratch(kernel_.scratch_bytes(depth));
    const kernels::Matmul matmul = {.activations = tiles.data(),
                                    .weights = weights_.data(),
                                    .bundles = bundles_,
                                    .depth = depth,
                                    .first_block = problem_.first_block,
                                    .segment_ends = segment_ends.data(),
                                    .segments = ends.size(),
                                    .bias = bias_.data_or_null(),
                                    .epilogue = {{problem_.activation}},
                                    .gated = problem_.gated,
                                    .residual = residual.data_or_null(),
                                    .residual_stride = columns,
                                    .out = out.data(),
                                    .out_stride = columns,
                                    .columns = columns};
    if (task_rows == 0) {
      kernel_.multiply(matmul, {0, count, 0, bundles_}, scratch.data());
      return out.to_vector();
    }
    for (size_t row = 0; row < count; row += task_rows) {
      for (size_t bundle = 0; bundle < bundles_; ++bundle) {
        kernel_.multiply(matmul, {row, std::min(task_rows, count - row), bundle, 1},
                         scratch.data());
      }
    }
    return out.to_vector();
  }

 private:
  const kernels::MatmulKernel& kernel_;
  const MatmulProblem& problem_;
  size_t bundles_;
  Guarded<std::byte> weights_;
  Guarded<float> bias_;
};

// Whatever the rows before it, and so whatever the height of its tile.
inline ::testing::AssertionResult each_row_keeps_its_bits(const kernels::MatmulKernel& kernel,
                                                          const MatmulProblem& problem) {
  const KernelProduct product(kernel, problem);
  const Floats all = product.all_rows();
  for (size_t first = 1; first < problem.rows(); ++first) {
    const size_t rows = problem.rows() - first;
    const Floats expected = part(all, first * problem.columns(), rows * problem.columns());
    if (auto same = same_bits(product.rows(first, rows), expected); !same) {
      return same << " of " << rows << " rows";
    }
  }
  return ::testing::AssertionSuccess();
}

inline double activate(UnaryKind activation, double x) {
  switch (activation) {
    case UnaryKind::Silu:
      return x / (1 + std::exp(-x));
    case UnaryKind::GeluTanh:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    default:
      return x;
  }
}

// `x_error` is how far each activation may be from what the kernel makes of it.
inline std::vector<Estimate> exact_product(const MatmulProblem& problem, double x_error = 0) {
  const Floats weights = problem.decoded_weights();
  const auto affine = [&](size_t row, size_t column) {
    const float* x = &problem.x[row * problem.depth];
    const float* w = &weights[column * problem.depth];
    double sum = problem.bias.empty() ? 0 : problem.bias[column];
    double magnitudes = std::abs(sum);
    double weight_norm = 0;
    for (size_t step = 0; step < problem.depth; ++step) {
      sum += double{x[step]} * w[step];
      magnitudes += std::fabs(double{x[step]} * w[step]);
      weight_norm += std::fabs(double{w[step]});
    }
    // The roundings of a sum add up like a random walk.
    const double roundings = 8 + std::sqrt(static_cast<double>(problem.depth));
    return Estimate{sum, roundings * rounding * magnitudes + x_error * weight_norm};
  };

  std::vector<Estimate> results;
  for (size_t index = 0; index < problem.rows() * problem.columns(); ++index) {
    const size_t row = index / problem.columns();
    const size_t column = index % problem.columns();
    Estimate y = affine(row, column);
    if (problem.activation != UnaryKind::Identity) {
      // No activation is steeper than 1.13.
      y = {activate(problem.activation, y.value),
           1.13 * y.error + 8 * rounding * std::abs(y.value)};
    }
    if (problem.gated) {
      const Estimate operand = affine(row, problem.columns() + column);
      y = {y.value * operand.value,
           y.error * std::abs(operand.value) + operand.error * (std::abs(y.value) + y.error)};
    }
    y.value += problem.residual.empty() ? 0 : problem.residual[index];
    results.push_back({y.value, y.error + rounding * std::abs(y.value)});
  }
  return results;
}

}  // namespace idaten::testing
