// TFLite's Fourier transform, and its operators on the complex numbers that it gives.
#include <cmath>
#include <numbers>

#include "frontends/tflite/node.h"

namespace idaten::frontends::tflite {
namespace {

constexpr int64_t longest_transform = 4096;

// The real or the imaginary part of the Fourier matrix [samples, bins], made as it is packed.
Value fourier_matrix(Builder& builder, int64_t length, size_t samples, size_t bins,
                     bool imaginary) {
  std::vector<float> wave(length);
  for (size_t phase = 0; phase < wave.size(); ++phase) {
    const double angle =
        -2 * std::numbers::pi * static_cast<double>(phase) / static_cast<double>(length);
    wave[phase] = static_cast<float>(imaginary ? std::sin(angle) : std::cos(angle));
  }
  const auto read = [wave](const quant::Region& region, std::byte* out) {
    for (size_t index = 0; index < region.rows * region.columns; ++index) {
      const size_t sample = region.first_row + index / region.columns;
      const size_t bin = region.first_column + index % region.columns;
      store_scalar(DType::F32, out, index, wave[sample * bin % wave.size()]);
    }
  };
  return {&builder,
          builder.graph.add_constant(
              "Fourier matrix", quant::StoredTensor{quant::Format::F32, {samples, bins}, read})};
}

// As matrix products, which suit the short frames of audio models. Samples beyond a length are
// left out, and missing ones count as zeros.
Results map_rfft_2d(const Node& node) {
  const List lengths = node.list(1);
  require(lengths.size() == 2 && lengths[0] > 0 && lengths[1] > 0, "two positive lengths");
  refuse_if(std::max(lengths[0], lengths[1]) > longest_transform, "a length over 4096");
  const auto times = [&](Value x, int64_t length, int64_t bins, bool imaginary) {
    return matmul(x, fourier_matrix(node.builder, length, x.fixed_extent(-1), bins, imaginary));
  };
  const Value x = slice(slice(node.real(0), -2, 0, lengths[0]), -1, 0, lengths[1]);
  const Value real = times(x, lengths[1], lengths[1] / 2 + 1, false);
  const Value imaginary = times(x, lengths[1], lengths[1] / 2 + 1, true);
  if (lengths[0] == 1) {
    return node.output(real, imaginary);
  }
  const auto down = [&](Value part, bool by_sines) {
    return move_axis(times(move_axis(part, -2, -1), lengths[0], lengths[0], by_sines), -1, -2);
  };
  return node.output(down(real, false) - down(imaginary, true),
                     down(real, true) + down(imaginary, false));
}

template <bool Imaginary>
Results map_part(const Node& node) {
  return node.with_part(Imaginary).raw(0);
}

Results map_complex_abs(const Node& node) {
  const auto square = [&](bool imaginary) {
    return unary(UnaryKind::Square, node.with_part(imaginary).raw(0));
  };
  return unary(UnaryKind::Sqrt, square(false) + square(true));
}

constexpr Mapping signal_table[] = {
    {"COMPLEX_ABS", map_complex_abs},
    {"IMAG", map_part<true>},
    {"REAL", map_part<false>},
    {"RFFT2D", map_rfft_2d},
};

}  // namespace

constinit const std::span<const Mapping> signal_mappings = signal_table;

}  // namespace idaten::frontends::tflite
