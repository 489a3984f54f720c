#include "frontends/tflite/node.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "frontends/tflite/tensors.h"

namespace idaten::frontends::tflite {
namespace {

int64_t place_of(int64_t axis, const List& order) {
  return std::ranges::find(order, axis) - order.begin();
}

Value arrange(Value x, Form form, List order) {
  if (order.empty() && form == Form::Plain) {
    return x;
  }
  const int64_t missing = std::max<int64_t>(std::ssize(order) - x.rank(), 0);
  order = order.empty() ? order_of(Form::Plain, x.rank()) : order;
  require(std::ssize(order) == missing + x.rank(), "an input of a lower rank");
  std::vector<size_t> permutation;
  for (const int64_t axis : order) {
    permutation.push_back(axis < missing ? axis
                                         : missing + axis_in(form, axis - missing, x.rank()));
  }
  x = unsqueeze(x, axis_range(0, missing));
  return std::ranges::equal(permutation, axis_range(0, x.rank()), std::equal_to<int64_t>())
             ? x
             : transpose(x, std::move(permutation));
}

// Its codes lie alike with the channels first, and folding a transpose of them would make a copy.
bool is_pointwise_filter(const Operand& operand, const List& order) {
  const TensorView& tensor = *operand.tensor;
  return !operand.value && is_quantised(tensor) && tensor.quantisation.block == 0 &&
         tensor.shape.size() == 4 && tensor.shape[1] == 1 && tensor.shape[2] == 1 &&
         order == order_of(Form::ChannelsFirst, 4);
}

}  // namespace

List order_of(Form form, int64_t rank) {
  List order = axis_range(0, rank);
  if (form == Form::ChannelsFirst && rank > 2) {
    std::rotate(order.begin() + 1, order.end() - 1, order.end());
  }
  return order;
}

int64_t axis_in(Form form, int64_t axis, int64_t rank) {
  return place_of(axis, order_of(form, rank));
}

Results::Results(const Values& all, Form form) {
  for (const Value value : all) {
    push_back({value, form});
  }
}

Value Reader::constant(const TensorView& tensor, bool real) {
  const DType dtype = dtype_of(tensor);
  const bool as_floats = dtype == DType::F32 || (real && is_float(dtype) && dtype != DType::F64);
  return constant(tensor, as_floats ? Reading::Floats : Reading::Plain);
}

Value Reader::constant(const TensorView& tensor, Reading reading) {
  const std::pair key(&tensor, reading);
  if (!constants_.contains(key)) {
    ir::Graph aside;
    if (reading == Reading::Floats) {
      aside.add_constant(tensor.name, read_floats(tensor, bytes));
    } else {
      ir::Literal literal = read_literal(tensor);
      if (reading == Reading::PointwiseFilter) {
        std::swap(literal.type.shape[1], literal.type.shape[3]);
      }
      aside.add_constant(tensor.name, std::move(literal));
    }
    constants_[key] = aside.values().front();
  }
  Value& value = added_[key];
  return value ? value : value = {&builder, builder.graph.add_constant(constants_[key])};
}

int64_t Reader::rank(const Operand& operand) const {
  return operand.value ? operand.value.rank()
                       : static_cast<int64_t>(shape_of(*operand.tensor).rank());
}

Scaling Reader::scaling(const Operand& operand) {
  const TensorView& tensor = *operand.tensor;
  const Quantisation& given = tensor.quantisation;
  if (given.block != 0) {
    const Shape shape = shape_of(tensor);
    require(shape.rank() == 2, "a matrix where there are blocks");
    const auto per_block = [&](int32_t index) {
      return reshape(constant(operand.subgraph->tensors[index], true), {tensor.shape[0], -1});
    };
    return {per_block(given.block_scales),
            given.block_zeros == omitted ? Value{}
                                         : cast(per_block(given.block_zeros), dtype_of(tensor)),
            1, static_cast<size_t>(given.block)};
  }
  check_scales(tensor);
  const Shape shape = given.scales.size() == 1 ? Shape{} : Shape{given.scales.size()};
  const ir::Literal zeros(ir::TensorType{dtype_of(tensor), shape});
  for (size_t index = 0; !given.zeros.empty() && index < given.scales.size(); ++index) {
    zeros.view().set(index, given.zeros[std::min(index, given.zeros.size() - 1)]);
  }
  return {builder.constant({DType::F32, shape}, given.scales.data()),
          builder.constant(zeros.type, zeros.bytes.data()), shape.rank() == 0 ? 0 : given.axis};
}

Value Reader::read(const Operand& operand, const List& order, bool real) {
  refuse_if(static_cast<bool>(operand.imaginary), "complex numbers");
  real |= operand.is_decoded;
  if (real && is_pointwise_filter(operand, order)) {
    const auto [scale, zero, axis, block] = scaling(operand);
    return dequantise(constant(*operand.tensor, Reading::PointwiseFilter), scale, zero,
                      place_of(axis, order));
  }
  const Value x = operand.value ? operand.value : constant(*operand.tensor, real);
  if (!real || !is_quantised(*operand.tensor)) {
    const Value arranged = arrange(x, operand.form, order);
    return real ? widen(arranged) : arranged;
  }
  const auto [scale, zero, axis, block] = scaling(operand);
  if (block != 0) {
    return arrange(dequantise(arrange(x, operand.form, {}), scale, zero, axis, block), Form::Plain,
                   order);
  }
  const Value codes = arrange(x, operand.form, order);
  const bool moves_axis = !order.empty() && scale.rank() != 0;
  return dequantise(codes, scale, zero,
                    moves_axis ? place_of(axis + codes.rank() - x.rank(), order) : axis);
}

Operand Reader::store(Operand result, const TensorView& tensor, const SubgraphView& subgraph) {
  if (result.tensor != nullptr) {
    return result;
  }
  Value& value = result.value;
  result.tensor = &tensor;
  result.subgraph = &subgraph;
  refuse_if(tensor.type->dtype && tensor.type->bits < 8, "results of under 8 bits");
  if (is_float(value.dtype()) && is_integer(dtype_of(tensor)) &&
      (is_quantised(tensor) || !tensor.quantisation.scales.empty())) {
    refuse_if(!is_quantised(tensor), "quantised results of over 16 bits");
    const auto [scale, zero, axis, block] = scaling(result);
    refuse_if(block != 0, "results that are quantised by blocks");
    value = quantise(widen(value), dtype_of(tensor), scale, zero,
                     scale.rank() == 0 ? 0 : axis_in(result.form, axis, value.rank()));
  }
  value = cast(value, dtype_of(tensor));
  return result;
}

const Operand& Node::operand(size_t input) const {
  if (!has(input)) {
    fail(ErrorCode::InvalidFile, "input {} is missing", input);
  }
  return operands[input];
}

const TensorView& Node::output_tensor() const {
  require(output_count() > 0, "an output");
  return subgraph.tensors[view.outputs[0]];
}

int64_t Node::axis(size_t input, int64_t index) const {
  const int64_t count = rank(input);
  if (index < -count || index >= count) {
    fail(ErrorCode::InvalidFile, "tensor '{}' has no axis {}", tensor(input).name, index);
  }
  return index < 0 ? index + count : index;
}

Operand Node::output(Value value, Value imaginary) const {
  return {
      .value = value, .tensor = &output_tensor(), .subgraph = &subgraph, .imaginary = imaginary};
}

Node Node::with_part(bool imaginary) const {
  refuse_if(!operand(0).imaginary, "an input that RFFT2D did not give");
  Node node = *this;
  const Value other = std::exchange(node.operands[0].imaginary, {});
  node.operands[0].value = imaginary ? other : operands[0].value;
  return node;
}

bool Node::is_coded(size_t input) const {
  return !operand(input).is_decoded && is_quantised(tensor(input));
}

Value Node::raw(size_t input, Form wanted) const {
  return reader.read(operand(input), wanted == Form::Plain ? List{} : order_of(wanted, rank(input)),
                     false);
}

Value Node::real(size_t input, Form wanted) const {
  return real(input, wanted == Form::Plain ? List{} : order_of(wanted, rank(input)));
}

Value Node::real(size_t input, const List& order) const {
  return reader.read(operand(input), order, true);
}

Value Node::decode(size_t input, Value elements) const {
  if (!is_coded(input)) {
    return widen(elements);
  }
  refuse_if(tensor(input).quantisation.scales.size() != 1, "an input that has several scales");
  const Scaling scaling = reader.scaling(operand(input));
  return dequantise(elements, scaling.scale, scaling.zero);
}

Value Node::integers(size_t input) const {
  const Value x = raw(input);
  require(is_integer(x.dtype()), "integers for its axes, extents and indices");
  const std::shared_ptr<const ir::Literal> known = x.info().literal;
  return known
             ? builder.constant({DType::I64, x.shape()}, known->view().to_vector<int64_t>().data())
             : cast(x, DType::I64);
}

Value Node::vector(size_t input) const {
  const Value x = integers(input);
  return x.shape().rank() == 1 ? x : reshape(x, {-1});
}

List Node::list(size_t input) const {
  const std::shared_ptr<const ir::Literal> known = integers(input).info().literal;
  if (!known) {
    fail(ErrorCode::Unsupported, "an input {} that is known only at run time", input);
  }
  return known->view().to_vector<int64_t>();
}

int64_t Node::integer(size_t input) const {
  const List values = list(input);
  require(values.size() == 1, "one number where it has a list");
  return values[0];
}

Form Node::common_form() const {
  const auto image = std::ranges::find(operands, Form::ChannelsFirst, &Operand::form);
  const auto fits = [&](const Operand& other) {
    return other.tensor != nullptr && (!other.value || other.value.shape().is_ranked()) &&
           reader.rank(other) <= reader.rank(*image);
  };
  return image != operands.end() && std::ranges::all_of(operands, fits) ? Form::ChannelsFirst
                                                                        : Form::Plain;
}

Value Node::broadcast(size_t input) const {
  if (common_form() == Form::Plain || rank(input) == 0) {
    return real(input);
  }
  const auto image = std::ranges::find(operands, Form::ChannelsFirst, &Operand::form);
  return real(input, order_of(Form::ChannelsFirst, reader.rank(*image)));
}

Value Node::activated(Value x) const {
  const auto clamp = [&](float low, float high) {
    if (is_float(x.dtype())) {
      return unary(UnaryKind::Clamp, x, low, high);
    }
    return std::isinf(high) ? maximum(x, low) : minimum(maximum(x, low), high);
  };
  switch (options.activation) {
    case Activation::None:
      return x;
    case Activation::Relu:
      return clamp(0, INFINITY);
    case Activation::ReluMinusOneToOne:
      return clamp(-1, 1);
    case Activation::Relu6:
      return clamp(0, 6);
    case Activation::Tanh:
      return unary(UnaryKind::Tanh, x);
  }
  fail(ErrorCode::Unsupported, "the fused activation {}", static_cast<int>(options.activation));
}

const Mapping* find_mapping(const NodeView& node) {
  static const auto by_type = [] {
    std::map<std::pair<bool, std::string_view>, const Mapping*> table;
    for (const std::span<const Mapping> family :
         {control_mappings, custom_mappings, elementwise_mappings, image_mappings,
          indexing_mappings, layer_mappings, reduction_mappings, shape_mappings, signal_mappings,
          state_mappings}) {
      for (const Mapping& mapping : family) {
        table[{family.data() == custom_mappings.data(), mapping.type}] = &mapping;
      }
    }
    return table;
  }();
  const auto found = by_type.find({node.is_custom, node.type});
  return found != by_type.end() ? found->second : nullptr;
}

}  // namespace idaten::frontends::tflite
