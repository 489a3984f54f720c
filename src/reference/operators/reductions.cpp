#include <cmath>
#include <numeric>
#include <utility>

#include "base/arithmetic.h"
#include "reference/functions.h"
#include "reference/operators/definitions.h"

namespace idaten::reference {

using namespace ir;

namespace {

struct Fold {
  BinaryKind function;
  double identity;
};

Fold fold_of(ReduceKind kind, DType dtype) {
  switch (kind) {
    case ReduceKind::Product:
      return {BinaryKind::Multiply, 1};
    case ReduceKind::Minimum:
      return {BinaryKind::Minimum, HUGE_VAL};
    case ReduceKind::Maximum:
      return {BinaryKind::Maximum, dtype == DType::Bool ? 0 : -HUGE_VAL};
    default:
      return {BinaryKind::Add, 0};
  }
}

// x's extents along the reduced axes, and 1 along the others.
Shape reduced_extents(const Reduce& op, const Operands& in) {
  const Shape& x = in[Reduce::X].shape();
  const TensorView* axes = in.find(Reduce::Axes);
  const size_t count = axes == nullptr ? 0 : axes->size();
  Shape reduced = count == 0 && !op.no_axes_means_none ? x : Shape::filled(x.rank(), 1);
  for (size_t index = 0; index < count; ++index) {
    const size_t axis = axis_of(x, axes->get<int64_t>(index));
    reduced[axis] = x[axis];
  }
  return reduced;
}

size_t bytes_of_numbers(size_t count) {
  return checked_multiply(count, sizeof(double));
}

// Calls change(line's number, line) on each line of the first input, on its way to the result.
template <typename T, typename Change>
void map_lines(const Operands& in, const Lines& lines, const Change& change) {
  const std::span numbers(in.scratch<T>(), lines.extent);
  for (size_t line = 0; line < lines.count(); ++line) {
    const Elements elements = {lines.start(line), lines.extent, lines.inner};
    read(in[0], elements, numbers.data());
    change(line, numbers);
    write(in.result(), elements, numbers.data());
  }
}

void normalise(std::span<double> line, bool centred, double epsilon) {
  const double mean = centred ? std::accumulate(line.begin(), line.end(), 0.0) / line.size() : 0;
  double squares = 0;
  for (const double x : line) {
    squares += (x - mean) * (x - mean);
  }
  const double deviation = std::sqrt(squares / line.size() + epsilon);
  for (double& x : line) {
    x = (x - mean) / deviation;
  }
}

// One line for each group of each image.
Lines groups_of(const GroupNorm& op, const Shape& x) {
  const size_t groups = op.groups == 0 ? x[1] : op.groups;
  return {x[0] * groups, x.elements(1) / groups, 1};
}

}  // namespace

Failure run(const Reduce& op, const Operands& in) {
  const TensorView& x = in[Reduce::X];
  const TensorView& out = in.result();
  const Fold fold = fold_of(op.kind, x.type.dtype);
  const Shape reduced = reduced_extents(op, in);
  const size_t count = reduced.elements();
  if (count == 0) {
    // From a double, an infinite identity becomes the limit of an integer dtype.
    for (size_t index = 0, size = out.size(); index < size; ++index) {
      out.set(index, op.kind == ReduceKind::Mean ? std::nan("") : fold.identity);
    }
    return nullptr;
  }
  Shape kept = x.shape();
  for (size_t axis = 0; axis < kept.rank(); ++axis) {
    kept[axis] /= reduced[axis];
  }
  const Strides strides = dense_strides(x.shape());
  const Walk members(reduced, {strides});
  with_number_type(x.type.dtype, [&]<typename T>(T /*zero*/) {
    Chunk<T> numbers;
    Walk(kept, {strides}).elements([&](size_t position, const Offsets& at) {
      T total = convert_scalar<T>(fold.identity);
      const auto take = [&](const Run& run) {
        read(x, elements_of(run, 0, at[0]), numbers.data());
        for (const T number : std::span(numbers.data(), run.count)) {
          total = binary_element(fold.function, total, number);
        }
      };
      members.runs(take, chunk_size);
      out.set(position, op.kind == ReduceKind::Mean ? total / static_cast<T>(count) : total);
    });
  });
  return nullptr;
}

Failure run(const ArgReduce& op, const Operands& in) {
  const TensorView& x = in[ArgReduce::X];
  const Lines lines = lines_along(x.shape(), op.axis);
  // As in NumPy, NaN wins either contest.
  const auto merit = [&](size_t index) {
    const uint64_t key = sort_key(x, index);
    return op.largest || (key == UINT64_MAX && is_float(x.type.dtype)) ? key : ~key;
  };
  for (size_t line = 0; line < lines.count(); ++line) {
    const size_t start = lines.start(line);
    size_t winner = 0;
    uint64_t best = 0;
    for (size_t index = 0; index < lines.extent; ++index) {
      const uint64_t next = merit(start + index * lines.inner);
      if (next > best || (next == best && op.last_of_equals)) {
        winner = index;
        best = next;
      }
    }
    in.result().as<int64_t>()[line] = static_cast<int64_t>(winner);
  }
  return nullptr;
}

// The axis is data, so any could be the one.
size_t scratch_of(const CumulativeSum& /*op*/, const Operands& in) {
  return bytes_of_numbers(std::ranges::max(in[CumulativeSum::X].shape()));
}

Failure run(const CumulativeSum& op, const Operands& in) {
  const TensorView& x = in[CumulativeSum::X];
  const Lines lines = lines_along(x.shape(), in[CumulativeSum::Axis].get<int64_t>(0));
  with_number_type(x.type.dtype, [&]<typename T>(T /*zero*/) {
    map_lines<T>(in, lines, [&](size_t /*number*/, std::span<T> line) {
      T total = 0;
      for (size_t step = 0; step < line.size(); ++step) {
        T& number = line[op.reverse ? line.size() - 1 - step : step];
        const T before = std::exchange(total, binary_element(BinaryKind::Add, total, number));
        number = op.exclusive ? before : total;
      }
    });
  });
  return nullptr;
}

size_t scratch_of(const Softmax& op, const Operands& in) {
  return bytes_of_numbers(lines_along(in[Softmax::X].shape(), op.axis).extent);
}

Failure run(const Softmax& op, const Operands& in) {
  map_lines<double>(
      in, lines_along(in[Softmax::X].shape(), op.axis),
      [&](size_t /*number*/, std::span<double> line) { softmax(line, op.logarithm); });
  return nullptr;
}

size_t scratch_of(const Norm& /*op*/, const Operands& in) {
  return bytes_of_numbers(in[Norm::X].shape().back());
}

Failure run(const Norm& op, const Operands& in) {
  const Lines lines = lines_along(in[Norm::X].shape(), -1);
  map_lines<double>(in, lines, [&](size_t /*number*/, std::span<double> line) {
    normalise(line, op.centred, op.epsilon);
    for (size_t index = 0; index < line.size(); ++index) {
      line[index] = line[index] * number_at(in.find(Norm::Scale), index, 1) +
                    number_at(in.find(Norm::Bias), index);
    }
  });
  return nullptr;
}

size_t scratch_of(const ResidualNorm& /*op*/, const Operands& in) {
  return bytes_of_numbers(in[ResidualNorm::X].shape().back());
}

Failure run(const ResidualNorm& op, const Operands& in) {
  const Lines lines = lines_along(in[ResidualNorm::X].shape(), -1);
  map_lines<double>(in, lines, [&](size_t number, std::span<double> line) {
    normalise(line, false, op.epsilon);
    const float* scale = in[ResidualNorm::Scale].as<float>();
    const float* residual = in[ResidualNorm::Residual].as<float>() + number * line.size();
    for (size_t index = 0; index < line.size(); ++index) {
      line[index] = op.factor * (residual[index] + line[index] * scale[index]);
    }
  });
  return nullptr;
}

size_t scratch_of(const GroupNorm& op, const Operands& in) {
  return bytes_of_numbers(groups_of(op, in[GroupNorm::X].shape()).extent);
}

Failure run(const GroupNorm& op, const Operands& in) {
  const Shape& x = in[GroupNorm::X].shape();
  const size_t pixels = x.elements(2);
  map_lines<double>(in, groups_of(op, x), [&](size_t group, std::span<double> line) {
    normalise(line, true, op.epsilon);
    for (size_t first = 0; first < line.size(); first += pixels) {
      const size_t channel = (group * line.size() + first) / pixels % x[1];
      const double scale = number_at(&in[GroupNorm::Scale], channel);
      const double bias = number_at(&in[GroupNorm::Bias], channel);
      for (double& number : line.subspan(first, pixels)) {
        number = number * scale + bias;
      }
    }
  });
  return nullptr;
}

}  // namespace idaten::reference
