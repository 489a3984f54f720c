// Kernels that make one or two passes over a run of floats.
#include "kernels/simd/math.h"
#include "kernels/table.h"

namespace idaten::kernels::IDATEN_ISA {
namespace {

float mean_of(const float* in, size_t width) {
  F32 sum{};
  for_each_vector(width,
                  [&](size_t index, size_t count) { sum += load_floats(in + index, count); });
  return sum_of_lanes(sum)[0] / static_cast<float>(width);
}

float variance_of(const float* in, size_t width, float mean) {
  F32 squares{};
  for_each_vector(width, [&](size_t index, size_t count) {
    const F32 deviation = keep_first(load_floats(in + index, count) - mean, count, 0.0F);
    squares = multiply_add(deviation, deviation, squares);
  });
  return sum_of_lanes(squares)[0] / static_cast<float>(width);
}

// A run's three passes wait for each other, so short runs take each pass together, as many as stay
// in the L1 cache.
void normalize(const Norm& given, const float* in, size_t runs, float* out) {
  constexpr size_t most_together = 8;
  constexpr size_t cached_floats = 4096;
  const Norm norm = given;
  const size_t width = norm.width;
  const size_t together = smaller(most_together, cached_floats / (width + 1) + 1);
  for (size_t first = 0; first < runs; first += together) {
    const size_t own = smaller(together, runs - first);
    float means[most_together];
    float factors[most_together];
#pragma GCC unroll 1
    for (size_t run = 0; run < own; ++run) {
      means[run] = norm.centred ? mean_of(in + run * width, width) : 0.0F;
    }
#pragma GCC unroll 1
    for (size_t run = 0; run < own; ++run) {
      factors[run] =
          1.0F / __builtin_sqrtf(variance_of(in + run * width, width, means[run]) + norm.epsilon);
    }
#pragma GCC unroll 1
    for (size_t run = 0; run < own; ++run, in += width, out += width) {
      const float mean = means[run];
      const float factor = factors[run];
      for_each_vector(width, [&](size_t index, size_t count) {
        F32 values = (load_floats(in + index, count) - mean) * factor;
        if (norm.scale != nullptr) {
          values *= load_floats(norm.scale + index, count);
        }
        if (norm.bias != nullptr) {
          values += load_floats(norm.bias + index, count);
        }
        store_floats(out + index, values, count);
      });
    }
  }
}

void rotate(const Rotation& rotation, const float* in, size_t runs, float* out) {
  const size_t half = rotation.width / 2;
  for (size_t run = 0; run < runs; ++run, in += rotation.width, out += rotation.width) {
    const auto turn = [&](size_t index, size_t count, F32 values, F32 partners) {
      const F32 along = values * load_floats(rotation.cosines + index, count);
      store_floats(out + index,
                   multiply_add(partners, load_floats(rotation.sines + index, count), along),
                   count);
    };
    if (rotation.interleaved) {
      for_each_vector(rotation.width, [&](size_t index, size_t count) {
        const F32 values = load_floats(in + index, count);
        turn(index, count, values, swap_lanes(values, 1));
      });
    } else {
      for_each_vector(half, [&](size_t index, size_t count) {
        const F32 first = load_floats(in + index, count);
        const F32 second = load_floats(in + half + index, count);
        turn(index, count, first, second);
        turn(half + index, count, second, first);
      });
    }
  }
}

float maximum(const float* in, size_t total) {
  F32 largest = broadcast(-infinity);
  for_each_vector(total, [&](size_t index, size_t count) {
    largest = larger(keep_first(load_floats(in + index, count), count, -infinity), largest);
  });
  return largest_of_lanes(largest)[0];
}

double sum_exponentials(const float* in, size_t total, float shift, float scale) {
  // Floats would lose the small terms of a whole vocabulary, so they only sum short runs.
  constexpr size_t run = 32 * lanes;
  double sum = 0;
  for (size_t first = 0; first < total; first += run) {
    F32 partial{};
    for_each_vector(smaller(run, total - first), [&](size_t index, size_t count) {
      const F32 terms = exponential((load_floats(in + first + index, count) - shift) * scale);
      partial += keep_first(terms, count, 0.0F);
    });
    sum += sum_of_lanes(partial)[0];
  }
  return sum;
}

uint32_t read_streams(const std::byte* data, size_t bytes, size_t streams) {
  constexpr size_t run = 4 * cache_line;
  const size_t stream_bytes = bytes / streams / run * run;
  U32 mixed{};
  for (size_t offset = 0; offset < stream_bytes; offset += run) {
    for (size_t stream = 0; stream < streams; ++stream) {
      const std::byte* from = data + stream * stream_bytes + offset;
      prefetch<run>(from + 4 * run);
      IDATEN_UNROLL
      for (size_t index = 0; index < run; index += vector_bytes) {
        mixed ^= load<U32>(from + index);
      }
    }
  }
  uint32_t result = 0;
  for (size_t lane = 0; lane < lanes; ++lane) {
    result ^= mixed[lane];
  }
  return result;
}

}  // namespace

constinit const RowKernels row_kernels = {normalize, rotate, maximum, sum_exponentials,
                                          read_streams};

}  // namespace idaten::kernels::IDATEN_ISA
