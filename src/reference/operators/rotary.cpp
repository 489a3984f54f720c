#include <algorithm>
#include <cmath>
#include <utility>

#include "reference/operators/definitions.h"

namespace idaten::reference {

using namespace ir;

namespace {

// The two elements that turn together.
std::pair<size_t, size_t> pair_at(size_t pair, size_t width, bool interleaved) {
  return interleaved ? std::pair{2 * pair, 2 * pair + 1} : std::pair{pair, pair + width / 2};
}

}  // namespace

Failure run(const RotaryTable& op, const Operands& in) {
  const TensorView& out = in.result();
  const TensorView* regimes = in.find(RotaryTable::Regimes);
  const size_t width = out.shape().back();
  for (size_t token = 0; token < out.shape()[0]; ++token) {
    const auto position = static_cast<float>(in[RotaryTable::Positions].as<int32_t>()[token]);
    const bool is_long = regimes != nullptr && regimes->as<int32_t>()[token] != 0;
    const float* frequencies =
        in[is_long ? RotaryTable::LongFrequencies : RotaryTable::Frequencies].as<float>();
    float* cosines = out.as<float>() + token * 2 * width;
    float* sines = cosines + width;
    for (size_t pair = 0; pair < width / 2; ++pair) {
      // Models are trained with the angle rounded to f32.
      const float angle = position * frequencies[pair];
      const auto [first, second] = pair_at(pair, width, op.interleaved);
      cosines[first] = cosines[second] = std::cos(angle) * op.magnitude;
      sines[second] = std::sin(angle) * op.magnitude;
      sines[first] = -sines[second];
    }
  }
  return nullptr;
}

Failure run(const Rope& op, const Operands& in) {
  const Shape& shape = in.result().shape();
  const size_t head_size = shape[2];
  const size_t width = in[Rope::Table].shape()[2];
  for (size_t head = 0; head < shape[0] * shape[1]; ++head) {
    const float* x = in[Rope::X].as<float>() + head * head_size;
    const float* cosines = in[Rope::Table].as<float>() + head / shape[1] * 2 * width;
    const float* sines = cosines + width;
    float* out = in.result().as<float>() + head * head_size;
    for (size_t pair = 0; pair < width / 2; ++pair) {
      const auto [first, second] = pair_at(pair, width, op.interleaved);
      const double a = x[first];
      const double b = x[second];
      out[first] = static_cast<float>(a * cosines[first] + b * sines[first]);
      out[second] = static_cast<float>(b * cosines[second] + a * sines[second]);
    }
    std::copy(x + width, x + head_size, out + width);
  }
  return nullptr;
}

}  // namespace idaten::reference
