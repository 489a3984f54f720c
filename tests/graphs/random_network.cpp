#include "graphs/random_network.h"

#include "base/error.h"
#include "ir/schema.h"
#include "support/expressions.h"

namespace idaten::testing {

using namespace ir;

namespace {

// For each row of a batch. It keeps the reference quick.
constexpr size_t most_elements = 6000;

size_t fixed_elements(const Shape& shape) {
  size_t count = 1;
  for (const size_t extent : shape) {
    count *= extent == dynamic ? 1 : extent;
  }
  return count;
}

bool is_image(Value x) {
  const Shape shape = x.shape();
  return shape.rank() >= 3 && shape.rank() <= 5 && shape.elements(1) != dynamic;
}

}  // namespace

RandomNetwork::RandomNetwork(uint32_t seed, size_t steps) : Sketch(seed) {
  using Self = RandomNetwork;
  Shape shape = {random.pick<size_t>({1, 2, dynamic, dynamic}),
                 random.pick<size_t>({1, 3, 8, 16, 20, 35})};
  for (auto axes = random.pick<size_t>({0, 1, 1, 2, 2, 2, 2, 3}); axes > 0; --axes) {
    shape.push_back(random.between(1, fixed_elements(shape) < 300 ? 13 : 3));
  }
  values_ = {tensor(shape)};
  while (values_.size() <= steps) {
    const auto step =
        random.pick({&Self::function, &Self::arithmetic, &Self::arithmetic, &Self::choice,
                     &Self::transposition, &Self::reshaping, &Self::slicing, &Self::concatenation,
                     &Self::padding, &Self::indexing, &Self::reduction, &Self::normalisation,
                     &Self::product, &Self::attention, &Self::convolution, &Self::convolution,
                     &Self::mobile_block, &Self::pooling, &Self::resizing});
    const Value y = (this->*step)(operand());
    if (!y || y.shape().rank() == 0 || y.shape().rank() > 5 ||
        fixed_elements(y.shape()) > most_elements) {
      continue;
    }
    values_.push_back(y);
    while (random.one_in(5)) {
      output(operand());
    }
  }
  output(values_.back());
}

int64_t RandomNetwork::fixed_axis(Value x) {
  const Shape shape = x.shape();
  const size_t first = any_axis(x);
  for (size_t offset = 0; offset < shape.rank(); ++offset) {
    if (const size_t axis = (first + offset) % shape.rank(); shape[axis] != dynamic) {
      return axis;
    }
  }
  return -1;
}

// Mostly the latest, so that chains form.
Value RandomNetwork::operand() {
  return random.one_in(4) ? values_[random.below(values_.size())] : values_.back();
}

Value RandomNetwork::operand_like(const Shape& shape) {
  for (size_t attempt = 0; attempt < 4; ++attempt) {
    if (const Value other = values_[random.below(values_.size())]; other.shape() == shape) {
      return other;
    }
  }
  if (shape.is_fixed() && random.one_in(3)) {
    return constant(shape);
  }
  if (shape.rank() < 2 || random.one_in(2)) {
    return tensor(shape);
  }
  Shape reversed;
  for (size_t axis = shape.rank(); axis-- > 0;) {
    reversed.push_back(shape[axis]);
  }
  return transpose(tensor(reversed));
}

Value RandomNetwork::broadcast_operand(const Shape& shape) {
  if (random.one_in(3)) {
    return operand_like(shape);
  }
  Shape smaller;
  for (size_t axis = random.below(shape.rank() + 1); axis < shape.rank(); ++axis) {
    smaller.push_back(random.one_in(2) ? 1 : shape[axis]);
  }
  return operand_like(smaller);
}

// Scaled so that a sum over `depth` products keeps its input's size.
Value RandomNetwork::weight(const Shape& shape, size_t depth) {
  const float bound = std::sqrt(3.0F / static_cast<float>(depth));
  return ir::constant(graph, "weight",
                      quant::from_floats(shape, random.floats(shape.elements(), bound)));
}

Value RandomNetwork::indices(const Shape& shape, size_t bound) {
  Literal literal(TensorType{random.pick({DType::I32, DType::I64}), shape});
  for (size_t index = 0; index < shape.elements(); ++index) {
    literal.view().set(index, int64_t{static_cast<ptrdiff_t>(random.below(2 * bound) - bound)});
  }
  return {&graph, graph.add_constant("indices", std::move(literal))};
}

// It fits x, and always covers some of it.
Window RandomNetwork::any_window(Value x) {
  const auto size = random.pick<size_t>({1, 1, 2, 3, 3, 3, 5});
  const auto stride = random.pick<size_t>({1, 1, 2});
  const bool is_regular = !random.one_in(3);
  Window window;
  for (size_t axis = 2; axis < x.shape().rank(); ++axis) {
    WindowAxis along = {size, stride, 1, static_cast<int64_t>(size / 2),
                        static_cast<int64_t>(size / 2)};
    if (!is_regular) {
      along = {random.between(1, 3), random.between(1, 3), random.between(1, 2)};
      along.pad_before = random.below(along.size);
      along.pad_after = random.below(along.size);
    }
    const bool fits = is_regular || (along.size - 1) * along.dilation < x.shape()[axis];
    window.axes.push_back(fits ? along : WindowAxis{});
  }
  window.padding =
      random.one_in(6) ? random.pick({Padding::SameUpper, Padding::SameLower}) : Padding::Explicit;
  return window;
}

// Only functions whose slopes are modest, or rounding would grow without bound.
Value RandomNetwork::function(Value x) {
  using enum UnaryKind;
  switch (random.below(6)) {
    case 0:
      return unary(random.pick({Sqrt, Rsqrt, Log, Reciprocal, Cbrt}), unary(Abs, x) + number(1));
    case 1:
      return unary(random.pick({Exp, Square}), unary(Tanh, x));
    case 2:
      return x * unary(Sigmoid, x);
    default:
      return unary(
          random.pick({Identity, Abs, Negate, Sin, Cos, Clamp, Elu, Erf, Gelu, GeluTanh,
                       HardSigmoid, HardSwish, LeakyRelu, Sigmoid, Silu, Softplus, Tanh, Atan}),
          x, 0.125F, 0.75F);
  }
}

Value RandomNetwork::arithmetic(Value x) {
  using enum BinaryKind;
  const Value other = broadcast_operand(x.shape());
  if (random.one_in(8)) {
    return x / (unary(UnaryKind::Abs, other) + number(1));
  }
  const BinaryKind kind =
      random.pick({Add, Add, Subtract, Multiply, Minimum, Maximum, SquaredDifference, Prelu});
  return random.one_in(2) ? binary(kind, x, other) : binary(kind, other, x);
}

// Steps are taken only on fresh inputs, where rounding cannot tip them.
Value RandomNetwork::choice(Value x) {
  const Value fresh = tensor(x.shape());
  switch (random.below(5)) {
    case 0: {
      const Value whole = apply(Cast{random.pick({DType::I8, DType::I32, DType::I64, DType::F16})},
                                {fresh * number(4)});
      return x + apply(Cast{DType::F32}, {whole + whole}) * number(0.125);
    }
    case 1:
      return x + unary(random.pick({UnaryKind::Floor, UnaryKind::Round, UnaryKind::Sign}), fresh);
    case 2:
      return x + apply(Cast{DType::F32}, {apply(ArgReduce{any_axis(x)}, {fresh})}) * number(0.125);
    default:
      const Value condition = binary(BinaryKind::Less, fresh, number(0));
      return apply(Select{}, {condition, x, broadcast_operand(x.shape())});
  }
}

Value RandomNetwork::transposition(Value x) {
  const std::vector<int32_t> order = random.permutation(x.shape().rank());
  return transpose(x, {order.begin(), order.end()});
}

Value RandomNetwork::reshaping(Value x) {
  const Shape shape = x.shape();
  const int64_t axis = fixed_axis(x);
  if (axis < 0 || random.one_in(4)) {
    const Value wider = apply(Unsqueeze{}, {x, list({any_axis(x)})});
    // Only an output, because its extents look dynamic but are not the number of rows.
    output(apply(Expand{}, {x, apply(Concat{0}, {list({2}), apply(ShapeOf{}, {x})})}));
    std::vector<int64_t> extents(shape.rank() + 1, 1);
    extents[0] = 2;
    return random.one_in(2) ? wider : apply(Expand{}, {x, list(extents)});
  }
  if (shape[axis] == 1) {
    return apply(Squeeze{}, {x, list({axis})});
  }
  if (std::ranges::count(shape, dynamic) > 1) {
    return {};
  }
  std::vector<int64_t> extents(shape.begin(), shape.end());
  std::ranges::replace(extents, static_cast<int64_t>(dynamic), int64_t{-1});
  if (axis + 1 < std::ssize(extents) && extents[axis + 1] > 0 && random.one_in(2)) {
    extents[axis + 1] *= extents[axis];
    extents.erase(extents.begin() + axis);
  } else {
    const int64_t part = extents[axis] % 2 == 0 ? 2 : extents[axis] % 3 == 0 ? 3 : 1;
    extents[axis] /= part;
    extents.insert(extents.begin() + axis + random.below(2), part);
  }
  return reshape(x, extents);
}

Value RandomNetwork::slicing(Value x) {
  const int64_t axis = fixed_axis(x);
  if (axis < 0) {
    return {};
  }
  const size_t extent = x.shape()[axis];
  const size_t first = random.below((extent + 1) / 2);
  return random.one_in(5) ? slice(x, axis, -1, INT64_MIN, -1)
                          : slice(x, axis, first, random.between((first + extent) / 2 + 1, extent),
                                  random.pick({1, 1, 1, 2}));
}

Value RandomNetwork::concatenation(Value x) {
  const int64_t axis = is_image(x) && random.one_in(2) ? 1 : fixed_axis(x);
  if (axis < 0) {
    return {};
  }
  std::vector<Value> parts = {x};
  for (size_t count = random.between(1, 3); count > 0; --count) {
    Shape shape = x.shape();
    shape[axis] = random.one_in(2) ? shape[axis] : random.between(1, 5);
    const Value part = random.one_in(3) ? function(x) : operand_like(shape);
    parts.insert(parts.begin() + random.below(parts.size() + 1), part);
  }
  return apply_all(Concat{axis}, parts).front();
}

Value RandomNetwork::padding(Value x) {
  const int64_t axis = fixed_axis(x);
  if (axis < 0) {
    return {};
  }
  const auto amount = [&] {
    return static_cast<int64_t>(random.below(std::min<size_t>(x.shape()[axis], 3)));
  };
  const PadMode mode = random.one_in(2)
                           ? PadMode::Constant
                           : random.pick({PadMode::Reflect, PadMode::Edge, PadMode::Wrap});
  return apply(Pad{mode}, {x, list({amount(), amount()}), random.one_in(2) ? number(0.5) : Value{},
                           list({axis})});
}

Value RandomNetwork::indexing(Value x) {
  const Shape shape = x.shape();
  const int64_t axis = fixed_axis(x);
  if (axis < 0) {
    return {};
  }
  switch (shape.is_fixed() ? random.below(7) : random.below(3)) {
    case 0:
      return apply(TopK{axis, random.one_in(2)},
                   {x, list({static_cast<int64_t>(random.between(1, shape[axis]))})});
    case 3:
      return apply(GatherElements{axis}, {x, indices(shape, shape[axis])});
    case 4:
      return apply(GatherNd{}, {x, indices({3, 1}, shape[0])});
    case 5:
      return apply(ScatterElements{axis, BinaryKind::Add},
                   {x, indices(shape, shape[axis]), operand_like(shape)});
    case 6:
      return apply(ScatterNd{BinaryKind::Maximum},
                   {x, indices({shape[0], 1}, shape[0]), operand_like(shape)});
    default:
      return apply(Gather{axis}, {x, indices(random.pick<Shape>({{}, {5}, {2, 3}}), shape[axis])});
  }
}

Value RandomNetwork::reduction(Value x) {
  using enum ReduceKind;
  if (random.one_in(6)) {
    return apply(CumulativeSum{random.one_in(2), random.one_in(2)}, {x, list({any_axis(x)})}) *
           number(0.25);
  }
  std::vector<int64_t> axes = {any_axis(x)};
  if (const int64_t other = any_axis(x); other != axes[0]) {
    axes.push_back(other);
  }
  const ReduceKind kind = random.pick({Sum, Mean, Mean, Product, Minimum, Maximum});
  const Value y = reduce(kind, kind == Product ? unary(UnaryKind::Tanh, x) : x, axes);
  switch (random.below(3)) {
    case 0:
      return reduce(kind == Product ? Mean : kind, x, axes, false);
    case 1:
      return kind == Sum ? y : x - y;
    default:
      return y;
  }
}

Value RandomNetwork::normalisation(Value x) {
  const Shape shape = x.shape();
  if (is_image(x) && random.one_in(3)) {
    const size_t groups = random.pick<size_t>({0, 1, shape[1] % 2 == 0 ? 2U : 1U});
    return apply(GroupNorm{groups, 0.1F}, {x, constant({shape[1]}), constant({shape[1]})});
  }
  if (shape.back() == dynamic || random.one_in(2)) {
    return apply(Softmax{random.one_in(2) ? -1 : any_axis(x), random.one_in(4)}, {x});
  }
  const auto vector = [&] { return random.one_in(3) ? Value{} : operand_like({shape.back()}); };
  return apply(Norm{random.one_in(2), 0.1F}, {x, vector(), vector()});
}

Value RandomNetwork::with_epilogue(Value y, size_t channel_axis) {
  Shape channels = Shape::filled(y.shape().rank() - channel_axis, 1);
  channels[0] = y.shape()[channel_axis];
  y = random.one_in(3) ? y * constant(channels) : y;
  y = random.one_in(2) ? y + constant(channels) : y;
  y = random.one_in(2) ? function(y) : y;
  y = random.one_in(2) ? y + operand_like(y.shape()) : y;
  return random.one_in(3) ? relu(y) : y;
}

Value RandomNetwork::product(Value x) {
  Shape shape = x.shape();
  const size_t depth = shape.back();
  if (depth == dynamic || fixed_elements(shape) / depth * 40 > 4 * most_elements) {
    return {};
  }
  const size_t columns = random.pick<size_t>({1, 5, 16, 37, std::min<size_t>(depth, 40)});
  if (random.one_in(2)) {
    const auto project = [&] { return matmul(x, weight({depth, columns}, depth)); };
    const Value y = random.one_in(3) ? function(project()) : project();
    return with_epilogue(random.one_in(3) ? y * project() : y, shape.rank() - 1);
  }
  Shape right;
  for (size_t axis = random.below(shape.rank()); axis + 2 < shape.rank(); ++axis) {
    right.push_back(random.one_in(3) ? 1 : shape[axis]);
  }
  right.push_back(depth);
  if (right.rank() > 1 || !random.one_in(4)) {
    right.push_back(columns);
  }
  return matmul(x, operand_like(right)) * number(1 / std::sqrt(depth));
}

Value RandomNetwork::attention(Value x) {
  Shape shape = x.shape();
  const size_t last = shape.rank() - 1;
  if (last == 0 || shape[last] == dynamic || fixed_elements(shape) / shape[last] > 300) {
    return {};
  }
  const double scale = 1 / std::sqrt(shape[last]);
  shape[last - 1] = random.pick<size_t>({1, 7, 19, std::min<size_t>(shape[last - 1], 40)});
  std::vector<size_t> order(shape.rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[last - 1], order[last]);
  Value scores = matmul(x, transpose(operand_like(shape), order)) * number(scale);
  scores = random.one_in(2) ? scores + broadcast_operand(scores.shape()) : scores;
  const Value weights = apply(Softmax{}, {scores});
  shape[last] = random.one_in(2) ? shape[last] : random.between(1, 20);
  return matmul(weights, operand_like(shape));
}

Value RandomNetwork::convolution(Value x) {
  if (!is_image(x)) {
    return {};
  }
  const size_t channels = x.shape()[1];
  Convolution op = {any_window(x),
                    random.pick<size_t>({1, 1, 1, channels, channels % 2 == 0 ? 2U : 1U})};
  const size_t each = op.groups > 2 ? random.pick<size_t>({1, 1, 2})
                                    : random.pick<size_t>({1, 6, 16, 19, channels / op.groups});
  op.transposed = random.one_in(6);
  Shape shape =
      op.transposed ? Shape{channels, each} : Shape{each * op.groups, channels / op.groups};
  for (WindowAxis& axis : op.window.axes) {
    shape.push_back(axis.size);
    axis.pad_after = op.transposed ? 0 : axis.pad_after;
  }
  if (shape.elements() * x.shape().elements(2) > 50 * most_elements) {
    return {};
  }
  const size_t depth = channels / op.groups * shape.elements(2);
  const Value kernel =
      random.one_in(10) ? tensor(shape) * number(1 / std::sqrt(depth)) : weight(shape, depth);
  return with_epilogue(
      apply(op, {x, kernel, random.one_in(2) ? constant({each * op.groups}) : Value{}}), 1);
}

// Layers that the lowering joins into a chain, beside any other readers of their input.
Value RandomNetwork::mobile_block(Value x) {
  if (!is_image(x) || x.shape().rank() != 4) {
    return {};
  }
  const auto layer = [&](Value input, size_t outputs, size_t size, size_t groups) {
    const auto padding = static_cast<int64_t>(size / 2);
    const Window window = {std::vector(2, WindowAxis{size, 1, 1, padding, padding})};
    const Shape shape = {outputs, input.shape()[1] / groups, size, size};
    const Value y = with_epilogue(
        apply(Convolution{window, groups}, {input, weight(shape, shape.elements(1))}), 1);
    return random.one_in(3) ? binary(BinaryKind::Prelu, y, constant({outputs, 1, 1})) : y;
  };
  const size_t channels = random.pick<size_t>({2, 19});
  const Value wide = layer(x, channels, 1, 1);
  return layer(layer(wide, channels, random.pick<size_t>({3, 5}), channels), x.shape()[1], 1, 1);
}

Value RandomNetwork::pooling(Value x) {
  if (!is_image(x)) {
    return {};
  }
  Pool op = {random.pick({PoolKind::Average, PoolKind::AverageWithPadding, PoolKind::Maximum}),
             any_window(x)};
  op.window.ceil_mode = op.window.padding == Padding::Explicit && random.one_in(3);
  return apply(op, {x});
}

Value RandomNetwork::resizing(Value x) {
  if (!is_image(x)) {
    return {};
  }
  Resize op = {
      random.pick({Interpolation::Nearest, Interpolation::Nearest, Interpolation::Linear,
                   Interpolation::Linear, Interpolation::Cubic}),
      random.pick({Coordinates::HalfPixel, Coordinates::AlignCorners, Coordinates::Asymmetric}),
      random.pick({Rounding::Floor, Rounding::HalfDown})};
  std::vector<int64_t> sizes;
  for (size_t axis = 2; axis < x.shape().rank(); ++axis) {
    op.axes.push_back(axis);
    sizes.push_back(random.one_in(2) ? 2 * x.shape()[axis] : random.between(1, 9));
  }
  return apply(op, {x, {}, {}, list(sizes)});
}

std::string describe(const Graph& graph) {
  const auto names = [&](const std::vector<ValueId>& values) {
    std::string text;
    for (const ValueId id : values) {
      text += id == absent ? " -"
                           : fmt::format(" {}{}{}", graph.value(id).is_constant() ? '#' : '%', id,
                                         graph.value(id).type.shape.to_string());
    }
    return text;
  };
  std::string text;
  for (const Node& node : graph.nodes()) {
    text += fmt::format("{} = {}{}\n", names(node.outputs), schema_of(node.op).name,
                        names(node.inputs));
  }
  return text + " outputs" + names(graph.outputs());
}

}  // namespace idaten::testing
