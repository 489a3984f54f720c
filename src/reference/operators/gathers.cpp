// The gathers and the scatters, which find their elements alike.
#include <optional>
#include <utility>

#include "reference/functions.h"
#include "reference/operators/definitions.h"

namespace idaten::reference {

using namespace ir;

namespace {

// From 0, or not below `extent` if it is out of range at either end.
size_t index_at(const TensorView& indices, size_t position, size_t extent) {
  const auto index = indices.get<int64_t>(position);
  return static_cast<size_t>(index) + (index < 0 ? extent : 0);
}

// Both of these call move(place in x, place among the picked elements, count).
template <typename Op, typename Move>
Failure pick_elements(const Op& op, const Operands& in, const Move& move) {
  const Shape& x = in[Op::X].shape();
  const TensorView& indices = in[Op::Indices];
  const size_t axis = axis_of(x, op.axis);
  Strides strides = dense_strides(x);
  const ptrdiff_t stride = std::exchange(strides[axis], 0);
  Failure failure = nullptr;
  Walk(indices.shape(), {strides}).elements([&](size_t position, const Offsets& at) {
    if (const size_t index = index_at(indices, position, x[axis]); index < x[axis]) {
      move(at[0] + index * stride, position, 1);
    } else {
      failure = index_out_of_range;
    }
  });
  return failure;
}

template <typename Move>
Failure pick_slices(const Shape& x, const TensorView& indices, size_t batch_axes,
                    const Move& move) {
  const Shape& shape = indices.shape();
  const size_t length = shape.back();
  const size_t batches = axes_between(shape, 0, batch_axes).elements();
  const size_t tuples = axes_between(shape, batch_axes, shape.rank() - 1).elements();
  const size_t width = x.elements(batch_axes + length);
  for (size_t batch = 0; batch < batches; ++batch) {
    for (size_t tuple = batch * tuples; tuple < (batch + 1) * tuples; ++tuple) {
      size_t slice = batch;
      for (size_t part = 0; part < length; ++part) {
        const size_t extent = x[batch_axes + part];
        const size_t index = index_at(indices, tuple * length + part, extent);
        if (index >= extent) {
          return index_out_of_range;
        }
        slice = slice * extent + index;
      }
      move(slice * width, tuple * width, width);
    }
  }
  return nullptr;
}

auto gathering(const TensorView& x, const TensorView& out) {
  return [&](size_t from, size_t to, size_t count) { copy_elements(x, from, out, to, count); };
}

auto scattering(std::optional<BinaryKind> combine, const TensorView& updates,
                const TensorView& out) {
  return [combine, &updates, &out](size_t to, size_t from, size_t count) {
    if (!combine) {
      copy_elements(updates, from, out, to, count);
      return;
    }
    with_number_type(out.type.dtype, [&]<typename T>(T /*zero*/) {
      for (size_t index = 0; index < count; ++index) {
        out.set(to + index,
                binary_element(*combine, out.get<T>(to + index), updates.get<T>(from + index)));
      }
    });
  };
}

}  // namespace

Failure run(const Gather& op, const Operands& in) {
  const TensorView& x = in[Gather::X];
  const Lines lines = lines_along(x.shape(), op.axis);
  const size_t count = in[Gather::Indices].size();
  for (size_t outer = 0; outer < lines.outer; ++outer) {
    for (size_t position = 0; position < count; ++position) {
      const size_t index = index_at(in[Gather::Indices], position, lines.extent);
      if (index >= lines.extent) {
        return index_out_of_range;
      }
      copy_elements(x, (outer * lines.extent + index) * lines.inner, in.result(),
                    (outer * count + position) * lines.inner, lines.inner);
    }
  }
  return nullptr;
}

Failure run(const GatherElements& op, const Operands& in) {
  return pick_elements(op, in, gathering(in[GatherElements::X], in.result()));
}

Failure run(const GatherNd& op, const Operands& in) {
  const TensorView& x = in[GatherNd::X];
  return pick_slices(x.shape(), in[GatherNd::Indices], op.batch_axes, gathering(x, in.result()));
}

Failure run(const ScatterElements& op, const Operands& in) {
  const TensorView& out = in.result();
  copy_elements(in[ScatterElements::X], 0, out, 0, out.size());
  return pick_elements(op, in, scattering(op.combine, in[ScatterElements::Updates], out));
}

Failure run(const ScatterNd& op, const Operands& in) {
  const TensorView& out = in.result();
  copy_elements(in[ScatterNd::X], 0, out, 0, out.size());
  return pick_slices(out.shape(), in[ScatterNd::Indices], 0,
                     scattering(op.combine, in[ScatterNd::Updates], out));
}

}  // namespace idaten::reference
