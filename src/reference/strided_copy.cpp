#include "reference/strided_copy.h"

#include <cstring>

#include "reference/walk.h"

namespace idaten::reference {
namespace {

template <ptrdiff_t Size>
void copy(const Walk& walk, const std::byte* from, std::byte* to) {
  walk.runs([&](const Run& run) {
    const std::byte* source = from + run.first[0] * Size;
    std::byte* target = to + run.first[1] * Size;
    const ptrdiff_t source_step = run.step[0] * Size;
    const ptrdiff_t target_step = run.step[1] * Size;
    if (source_step == Size && target_step == Size) {
      std::memcpy(target, source, run.count * Size);
      return;
    }
    for (ptrdiff_t index = 0, count = run.count; index < count; ++index) {
      std::memcpy(target + index * target_step, source + index * source_step, Size);
    }
  });
}

}  // namespace

void strided_copy(const ir::TensorType& type, const std::byte* from,
                  const ir::Strides& from_strides, std::byte* to, const ir::Strides& to_strides) {
  // In the target's order, so that two layouts with their channels last share their runs too.
  const ir::AxisOrder order = ir::order_of(type.shape, to_strides);
  Shape shape = type.shape;
  ir::Strides source{};
  ir::Strides target{};
  for (size_t place = 0; place < order.rank(); ++place) {
    shape[place] = type.shape[order[place]];
    source[place] = from_strides[order[place]];
    target[place] = to_strides[order[place]];
  }
  const Walk walk(shape, {source, target});
  with_storage_type(type.dtype, [&](auto stored) { copy<sizeof(stored)>(walk, from, to); });
}

}  // namespace idaten::reference
