#include "lowering/exchange.h"

#include <algorithm>
#include <array>

#include "base/arithmetic.h"
#include "kernels/elementwise/kernels.h"
#include "lowering/elementwise/family.h"
#include "lowering/elementwise/plane.h"

namespace idaten::lowering {
namespace {

using ir::GatherSum;

// One shard's copy of a sum. It reads each term once, a run at a time, and what is pending stays
// in the first-level cache.
struct Sum {
  static constexpr size_t run_elements = 512;
  static constexpr size_t scratch_bytes = GatherSum::max_pending * run_elements * sizeof(float);

  struct Term {
    Tensor tensor;
    size_t merges;
    bool repeats = false;  // It is one row, and serves them all.
  };

  std::vector<Term> terms;
  Tensor out;
  size_t columns;
  kernels::PatchKernel add;

  void compute(size_t begin, size_t end, float* scratch) const {
    while (begin < end) {
      const size_t count = std::min({run_elements, end - begin, columns - begin % columns});
      compute_run(begin, count, scratch);
      begin += count;
    }
  }

  // Only the last addition writes the result, which may lie where the last term does.
  void compute_run(size_t first, size_t count, float* scratch) const {
    std::array<float*, GatherSum::max_pending> stack;
    size_t pending = 0;
    for (const Term& term : terms) {
      stack[pending++] = term.tensor.data() + (term.repeats ? first % columns : first);
      for (size_t merge = 0; merge < term.merges; ++merge, --pending) {
        const bool is_last = &term == &terms.back() && pending == 2;
        float* sum = is_last ? out.data() + first : scratch + (pending - 2) * run_elements;
        add({1, count, {plane(sum), plane(stack[pending - 2]), plane(stack[pending - 1])}});
        stack[pending - 2] = sum;
      }
    }
    if (terms.size() == 1) {
      std::copy_n(stack[0], count, out.data() + first);
    }
  }
};

void emit_sum(Emission& steps, std::vector<Sum::Term> terms, std::span<const ir::ValueId> addends,
              ir::ValueId result) {
  for (const ir::ValueId id : addends) {
    terms.push_back({steps.dense_input(id), 1, steps.shape(id).rank() == 1});
  }
  const Shape& shape = steps.shape(result);
  const Tensor out =
      steps.output(result, ir::row_major_order(2), {addends.empty() ? ir::absent : addends.back()});
  std::vector<Tensor> used = {out};
  std::ranges::transform(terms, std::back_inserter(used), &Sum::Term::tensor);

  // One core reads another node's memory slowly, so even a single row is shared out.
  constexpr size_t least = 256;
  constexpr size_t most = 16384;
  const size_t elements = shape.elements();
  const size_t task_elements =
      std::max(std::min(round_up(divide_up(elements, steps.workers()), least), most),
               divide_up(elements, platform::max_plan_count));
  const Sum sum = {std::move(terms), out, shape[1],
                   steps.isa().elementwise().patches.binary(BinaryKind::Add, DType::F32)};
  steps.add({"sum of shards"}, used, divide_up(elements, task_elements), Sum::scratch_bytes,
            [=](size_t task, std::byte* scratch) {
              sum.compute(task * task_elements, std::min(elements, (task + 1) * task_elements),
                          reinterpret_cast<float*>(scratch));
            });
}

// Some columns of one of the parts that are joined.
struct Strip {
  Tensor part;
  size_t part_width;
  size_t part_column;
  size_t column;
  size_t width;
};

// Its tasks go part by part, so that if all groups share them, most are run where their part lies.
void emit_join(Emission& steps, const std::vector<Strip>& strips, ir::ValueId result) {
  const Tensor out = steps.dense_output(result);
  std::vector<Tensor> used = {out};
  std::ranges::transform(strips, std::back_inserter(used), &Strip::part);
  const size_t width = steps.shape(result).back();
  const size_t rows = steps.shape(result).elements() / width;
  const auto body = [=](size_t first, size_t count) {
    for (size_t index = first; index < first + count; ++index) {
      const Strip& strip = strips[index / rows];
      const size_t row = index % rows;
      std::copy_n(strip.part.data() + row * strip.part_width + strip.part_column, strip.width,
                  out.data() + row * width + strip.column);
    }
  };
  // Another node's memory is this much slower to read, so smaller tasks are worth sharing out.
  constexpr size_t remote_cost = 4;
  steps.add_by_rows({"join of shards"}, used, strips.size() * rows,
                    remote_cost * strips.front().width, body);
}

}  // namespace

Tensor published(Emission& steps, ir::ValueId id) {
  steps.move_to(steps.shard(id));
  return steps.dense_input(id);
}

Emitter lower(const ir::Scatter& /*op*/, const ir::Node& node, Compilation& /*compilation*/) {
  return [&node](Emission& steps) {
    const ir::ValueId x = node.inputs[ir::Scatter::X];
    if (steps.shard(x) != ir::unsharded) {
      steps.meet();
    }
    for (const ir::ValueId copy : node.outputs) {
      steps.move_to(steps.shard(copy));
      emit_copy(steps, steps.type(x), steps.input(x), steps.dense_output(copy));
    }
  };
}

Emitter lower(const GatherSum& op, const ir::Node& node, Compilation& /*compilation*/) {
  return [&op, &node](Emission& steps) {
    std::vector<Sum::Term> parts;
    parts.reserve(op.parts());
    for (const size_t merges : op.merges) {
      parts.push_back({published(steps, node.inputs[parts.size()]), merges});
    }
    steps.meet();
    const size_t addends = op.addends(node.inputs.size());
    for (ir::Shard shard = 0; shard < op.shards; ++shard) {
      steps.move_to(shard);
      emit_sum(steps, parts, std::span(node.inputs).subspan(op.parts() + shard * addends, addends),
               node.outputs[shard]);
    }
  };
}

// Without copies, all groups run it as one.
Emitter lower(const ir::GatherColumns& /*op*/, const ir::Node& node, Compilation& /*compilation*/) {
  return [&node](Emission& steps) {
    constexpr size_t strip_width = 4096;
    std::vector<Strip> strips;
    size_t column = 0;
    for (const ir::ValueId id : node.inputs) {
      const Tensor part = published(steps, id);
      const size_t width = steps.shape(id).back();
      for (size_t first = 0; first < width; first += strip_width) {
        strips.push_back(
            {part, width, first, column + first, std::min(strip_width, width - first)});
      }
      column += width;
    }
    steps.meet();
    for (const ir::ValueId result : node.outputs) {
      steps.move_to(steps.shard(result));
      emit_join(steps, strips, result);
    }
  };
}

Emitter lower(const ir::GatherExperts& op, const ir::Node& node, Compilation& /*compilation*/) {
  return [&op, &node](Emission& steps) {
    std::vector<Tensor> parts(op.ends.size());
    for (size_t part = 0; part < parts.size(); ++part) {
      parts[part] = published(steps, node.inputs[part]);
    }
    steps.meet();
    for (ir::Shard shard = 0; shard < op.shards; ++shard) {
      steps.move_to(shard);
      const Tensor choices = steps.dense_input(node.inputs[parts.size() + shard]);
      const Tensor out = steps.dense_output(node.outputs[shard]);
      const Shape& shape = steps.shape(node.outputs[shard]);
      const auto body = [=, &op, &state = steps.state(), width = shape[2]](size_t first,
                                                                           size_t count) {
        for (size_t slot = first; slot < first + count; ++slot) {
          const auto end =
              std::ranges::upper_bound(op.ends, size_t{choices.data<uint32_t>()[slot]});
          if (end == op.ends.end()) {
            state.fail("an expert's index is out of range");
            return;
          }
          std::copy_n(parts[end - op.ends.begin()].data() + slot * width, width,
                      out.data() + slot * width);
        }
      };
      std::vector<Tensor> used = parts;
      used.insert(used.end(), {choices, out});
      steps.add_by_rows({"join of experts"}, used, shape[0] * shape[1], shape[2], body);
    }
  };
}

}  // namespace idaten::lowering
