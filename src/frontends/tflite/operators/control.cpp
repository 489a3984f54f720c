// TFLite's branches, loops and composites, and the LSTM, which is mapped as a loop.
#include "frontends/subgraph.h"
#include "frontends/tflite/node.h"

namespace idaten::frontends::tflite {
namespace {

Values inputs_from(const Node& node, size_t first) {
  Values values;
  for (size_t input = first; input < node.input_count(); ++input) {
    values.push_back(node.raw(input));
  }
  return values;
}

Results map_composite(const Node& node) {
  return node.inline_subgraph(node.options.first_subgraph, node.builder, inputs_from(node, 0));
}

Results map_if(const Node& node) {
  const Value condition = node.raw(0);
  const Values given = inputs_from(node, 1);
  Values arguments;
  const auto build = [&](int32_t subgraph) {
    Subgraph branch = {.arguments = {condition}};
    const Values outputs = node.inline_subgraph(subgraph, branch.builder, branch.capture(given));
    arguments = branch.arguments;
    return branch.finish(outputs);
  };
  const ir::If op = {build(node.options.first_subgraph), build(node.options.second_subgraph)};
  return node.builder.add_node(op, arguments);
}

// The condition is computed before the first trip, and at the end of each.
Results map_while(const Node& node) {
  const auto condition = [&](Builder& builder, const Values& carried) {
    const Values outputs = node.inline_subgraph(node.options.first_subgraph, builder, carried);
    require(outputs.size() == 1, "a condition of one output");
    return reshape(outputs[0], {});
  };
  const Values carried = inputs_from(node, 0);
  return loop(node.builder, {.condition = condition(node.builder, carried), .carried = carried},
              [&](const Trip& trip) {
                Values outputs =
                    node.inline_subgraph(node.options.second_subgraph, trip.builder, trip.carried);
                outputs.insert(outputs.begin(), condition(trip.builder, outputs));
                return outputs;
              });
}

// ir::Recurrent has neither a projection nor the clip of the cell state, which converters set.
class Lstm {
 public:
  explicit Lstm(const Node& node) : node_(node), is_coupled_(!node.has(InputWeights)) {
    refuse_if(node.is_coded(0), "quantised activations");
    refuse_if(node.input_count() < NormScales, "the basic kernel");
    refuse_if(node.rank(StateWeights + Forget) != 2, "diagonal state weights");
  }

  // X is [steps, batch, depth], and so is the result.
  Value run(Value x) const {
    const bool is_normalised = node_.has(NormScales + Forget);
    const Value sums = matmul(x, stacked(InputWeights, {1, 0}));
    const auto state = [&](size_t input, size_t weight_axis) {
      const Value width = extent(node_.real(StateWeights + Forget), weight_axis);
      return reshape(node_.real(input), {-1, width});
    };
    const auto per_image = [&](Value initial) {
      return expand(slice(initial, 0, 0, 1), {extent(x, 1), 1});
    };
    LoopInputs inputs = {.trip_count = reshape(extent(x, 0), {}),
                         .carried = {per_image(state(State, 1)), per_image(state(CellState, 0))},
                         .captured = Values(NormScales + Gates)};
    for (size_t input = Peepholes; input < inputs.captured.size(); ++input) {
      if (node_.has(input) && input != State && input != CellState) {
        inputs.captured[input] = node_.real(input, input == Projection ? List{1, 0} : List{});
      }
    }
    inputs.captured[X] = is_normalised ? sums : sums + stacked(Biases, {0});
    inputs.captured[StateWeights] = stacked(StateWeights, {1, 0});
    return loop(node_.builder, inputs, [&](const Trip& trip) { return step(trip); }).back();
  }

 private:
  enum Gate : size_t { Input, Forget, Cell, Output, Gates };
  // Where there is an input for each gate, this is the first. The cell gate has no peephole.
  static constexpr size_t X = 0, InputWeights = 1, StateWeights = 5, Peepholes = 9, Biases = 12,
                          Projection = 16, ProjectionBias = 17, State = 18, CellState = 19,
                          NormScales = 20;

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

constexpr Mapping mappings[] = {
    {"IF", map_if},
    {"STABLEHLO_COMPOSITE", map_composite},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", map_sequence_lstm},
    {"WHILE", map_while},
};

}  // namespace

constinit const std::span<const Mapping> control_mappings = mappings;

}  // namespace idaten::frontends::tflite
