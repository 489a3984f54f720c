// Gather, for elements of any dtype.
#include <algorithm>
#include <cstring>

#include "lowering/elementwise/family.h"

namespace idaten::lowering {
namespace {

// Picking one known entry of an axis is a view.
bool place_as_view(const ir::Node& node, size_t axis, Emission& steps) {
  const Shape& shape = steps.shape(node.inputs[ir::Gather::X]);
  const auto extent = static_cast<int64_t>(shape[axis]);
  const ir::Literal* indices = steps.known(node.inputs[ir::Gather::Indices]);
  const int64_t index =
      indices != nullptr && indices->view().size() == 1 ? indices->view().get<int64_t>(0) : extent;
  if (index < -extent || index >= extent) {
    return false;
  }
  Tensor view = steps.input(node.inputs[ir::Gather::X]);
  view.offset += (index + extent) % extent * view.strides[axis] *
                 static_cast<ptrdiff_t>(size_of(steps.type(node.output()).dtype));
  Shape picked = shape;
  picked[axis] = 1;
  view.strides = *ir::reshaped_strides(picked, view.strides, steps.shape(node.output()));
  steps.place(node.output(), view);
  return true;
}

// Dense tensors: x as [outer, extent, slice] and the result as [outer, count, slice].
struct Slices {
  Tensor x;
  Tensor indices;
  Tensor out;
  bool has_long_indices;
  size_t extent;
  size_t count;
  size_t bytes;  // Of a slice.

  // Copies slices of the result, unless an index is out of range. A Size of 0 stands for any.
  template <size_t Size>
  bool copy(size_t first, size_t end) const {
    const size_t size = Size == 0 ? bytes : Size;
    const std::byte* from = x.data<std::byte>() + first / count * extent * size;
    std::byte* to = out.data<std::byte>() + first * size;
    const std::byte* const listed = indices.data<std::byte>();
    for (size_t position = first % count; first < end; ++first, to += size) {
      const int64_t given = has_long_indices ? reinterpret_cast<const int64_t*>(listed)[position]
                                             : reinterpret_cast<const int32_t*>(listed)[position];
      const uint64_t index = static_cast<uint64_t>(given) + (given < 0 ? extent : 0);
      if (index >= extent) {
        return false;
      }
      std::memcpy(to, from + index * size, size);
      if (++position == count) {
        position = 0;
        from += extent * size;
      }
    }
    return true;
  }
};

void emit_gather(const ir::Node& node, size_t axis, Emission& steps) {
  const ir::ValueId indices = node.inputs[ir::Gather::Indices];
  const auto& [dtype, shape] = steps.type(node.inputs[ir::Gather::X]);
  const size_t inner = shape.elements(axis + 1);
  const Slices slices = {steps.dense_input(node.inputs[ir::Gather::X]),
                         steps.dense_input(indices),
                         steps.dense_output(node.output()),
                         steps.type(indices).dtype == DType::I64,
                         shape[axis],
                         steps.shape(indices).elements(),
                         inner * size_of(dtype)};
  const auto copy = slices.bytes == 1   ? &Slices::copy<1>
                    : slices.bytes == 2 ? &Slices::copy<2>
                    : slices.bytes == 4 ? &Slices::copy<4>
                                        : &Slices::copy<0>;
  steps.add_by_rows({"gather"}, std::array{slices.x, slices.indices, slices.out},
                    steps.shape(node.output()).elements() / inner,
                    std::max<size_t>(slices.bytes / sizeof(float), 4),
                    [=, &state = steps.state()](size_t first, size_t count) {
                      if (!(slices.*copy)(first, first + count)) {
                        state.fail("an index is out of range");
                      }
                    });
}

}  // namespace

Emitter lower(const ir::Gather& op, const ir::Node& node, Compilation& /*compilation*/) {
  return [&op, &node](Emission& steps) {
    const size_t rank = steps.shape(node.inputs[ir::Gather::X]).rank();
    const size_t axis = (op.axis + rank) % rank;
    if (!place_as_view(node, axis, steps)) {
      emit_gather(node, axis, steps);
    }
  };
}

}  // namespace idaten::lowering
