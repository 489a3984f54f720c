// A small network and its inputs, for the tests of the public interface.
#pragma once

#include <functional>
#include <numeric>
#include <random>
#include <vector>

#include "idaten/idaten.hpp"

namespace idaten::testing {

inline size_t elements(const idt::Shape& shape) {
  return std::reduce(shape.begin(), shape.end(), size_t{1}, std::multiplies());
}

inline std::vector<float> noise(const idt::Shape& shape, unsigned seed = 1) {
  std::mt19937 random(seed);
  std::uniform_real_distribution<float> spread(-1, 1);
  std::vector<float> values(elements(shape));
  std::ranges::generate(values, [&] { return spread(random); });
  return values;
}

inline idt::Value weights(idt::Graph& graph, const idt::Shape& shape) {
  return graph.constant(shape, noise(shape, static_cast<unsigned>(elements(shape))));
}

// From images [N, 5, H, W] to [N, 7].
inline idt::Graph classifier() {
  idt::Graph graph;
  idt::Value x = graph.input("image", {idt::dynamic, 5, idt::dynamic, idt::dynamic});
  x = idt::relu(idt::convolution(x, weights(graph, {24, 5, 3, 3}), {{"pads", 1}}));
  x = x + idt::convolution(x, weights(graph, {24, 24, 1, 1}), weights(graph, {24})) * 0.5;
  graph.output("scores",
               idt::linear(idt::reduce_mean(x, {{"axes", {2, 3}}}), weights(graph, {7, 24})));
  return graph;
}

// For a program of one input and one output, both f32.
inline std::vector<float> run(idt::Execution& execution, const idt::Shape& shape) {
  const std::vector<float> input = noise(shape);
  execution.reshape({shape});
  std::vector<float> output(elements(execution.output_shape(0)));
  execution.bind_input(0, input);
  execution.bind_output(0, output);
  execution.invoke();
  return output;
}

inline std::vector<float> run(const idt::Program& program, const idt::Shape& shape) {
  idt::Execution execution(program);
  return run(execution, shape);
}

inline const idt::Shape image = {2, 5, 40, 33};

}  // namespace idaten::testing
