// ONNX's windows, Fourier transforms and noise.
#include <bit>
#include <numbers>

#include "frontends/onnx/node.h"

namespace idaten::frontends::onnx {
namespace {

using enum UnaryKind;

constexpr double turn = 2 * std::numbers::pi;

// first - second cos(t) + third cos(2 t), for t from 0 to a whole turn.
Value cosine_window(const Node& node, double first, double second, double third) {
  const Value size = cast(node.input(0), DType::F64);
  const Value angle = iota(size) * turn / (node.flag("periodic", true) ? size : size - 1);
  const Value window = first - second * unary(Cos, angle) + third * unary(Cos, angle * 2);
  return cast(window, node.dtype("output_datatype", DType::F32));
}

Results map_hann_window(const Node& node) {
  return cosine_window(node, 0.5, 0.5, 0);
}

Results map_hamming_window(const Node& node) {
  const bool rounded = node.opset >= 29;
  return cosine_window(node, node.real("alpha", rounded ? 0.54F : 25.0F / 46),
                       node.real("beta", rounded ? 0.46F : 21.0F / 46), 0);
}

Results map_blackman_window(const Node& node) {
  return cosine_window(node, 0.42, 0.5, 0.08);
}

// Of x [..., samples, 1 or 2] as a product with the Fourier matrix, which suits the short frames of
// speech models. The signal is cut or padded with zeros to the length.
Value fourier(Value x, Value length, bool one_sided, double direction) {
  x = slice(x, -2, 0, length);
  const Value bins = iota(one_sided ? length / 2 + 1 : length);
  const Value phases =
      binary(BinaryKind::Modulus, unsqueeze(iota(extent(x, -2)), {1}) * bins, length);
  const Value angles =
      unsqueeze(cast(phases, DType::F64) * (direction * turn) / cast(length, DType::F64), {1, 3});
  const Value cosines = unary(Cos, angles);
  const Value sines = unary(Sin, angles);
  const Value factors =
      concat({concat({cosines, sines}, 3), concat({unary(Negate, sines), cosines}, 3)}, 1);
  const Value matrix = flatten(cast(slice(factors, 1, 0, extent(x, -1)), x.dtype()), 2);
  return reshape(matmul(flatten(x, -2), matrix), {extents(x, 0, -2), extent(bins, 0), 2});
}

Value one_integer(Value number) {
  return reshape(cast(number, DType::I64), {1});
}

// The real signal of which x [..., bins, 2] is half the spectrum, times its length.
Value real_signal(Value x, Value length) {
  x = slice(x, -2, 0, length / 2 + 1);
  const Value bins = unsqueeze(iota(extent(x, -2)), {1});
  const Value has_twin = both(less(0, bins), less(bins * 2, length));
  return slice(fourier(x * (cast(has_twin, x.dtype()) + 1), length, false, 1), -1, 0, 1);
}

Value transform_along(const Node& node, Value input, int64_t axis) {
  const bool inverse = node.flag("inverse");
  const bool one_sided = node.flag("onesided");
  const Value x = move_axis(widen(input), axis, -2);
  const Value length = node.optional_input(1) ? one_integer(node.input(1))
                       : inverse && one_sided ? (extent(x, -2) - 1) * 2
                                              : extent(x, -2);
  const Value y = inverse && one_sided ? real_signal(x, length)
                                       : fourier(x, length, one_sided, inverse ? 1 : -1);
  return cast(move_axis(inverse ? y / cast(length, y.dtype()) : y, -2, axis), input.dtype());
}

Results map_dft(const Node& node) {
  const Value x = node.input(0);
  const Value axis = node.optional_input(2);
  if (!axis) {
    return transform_along(node, x, node.integer("axis", node.opset < 20 ? 1 : -2));
  }
  if (axis.info().literal) {
    require(axis.shape().elements() == 1, "one axis");
    return transform_along(node, x, axis.info().literal->view().get<int64_t>(0));
  }
  const Value lines = around_axis(x, axis);
  const Value parts = extent(x, -1);
  const Value y = transform_along(
      node, reshape(lines, {extents(lines, 0, 2), extent(lines, 2) / parts, parts}), 1);
  const Value sizes = emit(ir::ScatterElements{}, {extents(x), one_integer(axis), extent(y, 1)});
  return reshape(y, {slice(sizes, 0, 0, -1), extent(y, -1)});
}

// Triangles between bins whose frequencies are evenly spaced in log(1 + f / 700).
Results map_mel_weights(const Node& node) {
  enum { Bands, Length, Rate, Lowest, Highest };
  const auto number = [&](size_t input) {
    return reshape(cast(node.input(input), DType::F64), {});
  };
  const auto pitch = [&](size_t input) { return log_one_plus(number(input) / 700); };
  const Value count = number(Bands) + 2;
  const Value pitches = iota(count) * ((pitch(Highest) - pitch(Lowest)) / count) + pitch(Lowest);
  const Value edges =
      unary(Floor, (number(Length) + 1) * ((unary(Exp, pitches) - 1) * 700) / number(Rate));
  const Value bins = unsqueeze(iota(unary(Floor, number(Length) / 2) + 1), {1});
  const Value peaks = slice(edges, 0, 1, -1);
  const Value feet = select(less(bins, peaks), slice(edges, 0, 0, -2), slice(edges, 0, 2, to_end));
  const Value width = maximum(unary(Abs, feet - peaks), 1);
  return cast(maximum(1 - unary(Abs, bins - peaks) / width, 0),
              node.dtype("output_datatype", DType::F32));
}

Results map_stft(const Node& node) {
  const Value input = widen(node.input(0));
  const Value signal = input.rank() == 2 ? unsqueeze(input, {2}) : input;
  const Value window = widen(node.optional_input(2));
  const Value step = one_integer(node.input(1));
  const Value length = node.optional_input(3) ? one_integer(node.input(3))
                       : window               ? extent(window, 0)
                                              : extent(signal, 1);
  const Value starts = iota((extent(signal, 1) - length) / step + 1) * step;
  const Value frames = gather(signal, unsqueeze(starts, {1}) + iota(length), 1);
  const Value spectra = fourier(window ? frames * unsqueeze(window, {1}) : frames, length,
                                node.flag("onesided", true), -1);
  return cast(spectra, node.input(0).dtype());
}

// Noise is a hash of a seed and the element's index, made normal by the Box-Muller transform.
Value normal_noise(const Node& node, Value shape, DType dtype) {
  const auto word = [&](uint64_t bits) { return node.builder.constant({DType::U64, {}}, &bits); };
  const auto high_bits = [&](Value bits, uint64_t count) {
    return binary(BinaryKind::ShiftRight, bits, word(64 - count));
  };
  const auto* seed = node.find<float>("seed");
  const Value stream = seed != nullptr
                           ? word(uint64_t{std::bit_cast<uint32_t>(*seed)} << 32)
                           : emit(ir::Reseed{}, {word(node.builder.graph.nodes().size())});
  // Any odd multiplier with well-mixed bits serves; this is 2^64 divided by the golden ratio.
  const Value multiplier = word(0x9E3779B97F4A7C15);
  Value bits = (cast(iota(product(shape)), DType::U64) + stream) * multiplier;
  for (int round = 0; round < 2; ++round) {
    bits = binary(BinaryKind::Xor, bits, high_bits(bits, 32)) * multiplier;
  }
  const Value upper = (cast(high_bits(bits, 24), DType::F32) + 1) * 0x1p-24;
  const Value lower = cast(cast(bits, DType::U32), DType::F32) * 0x1p-32;
  const Value noise = unary(Sqrt, unary(Abs, unary(Log, upper)) * 2) * unary(Cos, lower * turn);
  return cast(reshape(noise * node.real("scale", 1) + node.real("mean", 0), {shape}),
              node.dtype("dtype", dtype));
}

Results map_random_normal(const Node& node) {
  return normal_noise(node, node.builder.integers(node.required<List>("shape")), DType::F32);
}

Results map_random_normal_like(const Node& node) {
  return normal_noise(node, extents(node.input(0)), node.input(0).dtype());
}

constexpr Mapping signal_table[] = {
    {"BlackmanWindow", map_blackman_window},      {"DFT", map_dft},
    {"HammingWindow", map_hamming_window},        {"HannWindow", map_hann_window},
    {"MelWeightMatrix", map_mel_weights},         {"RandomNormal", map_random_normal},
    {"RandomNormalLike", map_random_normal_like}, {"STFT", map_stft},
};

}  // namespace

constinit const std::span<const Mapping> signal_mappings = signal_table;

}  // namespace idaten::frontends::onnx
