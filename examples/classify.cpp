// Classifies an image with an ONNX model that was trained on ImageNet, such as ResNet-18.
//
//   convert cat.jpg -resize '224x224!' -depth 8 rgb:- | classify resnet18.onnx
#include <idaten/idaten.hpp>

#include <algorithm>
#include <array>
#include <cstdio>
#include <numeric>
#include <vector>

namespace {

constexpr size_t side = 224;

// From 8-bit RGB on standard input. The channels stay last.
std::vector<float> read_pixels() {
  constexpr std::array mean = {0.485F, 0.456F, 0.406F};
  constexpr std::array deviation = {0.229F, 0.224F, 0.225F};
  std::vector<unsigned char> bytes(side * side * 3);
  if (std::fread(bytes.data(), 1, bytes.size(), stdin) != bytes.size() || std::getchar() != EOF) {
    throw std::runtime_error("standard input must be 224 x 224 pixels of 8-bit RGB");
  }
  std::vector<float> pixels(bytes.size());
  for (size_t index = 0; index < pixels.size(); ++index) {
    pixels[index] = (bytes[index] / 255.0F - mean[index % 3]) / deviation[index % 3];
  }
  return pixels;
}

void classify(const char* model) {
  idt::Execution execution{idt::Program(idt::Graph(model))};
  execution.set_input_layout(0, 1);
  execution.reshape({{1, 3, side, side}});

  const std::vector<float> pixels = read_pixels();
  std::vector<float> scores(execution.output_shape(0).at(1));
  execution.bind_input(0, pixels);
  execution.bind_output(0, scores);
  execution.invoke();

  std::vector<size_t> classes(scores.size());
  std::iota(classes.begin(), classes.end(), 0);
  std::sort(classes.begin(), classes.end(),
            [&](size_t a, size_t b) { return scores[a] > scores[b]; });
  classes.resize(std::min<size_t>(5, classes.size()));
  for (const size_t label : classes) {
    std::printf("class %zu: %.4f\n", label, scores[label]);
  }
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 2) {
    std::fputs("usage: classify MODEL.onnx < IMAGE.rgb\n", stderr);
    return 2;
  }
  try {
    classify(arguments[1]);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
