// Convolutions with random weights, and the kernels that ran them.
#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "runtime/runner.h"

namespace idaten::testing {

using Axes = std::vector<ir::WindowAxis>;

inline constexpr double tolerance = 2e-5;

inline Axes square(size_t size, size_t stride = 1) {
  const auto padding = static_cast<int64_t>(size / 2);
  return Axes(2, {size, stride, 1, padding, padding});
}

inline ir::Value convolve(Random& random, const ir::Convolution& op, ir::Value x, size_t outputs,
                          bool bias = true, ir::Value residual = {},
                          quant::Format format = quant::Format::F32) {
  const size_t inputs = x.shape()[1];
  Shape shape =
      op.transposed ? Shape{inputs, outputs / op.groups} : Shape{outputs, inputs / op.groups};
  for (const ir::WindowAxis& axis : op.window.axes) {
    shape.push_back(axis.size);
  }
  const auto bound = std::sqrt(3.0F * outputs / shape.elements());
  const auto weight =
      quant::convert(quant::from_floats(shape, random.floats(shape.elements(), bound)), format);
  return ir::apply(
      op, {x, constant(*x.graph, "weight", weight),
           bias ? constant(*x.graph, "bias", random.tensor({outputs})) : ir::Value{}, residual});
}

inline std::vector<std::string> kernels_of(const Runner& runner) {
  std::vector<std::string> kernels;
  for (const runtime::StepReport& step : runner.execution.step_reports()) {
    kernels.push_back(step.kernel);
  }
  return kernels;
}

}  // namespace idaten::testing
