// Kernels that work along one axis, written once for both ways that its lines may lie.
#include "kernels/elementwise/elements.h"
#include "kernels/simd/transpose.h"

namespace idaten::kernels::IDATEN_ISA::elementwise {
namespace {

// Combines term(index) over a multiple of Chains indices, in so many chains that wait for no other.
template <size_t Chains>
IDATEN_INLINE F32 fold_in_chains(size_t count, float identity, const auto& combine,
                                 const auto& term) {
  F32 totals[Chains];
  IDATEN_UNROLL
  for (F32& total : totals) {
    total = broadcast(identity);
  }
  for (size_t index = 0; index < count; index += Chains) {
    IDATEN_UNROLL
    for (size_t chain = 0; chain < Chains; ++chain) {
      totals[chain] = combine(totals[chain], term(index + chain));
    }
  }
  IDATEN_UNROLL
  for (size_t chain = 1; chain < Chains; ++chain) {
    totals[0] = combine(totals[0], totals[chain]);
  }
  return totals[0];
}

// One line, spread over the lanes.
struct Along {
  static constexpr size_t count = 1;
  static constexpr float index_step = lanes;  // From one vector to the next.
  size_t start;
  size_t length;

  static IDATEN_INLINE F32 first_indices() { return to_float(lane_indices()); }

  // Calls body(offset, lanes in use) for each vector.
  IDATEN_INLINE void each(const auto& body) const {
    for_each_vector(length, [&](size_t index, size_t used) { body(start + index, used); });
  }

  // Combines term(offset, lanes in use) over the line. Every lane gets the result.
  template <size_t Chains = 4>
  IDATEN_INLINE F32 fold(float identity, const auto& combine, const auto& term) const {
    const size_t whole = length / (Chains * lanes) * Chains;
    F32 total = fold_in_chains<Chains>(
        whole, identity, combine, [&](size_t index) { return term(start + index * lanes, lanes); });
    Along{start + whole * lanes, length - whole * lanes}.each([&](size_t offset, size_t used) {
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
  static constexpr float index_step = 1;
  size_t count;
  size_t start;
  size_t length;
  size_t step;

  static IDATEN_INLINE F32 first_indices() { return F32{}; }

  IDATEN_INLINE void each(const auto& body) const {
    for (size_t index = 0; index < length; ++index) {
      body(start + index * step, count);
    }
  }

  template <size_t Chains = 4>
  IDATEN_INLINE F32 fold(float identity, const auto& combine, const auto& term) const {
    const size_t whole = length / Chains * Chains;
    F32 total = fold_in_chains<Chains>(
        whole, identity, combine, [&](size_t index) { return term(start + index * step, count); });
    Across{count, start + whole * step, length - whole, step}.each(
        [&](size_t offset, size_t used) { total = combine(total, term(offset, used)); });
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

// As in a global average. It reads several vectors of a row at once, where Across reads one.
[[gnu::flatten]] void sum_columns(const Lines lines, float divisor, float* out) {
  constexpr size_t most = 4;
  // Rounding errors grow with the length of a chain, so it is summed in stretches of these rows.
  constexpr size_t stretch = 64;
  for (size_t line = 0; line < lines.count; line += most * lanes) {
    const size_t width = smaller(most * lanes, lines.count - line);
    with_count<most>(pieces(width, lanes), [&]<size_t Vectors>(Count<Vectors> /*vectors*/) {
      const auto used = [&](size_t vector) {
        return vector + 1 < Vectors ? lanes : width - vector * lanes;
      };
      const float* const in = static_cast<const float*>(lines.in) + line;
      F32 totals[Vectors] = {};
      for (size_t row = 0; row < lines.length;) {
        const size_t end = smaller(row + stretch, lines.length);
        F32 sums[2][Vectors] = {};
        const auto add = [&](size_t chain, size_t vector) {
          sums[chain][vector] +=
              load_floats(in + (row + chain) * lines.step + vector * lanes, used(vector));
        };
        for (; row + 2 <= end; row += 2) {
          for_each_pair<2, Vectors>(add);
        }
        if (row < end) {
          for_each_pair<1, Vectors>(add);
          ++row;
        }
        for_each_pair<1, Vectors>([&](size_t /*chain*/, size_t vector) {
          totals[vector] += sums[0][vector] + sums[1][vector];
        });
      }
      for_each_pair<1, Vectors>([&](size_t /*chain*/, size_t vector) {
        store_floats(out + line + vector * lanes, totals[vector] / divisor, used(vector));
      });
    });
  }
}

// For each place in the lanes' four bytes, the sum of `count` vectors of unsigned bytes.
IDATEN_INLINE void sum_bytes(size_t count, const auto& vector_at, I32 (&places)[4]) {
  // So many bytes fit in 16 bits.
  constexpr size_t run = 256;
  for (size_t first = 0; first < count; first += run) {
    U16 both{};
    U16 odd{};
    for (size_t index = first; index < smaller(first + run, count); ++index) {
      const auto words = bits_as<U16>(vector_at(index));
      both += words;
      odd += words >> 8;
    }
    const U16 even = both - (odd << 8);
    places[0] += bits_as<I32>(even) & 0xffff;
    places[1] += bits_as<I32>(odd) & 0xffff;
    places[2] += bits_as<I32>(bits_as<U32>(even) >> 16);
    places[3] += bits_as<I32>(bits_as<U32>(odd) >> 16);
  }
}

[[gnu::flatten]] void sum_codes(const Lines lines, const Coding coding, float divisor, float* out) {
  const uint8_t flip = coding.dtype == DType::I8 ? 0x80 : 0;
  const int32_t zeros = (coding.zero + flip) * static_cast<int32_t>(lines.length);
  const auto* const in = static_cast<const std::byte*>(lines.in);
  if (lines.step == 1) {
    const size_t rest = lines.length % vector_bytes;
    // The bytes that the last vector lacks count as `flip`.
    const int32_t excess = zeros + flip * static_cast<int32_t>(vector_bytes - rest);
    for (size_t line = 0; line < lines.count; ++line) {
      const std::byte* const start = in + line * lines.length;
      I32 sums = sums_of_bytes(load_bytes<vector_bytes>(start + lines.length - rest, rest) ^ flip);
#pragma GCC unroll 4
      for (size_t index = 0; index < lines.length - rest; index += vector_bytes) {
        sums += sums_of_bytes(load<U8>(start + index) ^ flip);
      }
      out[line] = static_cast<float>(sum_of_lanes(sums)[0] - excess) / divisor;
    }
    return;
  }
  const size_t width = smaller(vector_bytes, lines.count);
  for (size_t next = 0; next < lines.count; next += width) {
    const size_t line = smaller(next, lines.count - width);
    I32 places[4] = {};
    sum_bytes(
        lines.length,
        [&](size_t index) {
          return load_bytes<vector_bytes>(in + index * lines.step + line, width) ^ flip;
        },
        places);
    const I32 totals[] = {interleave<0>(places), interleave<1>(places), interleave<2>(places),
                          interleave<3>(places)};
    for_each_vector(width, [&](size_t index, size_t used) {
      store_floats(out + line + index, to_float(totals[index / lanes] - zeros) / divisor, used);
    });
  }
}

}  // namespace

void sum(const Lines& lines, const Coding& coding, float divisor, float* out) {
  const auto* const in = static_cast<const std::byte*>(lines.in);
  with_source(coding, [&]<typename Source>(Source /*source*/) {
    if constexpr (Source::bytes == 1) {
      sum_codes(lines, coding, divisor, out);
    } else if (Source::bytes == Floats::bytes && lines.step != 1) {
      sum_columns(lines, divisor, out);
    } else {
      const auto read = [in](size_t offset, size_t used) {
        return Source::read(in + offset * Source::bytes, used);
      };
      reduce_with(lines, 0, plus, read, divisor, out);
    }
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

[[gnu::flatten]] void locate(const Lines& lines, bool largest, bool last_of_equals, int64_t* out) {
  const float sign = largest ? 1.0F : -1.0F;
  const float direction = last_of_equals ? -1.0F : 1.0F;
  for_each_group(lines, [&, read = reading(lines.in)](const auto& group, size_t line) {
    const auto merit = [&](size_t offset, size_t used) { return read(offset, used) * sign; };
    const F32 best =
        group.template fold<1>(-infinity, [](F32 a, F32 b) { return maximum(b, a); }, merit);
    F32 next = group.first_indices() * direction;
    const F32 winner = group.template fold<1>(
        infinity, [](F32 a, F32 b) { return smaller(a, b); },
        [&](size_t offset, size_t used) {
          const F32 values = merit(offset, used);
          const F32 indices = ((values == best) | is_nan(values)) ? next : broadcast(infinity);
          next += group.index_step * direction;
          return indices;
        });
    for (size_t lane = 0; lane < group.count; ++lane) {
      out[line + lane] = static_cast<int32_t>(winner[lane] * direction);
    }
  });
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
  const size_t ahead = lines.step == 1 ? lines.length : lanes;
  for_each_group(lines, [&, read = reading(lines.in)](const auto& group, size_t /*line*/) {
    // This passes over NaN, which reaches every result through the sum.
    const F32 peak = group.fold(-infinity, [](F32 a, F32 b) { return larger(b, a); }, read);
    const F32 total = group.template fold<1>(0, plus, [&](size_t offset, size_t used) {
      // The search for the next peak has no arithmetic to hide its wait for memory behind.
      __builtin_prefetch(static_cast<const float*>(lines.in) + offset + ahead);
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
