// Each operator is one step, whose task takes a part of one sequence's state through all of that
// sequence's tokens. The delta rule's norm and gate travel to its reader.
#include "lowering/delta_net/family.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "kernels/delta_net/kernels.h"

namespace idaten::lowering {
namespace {

using ir::CausalConvolution;
using ir::DeltaRule;

static_assert(CausalConvolution::most_taps == kernels::most_causal_taps);

// The rows that a task works on stay in the L1 cache with their weights.
constexpr size_t task_channels = 256;

StatePlace reserve_floats(const ir::Node& node, size_t floats, Compilation& compilation) {
  return compilation.state.reserve(ir::PageKind::Recurrent,
                                   compilation.graph.value(node.output()).shard,
                                   checked_multiply(floats, sizeof(float)));
}

Stretches stretches_of(const ir::Node& node, const StatePlace& place, Emission& steps) {
  const ir::ValueId table = node.inputs.back();
  return {place, steps.dense_input(table), steps.shape(table), steps.shape(node.output())[0],
          &steps.state()};
}

Runs matrix_input(const ir::Node& node, size_t input, Emission& steps) {
  return steps.input_runs(node.inputs[input], ir::row_major_order(2));
}

kernels::MatrixView view_from(const Runs& matrix, size_t row, size_t column) {
  return {matrix.run(row) + column, static_cast<size_t>(matrix.stride)};
}

// A task's floats of the state before a stretch. A new sequence's zeros are made where they go.
const float* state_before(const float* from, float* to, size_t first, size_t count) {
  if (from == nullptr) {
    std::fill_n(to + first, count, 0.0F);
  }
  return (from == nullptr ? to : from) + first;
}

void emit_causal_convolution(const ir::Node& node, const StatePlace& place, Emission& steps) {
  const Runs x = matrix_input(node, CausalConvolution::X, steps);
  const Runs weights = matrix_input(node, CausalConvolution::Weights, steps);
  const Stretches stretches = stretches_of(node, place, steps);
  const Tensor out = steps.dense_output(node.output());
  const size_t taps = steps.shape(node.inputs[CausalConvolution::Weights])[0];
  const size_t channels = steps.shape(node.output())[1];
  const size_t blocks = divide_up(channels, task_channels);
  const auto body = [=, convolve = steps.isa().delta_net().convolve](size_t task, std::byte*) {
    const size_t channel = task % blocks * task_channels;
    const size_t count = std::min(task_channels, channels - channel);
    const size_t offset = channel * (taps - 1);
    stretches.for_each(task / blocks,
                       [&](size_t first, size_t tokens, const float* from, float* to) {
                         convolve({.in = view_from(x, first, channel),
                                   .weights = view_from(weights, 0, channel),
                                   .from = state_before(from, to, offset, count * (taps - 1)),
                                   .to = to + offset,
                                   .out = out.row(first) + channel,
                                   .out_stride = channels,
                                   .tokens = tokens,
                                   .channels = count,
                                   .taps = taps});
                       });
  };
  const double flops = 2.0 * static_cast<double>(stretches.batch_tokens * channels * taps);
  steps.add({"causal convolution", flops}, std::array<Tensor, 4>{x, weights, stretches.table, out},
            stretches.sequences() * blocks, 0, body);
}

// A DeltaRule node's tensors, as calls of the kernel.
struct DeltaCalls {
  DeltaRule op;
  const kernels::DeltaNetKernels* kernel;
  Stretches stretches;
  Runs x;
  Runs steps;
  Runs strengths;
  Runs decays;
  Runs out;

  size_t head_strips() const { return divide_up(op.value_size, kernel->strip_columns); }

  void run(size_t sequence, size_t head, size_t first_strip, size_t strips,
           std::byte* scratch) const {
    const size_t strip_floats = kernel->strip_floats(op.key_size);
    const size_t offset = (head * head_strips() + first_strip) * strip_floats;
    const size_t column = first_strip * kernel->strip_columns;
    stretches.for_each(sequence, [&](size_t first, size_t tokens, const float* from, float* to) {
      kernel->recur({.queries = view_from(x, first, op.query_column(head)),
                     .keys = view_from(x, first, op.key_column(head)),
                     .values = view_from(x, first, op.value_column(head) + column),
                     .steps = view_from(steps, first, head),
                     .strengths = view_from(strengths, first, head),
                     .rate = decays.run(0)[head],
                     .bias = decays.run(1)[head],
                     .length_epsilon = DeltaRule::length_epsilon,
                     .from = state_before(from, to, offset, strips * strip_floats),
                     .to = to + offset,
                     .out = out.run(first) + head * op.value_size + column,
                     .out_stride = static_cast<size_t>(out.stride),
                     .tokens = tokens,
                     .key_size = op.key_size,
                     .columns = std::min(strips * kernel->strip_columns, op.value_size - column)},
                    scratch);
    });
  }
};

void leave_gated_norm(const DeltaRule& op, const ir::Node& node, const Runs& unfinished,
                      Emission& steps) {
  const Runs gates = matrix_input(node, DeltaRule::Gates, steps);
  const Tensor scale = steps.dense_input(node.inputs[DeltaRule::Scale]);
  const size_t width = steps.shape(node.output())[1];
  const auto stage = [=, normalize = steps.isa().rows().normalize,
                      gate = steps.isa().delta_net().gate](size_t token, size_t /*count*/,
                                                           const float* in, float* out) {
    normalize({op.value_size, false, op.epsilon, scale.data(), nullptr}, in, width / op.value_size,
              out);
    gate(gates.run(token), width, out);
  };
  steps.output_lines(
      node.output(), {"gated norm"},
      {.source = unfinished, .width = width, .stages = {stage}, .operands = {gates, scale}});
}

void emit_delta_rule(const DeltaRule& op, const ir::Node& node, const StatePlace& place,
                     Emission& steps) {
  const ir::TensorType& result = steps.type(node.output());
  Runs out = {steps.temporary(result.bytes()), static_cast<ptrdiff_t>(result.shape[1])};
  out.strides = ir::dense_strides(result.shape);
  const DeltaCalls calls = {op,
                            &steps.isa().delta_net(),
                            stretches_of(node, place, steps),
                            matrix_input(node, DeltaRule::X, steps),
                            matrix_input(node, DeltaRule::Steps, steps),
                            matrix_input(node, DeltaRule::Strengths, steps),
                            matrix_input(node, DeltaRule::Decays, steps),
                            out};
  // Each part of a head normalises the keys and queries anew, so heads are cut only as far as the
  // workers need. One sequence may have nearly all of the tokens.
  const size_t heads = result.shape[1] / op.value_size;
  const size_t strips = calls.head_strips();
  const size_t part_strips = divide_up(strips, divide_up(4 * steps.workers(), heads));
  const size_t parts = divide_up(strips, part_strips);
  const auto body = [=](size_t task, std::byte* scratch) {
    const size_t first = task % parts * part_strips;
    calls.run(task / parts / heads, task / parts % heads, first,
              std::min(part_strips, strips - first), scratch);
  };
  const double flops =
      7.0 * static_cast<double>(result.shape.elements()) * static_cast<double>(op.key_size);
  steps.add({"delta rule", flops},
            std::array<Tensor, 6>{calls.x, calls.steps, calls.strengths, calls.decays, out,
                                  calls.stretches.table},
            calls.stretches.sequences() * heads * parts, calls.kernel->scratch_bytes(op.key_size),
            body);
  leave_gated_norm(op, node, out, steps);
}

}  // namespace

Emitter lower(const CausalConvolution& /*op*/, const ir::Node& node, Compilation& compilation) {
  const Shape& weights =
      compilation.graph.value(node.inputs[CausalConvolution::Weights]).type.shape;
  const StatePlace place = reserve_floats(node, (weights[0] - 1) * weights[1], compilation);
  return [&node, place](Emission& steps) { emit_causal_convolution(node, place, steps); };
}

Emitter lower(const DeltaRule& op, const ir::Node& node, Compilation& compilation) {
  const kernels::DeltaNetKernels& kernel = compilation.isa.delta_net();
  const size_t heads = compilation.graph.value(node.inputs[DeltaRule::Decays]).type.shape[1];
  const size_t strips = heads * divide_up(op.value_size, kernel.strip_columns);
  const StatePlace place =
      reserve_floats(node, checked_multiply(strips, kernel.strip_floats(op.key_size)), compilation);
  return [op, &node, place](Emission& steps) { emit_delta_rule(op, node, place, steps); };
}

}  // namespace idaten::lowering
