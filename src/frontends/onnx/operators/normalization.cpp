// ONNX's normalisations.
#include "frontends/onnx/node.h"

namespace idaten::frontends::onnx {
namespace {

using enum UnaryKind;

float epsilon(const Node& node) {
  return node.real("epsilon", 1e-5F);
}

Value mean(Value x, const List& axes) {
  return reduce(ReduceKind::Mean, x, axes);
}

Results map_batch_normalization(const Node& node) {
  const Value x = widen(node.input(0));
  const auto parameter = [&](size_t index) { return cast(node.input(index), x.dtype()); };
  const float momentum = node.real("momentum", 0.9F);
  refuse_if(!node.flag("spatial", true), "statistics for each position");
  node.ignore({"is_test"});
  Value centre = parameter(3);
  Value variance = parameter(4);
  Results results(1);
  if (node.flag("training_mode")) {
    List axes = axis_range(2, x.rank());
    axes.push_back(0);
    const Value batch_mean = mean(x, axes);
    centre = squeeze(batch_mean, axes);
    variance = squeeze(mean(unary(Square, x - batch_mean), axes), axes);
    results.push_back(
        cast(parameter(3) * momentum + centre * (1 - momentum), node.input(3).dtype()));
    results.push_back(
        cast(parameter(4) * momentum + variance * (1 - momentum), node.input(4).dtype()));
  }
  refuse_if(results.size() == 1 && node.wants(1), "the outputs of training");
  const Value scale = parameter(1) / unary(Sqrt, variance + epsilon(node));
  const Value shift = parameter(2) - centre * scale;
  results[0] = cast(x * along_axis(scale, 1, x.rank()) + along_axis(shift, 1, x.rank()),
                    node.input(0).dtype());
  return results;
}

// LayerNormalization if centred, else RMSNormalization.
template <bool Centred>
Results map_layer_normalization(const Node& node) {
  const Value x = node.input(0);
  const Value scale = node.input(1);
  const Value bias = node.optional_input(2);
  const int64_t axis = node.integer("axis", -1);
  const DType statistics_type = node.dtype("stash_type", DType::F32);
  const ir::Norm op = {Centred, epsilon(node)};
  const bool on_last = axis == -1 || x.axis(axis) == x.rank() - 1;
  const auto is_row = [&](Value vector) {
    const size_t width = x.shape().rank() > 0 ? x.shape().back() : dynamic;
    return !vector || (vector.dtype() == x.dtype() && vector.shape() != Shape{1} &&
                       vector.shape().rank() == 1 && vector.shape().matches({width}));
  };
  Results results(3);
  if (on_last && is_row(scale) && is_row(bias)) {
    results[0] = emit(op, {x, scale, bias});
  } else {
    const Value wide = widen(x);
    Value y = on_last ? emit(op, {wide}) : reshape(emit(op, {flatten(wide, axis)}), {extents(x)});
    y = y * cast(scale, y.dtype());
    results[0] = cast(bias ? y + cast(bias, y.dtype()) : y, scale.dtype());
  }
  if (node.wants(1) || node.wants(2)) {
    const List axes = axis_range(x.axis(axis), x.rank());
    const Value stashed = cast(x, statistics_type);
    results[1] = mean(stashed, axes);
    results[2] = unary(Rsqrt, mean(unary(Square, stashed - results[1]), axes) + op.epsilon);
  }
  return results;
}

// ONNX Runtime's name for RMSNormalization, which it puts in the standard domain.
Results map_simplified_normalization(const Node& node) {
  refuse_if(node.wants(1), "the outputs of training");
  return map_layer_normalization<false>(node);
}

Results map_instance_normalization(const Node& node) {
  return emit(ir::GroupNorm{0, epsilon(node)}, {node.input(0), node.input(1), node.input(2)});
}

Results map_group_normalization(const Node& node) {
  node.ignore({"stash_type"});
  const Value x = node.input(0);
  const int64_t groups = node.count("num_groups");
  // Before opset 21 there is one scale and one bias for each group.
  const auto per_channel = [&](Value vector) {
    return node.opset >= 21
               ? vector
               : reshape(expand(unsqueeze(vector, {1}), {extent(x, 1) / extent(vector, 0)}), {-1});
  };
  return emit(ir::GroupNorm{static_cast<size_t>(groups), epsilon(node)},
              {x, per_channel(node.input(1)), per_channel(node.input(2))});
}

Results map_mean_variance_normalization(const Node& node) {
  const Value x = widen(node.input(0));
  List axes = node.list("axes", {0, 2, 3});
  axes = axes.empty() ? axis_range(0, x.rank()) : axes;
  const Value centred = x - mean(x, axes);
  const Value deviation = unary(Sqrt, mean(unary(Square, centred), axes));
  return cast(centred / (deviation + node.real("epsilon", 1e-9F)), node.input(0).dtype());
}

Results map_lp_normalization(const Node& node) {
  const Value x = widen(node.input(0));
  const int64_t p = node.integer("p", 2);
  require(p == 1 || p == 2, "p to be 1 or 2");
  const Value sum =
      reduce(ReduceKind::Sum, unary(p == 1 ? Abs : Square, x), {node.integer("axis", -1)});
  const Value norm = p == 1 ? sum : unary(Sqrt, sum);
  return cast(select(equal(norm, 0), norm, x / norm), node.input(0).dtype());
}

// The mean over neighbouring channels is a pooling of [N, 1, C, positions].
Results map_lrn(const Node& node) {
  const Value x = widen(node.input(0));
  const int64_t size = node.count("size");
  const ir::WindowAxis channels = {
      .size = static_cast<size_t>(size), .pad_before = (size - 1) / 2, .pad_after = size / 2};
  const ir::Window window = {{channels, {}}};
  const Value squares =
      reshape(unary(Square, x), {extent(x, 0), 1, extent(x, 1), product(extents(x, 2))});
  const Value local = emit(ir::Pool{ir::PoolKind::AverageWithPadding, window}, {squares});
  const Value base =
      reshape(local, {extents(x)}) * node.real("alpha", 1e-4F) + node.real("bias", 1);
  return cast(x / binary(BinaryKind::Pow, base, scalar_like(x, node.real("beta", 0.75F))),
              node.input(0).dtype());
}

constexpr Mapping normalization_table[] = {
    {"BatchNormalization", map_batch_normalization},
    {"GroupNormalization", map_group_normalization},
    {"InstanceNormalization", map_instance_normalization},
    {"LRN", map_lrn},
    {"LayerNormalization", map_layer_normalization<true>},
    {"LpNormalization", map_lp_normalization},
    {"MeanVarianceNormalization", map_mean_variance_normalization},
    {"RMSNormalization", map_layer_normalization<false>},
    {"SimplifiedLayerNormalization", map_simplified_normalization},
};

}  // namespace

constinit const std::span<const Mapping> normalization_mappings = normalization_table;

}  // namespace idaten::frontends::onnx
