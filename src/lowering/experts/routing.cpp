#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "base/arithmetic.h"
#include "lowering/elementwise/plane.h"
#include "lowering/experts/family.h"
#include "lowering/experts/schedule.h"

namespace idaten::lowering {
namespace experts {
namespace {

// Smaller for a larger logit, then for an earlier expert, whose index is its low half.
uint64_t rank_key(float logit, uint32_t expert) {
  constexpr uint32_t sign = uint32_t{1} << 31;
  const uint32_t bits = logit == 0 ? 0 : std::bit_cast<uint32_t>(logit);
  const uint32_t descending = std::isnan(logit) ? 0 : bits >= sign ? bits : ~bits ^ sign;
  return uint64_t{descending} << 32 | expert;
}

void choose(const float* logits, std::span<uint64_t> keys, std::span<uint32_t> choices) {
  for (uint32_t expert = 0; expert < keys.size(); ++expert) {
    keys[expert] = rank_key(logits[expert], expert);
  }
  const std::span<uint64_t> best = keys.first(choices.size());
  std::partial_sort(keys.data(), keys.data() + best.size(), keys.data() + keys.size());
  std::ranges::transform(best, choices.begin(),
                         [](uint64_t key) { return static_cast<uint32_t>(key); });
  std::ranges::sort(choices);
}

struct Mixer {
  bool normalised;
  size_t experts;
  size_t chosen;
  Lines slots;
  Tensor choices;
  Tensor logits;
  Tensor scales;
  Tensor out;
  const kernels::RowKernels* rows;
  kernels::PatchKernel multiply;
  kernels::PatchKernel multiply_add;

  // A share for each slot, and a line.
  size_t scratch_bytes() const { return (chosen + slots.width) * sizeof(float); }

  bool find_shares(size_t token, float* shares) const {
    const std::span own(choices.row<uint32_t>(token), chosen);
    if (std::ranges::max(own) >= experts) {
      return false;
    }
    const float* all = logits.row(token);
    std::ranges::transform(own, shares, [&](uint32_t expert) { return all[expert]; });
    const std::span<const float> rivals(normalised ? shares : all, normalised ? chosen : experts);
    const float largest = rows->maximum(rivals.data(), rivals.size());
    const auto total =
        static_cast<float>(rows->sum_exponentials(rivals.data(), rivals.size(), largest, 1));
    for (size_t slot = 0; slot < chosen; ++slot) {
      shares[slot] = std::exp(shares[slot] - largest) / total *
                     (scales.slot != nullptr ? scales.data()[own[slot]] : 1);
    }
    return true;
  }

  const float* finished(size_t line, float* room) const {
    if (slots.stages.empty() && slots.lines_per_run == 1) {
      return slots.source.run(line);
    }
    slots.compute(line, 1, room);
    return room;
  }

  // Some columns of a token.
  bool mix(size_t token, size_t first, size_t count, float* scratch) const {
    if (!find_shares(token, scratch)) {
      return false;
    }
    const kernels::Plane sum = plane(out.row(token) + first);
    for (size_t slot = 0; slot < chosen; ++slot) {
      const float* line = finished(token * chosen + slot, scratch + chosen);
      (slot == 0 ? multiply : multiply_add)(
          {1, count, {sum, plane(line + first), single_plane(scratch + slot), sum}});
    }
    return true;
  }
};

}  // namespace
}  // namespace experts

Emitter lower(const ir::ChooseExperts& op, const ir::Node& node, Compilation& /*compilation*/) {
  return [op, &node](Emission& steps) {
    const ir::ValueId id = node.inputs[ir::ChooseExperts::Logits];
    const Runs logits = steps.input_runs(id, ir::row_major_order(2));
    const Tensor out = steps.dense_output(node.output());
    const size_t experts = steps.shape(id)[1];
    const auto body = [=](size_t first, size_t count, std::byte* scratch) {
      for (size_t token = first; token < first + count; ++token) {
        experts::choose(logits.run(token), {reinterpret_cast<uint64_t*>(scratch), experts},
                        {out.row<uint32_t>(token), op.chosen});
      }
    };
    // A logit costs as much as this many elements of a vector loop.
    constexpr size_t scalar_cost = 16;
    steps.add_by_rows({"choose experts"}, std::array<Tensor, 2>{logits, out}, steps.shape(id)[0],
                      experts * scalar_cost, body, 1, experts * sizeof(uint64_t));
  };
}

Emitter lower(const ir::MixExperts& op, const ir::Node& node, Compilation& /*compilation*/) {
  return [op, &node](Emission& steps) {
    using ir::MixExperts;
    const Shape& shape = steps.shape(node.inputs[MixExperts::Slots]);
    const kernels::PatchKernels& patches = steps.isa().elementwise().patches;
    const experts::Mixer mixer = {.normalised = op.normalised,
                                  .experts = steps.shape(node.inputs[MixExperts::Logits])[1],
                                  .chosen = shape[1],
                                  .slots = steps.input_lines(node.inputs[MixExperts::Slots]),
                                  .choices = steps.dense_input(node.inputs[MixExperts::Choices]),
                                  .logits = steps.dense_input(node.inputs[MixExperts::Logits]),
                                  .scales = steps.dense_input(node.inputs[MixExperts::Scales]),
                                  .out = steps.dense_output(node.output()),
                                  .rows = &steps.isa().rows(),
                                  .multiply = patches.binary(BinaryKind::Multiply, DType::F32),
                                  .multiply_add = patches.multiply_add};
    // A single token's slots lie in other cores' caches, so even they are shared out.
    constexpr size_t least_columns = 512;
    const size_t width = shape[2];
    const size_t columns = shape[0] == 1 && mixer.slots.stages.empty() ? least_columns : width;
    const size_t strips = divide_up(width, columns);
    const auto body = [=, &state = steps.state()](size_t first, size_t count, std::byte* scratch) {
      for (size_t strip = first; strip < first + count; ++strip) {
        const size_t column = strip % strips * columns;
        if (!mixer.mix(strip / strips, column, std::min(columns, width - column),
                       reinterpret_cast<float*>(scratch))) {
          state.fail(experts::bad_choice);
        }
      }
    };
    steps.add_by_rows(
        {"mix experts"},
        mixer.slots.used(std::array{mixer.choices, mixer.logits, mixer.scales, mixer.out}),
        shape[0] * strips, mixer.chosen * columns, body, 1, mixer.scratch_bytes());
  };
}

}  // namespace idaten::lowering
