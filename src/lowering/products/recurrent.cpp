// Recurrent layers. One matmul projects every time step's input; then each task walks through time
// for one direction and a few sequences.
#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "base/error.h"
#include "kernels/elementwise/kernels.h"
#include "lowering/elementwise/plane.h"
#include "lowering/products/family.h"
#include "lowering/products/linear.h"

namespace idaten::lowering {
namespace {

using ir::Cell;
using ir::Recurrent;

// The arithmetic of one time step of one sequence. Gates lie side by side, in ONNX's order.
class CellUpdate {
 public:
  CellUpdate(const kernels::PatchKernels& kernels, Cell cell,
             std::span<const UnaryFunction> activations, size_t width)
      : kernels_(kernels), cell_(cell), activations_(activations), width_(width) {}

  // `gates` has the state's share of each gate, and is overwritten.
  void operator()(const float* projected, float* gates, float* state, float* memory) const {
    using enum BinaryKind;
    const auto gate = [&](size_t index) { return gates + index * width_; };
    combine(Add, gates, projected, gates, cell_ == Cell::Lstm ? 4 : cell_ == Cell::Gru ? 2 : 1);
    if (cell_ == Cell::Plain) {
      activate(0, gates, state);
    } else if (cell_ == Cell::Lstm) {
      activate(0, gates, gates, 3);
      activate(1, gate(3), gate(3));
      combine(Multiply, gate(0), gate(3), gate(0));
      combine(Multiply, gate(2), memory, memory);
      combine(Add, gate(0), memory, memory);
      activate(2, memory, state);
      combine(Multiply, gate(1), state, state);
    } else {
      activate(0, gates, gates, 2);
      combine(Multiply, gate(1), gate(2), gate(2));
      combine(Add, projected + 2 * width_, gate(2), gate(2));
      activate(1, gate(2), gate(2));
      combine(Subtract, state, gate(2), state);
      combine(Multiply, gate(0), state, state);
      combine(Add, gate(2), state, state);
    }
  }

 private:
  void combine(BinaryKind kind, const float* left, const float* right, float* out,
               size_t gates = 1) const {
    kernels_.binary(kind, DType::F32)({1, gates * width_, {plane(out), plane(left), plane(right)}});
  }

  void activate(size_t index, const float* in, float* out, size_t gates = 1) const {
    const UnaryFunction& function = activations_[index];
    kernels_.unary(function.kind)(
        {1, gates * width_, {plane(out), plane(in)}, function.alpha, function.beta});
  }

  const kernels::PatchKernels& kernels_;
  Cell cell_;
  std::span<const UnaryFunction> activations_;
  size_t width_;
};

struct Direction {
  PackedLinear from_input;
  PackedLinear from_state;
  CellUpdate update;
  bool backward;
};

// One direction's part of the tensors. All but `states` and `projected` may be absent.
struct Walk {
  const Direction* direction;
  Tensor projected;
  Tensor first_state;
  Tensor first_memory;
  Tensor states;
  Tensor last_state;
  Tensor last_memory;
  size_t times;
  size_t batch;

  size_t scratch_bytes() const {
    const PackedMatrix& weights = direction->from_state.weights();
    return weights.kernel->tile_rows *
           (weights.activation_row_bytes() + (weights.columns + 2 * weights.depth) * sizeof(float));
  }

  void run(size_t tile, std::byte* scratch) const {
    const PackedMatrix& weights = direction->from_state.weights();
    const size_t width = weights.depth;
    const size_t first = tile * weights.kernel->tile_rows;
    const size_t rows = std::min(weights.kernel->tile_rows, batch - first);
    auto* gates = reinterpret_cast<float*>(scratch + rows * weights.activation_row_bytes());
    float* state = gates + rows * weights.columns;
    float* memory = state + rows * width;
    for (const auto& [from, to] :
         {std::pair(first_state, state), std::pair(first_memory, memory)}) {
      from.slot != nullptr ? std::copy_n(from.data() + first * width, rows * width, to)
                           : std::fill_n(to, rows * width, 0.0F);
    }

    kernels::Matmul matmul = direction->from_state.unbound();
    matmul.activations = scratch;
    matmul.out = gates;
    matmul.out_stride = weights.columns;
    for (size_t count = 0; count < times; ++count) {
      const size_t time = direction->backward ? times - 1 - count : count;
      weights.kernel->pack_activations(state, width, rows, width, scratch);
      weights.multiply(matmul, {0, rows, 0, weights.bundles}, nullptr);
      for (size_t row = 0; row < rows; ++row) {
        direction->update(projected.data() + (time * batch + first + row) * weights.columns,
                          gates + row * weights.columns, state + row * width, memory + row * width);
      }
      std::copy_n(state, rows * width, states.row(time) + first * width);
    }
    std::copy_n(state, rows * width, last_state.data() + first * width);
    if (last_memory.slot != nullptr) {
      std::copy_n(memory, rows * width, last_memory.data() + first * width);
    }
  }
};

void emit(const ir::Node& node, std::span<const Direction> directions, Emission& steps) {
  const Shape& shape = steps.shape(node.output());
  const size_t times = shape[0];
  const size_t batch = shape[2];
  const Runs x = steps.input_runs(node.inputs[Recurrent::X], ir::row_major_order(3));
  // The two inputs, the three results, and each direction's projection.
  std::vector<Tensor> used = {steps.dense_input(node.inputs[Recurrent::State]),
                              steps.dense_input(node.inputs[Recurrent::CellState])};
  for (size_t output = 0; output < 3; ++output) {
    used.push_back(output < node.outputs.size() ? steps.dense_output(node.outputs[output])
                                                : Tensor());
  }
  std::vector<Walk> walks;
  for (const Direction& direction : directions) {
    const size_t columns = direction.from_input.weights().columns;
    const Tensor projected =
        steps.temporary(ir::TensorType{DType::F32, {times, batch, columns}}.bytes());
    if (times != 0) {
      direction.from_input.emit(steps, times * batch, {x, direction.from_input.weights().depth}, {},
                                {Runs{projected, static_cast<ptrdiff_t>(columns)}});
    }
    const auto own = [&](size_t index) {
      Tensor part = used[index];
      part.offset += walks.size() * batch * shape[3] * sizeof(float);
      return part;
    };
    walks.push_back({&direction, projected, own(0), own(1), own(2), own(3), own(4), times, batch});
    used.push_back(projected);
  }
  const PackedMatrix& weights = directions[0].from_state.weights();
  const size_t tiles = divide_up(batch, weights.kernel->tile_rows);
  steps.add({"recurrence", 2.0 * shape.elements() * weights.columns}, used, walks.size() * tiles,
            walks[0].scratch_bytes(), [=](size_t task, std::byte* scratch) {
              walks[task / tiles].run(task % tiles, scratch);
            });
}

// The forms that exporters write. The rarer ones are the reference's.
bool fits_kernels(const Recurrent& op, const ir::Node& node, const Compilation& compilation) {
  const auto is_constant = [&](size_t input) {
    const ir::ValueId id = node.inputs[input];
    return id == ir::absent ||
           (compilation.graph.value(id).stored && compilation.graph.value(id).stored->bytes() != 0);
  };
  const auto has_kernel = [&](const UnaryFunction& function) {
    return compilation.isa.elementwise().patches.unary(function.kind) != nullptr;
  };
  return is_constant(Recurrent::InputWeights) && is_constant(Recurrent::StateWeights) &&
         is_constant(Recurrent::Bias) && node.inputs[Recurrent::Lengths] == ir::absent &&
         node.inputs[Recurrent::Peepholes] == ir::absent && std::isinf(op.clip) &&
         !op.couples_input_and_forget && (op.cell != Cell::Gru || op.linear_before_reset) &&
         std::ranges::all_of(op.activations, has_kernel);
}

}  // namespace

Emitter lower(const Recurrent& op, const ir::Node& node, Compilation& compilation) {
  if (!fits_kernels(op, node, compilation)) {
    return lower_to_reference(node);
  }
  compilation.taken_inputs = {Recurrent::InputWeights, Recurrent::StateWeights, Recurrent::Bias};
  const Shape& shape = compilation.graph.value(node.inputs[Recurrent::StateWeights]).type.shape;
  const size_t gates = shape[1];
  const ir::ValueId bias_id = node.inputs[Recurrent::Bias];
  const std::vector<float> biases = bias_id == ir::absent
                                        ? std::vector<float>(2 * shape[0] * gates)
                                        : compilation.graph.value(bias_id).stored->to_floats();
  std::vector<Direction> directions;
  for (size_t index = 0; index < shape[0]; ++index) {
    const auto linear = [&](size_t input, size_t half) {
      const auto bias = biases.begin() + (2 * index + half) * gates;
      const ir::ValueId id = node.inputs[input];
      const PackedMatrix weights = reserve_rows(compilation, id, index * gates, gates);
      const std::string name = formatted("part {} of bias {}", 2 * index + half, bias_id);
      return PackedLinear({}, weights,
                          &reserve_bias(compilation, id, name, weights, {bias, bias + gates}));
    };
    const size_t functions = op.activations.size() / shape[0];
    directions.push_back(
        {linear(Recurrent::InputWeights, 0), linear(Recurrent::StateWeights, 1),
         CellUpdate(compilation.isa.elementwise().patches, op.cell,
                    std::span(op.activations).subspan(index * functions, functions), shape[2]),
         op.direction == ir::Direction::Backward || index == 1});
  }
  return [&node, directions](Emission& steps) { emit(node, directions, steps); };
}

}  // namespace idaten::lowering
