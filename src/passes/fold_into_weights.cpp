#include <algorithm>
#include <cmath>

#include "passes/passes.h"
#include "passes/rewriter.h"
#include "passes/weight_views.h"

namespace idaten::passes {
namespace {

using namespace ir;

static_assert(int{Norm::Scale} == int{Layer::Weight} && int{Norm::Bias} == int{Layer::Bias});

// Wider padding is left to Pad, which has no limit of a window's to keep.
constexpr int64_t widest_padding = 1 << 16;

// y = scales * (result without its bias) + shifts, channel by channel.
struct Affine {
  std::vector<float> scales;  // Empty while they are all 1.
  std::vector<float> shifts;  // Empty while there is no bias.
};

// The factor for each equal run of a weight. A transposed convolution's is [C, outputs / groups].
std::vector<float> weight_factors(const Node& node, const Shape& weight,
                                  std::vector<float> scales) {
  const auto* convolution = op_if<Convolution>(&node);
  if (convolution == nullptr || !convolution->transposed) {
    return scales;
  }
  std::vector<float> factors;
  for (size_t input = 0; input < weight[0]; ++input) {
    const auto first = scales.begin() + input / (weight[0] / convolution->groups) * weight[1];
    factors.insert(factors.end(), first, first + weight[1]);
  }
  return factors;
}

class WeightFolder {
 public:
  explicit WeightFolder(const Graph& source)
      : source_(source), flow_(source), rewriter_(source), absorbed_(source.values().size()) {}

  Graph run() {
    for (const Node& old : flow_.nodes()) {
      if (absorbed_[old.output()]) {
        continue;
      }
      Node node = {old.op, rewriter_.inputs_of(old)};
      if (convolution_of(old) != nullptr) {
        absorb_padding(old, node);
      }
      const ValueId last = can_absorb(old) ? absorb_readers(old, node) : old.output();
      rewriter_.replace(last, rewriter_.emit(old, node.op, std::move(node.inputs)).output());
    }
    return rewriter_.finish();
  }

 private:
  // Whether a Pad's value is the one that a convolution pads with.
  bool is_padding(ValueId fill, const Node& convolution) const {
    const ValueId x = convolution.inputs[Layer::X];
    if (is_any_of<Convolution>(convolution.op)) {
      return fill == absent || scalar_beside(source_, fill, x) == 0.0F;
    }
    auto code = integers_of(source_, fill);
    auto zero = integers_of(source_, convolution.inputs[IntegerLayer::XZero]);
    if (!code || !zero || zero->size() > 1) {
      return false;
    }
    code->resize(1);
    zero->resize(1);
    return code == zero;
  }

  void absorb_padding(const Node& old, Node& node) {
    const Node* pad = flow_.producer(old.inputs[Convolution::X]);
    auto* integer = std::get_if<IntegerConvolution>(&node.op);
    auto& op = integer != nullptr ? integer->convolution : std::get<Convolution>(node.op);
    if (op_if<Pad>(pad) == nullptr || op_if<Pad>(pad)->mode != PadMode::Constant || op.transposed ||
        op.window.padding != Padding::Explicit || op.window.ceil_mode) {
      return;
    }
    const ValueId x = pad->inputs[Pad::X];
    const auto amounts = integers_of(source_, pad->inputs[Pad::Amounts]);
    const auto axes = integers_of(source_, pad->inputs[Pad::Axes]);
    const size_t rank = shape_of(source_, x).rank();
    if (!amounts || !axes || rank == 0 || !is_padding(pad->inputs[Pad::Value], old)) {
      return;
    }
    Window window = op.window;
    const size_t count = amounts->size() / 2;
    for (size_t index = 0; index < count; ++index) {
      const size_t axis = axes->empty() ? index : ((*axes)[index] + rank) % rank;
      for (const auto& [amount, side] :
           {std::pair((*amounts)[index], &WindowAxis::pad_before),
            std::pair((*amounts)[count + index], &WindowAxis::pad_after)}) {
        if (amount == 0) {
          continue;
        }
        if (axis < 2 || std::max<uint64_t>(amount, window.axes[axis - 2].*side) > widest_padding) {
          return;
        }
        window.axes[axis - 2].*side += amount;
      }
    }
    op.window = window;
    node.inputs[Convolution::X] = rewriter_[x];
  }

  size_t channel_axis(const Node& node) const {
    return convolution_of(node) != nullptr ? 1 : shape_of(source_, node.output()).rank() - 1;
  }

  bool is_constant_or_absent(ValueId value) const {
    return value == absent || source_.value(value).stored;
  }

  bool can_absorb(const Node& node) const {
    const auto& [dtype, shape] = source_.value(node.output()).type;
    if ((!is_plain_layer(node) && !is_any_of<Norm>(node.op)) || dtype != DType::F32 ||
        shape.rank() == 0) {
      return false;
    }
    const size_t channels = shape[channel_axis(node)];
    return channels != dynamic && channels != 0 && is_constant_or_absent(node.inputs[Layer::Bias]);
  }

  // Scaling would copy a shared weight, and widen one that a Linear keeps in a narrow format.
  bool can_scale(const Node& node) const {
    const ValueId weight = node.inputs[Layer::Weight];
    return is_constant_or_absent(weight) &&
           (is_any_of<Norm>(node.op) ||
            (flow_.uses(weight) == 1 &&
             (is_any_of<Convolution>(node.op) ||
              source_.value(weight).stored->format == quant::Format::F32)));
  }

  // Takes in `reader` if it is an affine function of `value`, which is the layer's result so far.
  bool absorb(const Node& layer, ValueId value, const Node* reader, Affine& affine) const {
    using enum BinaryKind;
    const auto* binary = op_if<Binary>(reader);
    if (binary == nullptr) {
      return false;
    }
    const BinaryKind kind = binary->kind;
    const bool is_left = reader->inputs[Binary::Left] == value;
    const bool scales = kind == Multiply || (kind == Divide && is_left);
    if (scales ? !can_scale(layer) : kind != Add && (kind != Subtract || !is_left)) {
      return false;
    }
    const auto operand =
        per_channel(source_.value(reader->inputs[is_left ? Binary::Right : Binary::Left]),
                    shape_of(source_, layer.output()), channel_axis(layer));
    if (!operand || (kind == Divide && !std::ranges::all_of(*operand, [](float divisor) {
                       return std::isnormal(divisor);
                     }))) {
      return false;
    }
    if (const ValueId bias = layer.inputs[Layer::Bias]; bias != absent && value == layer.output()) {
      affine.shifts = source_.value(bias).stored->to_floats();
    }
    const auto combine = [&](std::vector<float>& values) {
      std::ranges::transform(values, *operand, values.begin(), [&](float left, float right) {
        return kind == Add        ? left + right
               : kind == Subtract ? left - right
               : kind == Multiply ? left * right
                                  : left / right;
      });
    };
    if (scales) {
      affine.scales.resize(operand->size(), 1);
      combine(affine.scales);
    } else {
      affine.shifts.resize(operand->size());
    }
    combine(affine.shifts);
    return true;
  }

  // Returns the source value that the node then stands for.
  ValueId absorb_readers(const Node& old, Node& node) {
    Affine affine;
    ValueId last = old.output();
    while (absorb(old, last, flow_.sole_reader(last), affine)) {
      last = flow_.sole_reader(last)->output();
      absorbed_[last] = true;
    }
    Graph& target = rewriter_.target();
    const auto vector = [](const std::vector<float>& values) {
      return quant::from_floats({values.size()}, values);
    };
    if (!affine.shifts.empty()) {
      node.inputs[Layer::Bias] = target.add_constant(old.name + " bias", vector(affine.shifts));
    }
    if (affine.scales.empty()) {
      return last;
    }
    const ValueId weight = old.inputs[Layer::Weight];
    if (is_any_of<Norm>(old.op)) {
      if (weight != absent) {
        std::ranges::transform(affine.scales, source_.value(weight).stored->to_floats(),
                               affine.scales.begin(), std::multiplies());
      }
      node.inputs[Norm::Scale] = target.add_constant(old.name + " scale", vector(affine.scales));
    } else {
      const ValueInfo& value = source_.value(weight);
      node.inputs[Layer::Weight] = target.add_constant(
          value.name, scaled_view(*value.stored,
                                  weight_factors(old, value.type.shape, std::move(affine.scales))));
    }
    return last;
  }

  const Graph& source_;
  Dataflow flow_;
  Rewriter rewriter_;
  std::vector<bool> absorbed_;  // By the result of the node.
};

}  // namespace

Graph fold_into_weights(const Graph& graph) {
  return WeightFolder(graph).run();
}

}  // namespace idaten::passes
