// Kernels that work along one axis, written once for both ways that its lines may lie.
#include "kernels/elementwise/elements.h"

namespace idaten::kernels::IDATEN_ISA::elementwise {
namespace {

// One line, spread over the lanes.
struct Along {
  static constexpr size_t count = 1;
  size_t start;
  size_t length;

  // Calls body(offset, lanes in use) for each vector.
  IDATEN_INLINE void each(const auto& body) const {
    for_each_vector(length, [&](size_t index, size_t used) { body(start + index, used); });
  }

  // Combines term(offset, lanes in use) over the line. Every lane gets the result.
  IDATEN_INLINE F32 fold(float identity, const auto& combine, const auto& term) const {
    F32 total = broadcast(identity);
    each([&](size_t offset, size_t used) {
      total = combine(total, keep_first(term(offset, used), used, identity));
    });
    IDATEN_UNROLL
    for (int level = __builtin_ctz(lanes) - 1; level >= 0; --level) {
      total = combine(total, swap_lanes(total, 1 << level));
    }
    return total;
  }
};

// A line in each of `count` lanes.
struct Across {
  size_t count;
  size_t start;
  size_t length;
  size_t step;

  IDATEN_INLINE void each(const auto& body) const {
    for (size_t index = 0; index < length; ++index) {
      body(start + index * step, count);
    }
  }

  IDATEN_INLINE F32 fold(float identity, const auto& combine, const auto& term) const {
    F32 total = broadcast(identity);
    each([&](size_t offset, size_t used) { total = combine(total, term(offset, used)); });
    return total;
  }
};

// Calls body(group, number of its first line) for each Along or Across.
IDATEN_INLINE void for_each_group(const Lines lines, const auto& body) {
  if (lines.step == 1) {
    for (size_t line = 0; line < lines.count; ++line) {
      body(Along{line * lines.length, lines.length}, line);
    }
  } else {
    for_each_vector(lines.count, [&](size_t line, size_t count) {
      body(Across{count, line, lines.length, lines.step}, line);
    });
  }
}

constexpr auto plus = [](F32 a, F32 b) { return a + b; };

IDATEN_INLINE auto reading(const void* in) {
  return [in](size_t offset, size_t used) {
    return load_floats(static_cast<const float*>(in) + offset, used);
  };
}

[[gnu::flatten]] void reduce_with(const Lines& lines, float identity, const auto& combine,
                                  const auto& read, float divisor, float* out) {
  for_each_group(lines, [&](const auto& group, size_t line) {
    store_floats(out + line, group.fold(identity, combine, read) / divisor, group.count);
  });
}

}  // namespace

void sum(const Lines& lines, const Coding& coding, float divisor, float* out) {
  with_source(coding, [&](auto source) {
    const auto read = [source, in = static_cast<const std::byte*>(lines.in)](size_t offset,
                                                                             size_t used) {
      return source.steps(source.read(in + offset * source.bytes, used));
    };
    reduce_with(lines, 0, plus, read, divisor, out);
  });
}

void reduce(ReduceKind kind, const Lines& lines, float* out) {
  const auto read = reading(lines.in);
  if (kind == ReduceKind::Product) {
    reduce_with(lines, 1, [](F32 a, F32 b) { return a * b; }, read, 1, out);
  } else if (kind == ReduceKind::Minimum) {
    reduce_with(lines, infinity, [](F32 a, F32 b) { return minimum(b, a); }, read, 1, out);
  } else {
    reduce_with(lines, -infinity, [](F32 a, F32 b) { return maximum(b, a); }, read, 1, out);
  }
}

[[gnu::flatten]] void moments(const Lines& lines, float* means, float* squares) {
  for_each_group(lines, [&, read = reading(lines.in)](const auto& group, size_t line) {
    const F32 mean = group.fold(0, plus, read) / static_cast<float>(group.length);
    const F32 spread = group.fold(0, plus, [&](size_t offset, size_t used) {
      const F32 deviation = read(offset, used) - mean;
      return deviation * deviation;
    });
    store_floats(means + line, mean, group.count);
    store_floats(squares + line, spread, group.count);
  });
}

[[gnu::flatten]] void softmax(const Lines& lines, bool takes_logarithm, float* out) {
  for_each_group(lines, [&, read = reading(lines.in)](const auto& group, size_t /*line*/) {
    // This passes over NaN, which reaches every result through the sum.
    const F32 peak = group.fold(-infinity, [](F32 a, F32 b) { return larger(b, a); }, read);
    const F32 total = group.fold(0, plus, [&](size_t offset, size_t used) {
      const F32 below = read(offset, used) - peak;
      const F32 weight = exponential(below);
      store_floats(out + offset, takes_logarithm ? below : weight, used);
      return weight;
    });
    const F32 scale = takes_logarithm ? broadcast(1.0F) : 1.0F / total;
    const F32 shift = takes_logarithm ? -logarithm(total) : F32{};
    group.each([&](size_t offset, size_t used) {
      store_floats(out + offset, multiply_add(load_floats(out + offset, used), scale, shift), used);
    });
  });
}

}  // namespace idaten::kernels::IDATEN_ISA::elementwise
