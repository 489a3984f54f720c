// To and from codes, and the functions of codes that are worth not converting for.
#include "kernels/elementwise/patch.h"

namespace idaten::kernels::IDATEN_ISA::elementwise {
namespace {

// Like for_each_vector, for vectors of bytes.
IDATEN_INLINE void for_each_byte_vector(size_t total, const auto& body) {
  size_t index = 0;
  for (; index + vector_bytes <= total; index += vector_bytes) {
    body(index, vector_bytes);
  }
  if (index < total) {
    body(index, total - index);
  }
}

// The quotient is a true one, so that ties round as the formats define. The bounds count from the
// zero, and what is returned is rounding_shift's bits above the steps.
IDATEN_INLINE I32 shifted_steps(F32 x, F32 scale, F32 low, F32 high) {
  const F32 quotient = x / scale;
  const F32 number = is_nan(quotient) ? F32{} : quotient;
  return bits_as<I32>(smaller(larger(number, low), high) + rounding_shift);
}

constexpr auto shift_bits = __builtin_bit_cast(int32_t, rounding_shift);

template <typename Code>
[[gnu::flatten]] void quantise_each(const Patch& patch) {
  map<Code, Floats, Floats, Code>(patch, [low = patch.alpha, high = patch.beta](F32 x, F32 scale,
                                                                                I32 zero) {
    return shifted_steps(x, scale, low - to_float(zero), high - to_float(zero)) - shift_bits + zero;
  });
}

IDATEN_INLINE bool has_scale_per_row(const Patch& patch) {
  return patch.planes[1].column_stride != 0 && patch.planes[2].column_stride == 0 &&
         patch.planes[3].column_stride == 0;
}

template <typename Code, uint8_t Middle>
[[gnu::flatten]] void quantise_to_bytes(const Patch& given) {
  if (!has_scale_per_row(given)) {
    quantise_each<Code>(given);
    return;
  }
  const Patch patch = given;
  for (size_t row = 0; row < patch.rows; ++row) {
    std::byte* const out = address(patch.planes[0], row, 0);
    const std::byte* const in = address(patch.planes[1], row, 0);
    const F32 scale = repeat<Floats>(address(patch.planes[2], row, 0));
    const I32 zero = repeat<Code>(address(patch.planes[3], row, 0));
    const F32 low = patch.alpha - to_float(zero);
    const F32 high = patch.beta - to_float(zero);
    const I32 offset = zero - shift_bits - Middle;
    for_each_byte_vector(patch.columns, [&](size_t column, size_t count) {
      I32 parts[4] = {};
      IDATEN_UNROLL
      for (size_t part = 0; part < 4; ++part) {
        if (const size_t first = part * lanes; first < count) {
          const F32 x = Floats::read(in + 4 * (column + first), smaller(lanes, count - first));
          parts[part] = shifted_steps(x, scale, low, high) + offset;
        }
      }
      store_bytes<vector_bytes>(out + column, pack_signed_bytes(parts) ^ Middle, count);
    });
  }
}

template <typename Code>
PatchKernel dequantise_from() {
  return kernel_of<Floats, Code, Floats, Code>(
      [](I32 codes, F32 scale, I32 zero) { return to_float(codes - zero) * scale; });
}

// One row of bytes, or one byte for the whole row.
class ByteReader {
 public:
  IDATEN_INLINE ByteReader(const Plane& plane, size_t row)
      : start_(address(plane, row, 0)), repeats_(plane.column_stride == 0) {}

  IDATEN_INLINE U8 read(size_t column, size_t count) const {
    return repeats_ ? repeated_ : load_bytes<vector_bytes>(start_ + column, count);
  }

 private:
  const std::byte* start_;
  bool repeats_;
  U8 repeated_ = load<uint8_t>(start_) + U8{};
};

// A lane holds four codes. Each is masked where it lies and its factor makes up for the place, so
// nothing is shuffled.
struct Operand {
  uint8_t flip;
  float scale;
  F32 offset;

  IDATEN_INLINE explicit Operand(const Coding& coding)
      : flip(coding.dtype == DType::I8 ? 0x80 : 0),
        scale(coding.scale),
        offset(broadcast(-static_cast<float>(coding.zero + flip) * coding.scale)) {}

  IDATEN_INLINE U32 made_unsigned(U8 codes) const { return bits_as<U32>(codes ^ flip); }

  // `sum` plus the scale times code number `place` of each lane.
  IDATEN_INLINE F32 add_to(F32 sum, U32 codes, size_t place) const {
    const U32 code = place == 3 ? codes >> 24 : codes & (0xffU << 8 * place);
    const float unit = place == 1 ? 0x1p-8F : place == 2 ? 0x1p-16F : 1.0F;
    return multiply_add(to_float(bits_as<I32>(code)), broadcast(scale * unit), sum);
  }
};

template <bool Multiplies>
[[gnu::flatten]] void combine_rows(const Patch patch, const CodedPair pair) {
  const Operand left(pair.operands[0]);
  const Operand right(pair.operands[1]);
  const F32 low = broadcast(pair.low);
  const F32 high = broadcast(pair.high);
  const auto zero = static_cast<uint8_t>(pair.result.zero);
  for (size_t row = 0; row < patch.rows; ++row) {
    std::byte* const out = address(patch.planes[0], row, 0);
    const ByteReader lefts(patch.planes[1], row);
    const ByteReader rights(patch.planes[2], row);
    for_each_byte_vector(patch.columns, [&](size_t column, size_t count) {
      const U32 a = left.made_unsigned(lefts.read(column, count));
      const U32 b = right.made_unsigned(rights.read(column, count));
      U32 packed{};
      IDATEN_UNROLL
      for (size_t place = 0; place < 4; ++place) {
        const F32 steps =
            Multiplies ? left.add_to(left.offset, a, place) * right.add_to(right.offset, b, place)
                       : right.add_to(left.add_to(left.offset + right.offset, a, place), b, place);
        const auto bits = bits_as<U32>(smaller(larger(steps, low), high) + rounding_shift);
        packed |= (bits << 8 * place) & (0xffU << 8 * place);
      }
      store_bytes<vector_bytes>(out + column, bits_as<U8>(packed) + zero, count);
    });
  }
}

}  // namespace

PatchKernel quantise(DType dtype) {
  switch (dtype) {
    case DType::I8:
      return quantise_to_bytes<Bytes, 0>;
    case DType::U8:
      return quantise_to_bytes<UnsignedBytes, 0x80>;
    case DType::I16:
      return quantise_each<Shorts>;
    case DType::U16:
      return quantise_each<UnsignedShorts>;
    default:
      return nullptr;
  }
}

PatchKernel dequantise(DType dtype) {
  switch (dtype) {
    case DType::I8:
      return dequantise_from<Bytes>();
    case DType::U8:
      return dequantise_from<UnsignedBytes>();
    case DType::I16:
      return dequantise_from<Shorts>();
    case DType::U16:
      return dequantise_from<UnsignedShorts>();
    default:
      return nullptr;
  }
}

void combine(const Patch& patch, const CodedPair& pair) {
  (pair.multiplies ? combine_rows<true> : combine_rows<false>)(patch, pair);
}

[[gnu::flatten]] void look_up(const Patch& patch, const CodeTable& table) {
  const WholeTable entries(table.entries, table.is_signed ? 0x80 : 0);
  const bool has_vbmi = table.has_vbmi;
  const size_t columns = patch.columns;
  for (size_t row = 0; row < patch.rows; ++row) {
    std::byte* const out = address(patch.planes[0], row, 0);
    const ByteReader codes(patch.planes[1], row);
    for_each_byte_vector(columns, [&](size_t column, size_t count) {
      store_bytes<vector_bytes>(out + column, entries.find(codes.read(column, count), has_vbmi),
                                count);
    });
  }
}

Range range(const float* in, size_t count) {
  constexpr size_t together = 4;
  F32 lows[together] = {};
  F32 highs[together] = {};
  F32 nans = {};
  const auto take = [&](size_t chain, F32 values) {
    nans = is_nan(values) ? values : nans;
    lows[chain] = smaller(values, lows[chain]);
    highs[chain] = larger(values, highs[chain]);
  };
  size_t done = 0;
  for (; done + together * lanes <= count; done += together * lanes) {
    IDATEN_UNROLL
    for (size_t chain = 0; chain < together; ++chain) {
      take(chain, in_register(load<F32>(in + done + chain * lanes)));
    }
  }
  for_each_vector(count - done, [&](size_t index, size_t used) {
    take(0, load_floats(in + done + index, used));
  });
  IDATEN_UNROLL
  for (size_t chain = 1; chain < together; ++chain) {
    take(0, lows[chain]);
    take(0, highs[chain]);
  }
  const float zero_or_nan = sum_of_lanes(nans)[0];
  return {zero_or_nan - largest_of_lanes(-lows[0])[0], zero_or_nan + largest_of_lanes(highs[0])[0]};
}

}  // namespace idaten::kernels::IDATEN_ISA::elementwise
