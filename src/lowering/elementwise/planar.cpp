#include "lowering/elementwise/planar.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace idaten::lowering {
namespace {

bool is_planar(const ir::Node& node, Emission& steps) {
  const auto& [dtype, shape] = steps.type(node.inputs[0]);
  // In narrower rows most lanes would idle.
  constexpr size_t least_width = 8;
  return dtype == DType::F32 && steps.type(node.output()).dtype == DType::F32 &&
         shape.rank() == 4 && shape.back() <= INT32_MAX &&
         steps.shape(node.output()).back() >= least_width &&
         ir::is_dense(shape, steps.input(node.inputs[0]).strides, ir::row_major_order(4));
}

template <typename Body>
void add_by_plane_rows(const ir::Node& node, Emission& steps, const char* name,
                       size_t scratch_bytes, const Body& body) {
  const Shape& shape = steps.shape(node.output());
  const Tensor x = steps.dense_input(node.inputs[0]);
  const Tensor out = steps.dense_output(node.output());
  // Enough to repay what a kernel sets up in its scratch.
  constexpr size_t granule = 32;
  steps.add_by_rows(
      {name}, std::array{x, out}, shape.elements() / shape.back(), shape.back(),
      [=](size_t first, size_t count, std::byte* scratch) {
        body({x.data(), out.data(), first, count}, scratch);
      },
      granule, scratch_bytes);
}

struct ResizeTables {
  std::vector<kernels::Sample> vertical;
  std::vector<int32_t> first;
  std::vector<int32_t> second;
  std::vector<float> shares;

  bool has_close_groups() const {
    for (size_t group = 4; group <= kernels::ColumnSamples::widest_group; group *= 2) {
      for (size_t x = 0; x < first.size(); ++x) {
        const int32_t start = first[x / group * group];
        if (first[x] < start || static_cast<size_t>(second[x] - start) >= group) {
          return false;
        }
      }
    }
    return true;
  }
};

}  // namespace

bool feeds_convolution(const ir::Node& node, const ir::Graph& graph) {
  constexpr ptrdiff_t horizon = 16;
  const ir::Node* const end =
      &node + std::min(horizon, graph.nodes().data() + graph.nodes().size() - &node);
  ir::ValueId value = node.output();
  for (const ir::Node& reader : std::span(&node + 1, end)) {
    if (reader.inputs.empty() || reader.inputs[0] != value) {
      continue;
    }
    if (!std::holds_alternative<ir::Pad>(reader.op)) {
      return std::holds_alternative<ir::IntegerConvolution>(reader.op) ||
             std::holds_alternative<ir::Convolution>(reader.op);
    }
    value = reader.output();
  }
  return false;
}

bool emit_planar_pool(const ir::Node& node, Emission& steps, ir::PoolKind kind,
                      const kernels::Pooling& pooling) {
  const auto fits = [size = pooling.horizontal.size](const kernels::PoolAxis& axis) {
    return axis.size == size && (size == 2 || size == 3) && axis.dilation == 1 &&
           axis.stride <= 2 && axis.pad_before >= 0 && axis.pad_before < size &&
           axis.pad_after < size;
  };
  if (kind == ir::PoolKind::ArgMaximum || !fits(pooling.vertical) || !fits(pooling.horizontal) ||
      !is_planar(node, steps)) {
    return false;
  }
  const kernels::PlaneKernels* all = &steps.isa().elementwise().planes;
  add_by_plane_rows(
      node, steps,
      kind == ir::PoolKind::Maximum ? "maximum pool of planes" : "average pool of planes",
      all->pool_scratch_bytes(pooling), [=](const kernels::PlaneRows& rows, std::byte* scratch) {
        if (kind == ir::PoolKind::Maximum) {
          all->maximum_pool(pooling, rows, scratch);
        } else {
          all->average_pool(pooling, rows, kind == ir::PoolKind::AverageWithPadding, scratch);
        }
      });
  return true;
}

bool emit_planar_resize(const ir::Node& node, Emission& steps, bool blends,
                        std::span<const kernels::Sample> vertical,
                        std::span<const kernels::Sample> horizontal) {
  if (!is_planar(node, steps)) {
    return false;
  }
  const auto tables = std::make_shared<ResizeTables>();
  tables->vertical.assign(vertical.begin(), vertical.end());
  for (size_t x = 0; x < round_up(horizontal.size(), kernels::ColumnSamples::widest_group); ++x) {
    const auto [first, second, share] = horizontal[std::min(x, horizontal.size() - 1)];
    tables->first.push_back(static_cast<int32_t>(first));
    tables->second.push_back(static_cast<int32_t>(second));
    tables->shares.push_back(share);
  }
  if (!tables->has_close_groups()) {
    return false;
  }
  const Shape& shape = steps.shape(node.inputs[0]);
  const kernels::SampledAxis down = {shape[2], vertical.size(), tables->vertical.data()};
  const kernels::ColumnSamples across = {shape[3], horizontal.size(), tables->first.data(),
                                         tables->second.data(),
                                         blends ? tables->shares.data() : nullptr};
  add_by_plane_rows(
      node, steps, blends ? "linear resize of planes" : "nearest resize of planes", 0,
      [tables, down, across, resize = steps.isa().elementwise().planes.resize](
          const kernels::PlaneRows& rows, std::byte* /*scratch*/) { resize(down, across, rows); });
  return true;
}

}  // namespace idaten::lowering
