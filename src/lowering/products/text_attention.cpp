// An encoder's attention. A task gives one head of one text to the dense kernel, so a result
// depends on neither the batch nor the threads.
#include <algorithm>

#include "base/arithmetic.h"
#include "kernels/elementwise/kernels.h"
#include "lowering/cache_line.h"
#include "lowering/products/family.h"

namespace idaten::lowering {
namespace {

struct TextHeads {
  static constexpr size_t widest_vector_floats = 16;
  static_assert(line_floats % widest_vector_floats == 0);  // Keys are read in vectors too.

  const kernels::DenseKernels* dense;
  kernels::PatchKernel copy;
  Runs queries;
  Runs keys;
  Runs values;
  Runs out;
  size_t head_size;
  float scale;

  // An odd number of cache lines apart, rows do not compete for the same sets of the cache.
  static size_t key_stride(size_t length) {
    return (divide_up(length, line_floats) | 1) * line_floats;
  }
  size_t value_stride() const { return round_up(head_size, widest_vector_floats); }

  size_t scratch_bytes(size_t length) const {
    return (head_size * key_stride(length) + length * value_stride()) * sizeof(float) +
           dense->attention_scratch_bytes(length, head_size);
  }

  static kernels::Plane plane(float* data, size_t row_stride, size_t column_stride) {
    return {reinterpret_cast<std::byte*>(data), static_cast<ptrdiff_t>(row_stride * sizeof(float)),
            static_cast<ptrdiff_t>(column_stride * sizeof(float))};
  }

  // The kernel wants the keys transposed, and rows that can be read in whole vectors.
  void attend(size_t first, size_t length, size_t head, std::byte* scratch) const {
    const auto head_of = [&](const Runs& all) { return all.run(first) + head * head_size; };
    auto* own_keys = reinterpret_cast<float*>(scratch);
    float* own_values = own_keys + head_size * key_stride(length);
    copy({head_size,
          length,
          {plane(own_keys, key_stride(length), 1), plane(head_of(keys), 1, keys.stride)}});
    copy({length,
          head_size,
          {plane(own_values, value_stride(), 1), plane(head_of(values), values.stride, 1)}});
    dense->attend({.queries = {head_of(queries), static_cast<size_t>(queries.stride)},
                   .keys = {own_keys, key_stride(length)},
                   .values = {own_values, value_stride()},
                   .out = head_of(out),
                   .out_stride = static_cast<size_t>(out.stride),
                   .rows = length,
                   .depth = head_size,
                   .positions = length,
                   .width = head_size,
                   .scale = scale},
                  reinterpret_cast<std::byte*>(own_values + length * value_stride()));
  }
};

}  // namespace

Emitter lower(const ir::TextAttention& op, const ir::Node& node, Compilation& /*compilation*/) {
  using Op = ir::TextAttention;
  return [op, &node](Emission& steps) {
    const Shape& shape = steps.shape(node.output());
    const ir::AxisOrder order = ir::row_major_order(3);
    const auto rows_of_input = [&](size_t input) {
      return steps.input_runs(node.inputs[input], order, 2);
    };
    const TextHeads work = {&steps.isa().dense(),
                            steps.isa().elementwise().patches.copy(sizeof(float)),
                            rows_of_input(Op::Queries),
                            rows_of_input(Op::Keys),
                            rows_of_input(Op::Values),
                            steps.output_runs(node.output(), order, 2),
                            shape[2],
                            op.scale};
    const Tensor offsets = steps.input(node.inputs[Op::Offsets]);
    const size_t texts = steps.shape(node.inputs[Op::Offsets])[0] - 1;
    const size_t tokens = shape[0];
    const size_t heads = shape[1];
    const size_t longest = std::min(op.longest, tokens);
    const auto body = [=, &state = steps.state()](size_t task, std::byte* scratch) {
      const size_t text = task / heads;
      const auto first = static_cast<size_t>(*offsets.row<int32_t>(text));
      const auto end = static_cast<size_t>(*offsets.row<int32_t>(text + 1));
      if (first > end || end > tokens || end - first > longest || (text == 0 && first != 0) ||
          (text + 1 == texts && end != tokens)) {
        state.fail("a text's offsets are out of range");
      } else if (first != end) {
        work.attend(first, end - first, task % heads, scratch);
      }
    };
    // The flops are those of texts of equal length.
    steps.add({"text attention", 4.0 * shape.elements() * tokens / texts},
              std::array<Tensor, 5>{work.queries, work.keys, work.values, work.out, offsets},
              texts * heads, work.scratch_bytes(longest), body);
  };
}

}  // namespace idaten::lowering
