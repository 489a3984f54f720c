// The functions of two or three elements.
#include "kernels/elementwise/patch.h"
#include "kernels/simd/trigonometry.h"

namespace idaten::kernels::IDATEN_ISA::elementwise {
namespace {

template <typename Function>
PatchKernel on_floats(Function function) {
  return kernel_of<Floats, Floats, Floats>(function);
}

template <typename Function>
PatchKernel on_integers(Function function) {
  return kernel_of<Integers, Integers, Integers>(function);
}

// Sums and products of these wrap.
IDATEN_INLINE U32 wrapping(I32 values) {
  return bits_as<U32>(values);
}

template <typename Function>
PatchKernel on_wrapping(Function /*function*/) {
  return on_integers(
      [](I32 a, I32 b) { return bits_as<I32>(Function()(wrapping(a), wrapping(b))); });
}

// Doubles hold every i32, and their quotient never rounds up to the next integer.
IDATEN_INLINE I32 quotient(I32 a, I32 b) {
  const I32 is_trivial = (b == 0) | (b == -1);
  const F64 divisor = __builtin_convertvector(is_trivial ? broadcast(1) : b, F64);
  const I32 result = __builtin_convertvector(__builtin_convertvector(a, F64) / divisor, I32);
  return is_trivial ? bits_as<I32>(-wrapping(a)) & b : result;
}

IDATEN_INLINE I32 remainder_of(I32 a, I32 b) {
  return b == 0 ? I32{} : bits_as<I32>(wrapping(a) - wrapping(quotient(a, b)) * wrapping(b));
}

template <typename Vector>
IDATEN_INLINE Vector with_sign_of_divisor(Vector remainder, Vector divisor) {
  const I32 differs = (remainder != 0) & ((remainder < 0) != (divisor < 0));
  return remainder + (differs ? divisor : Vector{});
}

template <typename Element>
PatchKernel comparison(BinaryKind kind) {
  switch (kind) {
    case BinaryKind::Equal:
      return kernel_of<Bytes, Element, Element>([](auto a, auto b) { return (a == b) & 1; });
    case BinaryKind::Less:
      return kernel_of<Bytes, Element, Element>([](auto a, auto b) { return (a < b) & 1; });
    case BinaryKind::LessOrEqual:
      return kernel_of<Bytes, Element, Element>([](auto a, auto b) { return (a <= b) & 1; });
    default:
      return nullptr;
  }
}

template <typename Element>
PatchKernel bitwise(BinaryKind kind) {
  switch (kind) {
    case BinaryKind::And:
      return kernel_of<Element, Element, Element>([](I32 a, I32 b) { return a & b; });
    case BinaryKind::Or:
      return kernel_of<Element, Element, Element>([](I32 a, I32 b) { return a | b; });
    case BinaryKind::Xor:
      return kernel_of<Element, Element, Element>([](I32 a, I32 b) { return a ^ b; });
    default:
      return comparison<Element>(kind);
  }
}

PatchKernel of_floats(BinaryKind kind) {
  switch (kind) {
    case BinaryKind::Add:
      return on_floats([](F32 a, F32 b) { return a + b; });
    case BinaryKind::Subtract:
      return on_floats([](F32 a, F32 b) { return a - b; });
    case BinaryKind::Multiply:
      return on_floats([](F32 a, F32 b) { return a * b; });
    case BinaryKind::Divide:
      return on_floats([](F32 a, F32 b) { return a / b; });
    case BinaryKind::Minimum:
      return on_floats([](F32 a, F32 b) { return minimum(a, b); });
    case BinaryKind::Maximum:
      return on_floats([](F32 a, F32 b) { return maximum(a, b); });
    case BinaryKind::SquaredDifference:
      return on_floats([](F32 a, F32 b) { return (a - b) * (a - b); });
    case BinaryKind::Prelu:
      return on_floats([](F32 a, F32 b) { return a > 0.0F ? a : a * b; });
    case BinaryKind::CopySign:
      return on_floats([](F32 a, F32 b) { return copy_sign(a, b); });
    case BinaryKind::Pow:
      return on_floats([](F32 a, F32 b) { return power(a, b); });
    case BinaryKind::Modulus:
      return on_floats([](F32 a, F32 b) {
        return copy_sign(with_sign_of_divisor(exact_remainder(a, b), b), b);
      });
    case BinaryKind::Remainder:
      return on_floats([](F32 a, F32 b) { return exact_remainder(a, b); });
    case BinaryKind::Atan2:
      return on_floats([](F32 a, F32 b) { return arctangent(a, b); });
    default:
      return comparison<Floats>(kind);
  }
}

PatchKernel of_integers(BinaryKind kind) {
  switch (kind) {
    case BinaryKind::Add:
      return on_wrapping([](U32 a, U32 b) { return a + b; });
    case BinaryKind::Subtract:
      return on_wrapping([](U32 a, U32 b) { return a - b; });
    case BinaryKind::Multiply:
      return on_wrapping([](U32 a, U32 b) { return a * b; });
    case BinaryKind::Divide:
      return on_integers([](I32 a, I32 b) { return quotient(a, b); });
    case BinaryKind::Minimum:
      return on_integers([](I32 a, I32 b) { return smaller(a, b); });
    case BinaryKind::Maximum:
      return on_integers([](I32 a, I32 b) { return larger(a, b); });
    case BinaryKind::SquaredDifference:
      return on_wrapping([](U32 a, U32 b) { return (a - b) * (a - b); });
    case BinaryKind::Modulus:
      return on_integers([](I32 a, I32 b) { return with_sign_of_divisor(remainder_of(a, b), b); });
    case BinaryKind::Remainder:
      return on_integers([](I32 a, I32 b) { return remainder_of(a, b); });
    case BinaryKind::ShiftLeft:
      return on_wrapping([](U32 a, U32 b) { return b < 32 ? a << (b & 31) : U32{}; });
    case BinaryKind::ShiftRight:
      return on_integers([](I32 a, I32 b) { return a >> (wrapping(b) < 32 ? b : broadcast(31)); });
    default:
      return bitwise<Integers>(kind);
  }
}

// Indices and hashes. The SIMD layer has no lanes this wide, so the loop is left to the compiler.
template <typename Function>
PatchKernel on_longs(Function /*function*/) {
  return [](const Patch& patch) {
    const auto [out, left, right, unused] = patch.planes;
    for (size_t row = 0, columns = patch.columns; row < patch.rows; ++row) {
      for (size_t column = 0; column < columns; ++column) {
        store(address(out, row, column), Function()(load<uint64_t>(address(left, row, column)),
                                                    load<uint64_t>(address(right, row, column))));
      }
    }
  };
}

PatchKernel of_longs(BinaryKind kind, bool is_signed) {
  switch (kind) {
    case BinaryKind::Add:
      return on_longs([](uint64_t a, uint64_t b) { return a + b; });
    case BinaryKind::Subtract:
      return on_longs([](uint64_t a, uint64_t b) { return a - b; });
    case BinaryKind::Multiply:
      return on_longs([](uint64_t a, uint64_t b) { return a * b; });
    case BinaryKind::Equal:
      return on_longs([](uint64_t a, uint64_t b) { return a == b; });
    case BinaryKind::Xor:
      return on_longs([](uint64_t a, uint64_t b) { return a ^ b; });
    case BinaryKind::ShiftRight:
      return is_signed ? nullptr
                       : on_longs([](uint64_t a, uint64_t b) { return b < 64 ? a >> b : 0; });
    default:
      return nullptr;
  }
}

}  // namespace

PatchKernel binary(BinaryKind kind, DType dtype) {
  switch (dtype) {
    case DType::F32:
      return of_floats(kind);
    case DType::I32:
      return of_integers(kind);
    case DType::I64:
    case DType::U64:
      return of_longs(kind, dtype == DType::I64);
    case DType::Bool:
      return bitwise<Bytes>(kind);
    default:
      return nullptr;
  }
}

PatchKernel select(size_t element_bytes) {
  constexpr auto choose = [](I32 condition, I32 a, I32 b) { return condition != 0 ? a : b; };
  switch (element_bytes) {
    case 1:
      return kernel_of<Bytes, Bytes, Bytes, Bytes>(choose);
    case 2:
      return kernel_of<Shorts, Bytes, Shorts, Shorts>(choose);
    case 4:
      return kernel_of<Integers, Bytes, Integers, Integers>(choose);
    default:
      return nullptr;
  }
}

[[gnu::flatten]] void multiply_then_add(const Patch& patch) {
  map<Floats, Floats, Floats, Floats>(patch,
                                      [](F32 a, F32 b, F32 c) { return multiply_add(a, b, c); });
}

}  // namespace idaten::kernels::IDATEN_ISA::elementwise
