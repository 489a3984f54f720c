#include "reference/operators.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>
#include <numeric>
#include <optional>
#include <span>

#include "base/half.h"

namespace idaten::reference {
namespace {

using namespace ir;

// Negative indices become too large for any range.
size_t index_at(const TensorView& indices, size_t row, size_t column = 0) {
  return static_cast<size_t>(indices.row<int32_t>(row)[column]);
}

// Sets each element of `out` to element(row, column).
template <typename Element>
bool fill(const TensorView& out, const Element& element) {
  const size_t columns = out.row_size();
  for (size_t row = 0; row < out.rows(); ++row) {
    for (size_t column = 0; column < columns; ++column) {
      out.row<float>(row)[column] = static_cast<float>(element(row, column));
    }
  }
  return true;
}

double activate(std::optional<UnaryFunction> function, double x) {
  if (function == UnaryFunction::Silu) {
    return x / (1 + std::exp(-x));
  }
  if (function == UnaryFunction::GeluTanh) {
    return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
  }
  return x;
}

bool run(const Unary& op, const Inputs& in, const TensorView& out) {
  return fill(out, [&](size_t row, size_t column) {
    return activate(op.function, in[Unary::X].row<float>(row)[column]);
  });
}

bool run(const Binary& op, const Inputs& in, const TensorView& out) {
  return fill(out, [&](size_t row, size_t column) {
    const float left = in[Binary::Left].row<float>(row)[column];
    const float right = in[Binary::Right].row<float>(row)[column];
    return op.function == BinaryFunction::Add ? left + right : left * right;
  });
}

bool run(const Linear& op, const Inputs& in, const TensorView& out) {
  const auto affine = [&](size_t row, size_t column) {
    const float* x = in[Linear::X].row<float>(row);
    const float* weights = in[Linear::Weight].row<float>(column);
    const size_t depth = in[Linear::X].row_size();
    double sum = in[Linear::Bias].data != nullptr ? *in[Linear::Bias].row<float>(column) : 0;
    for (size_t step = 0; step < depth; ++step) {
      sum += double{x[step]} * weights[step];
    }
    return sum;
  };
  return fill(out, [&](size_t row, size_t column) {
    double value = activate(op.activation, affine(row, column));
    if (op.gated) {
      value *= affine(row, out.row_size() + column);
    }
    const TensorView& residual = in[Linear::Residual];
    return residual.data != nullptr ? value + residual.row<float>(row)[column] : value;
  });
}

bool run(const TakeRows& /*op*/, const Inputs& in, const TensorView& out) {
  for (size_t row = 0; row < out.rows(); ++row) {
    const size_t index = index_at(in[TakeRows::Indices], row);
    if (index >= in[TakeRows::X].rows()) {
      return false;
    }
    std::memcpy(out.row<std::byte>(row), in[TakeRows::X].row<std::byte>(index),
                out.row_size() * size_of(out.type.dtype));
  }
  return true;
}

bool run(const Embedding& /*op*/, const Inputs& in, const TensorView& out) {
  return run(TakeRows{}, in, out);
}

bool run(const Norm& op, const Inputs& in, const TensorView& out) {
  const size_t width = out.type.shape.back();
  const float* scale = in[Norm::Scale].row<float>(0);
  const float* bias = in[Norm::Bias].row<float>(0);
  for (size_t row = 0; row < out.rows(); ++row) {
    for (size_t first = 0; first < out.row_size(); first += width) {
      const std::span x(in[Norm::X].row<float>(row) + first, width);
      const double mean = op.centred ? std::accumulate(x.begin(), x.end(), 0.0) / width : 0;
      double squares = 0;
      for (const double value : x) {
        squares += (value - mean) * (value - mean);
      }
      const double deviation = std::sqrt(squares / width + op.epsilon);
      for (size_t index = 0; index < width; ++index) {
        out.row<float>(row)[first + index] = static_cast<float>(
            (x[index] - mean) / deviation * scale[index] + (bias != nullptr ? bias[index] : 0));
      }
    }
  }
  return true;
}

// The two elements that turn together.
std::pair<size_t, size_t> pair_at(size_t pair, size_t head_size, bool interleaved) {
  return interleaved ? std::pair{2 * pair, 2 * pair + 1} : std::pair{pair, pair + head_size / 2};
}

bool run(const RotaryTable& op, const Inputs& in, const TensorView& out) {
  const size_t head_size = out.type.shape.back();
  for (size_t row = 0; row < out.rows(); ++row) {
    const auto position = static_cast<float>(*in[RotaryTable::Positions].row<int32_t>(row));
    float* cosines = out.row<float>(row);
    float* sines = cosines + head_size;
    for (size_t pair = 0; pair < head_size / 2; ++pair) {
      // Models are trained with the angle rounded to f32.
      const float angle = position * *in[RotaryTable::Frequencies].row<float>(pair);
      const auto [first, second] = pair_at(pair, head_size, op.interleaved);
      cosines[first] = cosines[second] = std::cos(angle) * op.magnitude;
      sines[second] = std::sin(angle) * op.magnitude;
      sines[first] = -sines[second];
    }
  }
  return true;
}

bool run(const Rope& op, const Inputs& in, const TensorView& out) {
  const size_t head_size = out.type.shape.back();
  return fill(out, [&](size_t row, size_t column) {
    const size_t index = column % head_size;
    const size_t partner = op.interleaved ? index ^ 1 : (index + head_size / 2) % head_size;
    const float* head = in[Rope::X].row<float>(row) + column - index;
    const float* table = in[Rope::Table].row<float>(row);
    return double{head[index]} * table[index] + double{head[partner]} * table[head_size + index];
  });
}

// The cache's row for a position of a token's sequence; null if an index is out of range.
template <typename Op>
uint16_t* cached(const TensorView& cache, const Inputs& in, size_t token, size_t position) {
  const TensorView& table = in[Op::PageTable];
  const size_t sequence = index_at(in[Op::Sequences], token);
  if (sequence >= table.rows() || position / page_positions >= table.row_size()) {
    return nullptr;
  }
  const size_t page = index_at(table, sequence, position / page_positions);
  if (page >= cache.rows() / page_positions) {
    return nullptr;
  }
  return cache.row<uint16_t>(page * page_positions + position % page_positions);
}

bool run(const StoreKv& /*op*/, const Inputs& in, const TensorView& cache) {
  for (size_t token = 0; token < in[StoreKv::Keys].rows(); ++token) {
    uint16_t* slot = cached<StoreKv>(cache, in, token, index_at(in[StoreKv::Positions], token));
    if (slot == nullptr) {
      return false;
    }
    for (const TensorView& source : {in[StoreKv::Keys], in[StoreKv::Values]}) {
      for (const float value : std::span(source.row<float>(token), source.row_size())) {
        *slot++ = float_to_f16(std::clamp(value, -65504.0F, 65504.0F));
      }
    }
  }
  return true;
}

bool attend(const Attention& op, const Inputs& in, size_t token, size_t head, float* out) {
  const TensorView& cache = in[Attention::Cache];
  const Shape& queries = in[Attention::Queries].type.shape;
  const size_t head_size = queries[2];
  const size_t kv_offset = head / (queries[1] / cache.type.shape[2]) * head_size;
  const float* query = in[Attention::Queries].row<float>(token) + head * head_size;
  const size_t last = index_at(in[Attention::Positions], token);

  // `out` is at each point the weighted mean of the values so far.
  std::fill_n(out, head_size, 0.0F);
  double log_total = -HUGE_VAL;
  for (size_t position = op.window == 0 ? 0 : last - std::min(last, op.window - 1);
       position <= last; ++position) {
    const uint16_t* slot = cached<Attention>(cache, in, token, position);
    if (slot == nullptr) {
      return false;
    }
    const uint16_t* key = slot + kv_offset;
    const uint16_t* value = key + cache.row_size() / 2;
    double score = 0;
    for (size_t index = 0; index < head_size; ++index) {
      score += double{query[index]} * f16_to_float(key[index]) * op.scale;
    }
    log_total = std::max(log_total, score) + std::log1p(std::exp(-std::abs(log_total - score)));
    const double share = std::exp(score - log_total);
    for (size_t index = 0; index < head_size; ++index) {
      out[index] += static_cast<float>(share * (f16_to_float(value[index]) - out[index]));
    }
  }
  return true;
}

bool run(const Attention& op, const Inputs& in, const TensorView& out) {
  for (size_t token = 0; token < out.rows(); ++token) {
    for (size_t head = 0; head < out.type.shape[1]; ++head) {
      if (!attend(op, in, token, head, out.row<float>(token) + head * out.type.shape[2])) {
        return false;
      }
    }
  }
  return true;
}

bool run(const SliceColumns& op, const Inputs& in, const TensorView& out) {
  return fill(out, [&](size_t row, size_t column) {
    return in[SliceColumns::X].row<float>(row)[op.first + column];
  });
}

bool run(const ReshapeRows& /*op*/, const Inputs& in, const TensorView& out) {
  return run(SliceColumns{0, out.row_size()}, in, out);
}

}  // namespace

bool evaluate(const Operator& op, const Inputs& inputs, const TensorView& out) {
  return std::visit([&](const auto& specific) { return run(specific, inputs, out); }, op);
}

}  // namespace idaten::reference
