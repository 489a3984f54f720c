#include "lowering/integer_layers/outputs.h"

#include <algorithm>
#include <cmath>

namespace idaten::lowering::integer_layers {
namespace {

constexpr size_t widest_vector = 64;

bool has_codes(const Coding& coding) {
  return coding.dtype == DType::I8 || coding.dtype == DType::U8;
}

float unit_of(const Coding& coding) {
  return has_codes(coding) ? coding.scale : 1;
}

int32_t unsigned_zero(const Coding& coding) {
  return coding.zero - (coding.dtype == DType::I8 ? INT8_MIN : 0);
}

// In the coding's units from its zero, and within its range.
float in_units(const Coding& coding, float number) {
  if (!has_codes(coding)) {
    return number;
  }
  const auto zero = static_cast<float>(unsigned_zero(coding));
  return std::clamp(std::nearbyint(number / coding.scale), -zero, UINT8_MAX - zero);
}

// Also gives the unit that the scaled sums are wanted in.
kernels::Requantisation rule_of(const Layer& layer, const Emission& steps, float& unit) {
  ir::IntegerLayer op = layer.op;
  op.residual = layer.stored(layer.input(Role::Residual), op.residual, steps);
  op.result = layer.stored(layer.node.output(), op.result, steps);
  const bool has_residual = layer.input(Role::Residual) != ir::absent;
  kernels::Requantisation rule = {.activation = layer.epilogue.activation,
                                  .residual = op.residual.dtype,
                                  .result = op.result.dtype,
                                  .low = layer.epilogue.low,
                                  .high = layer.epilogue.high};
  // Rounding keeps the order of numbers, so a clamp can follow it.
  float low = rule.addend_low;
  float high = rule.addend_high;
  if (rule.activation.kind == UnaryKind::Clamp) {
    low = std::min(rule.activation.alpha, rule.activation.beta);
    high = rule.activation.beta;
    rule.activation = {};
  }
  unit = unit_of(has_residual ? op.activated : op.result);
  if (has_residual) {
    rule.addend_low = in_units(op.activated, low);
    rule.addend_high = in_units(op.activated, high);
    rule.rounds_addend = has_codes(op.activated);
    rule.addend_gain = unit / unit_of(op.result);
    rule.residual_gain = unit_of(op.residual) / unit_of(op.result);
    rule.residual_offset =
        has_codes(op.residual) ? -static_cast<float>(op.residual.zero) * rule.residual_gain : 0;
  } else {
    rule.low = std::min(std::max(low, layer.epilogue.low), layer.epilogue.high);
    rule.high = std::min(std::max(high, layer.epilogue.low), layer.epilogue.high);
  }
  if (has_codes(op.result)) {
    rule.zero = static_cast<uint8_t>(unsigned_zero(op.result));
    rule.lowest = static_cast<uint8_t>(in_units(op.result, rule.low) + rule.zero);
    rule.highest = static_cast<uint8_t>(in_units(op.result, rule.high) + rule.zero);
  }
  if (rule.activation.kind != UnaryKind::Identity) {
    rule.activation_gain = 1 / std::exchange(unit, 1.0F);
  }
  return rule;
}

}  // namespace

// How to work out each channel's offset, scale and bias.
struct Outputs::Terms {
  size_t channels;
  size_t room;
  Tensor bias;
  bool bias_is_integer;
  Parameter weight_scale;
  float x_scale;
  float unit;

  // The channels repeat to the end of the room.
  void write(std::byte* to) const {
    auto* const offsets = reinterpret_cast<int32_t*>(to);
    auto* const scales = reinterpret_cast<float*>(to) + room;
    const float* const weight_scales = weight_scale.data();
    for (size_t index = 0, channel = 0; index < room; ++index) {
      offsets[index] = bias_is_integer ? bias.data<int32_t>()[channel] : 0;
      // In this order, as in ONNX Runtime and XNNPACK.
      scales[index] = x_scale *
                      (weight_scales == nullptr ? 1 : weight_scales[channel * weight_scale.step]) /
                      unit;
      scales[room + index] =
          bias.slot == nullptr || bias_is_integer ? 0 : bias.data()[channel] / unit;
      channel = channel + 1 == channels ? 0 : channel + 1;
    }
  }
};

Outputs::Parameter Outputs::parameter(Emission& steps, ir::ValueId id) {
  return {steps.dense_input(id), id != ir::absent && steps.shape(id).elements() != 1 ? 1U : 0U};
}

Outputs::Outputs(const Layer& layer, Emission& steps, bool reads_signed, size_t fold)
    : varies_by_pixel_(layer.convolution == nullptr),
      reads_signed_(reads_signed),
      flip_(flip_of(steps.type(layer.input(Role::X)).dtype, reads_signed)),
      x_zero_(parameter(steps, layer.input(Role::XZero))) {
  const Shape& shape = steps.shape(layer.node.output());
  const ir::AxisOrder order = layer.convolution == nullptr ? ir::row_major_order(shape.rank())
                                                           : ir::channels_last_order(shape.rank());
  channels_ = shape[order.back()];
  room_ = round_up(fold * channels_, widest_vector) + widest_vector;
  float unit = 1;
  rule_ = rule_of(layer, steps, unit);
  make_terms(layer, steps, unit);
  residual_ = steps.input_runs(layer.input(Role::Residual), order);
  // A load would wait for the store of a partial vector that it overlaps.
  const bool is_whole = channels_ % (layer.kernels.panel_vectors * layer.kernels.lanes) == 0;
  out_ = steps.output_runs(layer.node.output(), order, 1,
                           {is_whole ? layer.input(Role::Residual) : ir::absent});
}

void Outputs::make_terms(const Layer& layer, Emission& steps, float unit) {
  const ir::ValueId bias = layer.input(Role::Bias);
  const bool bias_is_integer = bias != ir::absent && steps.type(bias).dtype == DType::I32;
  has_biases_ = bias != ir::absent && !bias_is_integer;
  Terms terms = {channels_,
                 room_,
                 steps.dense_input(bias),
                 bias_is_integer,
                 parameter(steps, layer.input(Role::WeightScale)),
                 1,
                 unit};
  const ir::Literal* x_scale = steps.known(layer.input(Role::XScale));
  if (x_scale != nullptr && x_scale->view().size() == 1) {
    terms.x_scale = x_scale->view().get<float>(0);
  } else {
    x_scale_ = parameter(steps, layer.input(Role::XScale));
  }

  const size_t bytes = 3 * room_ * sizeof(float);
  const auto is_known = [&](Role role, const Tensor& tensor) {
    return tensor.slot == nullptr ||
           (steps.known(layer.input(role)) != nullptr && tensor.slot->address != nullptr);
  };
  if (!is_known(Role::Bias, terms.bias) || !is_known(Role::WeightScale, terms.weight_scale)) {
    terms_ = steps.temporary(bytes);
    steps.add({"scales"}, std::array<Tensor, 3>{terms.bias, terms.weight_scale, terms_}, 1, 0,
              [terms, to = terms_](size_t /*task*/, std::byte* /*scratch*/) {
                terms.write(to.data<std::byte>());
              });
    return;
  }
  size_t space = bytes + widest_vector;
  known_terms_ = std::make_shared<std::vector<std::byte>>(space);
  void* start = known_terms_->data();
  terms_ = {&steps.outside(std::align(widest_vector, bytes, start, space))};
  terms.write(terms_.data<std::byte>());
  const auto is_small = [](float scale) { return std::abs(scale) < 1; };
  if (!has_codes(layer.op.result) || has_biases_ || x_scale_.slot != nullptr ||
      (varies_by_pixel_ && x_zero_.step != 0) || rule_.activation.kind != UnaryKind::Identity) {
    return;
  }
  // The quick epilogues take no care of numbers beyond 32 bits.
  if (layer.input(Role::Residual) == ir::absent) {
    rule_.only_rounds = std::all_of(terms_.data() + room_, terms_.data() + 2 * room_, is_small);
  } else {
    rule_.only_adds_codes = rule_.rounds_addend && has_codes(layer.op.residual) &&
                            rule_.addend_gain + rule_.residual_gain < 0x1p20F;
  }
}

std::vector<Tensor> Outputs::used_with(std::initializer_list<Tensor> others) const {
  std::vector<Tensor> used = {x_zero_, x_scale_, terms_, residual_, out_};
  used.insert(used.end(), others);
  return used;
}

bool Outputs::is_dense() const {
  const auto stride = static_cast<ptrdiff_t>(channels_);
  return out_.stride == stride && (residual_.slot == nullptr || residual_.stride == stride);
}

int32_t Outputs::x_zero(size_t row) const {
  const uint8_t code =
      (x_zero_.slot == nullptr ? 0 : x_zero_.data<uint8_t>()[row * x_zero_.step]) ^ flip_;
  return reads_signed_ ? static_cast<int8_t>(code) : code;
}

kernels::IntegerDestination Outputs::destination(size_t pixel, size_t channel, size_t row) const {
  const auto place = [&](const Runs& runs, DType dtype, ptrdiff_t& stride) {
    const auto size = static_cast<ptrdiff_t>(size_of(dtype));
    stride = runs.stride * size;
    return runs.data<std::byte>() + static_cast<ptrdiff_t>(pixel) * stride + channel * size;
  };
  const float* const scales = terms_.data() + room_ + channel;
  kernels::IntegerDestination to = {.rule = &rule_,
                                    .offsets = terms_.data<int32_t>() + channel,
                                    .scales = scales,
                                    .biases = has_biases_ ? scales + room_ : nullptr,
                                    .x_zero = x_zero(row)};
  to.out = place(out_, rule_.result, to.out_stride);
  if (residual_.slot != nullptr) {
    to.residual = place(residual_, rule_.residual, to.residual_stride);
  }
  if (x_scale_.slot != nullptr) {
    to.pixel_scales = x_scale_.data() + row * x_scale_.step;
    to.scale_step = varies_by_pixel_ ? x_scale_.step : 0;
  }
  if (varies_by_pixel_ && x_zero_.step != 0) {
    to.x_zero = reads_signed_ ? INT8_MIN : 0;
    to.pixel_zeros = x_zero_.data<uint8_t>() + row;
    to.zero_flip = reads_signed_ ? flip_ ^ 0x80 : flip_;
  }
  return to;
}

}  // namespace idaten::lowering::integer_layers
