// ONNX Runtime's operators on weights that are quantised in blocks.
#include <bit>

#include "frontends/compositions.h"
#include "frontends/dynamic_linear.h"
#include "frontends/onnx/operators/quantization.h"
#include "frontends/packed_codes.h"

namespace idaten::frontends::onnx {
namespace {

size_t read_bits(const Node& node) {
  const int64_t bits = node.integer("bits", 4);
  refuse_if(bits != 2 && bits != 4 && bits != 8, formatted("codes of {} bits", bits));
  return bits;
}

size_t read_block(const Node& node, std::optional<int64_t> otherwise = {}) {
  const auto block = static_cast<size_t>(node.count("block_size", otherwise));
  require(block >= 16 && std::has_single_bit(block), "a block size of 16, 32, 64 or so on");
  return block;
}

// Older files flatten the scales and zero points.
std::shared_ptr<const ir::Literal> read_constant(Value value, std::string_view role,
                                                 const ir::TensorType& type) {
  refuse_if(!value.info().is_constant(), formatted("{} that are not constant", role));
  if (value.dtype() != type.dtype ||
      (value.shape() != type.shape && value.shape() != Shape{type.shape.elements()})) {
    fail(ErrorCode::InvalidFile, "its {} '{}' must be {} {}, but are {} {}", role,
         value.info().name, name_of(type.dtype), type.shape.to_string(), name_of(value.dtype()),
         value.shape().to_string());
  }
  return value.info().read();
}

// As [columns, blocks]. Packed ones begin a new byte for each column.
std::vector<float> read_zeros(Value zeros, const Shape& shape, size_t bits, DType float_type) {
  if (zeros.dtype() != DType::U8) {
    return read_constant(zeros, "zero points", {float_type, shape})->view().to_vector<float>();
  }
  const size_t pitch = (shape[1] * bits + 7) / 8;
  const auto packed = read_constant(zeros, "zero points", {DType::U8, {shape[0], pitch}});
  std::vector<float> values;
  for (size_t column = 0; column < shape[0]; ++column) {
    const ir::Literal codes = unpack_codes(std::span(packed->bytes).subspan(column * pitch), bits,
                                           {DType::U8, {shape[1]}});
    std::ranges::copy(codes.view().to_vector<float>(), std::back_inserter(values));
  }
  return values;
}

// As f32 [depth, columns].
Value decode(Builder& builder, const CodedMatrix& weight, const ir::Literal& packed) {
  const ir::Literal codes =
      unpack_codes(packed.bytes, weight.bits, {DType::U8, {weight.columns, weight.stride}});
  std::vector<float> values(weight.depth * weight.columns);
  for (size_t index = 0; index < values.size(); ++index) {
    const size_t place = index % weight.columns * weight.stride + index / weight.columns;
    const size_t block = place / weight.block;
    const float zero = weight.zeros.empty() ? 1 << (weight.bits - 1) : weight.zeros[block];
    values[index] = (codes.view().get<float>(place) - zero) * weight.scales[block];
  }
  return builder.constant({DType::F32, {weight.depth, weight.columns}}, values.data());
}

Results map_matmul(const Node& node) {
  enum { X, Weight, Scales, Zeros, Groups, Bias };
  refuse_if(node.flag("weight_prepacked"), "weights that are packed for a GPU");
  refuse_if(bool(node.optional_input(Groups)), "the input g_idx");
  const Value x = node.input(X);
  const size_t bits = read_bits(node);
  CodedMatrix weight = {.name = node.input(Weight).info().name,
                        .columns = static_cast<size_t>(node.count("N")),
                        .depth = static_cast<size_t>(node.count("K")),
                        .bits = static_cast<int>(bits),
                        .block = read_block(node)};
  const size_t blocks = (weight.depth - 1) / weight.block + 1;
  const Shape by_block = {weight.columns, blocks};
  weight.stride = blocks * weight.block;
  const auto packed = read_constant(node.input(Weight), "weights",
                                    {DType::U8, {weight.columns, blocks, weight.block / 8 * bits}});
  weight.read = reader_of(packed);
  checked_scale(node.input(Scales), true);
  weight.scales =
      read_constant(node.input(Scales), "scales", {x.dtype(), by_block})->view().to_vector<float>();
  if (node.optional_input(Zeros)) {
    weight.zeros = read_zeros(node.input(Zeros), by_block, bits, x.dtype());
  }
  const Value bias = node.optional_input(Bias);
  // Level 1 asks for activations in f32, and only level 4 allows 8 bits.
  if (const int64_t level = node.integer("accuracy_level", 0); level != 1) {
    return dynamic_linear(x, std::move(weight), bias,
                          level == 4 ? ActivationBits::Eight : ActivationBits::Sixteen);
  }
  const Value y = matmul(widen(x), decode(node.builder, weight, *packed));
  return cast(bias ? y + widen(bias) : y, x.dtype());
}

// The table stays as it is, and only what is picked from it is decoded.
Results map_gather(const Node& node) {
  enum { Table, Indices, Scales, Zeros };
  const Value table = node.input(Table);
  const Value scales = node.input(Scales);
  const int64_t axis = table.axis(node.integer("gather_axis", 0));
  const int64_t block_axis = table.axis(node.integer("quantize_axis", 1));
  const size_t block = read_block(node, 128);
  const size_t bits = read_bits(node);
  const bool is_narrow = node.constants.type_of(table).is_narrow();
  const bool is_packed = !is_narrow && bits < 8;
  require(is_narrow || table.dtype() == DType::U8, "a table of u8 or of 4-bit integers");
  refuse_if(is_packed && (axis == block_axis || block_axis != table.rank() - 1),
            "packed blocks that are not along the last axis");
  refuse_if(!table.info().is_constant(), "a table that is not constant");
  const Value width = extent(table, -1) * (is_packed ? 8 / bits : 1);
  Shape blocks = table.shape();
  blocks[block_axis] = (blocks[block_axis] * (is_packed ? 8 / bits : 1) + block - 1) / block;
  read_constant(scales, "scales", {scales.dtype(), blocks});
  checked_scale(scales, true);
  if (node.optional_input(Zeros)) {
    blocks.back() = is_packed ? (blocks.back() * bits + 7) / 8 : blocks.back();
    read_constant(node.input(Zeros), "zero points", {table.dtype(), blocks});
  }

  // An index that is out of range gives zeros.
  const Value size = extent(table, axis);
  const Value given = reshape(cast(node.input(Indices), DType::I64), {-1});
  const Value is_valid = both(less_or_equal(0 - size, given), less(given, size));
  const Value indices = binary(BinaryKind::Modulus, given, size);
  const auto of_blocks = [&](Value parameter) {
    return gather(parameter, axis == block_axis ? indices / block : indices, axis);
  };
  const Value scale =
      widen(of_blocks(scales)) * along_axis(cast(is_valid, DType::F32), axis, table.rank());
  Value codes = gather(table, indices, axis);
  codes = is_packed ? unpack_last_axis(codes, bits, width) : codes;
  Value zero = scalar_like(table, is_narrow ? 0 : 1 << (bits - 1));
  if (node.optional_input(Zeros)) {
    zero = of_blocks(node.input(Zeros));
    zero = is_packed ? unpack_last_axis(zero, bits, extent(scales, -1)) : zero;
  }
  const Value y = dequantise(codes, scale, zero, block_axis, axis == block_axis ? 1 : block);
  return cast(reshape(y, {extents(y, 0, axis), extents(node.input(Indices)), extents(y, axis + 1)}),
              scales.dtype());
}

constexpr Mapping microsoft_block_table[] = {
    {"GatherBlockQuantized", map_gather, true},
    {"MatMulNBits", map_matmul},
};

}  // namespace

constinit const std::span<const Mapping> microsoft_block_mappings = microsoft_block_table;

}  // namespace idaten::frontends::onnx
