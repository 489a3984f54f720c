#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "reference/functions.h"
#include "reference/operators/definitions.h"

namespace idaten::reference {

using namespace ir;

namespace {

// The caller's store saturates it.
double code_of(float scaled, double zero) {
  return std::isnan(scaled) ? zero : std::nearbyint(scaled) + zero;
}

bool has_codes(const Coding& coding) {
  return coding.dtype == DType::I8 || coding.dtype == DType::U8;
}

double decoded(const Coding& coding, double element) {
  return has_codes(coding) ? static_cast<float>(element - coding.zero) * coding.scale : element;
}

double encoded(const Coding& coding, double number) {
  if (!has_codes(coding)) {
    return number;
  }
  const double lowest = coding.dtype == DType::I8 ? INT8_MIN : 0;
  return std::clamp(code_of(static_cast<float>(number) / coding.scale, coding.zero), lowest,
                    lowest + UINT8_MAX);
}

// Of a parameter that may be absent, or have one element for all.
double parameter_at(const TensorView* tensor, size_t index, double fallback = 0) {
  return number_at(tensor, tensor != nullptr && tensor->size() == 1 ? 0 : index, fallback);
}

// Calls body(index, scale, zero) for each element of x.
template <typename Body>
void for_each_scaled(const Scaled& op, const Operands& in, const Body& body) {
  const TensorView* scale = in.find(Scaled::Scale);
  const TensorView* zero = in.find(Scaled::Zero);
  const bool is_uniform = scale->size() == 1 && (zero == nullptr || zero->size() == 1);
  const Lines lines =
      is_uniform ? Lines{1, 1, in[Scaled::X].size()} : lines_along(in[Scaled::X].shape(), op.axis);
  size_t index = 0;
  for (size_t outer = 0; outer < lines.outer; ++outer) {
    for (size_t along = 0; along < lines.extent; ++along) {
      const size_t block =
          op.block == 0 ? 0 : outer * ((lines.extent - 1) / op.block + 1) + along / op.block;
      for (size_t inner = 0; inner < lines.inner; ++inner) {
        const size_t at = op.block == 0 ? along : block * lines.inner + inner;
        body(index++, static_cast<float>(parameter_at(scale, at)), parameter_at(zero, at));
      }
    }
  }
}

// A call of another operator, whose first two inputs and whose result lie in the scratch.
class InnerCall {
 public:
  // It converts `converted` inputs, and passes on those from there up to `inputs`.
  InnerCall(const Operands& outer, DType dtype, size_t converted, size_t inputs) {
    for (size_t input = 0; input < inputs; ++input) {
      pointers_[input] =
          input < converted ? &place(input, dtype, outer[input], outer) : outer.find(input);
    }
    place(result_index, dtype, outer.result(), outer);
    scratch_ = outer.scratch<std::byte>();
  }
  InnerCall(const InnerCall&) = delete;
  InnerCall& operator=(const InnerCall&) = delete;

  TensorView& input(size_t index) { return views_[index]; }
  const TensorView& result() const { return views_[result_index]; }

  Operands operands() const {
    return Operands({pointers_, {&result(), 1}, scratch_ == nullptr ? nullptr : scratch_ + bytes_});
  }

  template <typename Op>
  size_t scratch_bytes(const Op& op) const {
    if constexpr (requires { scratch_of(op, operands()); }) {
      return checked_add(bytes_, scratch_of(op, operands()));
    } else {
      return bytes_;
    }
  }

 private:
  static constexpr size_t result_index = 2;

  const TensorView& place(size_t index, DType dtype, const TensorView& like,
                          const Operands& outer) {
    auto* const scratch = outer.scratch<std::byte>();
    views_[index] = {{dtype, like.shape()}, scratch == nullptr ? nullptr : scratch + bytes_};
    bytes_ = checked_add(bytes_, round_up(views_[index].type.bytes(), sizeof(double)));
    return views_[index];
  }

  std::array<TensorView, 3> views_;
  std::array<const TensorView*, 4> pointers_{};
  std::byte* scratch_;
  size_t bytes_ = 0;
};

template <typename Op>
constexpr size_t coded_inputs = std::is_same_v<Op, Binary> ? 2 : 1;

// Stores the sums of an integer layer. `at` says which parameters apply to each.
struct SumPlace {
  size_t row;
  size_t channel;
};

template <typename At>
void finish_layer(const IntegerLayer& op, const Epilogue& epilogue, const Operands& in,
                  const TensorView& sums, const At& at) {
  using Layer = IntegerLayer;
  const TensorView* bias = in.find(Layer::Bias);
  const TensorView* residual = in.find(Layer::Residual);
  const bool bias_is_integer = bias != nullptr && bias->type.dtype == DType::I32;
  for (size_t index = 0, count = sums.size(); index < count; ++index) {
    const auto [row, channel] = at(index);
    const auto sum = static_cast<int32_t>(sums.get<int64_t>(index) +
                                          (bias_is_integer ? bias->get<int64_t>(channel) : 0));
    if (op.result.dtype == DType::I32) {
      in.result().set(index, sum);
      continue;
    }
    const double scale = parameter_at(in.find(Layer::XScale), row, 1) *
                         parameter_at(in.find(Layer::WeightScale), channel, 1);
    double value = unary_element(epilogue.activation,
                                 sum * scale + (bias_is_integer ? 0 : number_at(bias, channel)));
    if (residual != nullptr) {
      value = decoded(op.activated, encoded(op.activated, value)) +
              decoded(op.residual, residual->get<double>(index));
    }
    in.result().set(index, encoded(op.result, clamped(epilogue, value)));
  }
}

// Doubles hold the sums exactly.
InnerCall layer_call(const Operands& in) {
  return {in, DType::F64, 2, 2};
}

template <typename ZeroOf>
void centre(const TensorView& codes, const TensorView* zeros, const ZeroOf& zero_of,
            const TensorView& centred) {
  for (size_t index = 0, count = codes.size(); index < count; ++index) {
    centred.as<double>()[index] = codes.get<double>(index) - parameter_at(zeros, zero_of(index));
  }
}

}  // namespace

Failure run(const Quantise& op, const Operands& in) {
  for_each_scaled(op, in, [&](size_t index, float scale, double zero) {
    in.result().set(index, code_of(in[Scaled::X].get<float>(index) / scale, zero));
  });
  return nullptr;
}

Failure run(const Dequantise& op, const Operands& in) {
  for_each_scaled(op, in, [&](size_t index, float scale, double zero) {
    in.result().set(index, static_cast<float>(in[Scaled::X].get<double>(index) - zero) * scale);
  });
  return nullptr;
}

Failure run(const QuantiseToRange& op, const Operands& in) {
  const size_t ranges = in.result(1).size();
  const size_t length = in.result().size() / ranges;
  const double lowest = op.dtype == DType::I8 ? INT8_MIN : 0;
  for (size_t range = 0; range < ranges; ++range) {
    const std::span x(in[QuantiseToRange::X].as<float>() + range * length, length);
    float low = 0;
    float high = 0;
    for (const float value : x) {
      low = std::isnan(value) ? value : std::min(low, value);
      high = std::isnan(value) ? value : std::max(high, value);
    }
    float scale = op.symmetric ? std::max(-low, high) / INT8_MAX : (high - low) / UINT8_MAX;
    scale = scale == 0 ? 1 : scale;
    const double zero =
        lowest + (op.symmetric ? -INT8_MIN : std::min<double>(code_of(-low / scale, 0), UINT8_MAX));
    for (size_t index = 0; index < length; ++index) {
      in.result().set(range * length + index, code_of(x[index] / scale, zero));
    }
    in.result(1).set(range, scale);
    in.result(2).set(range, zero);
  }
  return nullptr;
}

Failure run(const LookUp& /*op*/, const Operands& in) {
  const TensorView& x = in[LookUp::X];
  const int64_t lowest = x.type.dtype == DType::I8 ? INT8_MIN : 0;
  for (size_t index = 0, count = x.size(); index < count; ++index) {
    in.result().data[index] = in[LookUp::Table].data[x.get<int64_t>(index) - lowest];
  }
  return nullptr;
}

template <typename Op>
size_t scratch_of(const Coded<Op>& op, const Operands& in) {
  return InnerCall(in, DType::F32, coded_inputs<Op>, in.size()).scratch_bytes(op.op);
}

template <typename Op>
Failure run(const Coded<Op>& op, const Operands& in) {
  InnerCall inner(in, DType::F32, coded_inputs<Op>, in.size());
  for (size_t input = 0; input < coded_inputs<Op>; ++input) {
    for (size_t index = 0, count = in[input].size(); index < count; ++index) {
      inner.input(input).set(index,
                             decoded(input == 0 ? op.x : op.right, in[input].get<double>(index)));
    }
  }
  const Failure failure = run(op.op, inner.operands());
  for (size_t index = 0, count = in.result().size(); index < count; ++index) {
    const double value = clamped({{}, op.low, op.high}, inner.result().get<double>(index));
    in.result().set(index, encoded(op.result, value));
  }
  return failure;
}

template size_t scratch_of(const Coded<Binary>&, const Operands&);
template size_t scratch_of(const Coded<Pool>&, const Operands&);
template size_t scratch_of(const Coded<Reduce>&, const Operands&);
template size_t scratch_of(const Coded<Resize>&, const Operands&);
template Failure run(const Coded<Binary>&, const Operands&);
template Failure run(const Coded<Pool>&, const Operands&);
template Failure run(const Coded<Reduce>&, const Operands&);
template Failure run(const Coded<Resize>&, const Operands&);

size_t scratch_of(const IntegerLinear& /*op*/, const Operands& in) {
  return layer_call(in).scratch_bytes(MatMul{});
}

Failure run(const IntegerLinear& op, const Operands& in) {
  const TensorView& x = in[IntegerLayer::X];
  const TensorView& weight = in[IntegerLayer::Weight];
  const size_t depth = x.shape().back();
  const size_t columns = in.result().shape().back();
  InnerCall inner = layer_call(in);
  centre(
      x, in.find(IntegerLayer::XZero), [&](size_t index) { return index / depth; }, inner.input(0));
  TensorView& right = inner.input(1);
  std::swap(right.type.shape[right.shape().rank() - 2], right.type.shape.back());
  for (size_t index = 0, count = weight.size(); index < count; ++index) {
    const size_t column = index / depth % columns;
    right.as<double>()[(index / depth / columns * depth + index % depth) * columns + column] =
        weight.get<double>(index) - parameter_at(in.find(IntegerLayer::WeightZero), column);
  }
  run(MatMul{}, inner.operands());

  // A batch of weights may repeat x's rows.
  const Shape rows = axes_between(in.result().shape(), 0, in.result().shape().rank() - 1);
  const Strides steps = repeating(axes_between(x.shape(), 0, x.shape().rank() - 1), rows);
  finish_layer(op, op.epilogue, in, inner.result(), [&](size_t index) {
    size_t row = 0;
    for (size_t axis = rows.rank(), left = index / columns; axis-- > 0; left /= rows[axis]) {
      row += left % rows[axis] * steps[axis];
    }
    return SumPlace{row, index % columns};
  });
  return nullptr;
}

size_t scratch_of(const IntegerConvolution& op, const Operands& in) {
  return layer_call(in).scratch_bytes(op.convolution);
}

Failure run(const IntegerConvolution& op, const Operands& in) {
  const TensorView& x = in[IntegerLayer::X];
  const Shape& weight = in[IntegerLayer::Weight].shape();
  const size_t image = x.shape().elements(1);
  const size_t filter = weight.elements(1);
  const size_t taps = weight.elements(2);
  const size_t group_rows = weight[0] / op.convolution.groups;
  const auto channel_of = [&](size_t index) {
    return op.convolution.transposed
               ? index / filter / group_rows * weight[1] + index / taps % weight[1]
               : index / filter;
  };
  InnerCall inner = layer_call(in);
  centre(
      x, in.find(IntegerLayer::XZero), [&](size_t index) { return index / image; }, inner.input(0));
  centre(in[IntegerLayer::Weight], in.find(IntegerLayer::WeightZero), channel_of, inner.input(1));
  convolve(op.convolution, {}, inner.operands());

  const Lines channels = lines_along(in.result().shape(), 1);
  finish_layer(op, op.convolution.epilogue, in, inner.result(), [&](size_t index) {
    const size_t plane = index / channels.inner;
    return SumPlace{plane / channels.extent, plane % channels.extent};
  });
  return nullptr;
}

}  // namespace idaten::reference
