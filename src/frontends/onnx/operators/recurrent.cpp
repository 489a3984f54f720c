// ONNX's RNN, GRU and LSTM.
#include "ir/recurrent.h"

#include <cmath>

#include "frontends/onnx/node.h"

namespace idaten::frontends::onnx {
namespace {

// The lists of parameters have entries only for the functions that take them.
std::vector<UnaryFunction> read_activations(const Node& node, const Names& names) {
  using enum UnaryKind;
  const auto parameters = [&](std::string_view attribute) {
    return [list = node.find<std::vector<float>>(attribute),
            next = size_t{0}](float otherwise) mutable {
      return list != nullptr && next < list->size() ? (*list)[next++] : otherwise;
    };
  };
  auto alpha = parameters("activation_alpha");
  auto beta = parameters("activation_beta");
  std::vector<UnaryFunction> functions;
  for (const std::string_view name : names) {
    if (name == "Sigmoid" || name == "Tanh" || name == "Softplus") {
      functions.push_back({name == "Sigmoid" ? Sigmoid : name == "Tanh" ? Tanh : Softplus});
    } else if (name == "Relu") {
      functions.push_back({Clamp, 0, INFINITY});
    } else if (name == "LeakyRelu") {
      functions.push_back({LeakyRelu, alpha(0.01F)});
    } else if (name == "Elu") {
      functions.push_back({Elu, alpha(1)});
    } else if (name == "HardSigmoid") {
      functions.push_back({HardSigmoid, alpha(0.2F), beta(0.5F)});
    } else {
      fail(ErrorCode::Unsupported, "the activation {}", name);
    }
  }
  return functions;
}

template <ir::Cell Cell>
Results map_recurrent(const Node& node) {
  using enum ir::Direction;
  node.ignore({"hidden_size"});
  const auto direction = node.choice<ir::Direction>(
      "direction", {{"forward", Forward}, {"reverse", Backward}, {"bidirectional", Both}});
  const auto* names = node.find<Names>("activations");
  node.ignore({"activation_alpha", "activation_beta"});  // The usual ones take neither.
  // RNN's schema gives this default whatever the direction, and a host may fill it in.
  const bool is_usual =
      names == nullptr || (Cell == ir::Cell::Plain && *names == Names{"Tanh", "Tanh"});
  const ir::Recurrent op = {.cell = Cell,
                            .direction = direction,
                            .activations = is_usual ? ir::usual_activations(Cell, direction)
                                                    : read_activations(node, *names),
                            .clip = node.real("clip", INFINITY),
                            .linear_before_reset = node.flag("linear_before_reset"),
                            .couples_input_and_forget = node.flag("input_forget")};
  const bool batch_first = node.flag("layout");
  Values inputs = node.inputs;
  for (const size_t input : {ir::Recurrent::X, ir::Recurrent::State, ir::Recurrent::CellState}) {
    if (batch_first && node.optional_input(input)) {
      inputs[input] = transpose(inputs[input], {1, 0, 2});
    }
  }
  Results results = node.builder.add_node(op, inputs);
  for (size_t output = 0; batch_first && output < results.size(); ++output) {
    results[output] = move_axis(results[output], output == 0 ? 2 : 1, 0);
  }
  return results;
}

constexpr Mapping recurrent_table[] = {
    {"GRU", map_recurrent<ir::Cell::Gru>},
    {"LSTM", map_recurrent<ir::Cell::Lstm>},
    {"RNN", map_recurrent<ir::Cell::Plain>},
};

}  // namespace

constinit const std::span<const Mapping> recurrent_mappings = recurrent_table;

}  // namespace idaten::frontends::onnx
