// The Hexagon library against plain loops, with no test framework or C library. It prints a digest
// of each kernel's results, for comparing with the same program on x86.
#include "kernels/hexagon/hvx_kernels.h"

extern "C" ptrdiff_t write(int file, const void* bytes, size_t count);

namespace {

using namespace idaten;
using namespace idaten::kernels;

const IntegerLayerKernels& layers = IDATEN_ISA::integer_layer_kernels;
const CodeKernels& codes = IDATEN_ISA::code_kernels;

constexpr size_t room = 1 << 16;
constexpr size_t widest_vector = 128;
constexpr uint8_t untouched = 0xa5;
constexpr int32_t x_zero = 119;
constexpr uint8_t out_zero = 131;

// Static, since a freestanding program's stack may be small.
uint8_t x[room];
uint8_t weights[room];
uint8_t out[room];
alignas(widest_vector) std::byte staged[2 * room];
alignas(widest_vector) std::byte packed[room];
int32_t offsets[4 * widest_vector];
float scales[4 * widest_vector];
const int32_t no_zeros[widest_vector] = {};

uint32_t next_random() {
  static uint32_t state = 1;
  state = state * 1664525 + 1013904223;
  return state >> 8;
}

// One in four is an extreme, as an unsigned or a signed byte.
void randomise(uint8_t* bytes, size_t count) {
  constexpr uint8_t extremes[] = {0, 127, 128, 255};
  for (size_t index = 0; index < count; ++index) {
    const uint32_t bits = next_random();
    bytes[index] = bits % 4 == 0 ? extremes[bits / 4 % 4] : static_cast<uint8_t>(bits >> 8);
  }
}

uint8_t code_of(float steps) {
  steps = steps < -512 ? -512 : steps > 512 ? 512 : steps;
  const int32_t code = static_cast<int32_t>(steps + 0x1.8p23F - 0x1.8p23F) + out_zero;
  return static_cast<uint8_t>(code < 0 ? 0 : code > 255 ? 255 : code);
}

class Report {
 public:
  void expect(uint8_t actual, uint8_t expected) {
    is_right_ = is_right_ && actual == expected;
    digest_ = (digest_ ^ actual) * 16777619;
  }

  bool print(const char* name) const {
    for (; *name != '\0'; ++name) {
      write(1, name, 1);
    }
    char digits[] = " 00000000 right\n";
    for (size_t index = 0; index < 8; ++index) {
      digits[1 + index] = "0123456789abcdef"[digest_ >> (28 - 4 * index) & 15];
    }
    write(1, is_right_ ? digits : " WRONG\n", is_right_ ? sizeof digits - 1 : 7);
    return is_right_;
  }

 private:
  bool is_right_ = true;
  uint32_t digest_ = 2166136261;
};

// A square window over [height][width][depth], without padding.
struct Layer {
  size_t height;
  size_t width;
  size_t depth;
  size_t channels;
  size_t window;
  size_t stride;
  size_t rows;
  size_t columns;

  size_t input(size_t pixel, size_t tap) const {
    const size_t row = pixel / columns * stride + tap / window;
    return (row * width + pixel % columns * stride + tap % window) * depth;
  }

  PixelGrid grid(size_t element) const {
    const auto step = static_cast<ptrdiff_t>(stride * depth * element);
    return {{rows, step * static_cast<ptrdiff_t>(width), columns}, {columns, step, 1}};
  }

  // Draws the operands, and leaves x in `staged` as a kernel reads it.
  void prepare(size_t terms, bool is_signed, size_t element) const {
    randomise(x, height * width * depth);
    randomise(weights, channels * terms);
    for (size_t channel = 0; channel < channels; ++channel) {
      offsets[channel] = static_cast<int32_t>(next_random() % 4096) - 2048;
      scales[channel] = static_cast<float>(64 + next_random() % 64) * 0x1p-15F;
    }
    __builtin_memset(out, untouched, rows * columns * (channels + 1));
    (element == 1 ? layers.copy_bytes : layers.copy_words)(
        {x, height * width, depth, static_cast<ptrdiff_t>(depth), 1,
         static_cast<uint8_t>(is_signed ? 0x80 : 0), staged, depth * element});
  }

  // A byte lies between pixels, to show a store that is too wide.
  IntegerDestination destination(const Requantisation& rule, size_t first, bool is_signed) const {
    return {.rule = &rule,
            .out = reinterpret_cast<std::byte*>(out + first),
            .out_stride = static_cast<ptrdiff_t>(channels + 1),
            .offsets = offsets + first,
            .scales = scales + first,
            .x_zero = x_zero - (is_signed ? 128 : 0)};
  }

  void check(Report& report, const auto& sum_of) const {
    for (size_t pixel = 0; pixel < rows * columns; ++pixel) {
      const uint8_t* row = out + pixel * (channels + 1);
      for (size_t channel = 0; channel < channels; ++channel) {
        const int32_t sum = offsets[channel] + sum_of(pixel, channel);
        report.expect(row[channel], code_of(static_cast<float>(sum) * scales[channel]));
      }
      report.expect(row[channels], untouched);
    }
  }
};

// Without `only_rounds` the same results take the general epilogue.
Requantisation rule_of(bool only_rounds) {
  return {.only_rounds = only_rounds, .result = DType::U8, .zero = out_zero};
}

void check_product(Report& report, const Layer& layer, bool only_rounds) {
  const size_t element = layers.step_depth == 4 ? 1 : 2;
  const size_t run = layer.window * layer.depth;
  const size_t terms = layer.window * run;
  layer.prepare(terms, layers.is_signed, element);
  const auto pitch = static_cast<ptrdiff_t>(layer.width * layer.depth * element);
  const ptrdiff_t run_offsets[] = {0, pitch, 2 * pitch};
  const Requantisation rule = rule_of(only_rounds);
  const size_t widest = layers.panel_vectors * layers.lanes;
  for (size_t first = 0; first < layer.channels; first += widest) {
    const size_t count = layer.channels - first < widest ? layer.channels - first : widest;
    layers.pack_panel({weights + first * terms, count, terms, static_cast<ptrdiff_t>(terms), 1, 0,
                       no_zeros, terms},
                      packed);
    layers.multiply({staged, layer.window, run_offsets, run * element / 4, packed, count, nullptr,
                     layer.destination(rule, first, layers.is_signed)},
                    layer.grid(element));
  }
  layer.check(report, [&](size_t pixel, size_t channel) {
    int32_t sum = 0;
    for (size_t tap = 0; tap < layer.window * layer.window; ++tap) {
      const uint8_t* left = x + layer.input(pixel, tap);
      const uint8_t* right = weights + channel * terms + tap * layer.depth;
      for (size_t index = 0; index < layer.depth; ++index) {
        sum += (left[index] - x_zero) * static_cast<int8_t>(right[index]);
      }
    }
    return sum;
  });
}

void check_depthwise(Report& report, const IntegerDepthwiseKernels& kernels, const Layer& layer,
                     bool only_rounds) {
  constexpr size_t most_taps = 28;
  const size_t taps = layer.window * layer.window;
  const size_t padded =
      (taps + kernels.taps_per_step - 1) / kernels.taps_per_step * kernels.taps_per_step;
  const size_t width = 4 * layers.lanes;
  layer.prepare(taps, kernels.is_signed, 1);
  const auto weight = [&](size_t channel, size_t tap) -> int16_t {
    return channel < layer.channels && tap < taps ? (weights[channel * taps + tap] ^ 128) - 128 : 0;
  };
  std::byte* to = packed;
  for (size_t first = 0; first < layer.channels; first += width) {
    static int16_t words[most_taps * widest_vector];
    for (size_t index = 0; index < padded * width; ++index) {
      words[index] = weight(first + index % width, index / width);
    }
    kernels.pack(words, padded, to);
    to += width * (channel_header_bytes + padded / kernels.taps_per_step * 4);
  }
  ptrdiff_t tap_offsets[most_taps] = {};
  for (size_t tap = 0; tap < taps; ++tap) {
    tap_offsets[tap] = static_cast<ptrdiff_t>(layer.input(0, tap));
  }
  const Requantisation rule = rule_of(only_rounds);
  kernels.run({staged, tap_offsets, taps, packed, layer.channels,
               layer.destination(rule, 0, kernels.is_signed)},
              layer.grid(1));
  layer.check(report, [&](size_t pixel, size_t channel) {
    int32_t sum = 0;
    for (size_t tap = 0; tap < taps; ++tap) {
      sum += (x[layer.input(pixel, tap) + channel] - x_zero) * weight(channel, tap);
    }
    return sum;
  });
}

Plane row_of(void* data, ptrdiff_t step) {
  return {static_cast<std::byte*>(data), 0, step};
}

// The scales are powers of two, so that the plain sums are exact.
void check_elementwise(Report& report, size_t count) {
  randomise(x, count);
  randomise(weights, 256 + count);
  out[count] = untouched;
  const auto check = [&](const auto& expected) {
    for (size_t index = 0; index < count; ++index) {
      report.expect(out[index], expected(index));
    }
    report.expect(out[count], untouched);
  };
  const Patch patch = {1, count, {row_of(out, 1), row_of(x, 1), row_of(weights, 1)}};
  for (int multiplies = 0; multiplies < 2; ++multiplies) {
    const float scale = multiplies != 0 ? 0x1p-6F : 0.75F;
    codes.combine(patch, {{DType::U8, 1, out_zero},
                          {{DType::U8, 0.5F, x_zero}, {DType::I8, scale, -3}},
                          multiplies != 0,
                          -out_zero,
                          UINT8_MAX - out_zero});
    check([&](size_t index) {
      const float left = 0.5F * static_cast<float>(x[index] - x_zero);
      const float right = scale * static_cast<float>(static_cast<int8_t>(weights[index]) + 3);
      return code_of(multiplies != 0 ? left * right : left + right);
    });
  }
  codes.look_up(patch, {reinterpret_cast<const std::byte*>(weights), false, false});
  check([&](size_t index) { return weights[x[index]]; });

  float scale = 0.3F;
  uint8_t zero = x_zero;
  codes.dequantise(DType::U8)(
      {1, count, {row_of(scales, 4), row_of(x, 1), row_of(&scale, 0), row_of(&zero, 0)}});
  scale = 0.2F;
  zero = out_zero;
  codes.quantise(DType::U8)(
      {1, count, {row_of(out, 1), row_of(scales, 4), row_of(&scale, 0), row_of(&zero, 0)}, 0, 255});
  check([&](size_t index) { return code_of(static_cast<float>(x[index] - x_zero) * 0.3F / 0.2F); });
}

}  // namespace

int main() {
  Report matmul;
  Report convolution;
  Report depthwise;
  Report elementwise;
  for (size_t channels = 1; channels <= 2 * widest_vector + 1; ++channels) {
    const bool only_rounds = channels % 3 != 1;
    const size_t rows = 1 + channels % 5;
    const size_t stride = 1 + channels % 2;
    const size_t window = channels % 7 == 0 ? 5 : 3;
    check_product(matmul, {1, rows, 4 + 4 * (channels % 11), channels, 1, 1, 1, rows}, only_rounds);
    check_product(convolution, {5, 7, 4 + 4 * (channels % 3), channels, 3, stride, 2, 3},
                  only_rounds);
    const Layer layer = {7, 9, channels, channels, window, stride, 2, 3};
    check_depthwise(depthwise, layers.depthwise, layer, only_rounds);
    check_depthwise(depthwise, layers.wide_depthwise, layer, only_rounds);
    check_elementwise(elementwise, channels);
  }
  const bool results[] = {matmul.print("matmul"), convolution.print("convolution"),
                          depthwise.print("depthwise"), elementwise.print("elementwise")};
  return results[0] && results[1] && results[2] && results[3] ? 0 : 1;
}
