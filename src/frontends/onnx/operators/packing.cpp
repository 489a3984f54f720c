// ONNX's operators that see integers as runs of bits.
#include <bit>

#include "frontends/onnx/node.h"

namespace idaten::frontends::onnx {
namespace {

// Numbers that have this many digits each, the lowest first.
struct Notation {
  int64_t radix;
  int64_t digits;

  // The value of a 1 in each place.
  List places() const {
    List values = {1};
    while (std::ssize(values) < digits) {
      values.push_back(values.back() * radix);
    }
    return values;
  }
};

Notation read_notation(const Node& node) {
  if (node.find<int64_t>("bits") != nullptr) {
    require(node.count("bits") <= 8, "from 1 to 8 bits");
    return {int64_t{1} << node.count("bits"), 1};
  }
  const Notation group = {node.count("radix"), node.count("group_size")};
  require(group.radix >= 2 && group.radix <= 256, "a radix from 2 to 256");
  for (int64_t digit = 0, room = INT64_MAX; digit < group.digits; ++digit) {
    room /= group.radix;
    require(room > 0, "groups that fit in 63 bits");
  }
  return group;
}

Notation bits_of(const Notation& group) {
  const auto largest = static_cast<uint64_t>(group.places().back() * group.radix - 1);
  return {2, static_cast<int64_t>(std::bit_width(largest))};
}

Notation bits_of(DType word) {
  require(word == DType::U8 || word == DType::U32, "words that are u8 or u32");
  return {2, static_cast<int64_t>(size_of(word) * 8)};
}

// Both work along the last axis. Missing digits are zeros.
Value to_digits(Value numbers, const Notation& notation) {
  const Value shifted = unsqueeze(numbers, {-1}) / numbers.builder->integers(notation.places());
  return reshape(binary(BinaryKind::Modulus, shifted, scalar_like(shifted, notation.radix)),
                 {extents(numbers, 0, -1), extent(numbers, -1) * notation.digits});
}

Value to_numbers(Value digits, const Notation& notation) {
  Builder& builder = *digits.builder;
  const Value count = (extent(digits, -1) + (notation.digits - 1)) / notation.digits;
  const Value missing = builder.join({0, count * notation.digits - extent(digits, -1)});
  const Value padded = emit(ir::Pad{}, {digits, missing, {}, builder.integers({-1})});
  const Value groups = reshape(padded, {extents(digits, 0, -1), count, notation.digits});
  return squeeze(reduce(ReduceKind::Sum, groups * builder.integers(notation.places()), {-1}), {-1});
}

Value along_last_axis(const Node& node) {
  return cast(move_axis(node.input(0), node.integer("axis", -1), -1), DType::I64);
}

Results map_pack(const Node& node) {
  const Notation group = read_notation(node);
  const DType word = node.dtype("output_type", DType::U8);
  const Value bits = to_digits(to_numbers(along_last_axis(node), group), bits_of(group));
  return move_axis(cast(to_numbers(bits, bits_of(word)), word), -1, node.integer("axis", -1));
}

Results map_unpack(const Node& node) {
  const Notation group = read_notation(node);
  const Value bits = to_digits(along_last_axis(node), bits_of(node.input(0).dtype()));
  const Value codes = to_digits(to_numbers(bits, bits_of(group)), group);
  const Value wanted = gather(codes, iota(node.input(1)), -1);
  return move_axis(cast(wanted, DType::U8), -1, node.integer("axis", -1));
}

// A cast between integers of one size wraps, which keeps their bits.
Results map_bit_cast(const Node& node) {
  const Value x = node.input(0);
  const DType dtype = to_dtype(node.required<int64_t>("to"));
  require(size_of(dtype) == size_of(x.dtype()), "two types of one size");
  refuse_if(dtype != x.dtype() && (is_float(dtype) || is_float(x.dtype())), "floats");
  return cast(x, dtype);
}

constexpr Mapping packing_table[] = {
    {"BitCast", map_bit_cast},
    {"Pack", map_pack},
    {"Unpack", map_unpack},
};

}  // namespace

constinit const std::span<const Mapping> packing_mappings = packing_table;

}  // namespace idaten::frontends::onnx
