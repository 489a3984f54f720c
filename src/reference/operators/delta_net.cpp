#include <cmath>
#include <numeric>

#include "base/arithmetic.h"
#include "reference/operators/definitions.h"

namespace idaten::reference {

using namespace ir;

namespace {

float* entry_at(const TensorView& matrix, size_t row, size_t column) {
  return matrix.as<float>() + row * matrix.shape()[1] + column;
}

double logistic_of(double x) {
  return 1 / (1 + std::exp(-x));
}

template <typename T>
double squared_length(const T* vector, size_t size) {
  return std::inner_product(vector, vector + size, vector, 0.0, std::plus<double>(),
                            std::multiplies<double>());
}

// Takes one head's state past one token, and leaves S^T q / sqrt(key_size) in `read`.
void apply_delta(const DeltaRule& op, const Operands& in, size_t token, size_t head, float* state,
                 double* read) {
  const auto shortening = [&](const float* vector) {
    return 1 / std::sqrt(squared_length(vector, op.key_size) + DeltaRule::length_epsilon);
  };
  const float* query = entry_at(in[DeltaRule::X], token, op.query_column(head));
  const float* key = entry_at(in[DeltaRule::X], token, op.key_column(head));
  const float* value = entry_at(in[DeltaRule::X], token, op.value_column(head));
  const double query_factor = shortening(query) / std::sqrt(static_cast<double>(op.key_size));
  const double key_factor = shortening(key);
  const double step = double{*entry_at(in[DeltaRule::Steps], token, head)} +
                      *entry_at(in[DeltaRule::Decays], 1, head);
  const double softplus = std::max(step, 0.0) + std::log1p(std::exp(-std::abs(step)));
  const double decay = std::exp(*entry_at(in[DeltaRule::Decays], 0, head) * softplus);
  const double strength = logistic_of(*entry_at(in[DeltaRule::Strengths], token, head));
  for (size_t column = 0; column < op.value_size; ++column) {
    double error = value[column];
    for (size_t row = 0; row < op.key_size; ++row) {
      error -= decay * state[row * op.value_size + column] * key[row] * key_factor;
    }
    read[column] = 0;
    for (size_t row = 0; row < op.key_size; ++row) {
      float& entry = state[row * op.value_size + column];
      entry = static_cast<float>(decay * entry + key[row] * key_factor * strength * error);
      read[column] += query[row] * query_factor * entry;
    }
  }
}

}  // namespace

size_t state_of(const CausalConvolution& /*op*/, const Operands& in) {
  const Shape& weights = in[CausalConvolution::Weights].shape();
  return (weights[0] - 1) * weights[1];
}

Failure run(const CausalConvolution& op, const Operands& in) {
  const TensorView& weights = in[CausalConvolution::Weights];
  const size_t taps = weights.shape()[0];
  const size_t channels = weights.shape()[1];
  const auto visit = [&](size_t first, size_t tokens, std::span<float> earlier) {
    for (size_t token = first; token < first + tokens; ++token) {
      const float* x = entry_at(in[CausalConvolution::X], token, 0);
      for (size_t channel = 0; channel < channels; ++channel) {
        double sum = double{x[channel]} * *entry_at(weights, taps - 1, channel);
        for (size_t tap = 0; tap + 1 < taps; ++tap) {
          sum += double{earlier[tap * channels + channel]} * *entry_at(weights, tap, channel);
        }
        *entry_at(in.result(), token, channel) = static_cast<float>(sum * logistic_of(sum));
      }
      std::copy_n(x, channels, std::ranges::copy(earlier.subspan(channels), earlier.begin()).out);
    }
  };
  return in.for_each_stretch(CausalConvolution::Stretches, state_of(op, in), visit);
}

size_t state_of(const DeltaRule& op, const Operands& in) {
  return checked_multiply(in[DeltaRule::Gates].shape()[1], op.key_size);
}

size_t scratch_of(const DeltaRule& op, const Operands& /*in*/) {
  return op.value_size * sizeof(double);
}

Failure run(const DeltaRule& op, const Operands& in) {
  auto* const read = in.scratch<double>();
  const size_t size = op.value_size;
  const auto visit = [&](size_t first, size_t tokens, std::span<float> state) {
    for (size_t token = first; token < first + tokens; ++token) {
      for (size_t head = 0; head < in[DeltaRule::Decays].shape()[1]; ++head) {
        apply_delta(op, in, token, head, &state[head * op.key_size * size], read);
        const double root =
            std::sqrt(squared_length(read, size) / static_cast<double>(size) + op.epsilon);
        for (size_t column = 0; column < size; ++column) {
          const double gate = *entry_at(in[DeltaRule::Gates], token, head * size + column);
          *entry_at(in.result(), token, head * size + column) =
              static_cast<float>(read[column] / root * in[DeltaRule::Scale].as<float>()[column] *
                                 gate * logistic_of(gate));
        }
      }
    }
  };
  return in.for_each_stretch(DeltaRule::Stretches, state_of(op, in), visit);
}

}  // namespace idaten::reference
