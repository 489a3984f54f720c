// TFLite's operators that keep state: the LSTM, and those on resource variables.
#include <algorithm>

#include "frontends/subgraph.h"
#include "frontends/tflite/node.h"

namespace idaten::frontends::tflite {
namespace {

// ir::Recurrent has neither a projection nor the clip of the cell state, which converters set.
class Lstm {
 public:
  explicit Lstm(const Node& node) : node_(node), is_coupled_(!node.has(InputWeights)) {
    refuse_if(node.is_coded(0), "quantised activations");
    require(node.has(State) && node.has(CellState), "two tensors for its state");
    refuse_if(node.rank(StateWeights + Forget) != 2, "diagonal state weights");
  }

  // X is [steps, batch, depth], and so is the result.
  Value run(Value x) const {
    const bool is_normalised = node_.has(NormScales + Forget);
    const Value sums = matmul(x, stacked(InputWeights, {1, 0}));
    LoopInputs inputs = {.trip_count = reshape(extent(x, 0), {}),
                         .carried = {expand(first_state(State), {extent(x, 1), 1}),
                                     expand(first_state(CellState), {extent(x, 1), 1})},
                         .captured = Values(Places)};
    for (size_t input = Peepholes; input < inputs.captured.size(); ++input) {
      if (node_.has(input) && input != State && input != CellState) {
        inputs.captured[input] = node_.real(input, input == Projection ? List{1, 0} : List{});
      }
    }
    inputs.captured[X] = is_normalised ? sums : sums + stacked(Biases, {0});
    inputs.captured[StateWeights] = stacked(StateWeights, {1, 0});
    const Values results =
        loop(node_.builder, inputs, [&](const Trip& trip) { return step(trip); });
    if (node_.variables.are_carried()) {
      node_.variables.current(name_of_state(State), node_.builder) = results[0];
      node_.variables.current(name_of_state(CellState), node_.builder) = results[1];
    }
    return results.back();
  }

 private:
  // The gates, and then the inputs. Where each gate has one, this is the first; the cell gate has
  // no peephole.
  enum : size_t {
    Input = 0,
    Forget,
    Cell,
    Output,
    Gates,
    X = 0,
    InputWeights,
    StateWeights = 5,
    Peepholes = 9,
    Biases = 12,
    Projection = 16,
    ProjectionBias,
    State,
    CellState,
    NormScales,
    Places = 24
  };

  std::string name_of_state(size_t input) const {
    return formatted("state {} '{}'", node_.view.inputs[input], node_.tensor(input).name);
  }

  // One row of zeros serves any batch.
  Value first_state(size_t input) const {
    const Value weight = node_.real(StateWeights + Forget);
    const auto width = static_cast<size_t>(weight.fixed_extent(input == State ? 1 : 0));
    require(weight.shape().elements() != 0, "weights that are not empty");
    const ir::Literal zeros(ir::TensorType{DType::F32, {1, width}});
    if (!node_.variables.are_carried()) {
      return node_.builder.constant(zeros.type, zeros.bytes.data());
    }
    node_.variables.declare(name_of_state(input), node_.builder, zeros, {dynamic, width});
    return node_.variables.current(name_of_state(input), node_.builder);
  }

  Value stacked(size_t first, const List& order) const {
    Values parts;
    for (size_t gate = is_coupled_ ? Forget : Input; gate < Gates; ++gate) {
      parts.push_back(node_.real(first + gate, order));
    }
    return concat(parts, -1);
  }

  static Value clipped(Value x, float limit) {
    return limit > 0 ? unary(UnaryKind::Clamp, x, -limit, limit) : x;
  }

  Values step(const Trip& trip) const {
    constexpr float epsilon = 1e-8F;
    const Values& given = trip.captured;
    const Value sums =
        gather(given[X], trip.iteration) + matmul(trip.carried[0], given[StateWeights]);
    Value cell = trip.carried[1];
    const int64_t width = cell.fixed_extent(1);
    const auto gate = [&](size_t which) {
      const auto first = static_cast<int64_t>(which - (is_coupled_ ? 1 : 0)) * width;
      Value sum = slice(sums, 1, first, first + width);
      if (const Value peephole = given[Peepholes + std::min<size_t>(which, Cell)];
          peephole && which != Cell) {
        sum = sum + peephole * cell;
      }
      if (given[NormScales + Forget]) {
        sum =
            emit(ir::Norm{true, epsilon}, {sum, given[NormScales + which], given[Biases + which]});
      }
      return which == Cell ? node_.activated(sum) : unary(UnaryKind::Sigmoid, sum);
    };
    const Value kept = gate(Forget);
    const Value added = (is_coupled_ ? 1 - kept : gate(Input)) * gate(Cell);
    cell = clipped(kept * cell + added, node_.options.cell_clip);
    Value state = gate(Output) * node_.activated(cell);
    if (given[Projection]) {
      state = matmul(state, given[Projection]);
      state = clipped(given[ProjectionBias] ? state + given[ProjectionBias] : state,
                      node_.options.projection_clip);
    }
    return {trip.condition, state, cell, state};
  }

  const Node& node_;
  bool is_coupled_;  // The input gate is what the forget gate leaves.
};

Results map_sequence_lstm(const Node& node) {
  require(node.rank(0) == 3, "an input of 3 axes");
  const int64_t time_axis = node.options.time_major ? 0 : 1;
  return move_axis(Lstm(node).run(move_axis(node.real(0), time_axis, 0)), 0, time_axis);
}

Results map_var_handle(const Node& node) {
  node.variables.names_of_handles[&node.output_tensor()] =
      formatted("variable '{}/{}'", node.options.container, node.options.shared_name);
  return node.output();
}

const std::string& name_of_variable(const Node& node) {
  const auto found = node.variables.names_of_handles.find(&node.tensor(0));
  refuse_if(found == node.variables.names_of_handles.end(), "a handle from another subgraph");
  return found->second;
}

Results map_read_variable(const Node& node) {
  return node.variables.current(name_of_variable(node), node.builder);
}

Results map_assign_variable(const Node& node) {
  const Value value = node.raw(1);
  const std::string& name = name_of_variable(node);
  if (node.variables.is_initialising) {
    refuse_if(!value.info().is_constant(), "an initial value that is computed");
    node.variables.declare(name, node.builder, *value.info().read(), value.shape());
    return {};
  }
  Value& current = node.variables.current(name, node.builder);
  refuse_if(current.dtype() != value.dtype() || !current.shape().matches(value.shape()),
            "a variable whose type or shape changes");
  current = value;
  return {};
}

Results map_call_once(const Node& node) {
  node.variables.is_initialising = true;
  node.inline_subgraph(node.options.first_subgraph, node.builder, {});
  node.variables.is_initialising = false;
  return {};
}

constexpr Mapping state_table[] = {
    {"ASSIGN_VARIABLE", map_assign_variable}, {"CALL_ONCE", map_call_once},
    {"READ_VARIABLE", map_read_variable},     {"UNIDIRECTIONAL_SEQUENCE_LSTM", map_sequence_lstm},
    {"VAR_HANDLE", map_var_handle},
};

}  // namespace

constinit const std::span<const Mapping> state_mappings = state_table;

}  // namespace idaten::frontends::tflite
