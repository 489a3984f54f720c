#include "passes/narrow_floats.h"

#include "passes/rewriter.h"

namespace idaten::passes {
namespace {

using namespace ir;

bool is_product(const Operator& op) {
  return is_any_of<MatMul, Linear, DotProductAttention, Recurrent>(op);
}

// Neither an absent input nor a cache, whose format is its own affair, counts as 16 bits.
DType tensor_dtype(const Graph& graph, ValueId value) {
  return value == absent || graph.value(value).is_state ? DType::F32
                                                        : graph.value(value).type.dtype;
}

class Widener {
 public:
  explicit Widener(const Graph& source)
      : source_(source), flow_(source), rewriter_(source), states_(source.values().size()) {}

  Graph run() {
    for (const Node& node : flow_.nodes()) {
      visit(node);
    }
    for (const ValueId output : source_.outputs()) {
      as_declared(output);
    }
    return rewriter_.finish();
  }

 private:
  // Of a value of the source.
  struct State {
    DType origin = DType::F32;  // The 16-bit type that it has, or was computed from.
    bool follows_product = false;
    ValueId wide = absent;  // A 16-bit value as f32, in the target.
  };

  DType dtype_of(ValueId old) const { return tensor_dtype(source_, old); }

  ValueId cast(ValueId value, DType dtype) {
    return rewriter_.target().add_node(Cast{dtype}, {value}).output();
  }

  ValueId as_declared(ValueId old) {
    if (old != absent && rewriter_[old] == absent) {
      rewriter_.replace(old, cast(states_[old].wide, dtype_of(old)));
    }
    return rewriter_[old];
  }

  ValueId widened(ValueId old) {
    if (!is_narrow_float(dtype_of(old))) {
      return rewriter_[old];
    }
    ValueId& wide = states_[old].wide;
    return wide = wide == absent ? cast(rewriter_[old], DType::F32) : wide;
  }

  State inherited(const Node& node) const {
    State state;
    for (const ValueId input : node.inputs) {
      const DType dtype = dtype_of(input);
      if (input != absent && is_float(dtype)) {
        const DType origin = is_narrow_float(dtype) ? dtype : states_[input].origin;
        state.origin = is_narrow_float(origin) ? origin : state.origin;
        state.follows_product |= states_[input].follows_product;
      }
    }
    state.follows_product |= is_narrow_float(state.origin) && is_product(node.op);
    return state;
  }

  void visit(const Node& node) {
    State state = inherited(node);
    const auto* to = op_if<Cast>(&node);
    const bool rounds = to != nullptr && to->dtype != DType::F32 && to->dtype != state.origin;
    state.follows_product &= !rounds && !is_any_of<Convolution, If, Loop>(node.op);

    std::vector<ValueId> inputs;
    for (const ValueId input : node.inputs) {
      const bool is_parameter =
          is_any_of<Convolution>(node.op) &&
          (inputs.size() == Convolution::Weight || inputs.size() == Convolution::Bias);
      inputs.push_back(state.follows_product || is_parameter ? widened(input) : as_declared(input));
    }
    const std::vector<ValueId> results =
        rewriter_.target()
            .add_node(to != nullptr && state.follows_product ? Cast{DType::F32} : node.op,
                      std::move(inputs), node.name)
            .outputs;
    for (size_t index = 0; index < results.size(); ++index) {
      const ValueId old = node.outputs[index];
      states_[old] = state;
      if (state.follows_product && is_narrow_float(dtype_of(old))) {
        states_[old].wide = results[index];
      } else {
        rewriter_.replace(old, results[index]);
      }
    }
  }

  const Graph& source_;
  Dataflow flow_;
  Rewriter rewriter_;
  std::vector<State> states_;
};

}  // namespace

DType coarsest_float(const Graph& graph) {
  DType coarsest = DType::F32;
  const Dataflow flow(graph);
  for (const Node& node : flow.nodes()) {
    for (const ValueId input : node.inputs) {
      const DType dtype = tensor_dtype(graph, input);
      coarsest = is_narrow_float(dtype) && coarsest != DType::BF16 ? dtype : coarsest;
    }
  }
  return coarsest;
}

Graph widen_products(const Graph& graph) {
  return Widener(graph).run();
}

}  // namespace idaten::passes
