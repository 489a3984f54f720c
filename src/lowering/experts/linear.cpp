#include <algorithm>
#include <array>
#include <utility>

#include "base/arithmetic.h"
#include "lowering/cache_line.h"
#include "lowering/elementwise/plane.h"
#include "lowering/experts/family.h"
#include "lowering/experts/schedule.h"
#include "lowering/experts/tiles.h"

namespace idaten::lowering {
namespace experts {
namespace {

using ir::ExpertLinear;

// A gate that a matmul's epilogue cannot express.
class ClampedGate {
 public:
  ClampedGate(const ir::ExpertGate& gate, const kernels::PatchKernels& patches)
      : gate_(gate),
        clamp_(patches.unary(UnaryKind::Clamp)),
        activate_(patches.unary(gate.activation)),
        multiply_(patches.binary(BinaryKind::Multiply, DType::F32)),
        multiply_add_(patches.multiply_add) {}

  // `sums` has `width` of the gate, then as many of its operand.
  void apply(const float* sums, size_t width, float* out) const {
    const float scale = 1 / gate_.sharpness;
    const float offset = gate_.offset * scale;
    std::array<float, 512> operands;
    const kernels::Plane up = plane(operands.data());
    for (size_t first = 0; first < width; first += operands.size()) {
      const size_t count = std::min(operands.size(), width - first);
      const kernels::Plane gate = plane(out + first);
      clamp_({1, count, {gate, plane(sums + first)}, -__builtin_inff(), gate_.limit});
      multiply_({1, count, {gate, gate, single_plane(&gate_.sharpness)}});
      activate_({1, count, {gate, gate}});
      clamp_({1, count, {up, plane(sums + width + first)}, -gate_.limit, gate_.limit});
      multiply_add_({1, count, {up, up, single_plane(&scale), single_plane(&offset)}});
      multiply_({1, count, {gate, gate, up}});
    }
  }

 private:
  ir::ExpertGate gate_;
  kernels::PatchKernel clamp_;
  kernels::PatchKernel activate_;
  kernels::PatchKernel multiply_;
  kernels::PatchKernel multiply_add_;
};

struct PackedExperts {
  const ExpertLinear* op;
  PackedMatrix weights;
  const Packed* bias = nullptr;
  uint32_t blocks;
  bool can_pack_ahead;

  // Of the kernel's result.
  size_t columns() const { return weights.columns / (weights.gated ? 2 : 1); }

  // `out` has a row for every slot.
  void multiply(const Piece& piece, const std::byte* tiles, float* out, std::byte* scratch) const {
    const Band& band = *piece.band;
    const kernels::Matmul matmul = {
        .activations = tiles,
        .weights = weights.packed->data + band.expert * weights.bytes(),
        .bundles = weights.bundles,
        .depth = weights.depth,
        .segment_ends = &blocks,
        .segments = 1,
        .bias = bias == nullptr
                    ? nullptr
                    : reinterpret_cast<const float*>(bias->data) + band.expert * weights.lanes(),
        .epilogue = {{weights.gated ? op->gate->activation : UnaryKind::Identity}},
        .gated = weights.gated,
        .out = out + band.first_row * columns(),
        .out_stride = columns(),
        .columns = columns()};
    weights.multiply(matmul, {0, band.rows, piece.first_bundle, piece.bundles}, scratch);
  }
};

// One step for all the chosen experts. Each worker gathers the tiles of a band as it comes to it,
// so they never leave its cache.
class ExpertsStep {
 public:
  // Without a `schedule`, each worker makes its own, which for one token is sooner than waiting.
  ExpertsStep(const PackedExperts& packed, const ScheduleSizes& sizes, TileGatherer gatherer,
              const Tensor& choices, const Tensor& schedule, const Tensor& out, RunState& state)
      : packed_(packed),
        sizes_(sizes),
        gatherer_(std::move(gatherer)),
        choices_(choices),
        schedule_(schedule),
        out_(out),
        state_(state),
        tiles_at_(cache_line +
                  (schedule.slot == nullptr ? round_up(Schedule::bytes(sizes), cache_line) : 0)),
        room_at_(tiles_at_ +
                 round_up(sizes.band_rows() * packed.weights.activation_row_bytes(), cache_line)) {
    // A task should outlast the claiming of it: this many weight bytes, times rows.
    constexpr size_t least_work = size_t{32} << 10;
    const PackedMatrix& weights = packed.weights;
    const size_t rows = divide_up(sizes.slots(), sizes.experts);
    const size_t task_bundles = divide_up(divide_up(least_work, 4 * weights.panel_bytes), rows);
    tasks_ = std::min(sizes.slots(), sizes.held) * divide_up(weights.bundles, task_bundles);
  }

  void add_to(StepList& steps) const {
    const PackedMatrix& weights = packed_.weights;
    // For a shard with some of the experts, these are the means over even choices.
    const double share = static_cast<double>(sizes_.held) / static_cast<double>(sizes_.experts);
    const double touched = share * static_cast<double>(std::min(sizes_.slots(), sizes_.experts));
    steps.add({"experts' matmul", 2 * share * sizes_.slots() * weights.columns * weights.depth,
               static_cast<size_t>(touched * static_cast<double>(weights.bytes()))},
              gatherer_.x.used(std::array{gatherer_.packed_lines, choices_, schedule_, out_}),
              tasks_,
              room_at_ +
                  std::max(weights.kernel->scratch_bytes(weights.depth), gatherer_.scratch_bytes()),
              *this);
  }

  void operator()(size_t task, std::byte* scratch) const {
    auto& memo = *reinterpret_cast<Memo*>(scratch);
    const bool has_own = schedule_.slot == nullptr;
    const Schedule schedule(sizes_, has_own ? scratch + cache_line : schedule_.data<std::byte>());
    if (*scratch == std::byte{0}) {
      memo = {.has_started = true};
      if (has_own && !schedule.fill(choices_.data<uint32_t>())) {
        state_.fail(bad_choice);
      }
    }
    const bool shares_one_row = gatherer_.slots_per_line == sizes_.slots() && sizes_.tokens == 1;
    schedule.for_each_piece(task, tasks_, packed_.weights.bundles, [&](const Piece& piece) {
      const Band* previous = std::exchange(memo.gathered, piece.band);
      if (previous == nullptr || (previous != piece.band && !shares_one_row)) {
        gatherer_.gather(schedule.slots_of(*piece.band), scratch + tiles_at_, scratch + room_at_);
      }
      packed_.multiply(piece, scratch + tiles_at_, out_.data(), scratch + room_at_);
    });
  }

 private:
  // A worker's scratch holds this, its schedule, a band's tiles, and room for a kernel.
  struct Memo {
    bool has_started;
    const Band* gathered = nullptr;
  };

  const PackedExperts& packed_;
  ScheduleSizes sizes_;
  TileGatherer gatherer_;
  Tensor choices_;
  Tensor schedule_;
  Tensor out_;
  RunState& state_;
  size_t tiles_at_;
  size_t room_at_;
  size_t tasks_;
};

Tensor emit_grouping(StepList& steps, const ScheduleSizes& sizes, const Tensor& choices) {
  const Tensor schedule = steps.temporary(Schedule::bytes(sizes));
  steps.add({"group by expert"}, std::array{choices, schedule}, 1, 0,
            [=, &state = steps.state()](size_t /*task*/, std::byte* /*scratch*/) {
              if (!Schedule(sizes, schedule.data<std::byte>()).fill(choices.data<uint32_t>())) {
                state.fail(bad_choice);
              }
            });
  return schedule;
}

// The kernel's rows in the order of their slots. A reader that takes lines fetches them itself.
Lines ungrouped(const PackedExperts& packed, const ScheduleSizes& sizes, const Tensor& schedule,
                const Tensor& sums, const kernels::Isa& isa) {
  std::optional<ClampedGate> gate;
  if (packed.op->gate && !packed.weights.gated) {
    gate.emplace(*packed.op->gate, isa.elementwise().patches);
  }
  const size_t columns = packed.columns();
  const size_t width = columns / (gate ? 2 : 1);
  // A run is one line, and with a stride of zero each starts at the first row.
  const auto stage = [=](size_t slot, size_t /*count*/, const float* rows, float* out) {
    const size_t row =
        schedule.slot == nullptr ? slot : Schedule(sizes, schedule.data<std::byte>()).row_of(slot);
    if (row == Schedule::no_row) {
      return;
    }
    if (gate) {
      gate->apply(rows + row * columns, width, out);
    } else {
      std::copy_n(rows + row * columns, width, out);
    }
  };
  return {.source = {sums}, .width = width, .stages = {stage}, .operands = {schedule}};
}

void emit_experts(const PackedExperts& packed, const ir::Node& node, Emission& steps) {
  const ExpertLinear& op = *packed.op;
  const Shape& shape = steps.shape(node.output());
  const size_t held = packed.weights.matrices;
  const ScheduleSizes sizes = {.tokens = shape[0],
                               .chosen = shape[1],
                               .experts = op.experts_before + held + op.experts_after,
                               .first_held = op.experts_before,
                               .held = held,
                               .tile_rows = packed.weights.kernel->tile_rows};
  const ir::ValueId x = node.inputs[ExpertLinear::X];
  TileGatherer gatherer = {&packed.weights, steps.input_lines(x),
                           steps.shape(x).rank() == 2 ? sizes.chosen : 1};
  const Tensor choices = steps.dense_input(node.inputs[ExpertLinear::Choices]);
  Tensor schedule;
  if (sizes.tokens > 1) {
    schedule = emit_grouping(steps, sizes, choices);
    if (gatherer.slots_per_line > 1 && packed.can_pack_ahead) {
      gatherer.pack_ahead(steps, sizes.tokens);
    }
  }
  const bool is_finished = sizes.tokens == 1 && packed.columns() == shape[2];
  const Tensor sums =
      is_finished
          ? steps.dense_output(node.output())
          : steps.temporary(checked_multiply(sizes.slots(), packed.columns() * sizeof(float)));
  ExpertsStep(packed, sizes, std::move(gatherer), choices, schedule, sums, steps.state())
      .add_to(steps);
  if (!is_finished) {
    steps.output_lines(node.output(), {"ungroup"},
                       ungrouped(packed, sizes, schedule, sums, steps.isa()));
  }
}

}  // namespace
}  // namespace experts

Emitter lower(const ir::ExpertLinear& op, const ir::Node& node, Compilation& compilation) {
  using ir::ExpertLinear;
  compilation.taken_inputs = {ExpertLinear::Weight, ExpertLinear::Bias};
  const PackedMatrix weights = reserve_matrix(compilation, node.inputs[ExpertLinear::Weight],
                                              op.gate && op.gate->is_plain());
  experts::PackedExperts packed = {.op = &op,
                                   .weights = weights,
                                   .blocks = static_cast<uint32_t>(weights.blocks()),
                                   .can_pack_ahead = experts::keeps_rows_apart(*weights.kernel)};
  if (const ir::ValueId bias = node.inputs[ExpertLinear::Bias]; bias != ir::absent) {
    packed.bias = &reserve_bias(compilation, bias, "bias", weights,
                                compilation.graph.value(bias).stored->to_floats());
  }
  return [&node, packed](Emission& steps) { experts::emit_experts(packed, node, steps); };
}

}  // namespace idaten::lowering
