#include "passes/extents.h"

#include <algorithm>

#include "ir/views.h"
#include "passes/dataflow.h"

namespace idaten::passes {
namespace {

using namespace ir;
using List = Extents::List;
using Elements = Extents::Elements;

constexpr Extent one = {1};

// The shape rules have checked the axis.
size_t from_start(int64_t axis, size_t rank) {
  return axis < 0 ? axis + rank : axis;
}

bool holds_extents(const TensorType& type) {
  return type.dtype == DType::I64 && type.shape.is_fixed() && type.shape.rank() <= 1 &&
         type.shape.elements() <= Shape::max_rank;
}

bool names_axis(const std::vector<int64_t>& axes, size_t axis, size_t rank) {
  return std::ranges::any_of(axes,
                             [&](int64_t listed) { return from_start(listed, rank) == axis; });
}

// What a reshape's -1 stands for, if that is a number or one of the input's symbols.
std::optional<Extent> quotient(const List& dividend, const List& divisor) {
  List symbols;
  std::ranges::copy_if(dividend, std::back_inserter(symbols), &Extent::is_symbol);
  for (const Extent extent : divisor) {
    if (const auto match = std::ranges::find(symbols, extent); match != symbols.end()) {
      symbols.erase(match);
    } else if (extent.is_symbol) {
      return std::nullopt;
    }
  }
  const auto coefficient = [](const List& factors) {
    int64_t result = 1;
    for (const Extent factor : factors) {
      if (!factor.is_symbol && __builtin_mul_overflow(result, factor.value, &result)) {
        return int64_t{0};
      }
    }
    return result;
  };
  const int64_t above = coefficient(dividend);
  const int64_t below = coefficient(divisor);
  if (above <= 0 || below <= 0 || above % below != 0) {
    return std::nullopt;
  }
  if (symbols.empty()) {
    return Extent{above / below};
  }
  return symbols.size() == 1 && above == below ? std::optional(symbols[0]) : std::nullopt;
}

Elements gathered(const Elements& x, const std::vector<int64_t>& indices) {
  Elements picked;
  for (const int64_t index : indices) {
    const size_t place = from_start(index, x.size());
    picked.push_back(place < x.size() ? x[place] : std::nullopt);
  }
  return picked;
}

Elements sliced(const Graph& graph, const Node& node, const Elements& x) {
  const auto starts = integers_of(graph, node.inputs[Slice::Starts]);
  const auto ends = integers_of(graph, node.inputs[Slice::Ends]);
  const auto steps = integers_of(graph, node.inputs[Slice::Steps]);
  if (!starts || !ends || !steps || starts->size() != 1 ||
      (!steps->empty() && steps->front() != 1)) {
    return {};
  }
  const auto [first, count] = slice_axis(x.size(), starts->front(), ends->front(), 1);
  return {x.begin() + first, x.begin() + first + count};
}

}  // namespace

bool Extents::same_shape(ValueId first, ValueId second) const {
  return first == second || (shape_of(graph_, first).is_ranked() &&
                             shape_of(graph_, second).is_ranked() && of(first) == of(second));
}

void Extents::update() {
  // Values are numbered in the order they were added, so a node's inputs precede its results.
  while (facts_.size() < graph_.values().size()) {
    const ValueId value = facts_.size();
    const Node* node = nodes_seen_ < graph_.nodes().size() ? &graph_.nodes()[nodes_seen_] : nullptr;
    if (node == nullptr || (!node->outputs.empty() && node->output() != value)) {
      record(value, {}, {});
      continue;
    }
    ++nodes_seen_;
    const auto is_ranked = [&](ValueId id) {
      return id == absent || shape_of(graph_, id).is_ranked();
    };
    if ((node->outputs.size() == 1 || is_any_of<QuantiseToRange>(node->op)) && is_ranked(value) &&
        std::ranges::all_of(node->inputs, is_ranked)) {
      const TensorType& type = graph_.value(value).type;
      record(value, type.shape.is_fixed() ? List() : derive_extents(*node),
             holds_extents(type) ? derive_elements(*node) : Elements());
    }
  }
}

// Adds what the value's own type and contents say.
void Extents::record(ValueId value, List extents, Elements elements) {
  const ValueInfo& info = graph_.value(value);
  const Shape& shape = info.type.shape;
  const bool derived = extents.size() == shape.rank();
  extents.resize(shape.rank());
  for (size_t axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] != dynamic) {
      extents[axis] = {static_cast<int64_t>(shape[axis])};
    } else if (!derived) {
      extents[axis] = new_symbol();
    }
  }
  if (holds_extents(info.type)) {
    elements.resize(shape.elements());
    for (size_t index = 0; info.literal && index < elements.size(); ++index) {
      elements[index] = Extent{info.literal->view().get<int64_t>(index)};
    }
  }
  facts_.push_back({std::move(extents), std::move(elements)});
}

Extent Extents::broadcast(Extent first, Extent second) {
  if (first == one || second == one) {
    return first == one ? second : first;
  }
  if (first == second || !first.is_symbol || !second.is_symbol) {
    return first.is_symbol ? second : first;
  }
  // Either may turn out to be 1, so the result is a third extent, which absorbs them both.
  const auto [entry, is_new] = broadcasts_.try_emplace(std::minmax(first.value, second.value));
  if (is_new) {
    const Extent joined = entry->second = new_symbol();
    broadcasts_[{first.value, joined.value}] = broadcasts_[{second.value, joined.value}] = joined;
  }
  return entry->second;
}

List Extents::broadcast(List first, const List& second) {
  first.insert(first.begin(), std::max(first.size(), second.size()) - first.size(), one);
  const size_t lead = first.size() - second.size();
  for (size_t axis = 0; axis < second.size(); ++axis) {
    first[lead + axis] = broadcast(first[lead + axis], second[axis]);
  }
  return first;
}

List Extents::product(const List& left, const List& right) {
  if (left.size() < 2 || right.size() < 2) {
    return {};
  }
  List result = broadcast(List(left.begin(), left.end() - 2), List(right.begin(), right.end() - 2));
  result.insert(result.end(), {left[left.size() - 2], right.back()});
  return result;
}

// The output is (input + growth) / stride + 1, so windows that agree in those two agree in it.
List Extents::windowed(List x, const Window& window) {
  for (size_t axis = 2; axis < x.size(); ++axis) {
    const WindowAxis& along = window.axes[axis - 2];
    // Unsigned, because nothing bounds the window until its input's extent is known.
    const uint64_t reach = (uint64_t{along.size} - 1) * along.dilation + 1;
    const uint64_t padding =
        static_cast<uint64_t>(along.pad_before) + static_cast<uint64_t>(along.pad_after);
    const int64_t growth =
        window.padding == Padding::Explicit ? static_cast<int64_t>(padding - reach) : -1;
    if (window.ceil_mode || !x[axis].is_symbol) {
      x[axis] = new_symbol();
    } else if (along.stride != 1 || growth != -1) {
      const std::array key = {x[axis].value, static_cast<int64_t>(along.stride), growth};
      x[axis] = windows_.try_emplace(key, new_symbol()).first->second;
    }
  }
  return x;
}

List Extents::given_extents(ValueId vector) {
  List extents;
  for (const std::optional<Extent>& element : elements(vector)) {
    extents.push_back(element ? *element : new_symbol());
  }
  return extents;
}

List Extents::reshaped(const Node& node) {
  const List& x = of(node.inputs[Reshape::X]);
  List result = given_extents(node.inputs[Reshape::Extents]);
  for (size_t axis = 0; axis < std::min(x.size(), result.size()); ++axis) {
    if (result[axis] == Extent{0} && !std::get<Reshape>(node.op).allow_zero) {
      result[axis] = x[axis];
    }
  }
  if (const auto rest = std::ranges::find(result, Extent{-1}); rest != result.end()) {
    *rest = one;
    *rest = quotient(x, result).value_or(new_symbol());
  }
  return result;
}

// For an operator that changes only the axes that it lists. Empty for any other.
List Extents::with_listed_axes(const Node& node, const List& x) {
  const auto listed = [&](size_t index) { return integers_of(graph_, node.inputs[index]); };
  const Operator& op = node.op;
  const auto axes = is_any_of<Slice>(op)                        ? listed(Slice::Axes)
                    : is_any_of<Squeeze, Unsqueeze, Reduce>(op) ? listed(Squeeze::Axes)
                                                                : std::nullopt;
  if (!axes || axes->empty()) {
    return {};
  }
  const size_t rank = shape_of(graph_, node.output()).rank();
  List result;
  for (size_t axis = 0, next = 0; axis < std::max(rank, x.size()); ++axis) {
    if (!names_axis(*axes, axis, std::max(rank, x.size()))) {
      result.push_back(x[rank > x.size() ? next++ : axis]);
    } else if (rank >= x.size()) {
      result.push_back(new_symbol());
    }
  }
  return result;
}

// Only the entries for dynamic axes count, and a list of the wrong length says nothing.
List Extents::derive_extents(const Node& node) {
  const auto input = [&](size_t index) -> const List& { return of(node.inputs[index]); };
  const Operator& op = node.op;
  if (is_any_of<If, Loop>(op)) {
    return {};
  }
  List x = input(0);
  if (is_any_of<Unary, Cast, Softmax, Norm, GroupNorm, CumulativeSum, Linear, Rope, Attention,
                TextAttention, ResidualNorm, ScatterElements, ScatterNd, Quantise, Dequantise,
                QuantiseToRange, LookUp>(op)) {
    return x;
  }
  if (is_any_of<Binary, Coded<Binary>, Select>(op)) {
    for (size_t index = 1; index < node.inputs.size(); ++index) {
      x = broadcast(std::move(x), input(index));
    }
    return x;
  }
  if (is_any_of<ChooseExperts, ExpertLinear, MixExperts>(op) && !x.empty()) {
    x.resize(is_any_of<ExpertLinear>(op) ? 3 : 2, one);
    return x;
  }
  if (is_any_of<MatMul>(op)) {
    return product(x, input(MatMul::Right));
  }
  if (is_any_of<DotProductAttention>(op)) {
    using Op = DotProductAttention;
    const List scores = product(x, input(Op::Keys));
    return product(node.inputs[Op::Mask] == absent ? scores : broadcast(scores, input(Op::Mask)),
                   input(Op::Values));
  }
  if (is_any_of<IntegerLinear>(op) && input(IntegerLayer::Weight).size() == 2) {
    return x;
  }
  if (const Convolution* convolution = convolution_of(node);
      convolution != nullptr && !convolution->transposed) {
    x[1] = input(Convolution::Weight)[0];
    return windowed(x, convolution->window);
  }
  if (const auto* pool = op_if<Pool>(&node)) {
    return windowed(x, pool->window);
  }
  if (is_any_of<Reshape>(op)) {
    return reshaped(node);
  }
  if (is_any_of<Expand>(op)) {
    return broadcast(x, given_extents(node.inputs[Expand::Extents]));
  }
  if (const auto* transpose = op_if<Transpose>(&node)) {
    List result(x.rbegin(), x.rend());
    std::ranges::transform(transpose->permutation, result.begin(),
                           [&](size_t axis) { return x[axis]; });
    return result;
  }
  if (const auto* gather = op_if<Gather>(&node)) {
    const List& indices = input(Gather::Indices);
    const auto place = x.erase(x.begin() + from_start(gather->axis, x.size()));
    x.insert(place, indices.begin(), indices.end());
    return x;
  }
  if (is_any_of<Embedding>(op)) {
    return {input(Embedding::Indices)[0], x[1]};
  }
  if (const auto* concat = op_if<Concat>(&node)) {
    x[from_start(concat->axis, x.size())] = new_symbol();
    return x;
  }
  return with_listed_axes(node, x);
}

Elements Extents::derive_elements(const Node& node) const {
  if (is_any_of<ShapeOf>(node.op)) {
    const List& x = of(node.inputs[ShapeOf::X]);
    return {x.begin(), x.end()};
  }
  if (is_any_of<Concat>(node.op)) {
    Elements joined;
    for (const ValueId part : node.inputs) {
      joined.insert(joined.end(), elements(part).begin(), elements(part).end());
    }
    return joined;
  }
  if (is_any_of<Gather>(node.op)) {
    return gathered(
        elements(node.inputs[Gather::X]),
        integers_of(graph_, node.inputs[Gather::Indices]).value_or(std::vector<int64_t>()));
  }
  if (is_any_of<Slice>(node.op)) {
    return sliced(graph_, node, elements(node.inputs[Slice::X]));
  }
  return is_any_of<Reshape, Squeeze, Unsqueeze, Cast>(node.op) ? elements(node.inputs[0])
                                                               : Elements();
}

}  // namespace idaten::passes
