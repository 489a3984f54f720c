// Seeded graphs over all operators, with shared values, dead ones, and patterns that passes seek.
#pragma once

#include <algorithm>
#include <vector>

#include "support/graphs.h"

namespace idaten::testing {

// Weights are in float formats only: quantised activations would force a loose tolerance.
class RandomGraph : public Sketch {
 public:
  explicit RandomGraph(uint32_t seed) : Sketch(seed), matrices_{matrix(any_width())} {
    for (size_t count = random.between(3, 14); count > 0; --count) {
      matrices_.push_back(any_operation(operand()));
    }
    const ir::Value selections[] = {row_indices(2), row_indices(3)};
    for (size_t index = 1; index < matrices_.size(); ++index) {
      if (index + 1 == matrices_.size() || random.one_in(5)) {
        const ir::Value x = matrices_[index];
        output(random.one_in(2) ? x : take_rows(x, selections[random.one_in(4) ? 1 : 0]));
      }
    }
  }

 private:
  size_t any_width() { return random.pick<size_t>({3, 8, 8, 20, 33, 70}); }

  // Mostly the latest, so that chains form.
  ir::Value operand() {
    return random.one_in(3) ? matrices_[random.below(matrices_.size())] : matrices_.back();
  }

  ir::Value any_projection(ir::Value x, size_t columns) {
    using enum quant::Format;
    return project(x, columns,
                   {random.pick({F32, F32, F32, F32, F16, BF16}), random.one_in(4),
                    random.pick<size_t>({1, 1, 1, 1, 2, 24})});
  }

  ir::Value operand_of_width(size_t width) {
    const ir::Value x = operand();
    return x.shape()[1] == width ? x : any_projection(x, width);
  }

  ir::Value any_norm(ir::Value x) {
    const size_t width = x.shape().back();
    const ir::Parameters parameters = {constant({width}),
                                       random.one_in(2) ? constant({width}) : ir::Value{}};
    return random.one_in(2) ? rms_norm(x, parameters, 0.1F) : layer_norm(x, parameters, 0.1F);
  }

  ir::Value any_attention(ir::Value x) {
    const auto head_size = random.pick<size_t>({2, 6, 18});
    const size_t kv_heads = random.between(1, 2);
    const size_t query_heads = kv_heads * random.between(1, 3);
    const auto heads = [&](size_t count) {
      ir::Value y = reshape_rows(any_projection(x, count * head_size), {count, head_size});
      y = random.one_in(3) ? any_norm(y) : y;
      return random.one_in(2) ? rope(y, random.one_in(2)) : y;
    };
    const ir::Value queries = heads(query_heads);
    const ir::Value keys = heads(kv_heads);
    const ir::Value cache = store(keys, heads(kv_heads));
    return reshape_rows(attend(queries, cache, random.pick<size_t>({0, 3})),
                        {query_heads * head_size});
  }

  ir::Value any_operation(ir::Value x) {
    const size_t width = x.shape()[1];
    switch (random.below(12)) {
      case 0:
        return random.one_in(2) ? silu(x) : gelu_tanh(x);
      case 1:
        return x + operand_of_width(width);
      case 2:
        return operand_of_width(width) + x;
      case 3:
        return x * operand_of_width(width);
      case 4: {
        const ir::Value gate = silu(any_projection(x, any_width()));
        return gate * any_projection(x, gate.shape()[1]);
      }
      case 5: {
        const ir::Value table = constant({11, width}, quant::Format::F16);
        return x + embedding(table, indices_below(11));
      }
      case 6:
        return take_rows(x, row_indices(1));
      case 7:
        return any_norm(x);
      case 8: {
        const size_t first = random.below(width);
        return slice_columns(x, first, random.between(1, width - first));
      }
      case 9:
        return any_attention(x);
      default:
        return any_projection(x, any_width());
    }
  }

  std::vector<ir::Value> matrices_;
};

}  // namespace idaten::testing
