// The kernels of vision and audio graphs: convolution, dense products and elementwise maps.
#include "cases.h"
#include "kernels/convolution/kernels.h"
#include "kernels/elementwise/kernels.h"

namespace idaten::bench {
namespace {

using kernels::Isa;

constexpr size_t side = 24;  // Of the output image.

// The whole of an unpadded convolution with a square window.
kernels::OutputPatch whole_image(size_t window, size_t channels) {
  const auto pixel = static_cast<ptrdiff_t>(channels);
  const auto row = static_cast<ptrdiff_t>(side + window - 1) * pixel;
  return {
      .rows = {.count = side,
               .taps = window,
               .input_step = row,
               .tap_step = row,
               .output_step = side,
               .weight_step = static_cast<ptrdiff_t>(window)},
      .columns = {
          .count = side, .taps = window, .input_step = pixel, .tap_step = pixel, .weight_step = 1}};
}

size_t input_pixels(size_t window) {
  return (side + window - 1) * (side + window - 1);
}

void dense_convolution(size_t window, State& state, const Isa& isa) {
  constexpr size_t depth = 96;
  const kernels::ConvolutionKernels& kernels = isa.convolution();
  const size_t channels = kernels.panel_vectors * kernels.lanes;
  const Floats in(input_pixels(window) * depth);
  const Floats weights(window * window * depth * channels);
  const Floats out(side * side * channels);
  const kernels::PanelProduct product = {
      .input = in.data(),
      .depth = depth,
      .channel_step = 1,
      .weights = weights.data(),
      .channels = channels,
      .destination = {out.data(), static_cast<ptrdiff_t>(channels)},
      .upcoming = weights.data()};
  const kernels::OutputPatch patch = whole_image(window, depth);
  measure(state, 2 * side * side * window * window * depth * channels,
          [&] { kernels.multiply(product, patch); });
}

void depthwise_convolution(State& state, const Isa& isa) {
  constexpr size_t window = 3;
  constexpr size_t channels = 96;
  const Floats in(input_pixels(window) * channels);
  const Floats weights(window * window * channels);
  const Floats out(side * side * channels);
  constexpr ptrdiff_t inputs = side + window - 1;
  const kernels::SlidingLayer layer = {.input = in.data(),
                                       .ring = PTRDIFF_MAX,
                                       .rows = {side, inputs * channels, 0, inputs},
                                       .columns = {side, channels, 0, inputs},
                                       .height = window,
                                       .row_stride = 1,
                                       .depth = 1,
                                       .channel_step = 1,
                                       .weights = weights.data(),
                                       .channels = channels,
                                       .destination = {out.data(), channels},
                                       .output_width = side};
  const auto run = isa.convolution().sliding[0].run;
  measure(state, 2 * side * side * window * window * channels, [&] { run(layer); });
}

constexpr size_t tokens = 192;
constexpr size_t head_size = 64;

void dense_product(State& state, const Isa& isa) {
  const Floats in(tokens * head_size);
  const Floats out(tokens * tokens);
  const kernels::DenseProduct product = {
      {in.data(), head_size}, {in.data(), tokens}, out.data(), tokens, tokens, head_size, tokens};
  measure(state, 2 * tokens * tokens * head_size, [&] { isa.dense().multiply(product); });
}

void dense_attention(State& state, const Isa& isa) {
  const Floats in(tokens * head_size);
  const Floats out(tokens * head_size);
  const platform::Buffer scratch(isa.dense().attention_scratch_bytes(tokens, head_size));
  const kernels::DenseAttention task = {.queries = {in.data(), head_size},
                                        .keys = {in.data(), tokens},
                                        .values = {in.data(), head_size},
                                        .out = out.data(),
                                        .out_stride = head_size,
                                        .rows = tokens,
                                        .depth = head_size,
                                        .positions = tokens,
                                        .width = head_size,
                                        .scale = 0.125F};
  measure(state, 4 * tokens * tokens * head_size,
          [&] { isa.dense().attend(task, scratch.data()); });
}

void measure_patch(State& state, kernels::PatchKernel kernel) {
  constexpr size_t count = 2048;
  const Floats in(count);
  const Floats out(count);
  const auto plane = [](const Floats& values) {
    return kernels::Plane{reinterpret_cast<std::byte*>(values.data()), 0, sizeof(float)};
  };
  const kernels::Patch patch = {1, count, {plane(out), plane(in), plane(in)}};
  measure(state, count, [&] { kernel(patch); });
}

void unary(UnaryKind kind, State& state, const Isa& isa) {
  measure_patch(state, isa.elementwise().patches.unary(kind));
}

void binary(BinaryKind kind, State& state, const Isa& isa) {
  measure_patch(state, isa.elementwise().patches.binary(kind, DType::F32));
}

}  // namespace

std::vector<Case> graph_cases() {
  return {{"convolution", "1x1", std::bind_front(dense_convolution, 1)},
          {"convolution", "3x3", std::bind_front(dense_convolution, 3)},
          {"convolution", "depthwise", depthwise_convolution},
          {"dense", "product", dense_product},
          {"dense", "attention", dense_attention},
          {"elementwise", "add", std::bind_front(binary, BinaryKind::Add)},
          {"elementwise", "gelu", std::bind_front(unary, UnaryKind::Gelu)},
          {"elementwise", "silu", std::bind_front(unary, UnaryKind::Silu)}};
}

}  // namespace idaten::bench
