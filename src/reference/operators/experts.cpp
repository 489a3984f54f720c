#include <algorithm>
#include <cmath>
#include <numeric>

#include "reference/functions.h"
#include "reference/operators/definitions.h"

namespace idaten::reference {

using namespace ir;

namespace {

double gated_product(const ExpertGate& op, double gate, double up) {
  const double limit = op.limit;
  return unary_element({op.activation}, op.sharpness * std::min(gate, limit)) / op.sharpness *
         (std::clamp(up, -limit, limit) + op.offset);
}

}  // namespace

Failure run(const ChooseExperts& op, const Operands& in) {
  const size_t experts = in[ChooseExperts::Logits].shape()[1];
  auto* out = in.result().as<int32_t>();
  for (size_t token = 0; token < in.result().shape()[0]; ++token) {
    const float* logits = in[ChooseExperts::Logits].as<float>() + token * experts;
    const auto is_above = [&](size_t first, size_t second) {
      return !std::isnan(logits[second]) && !(logits[first] <= logits[second]);
    };
    for (size_t expert = 0; expert < experts; ++expert) {
      size_t better = 0;
      for (size_t other = 0; other < experts; ++other) {
        better += (other < expert ? !is_above(expert, other) : is_above(other, expert)) ? 1 : 0;
      }
      if (better < op.chosen) {
        *out++ = static_cast<int32_t>(expert);
      }
    }
  }
  return nullptr;
}

Failure run(const ExpertLinear& op, const Operands& in) {
  const TensorView& choices = in[ExpertLinear::Choices];
  const Shape& weight = in[ExpertLinear::Weight].shape();
  const size_t slots_per_row = in[ExpertLinear::X].shape().rank() == 2 ? choices.shape()[1] : 1;
  const size_t columns = in.result().shape()[2];
  for (size_t slot = 0; slot < choices.size(); ++slot) {
    const auto expert = static_cast<size_t>(choices.as<int32_t>()[slot]);
    if (expert >= op.experts_before + weight[0] + op.experts_after) {
      return index_out_of_range;
    }
    const size_t own = expert - op.experts_before;
    const auto affine = [&](size_t column) {
      const size_t row = own * weight[1] + column;
      const float* x = in[ExpertLinear::X].as<float>() + slot / slots_per_row * weight[2];
      return std::inner_product(x, x + weight[2],
                                in[ExpertLinear::Weight].as<float>() + row * weight[2],
                                number_at(in.find(ExpertLinear::Bias), row), std::plus<double>(),
                                std::multiplies<double>());
    };
    for (size_t column = 0; own < weight[0] && column < columns; ++column) {
      in.result().as<float>()[slot * columns + column] = static_cast<float>(
          op.gate ? gated_product(*op.gate, affine(column), affine(columns + column))
                  : affine(column));
    }
  }
  return nullptr;
}

size_t scratch_of(const MixExperts& /*op*/, const Operands& in) {
  return in[MixExperts::Logits].shape()[1] * sizeof(double);
}

Failure run(const MixExperts& op, const Operands& in) {
  const Shape& shape = in[MixExperts::Slots].shape();
  const std::span shares(in.scratch<double>(), in[MixExperts::Logits].shape()[1]);
  const TensorView* scales = in.find(MixExperts::Scales);
  for (size_t token = 0; token < shape[0]; ++token) {
    const std::span choices(in[MixExperts::Choices].as<uint32_t>() + token * shape[1], shape[1]);
    if (std::ranges::max(choices) >= shares.size()) {
      return index_out_of_range;
    }
    std::copy_n(in[MixExperts::Logits].as<float>() + token * shares.size(), shares.size(),
                shares.begin());
    softmax(shares);
    double total = 0;
    for (const uint32_t expert : choices) {
      total += shares[expert];
    }
    for (size_t column = 0; column < shape[2]; ++column) {
      const float* slot = in[MixExperts::Slots].as<float>() + token * shape.elements(1) + column;
      double sum = 0;
      for (const uint32_t expert : choices) {
        sum += *slot * shares[expert] * (scales != nullptr ? scales->as<float>()[expert] : 1);
        slot += shape[2];
      }
      in.result().as<float>()[token * shape[2] + column] =
          static_cast<float>(op.normalised ? sum / total : sum);
    }
  }
  return nullptr;
}

}  // namespace idaten::reference
