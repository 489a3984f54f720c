#include "passes/rewriter.h"

#include <algorithm>
#include <utility>

namespace idaten::passes {

using ir::Linear;

Rewriter::Rewriter(const ir::Graph& source)
    : source_(source), mapping_(source.values().size(), ir::absent) {
  for (const ir::ValueId input : source.inputs()) {
    mapping_[input] = target_.add_input(source.value(input).name, source.value(input).type);
  }
}

ir::ValueId Rewriter::operator[](ir::ValueId old) {
  if (old == ir::absent) {
    return ir::absent;
  }
  const ir::ValueInfo& value = source_.value(old);
  if (mapping_[old] == ir::absent && value.is_constant()) {
    mapping_[old] = target_.add_constant(value);
  }
  return mapping_[old];
}

std::vector<ir::ValueId> Rewriter::inputs_of(const ir::Node& old) {
  std::vector<ir::ValueId> inputs(old.inputs.size());
  std::ranges::transform(old.inputs, inputs.begin(), [&](ir::ValueId id) { return (*this)[id]; });
  return inputs;
}

const ir::Node& Rewriter::emit(const ir::Node& old, const ir::Operator& op,
                               std::vector<ir::ValueId> inputs) {
  const ir::Node& added = target_.add_node(op, std::move(inputs), old.name);
  for (size_t index = 0; index < old.outputs.size(); ++index) {
    replace(old.outputs[index], added.outputs[index]);
  }
  return added;
}

ir::Graph Rewriter::finish() {
  for (size_t index = 0; index < source_.outputs().size(); ++index) {
    target_.add_output((*this)[source_.outputs()[index]], source_.output_names()[index]);
  }
  return std::move(target_);
}

bool is_layer(const ir::Node& node) {
  return is_any_of<Linear, ir::Convolution, ir::IntegerLinear, ir::IntegerConvolution>(node.op);
}

const Epilogue& epilogue_of(const ir::Node& layer) {
  if (const ir::Convolution* convolution = convolution_of(layer)) {
    return convolution->epilogue;
  }
  const auto* linear = op_if<Linear>(&layer);
  return linear != nullptr ? linear->epilogue : std::get<ir::IntegerLinear>(layer.op).epilogue;
}

Epilogue& epilogue_of(ir::Node& layer) {
  return const_cast<Epilogue&>(epilogue_of(std::as_const(layer)));
}

bool is_gated(const ir::Node& node) {
  const auto* linear = op_if<Linear>(&node);
  return linear != nullptr && linear->gated;
}

bool clamps(const Epilogue& epilogue) {
  return epilogue.low != Epilogue{}.low || epilogue.high != Epilogue{}.high;
}

bool is_plain_layer(const ir::Node& node) {
  if (!is_layer(node)) {
    return false;
  }
  const Epilogue& epilogue = epilogue_of(node);
  return epilogue.activation.kind == UnaryKind::Identity && !clamps(epilogue) && !is_gated(node) &&
         node.inputs[Layer::Residual] == ir::absent;
}

StackingKey stacking_key(const ir::Graph& graph, const ir::Node& linear) {
  return {linear.inputs[Linear::X], std::get<Linear>(linear.op).segments,
          graph.value(linear.inputs[Linear::Weight]).stored->format,
          linear.inputs[Linear::Bias] == ir::absent};
}

std::vector<ir::ValueId> stack_inputs(ir::Graph& graph,
                                      std::span<const std::vector<ir::ValueId>> parts) {
  const auto stack = [&](Linear::Input input) {
    std::string name;
    std::vector<quant::StoredTensor> tensors;
    for (const std::vector<ir::ValueId>& part : parts) {
      const ir::ValueInfo& value = graph.value(part[input]);
      name += (name.empty() ? "" : " + ") + value.name;
      tensors.push_back(input == Linear::Bias ? quant::convert(*value.stored, quant::Format::F32)
                                              : *value.stored);
    }
    return graph.add_constant(name, quant::concatenate(tensors),
                              graph.value(parts[0][input]).shard);
  };
  return {parts[0][Linear::X], stack(Linear::Weight),
          parts[0][Linear::Bias] == ir::absent ? ir::absent : stack(Linear::Bias)};
}

}  // namespace idaten::passes
