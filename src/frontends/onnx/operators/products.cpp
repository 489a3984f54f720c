// ONNX's matrix products, Einsum among them.
#include <algorithm>
#include <string>

#include "frontends/onnx/operators/quantization.h"
#include "frontends/subgraph.h"

namespace idaten::frontends::onnx {
namespace {

Results map_matmul(const Node& node) {
  const Value y = weight_only_matmul(node, node.input(0), node.input(1));
  return y ? y : matmul(node.input(0), node.input(1));
}

// An integer is scaled as a real number, and truncated.
Value scaled(Value x, float factor) {
  if (factor == 1) {
    return x;
  }
  return is_float(x.dtype()) ? x * factor : cast(cast(x, DType::F64) * factor, x.dtype());
}

Results map_gemm(const Node& node) {
  node.ignore({"broadcast"});
  Value left = widen(node.input(0));
  Value right = widen(node.input(1));
  left = node.flag("transA") && left.shape().rank() != 1 ? move_axis(left, -1, -2) : left;
  right = node.flag("transB") ? transpose(right, {1, 0}) : right;
  Value y = scaled(matmul(left, right), node.real("alpha", 1));
  if (const float beta = node.real("beta", 1); beta != 0 && node.optional_input(2)) {
    y = y + scaled(widen(node.input(2)), beta);
  }
  return cast(y, node.input(0).dtype());
}

Results map_grouped_matmul(const Node& node) {
  const Value groups = node.input(2);
  Value weights = gather(widen(node.input(1)), groups);
  weights = node.flag("transB") ? move_axis(weights, -1, -2) : weights;
  const Value y = squeeze(matmul(unsqueeze(widen(node.input(0)), {1, 2}), weights), {2});
  return cast(node.optional_input(3) ? y + gather(widen(node.input(3)), groups) : y,
              node.input(0).dtype());
}

// Gaussian elimination with partial pivoting, a column for each trip of a loop.
Results map_determinant(const Node& node) {
  const Value x = widen(node.input(0));
  const Value size = extent(x, -1);
  const Value count = product(extents(x, 0, -2));
  const LoopInputs inputs = {
      .trip_count = reshape(size, {}),
      .carried = {reshape(x, {count, size, size}), expand(scalar_like(x, 1), {count, 1, 1})}};
  const Values results = loop(node.builder, inputs, [](const Trip& trip) {
    const Value before = trip.carried[0];
    const Value step = unsqueeze(trip.iteration, {0});
    const Value rows = unsqueeze(iota(extent(before, 1)), {1});
    const Value magnitudes = unary(UnaryKind::Abs, gather(before, step, 2));
    const Value best =
        emit(ir::ArgReduce{1}, {select(less(rows, step), scalar_like(before, -1), magnitudes)});
    const Value order = select(equal(rows, step), best, select(equal(rows, best), step, rows));
    const Value matrix = emit(ir::GatherElements{1}, {before, expand(order, {extents(before)})});
    const Value row = gather(matrix, step, 1);
    const Value pivot = gather(row, step, 2);
    const Value factors =
        gather(matrix, step, 2) / select(equal(pivot, 0), scalar_like(pivot, 1), pivot);
    return Values{trip.condition, matrix - factors * row,
                  trip.carried[1] * select(equal(best, step), pivot, 0 - pivot)};
  });
  return cast(reshape(results[1], {extents(x, 0, -2)}), node.input(0).dtype());
}

// A tensor with a letter for each axis. Digits stand for the axes of an ellipsis, 0 for the last.
struct Labelled {
  Value value;
  std::string labels;
};

bool has(std::string_view labels, char label) {
  return labels.find(label) != std::string_view::npos;
}

// Those of `labels`, in their order, that `others` has or lacks.
std::string filter(std::string labels, std::string_view others, bool present) {
  std::erase_if(labels, [&](char label) { return has(others, label) != present; });
  return labels;
}

std::string spell_out_ellipsis(std::string term, int64_t axes) {
  if (const size_t dots = term.find("..."); dots != std::string::npos) {
    const std::string_view digits = "76543210";
    term.replace(dots, 3,
                 digits.substr(digits.size() - std::clamp<int64_t>(axes, 0, std::ssize(digits))));
  }
  return term;
}

// Of a label that appears twice, only the diagonal counts.
Labelled take_diagonals(Labelled x) {
  for (int64_t axis = std::ssize(x.labels) - 1; axis > 0; --axis) {
    const auto twin = static_cast<int64_t>(x.labels.find(x.labels[axis]));
    if (twin < axis) {
      const Value places = along_axis(iota(extent(x.value, twin)), twin, x.value.rank());
      const Value indices =
          expand(places, {extents(x.value, 0, axis), 1, extents(x.value, axis + 1)});
      x.value = squeeze(emit(ir::GatherElements{axis}, {x.value, indices}), {axis});
      x.labels.erase(axis, 1);
    }
  }
  return x;
}

// Sums over the axes that `order` lacks, and puts the rest in that order.
Value arrange(const Labelled& x, std::string_view order) {
  List summed;
  for (const char label : filter(x.labels, order, false)) {
    summed.push_back(static_cast<int64_t>(x.labels.find(label)));
  }
  const std::string left = filter(x.labels, order, true);
  std::vector<size_t> permutation(order.size());
  std::ranges::transform(order, permutation.begin(), [&](char label) { return left.find(label); });
  const Value sum = squeeze(reduce(ReduceKind::Sum, x.value, summed), summed);
  return left == order ? sum : transpose(sum, permutation);
}

// One batched matmul. `needed` has the labels of later operands and of the result.
Labelled contract(const Labelled& left, const Labelled& right, const std::string& needed) {
  const std::string shared = filter(left.labels, right.labels, true);
  const std::string batch = filter(shared, needed, true);
  const std::string depth = filter(shared, needed, false);
  const std::string rows = filter(filter(left.labels, shared, false), needed, true);
  const std::string columns = filter(filter(right.labels, shared, false), needed, true);
  const Value a = arrange(left, batch + rows + depth);
  const Value b = arrange(right, batch + depth + columns);
  const int64_t first = std::ssize(batch);
  const auto as_matrices = [&](Value x, int64_t split) {
    return reshape(
        x, {extents(x, 0, first), product(extents(x, first, split)), product(extents(x, split))});
  };
  const Value y =
      matmul(as_matrices(a, first + std::ssize(rows)), as_matrices(b, first + std::ssize(depth)));
  return {reshape(y, {extents(y, 0, first), extents(a, first, first + std::ssize(rows)),
                      extents(b, first + std::ssize(depth))}),
          batch + rows + columns};
}

// Without an arrow, the result has the ellipsis and then the letters that appear once, in order.
std::string result_labels(const std::string& equation, std::string all) {
  const auto ellipsis = std::ssize(filter("01234567", all, true));
  if (const size_t arrow = equation.find("->"); arrow != std::string::npos) {
    return spell_out_ellipsis(equation.substr(arrow + 2), ellipsis);
  }
  std::ranges::sort(all);
  std::string labels = spell_out_ellipsis("...", ellipsis);
  std::ranges::copy_if(all, std::back_inserter(labels), [&](char label) {
    return label > '9' && all.find(label) == all.rfind(label);
  });
  return labels;
}

Results map_einsum(const Node& node) {
  const std::string equation =
      filter(std::string(node.required<std::string_view>("equation")), " ", false);
  std::string terms = equation.substr(0, equation.find("->")) + ",";
  require(!node.inputs.empty() && std::ranges::count(terms, ',') == std::ssize(node.inputs),
          "a term for each input");
  std::vector<Labelled> operands;
  std::string all;
  for (const Value x : node.inputs_from(0)) {
    const std::string term = terms.substr(0, terms.find(','));
    terms.erase(0, term.size() + 1);
    const std::string labels = spell_out_ellipsis(term, x.rank() + 3 - std::ssize(term));
    require(std::ssize(labels) == x.rank(), "a label for each axis");
    operands.push_back(take_diagonals({widen(x), labels}));
    all += labels;
  }
  const std::string result = result_labels(equation, all);
  require(filter(result, all, true) == result, "a result whose labels the inputs have");
  Labelled y = operands[0];
  for (size_t next = 1; next < operands.size(); ++next) {
    std::string needed = result;
    for (size_t later = next + 1; later < operands.size(); ++later) {
      needed += operands[later].labels;
    }
    y = contract(y, operands[next], needed);
  }
  return cast(arrange(y, result), node.input(0).dtype());
}

constexpr Mapping product_table[] = {
    {"Det", map_determinant}, {"Einsum", map_einsum},
    {"Gemm", map_gemm},       {"GroupedMatMul", map_grouped_matmul},
    {"MatMul", map_matmul},
};

}  // namespace

constinit const std::span<const Mapping> product_mappings = product_table;

}  // namespace idaten::frontends::onnx
