#include "frontends/dynamic_linear.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <memory>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"

namespace idaten::frontends {
namespace {

using quant::Format;

struct Layout {
  Format format;
  int bits;
  size_t group;
  int largest_activation;  // As in the format's MatmulKernel, on every tier.
};

constexpr Layout layouts[] = {{Format::U2_G16, 2, 16, 112},   {Format::U2_G32, 2, 32, 120},
                              {Format::U2_G128, 2, 128, 120}, {Format::U4_G16, 4, 16, 112},
                              {Format::U4_G32, 4, 32, 120},   {Format::U4_G128, 4, 128, 120},
                              {Format::U8_G16, 8, 16, 127},   {Format::U8_G32, 8, 32, 127}};

// A checked matrix, with its codes seen as unsigned.
class Source {
 public:
  explicit Source(CodedMatrix matrix) : matrix_(std::move(matrix)) {
    if (matrix_.bits != 2 && matrix_.bits != 4 && matrix_.bits != 8) {
      fail(ErrorCode::Unsupported, "codes of {} bits; the choices are 2, 4 and 8", matrix_.bits);
    }
    matrix_.stride = matrix_.stride == 0 ? matrix_.depth : matrix_.stride;
    if (matrix_.columns == 0 || matrix_.depth == 0 || matrix_.stride < matrix_.depth) {
      fail(ErrorCode::InvalidArgument, "{} columns of depth {} and stride {} are no matrix",
           matrix_.columns, matrix_.depth, matrix_.stride);
    }
    checked_multiply(checked_multiply(matrix_.columns, checked_add(matrix_.stride, 128)), 16);
    if (matrix_.block == 0 || matrix_.block >= matrix_.depth) {
      matrix_.block = matrix_.depth;
    } else if (matrix_.block % 16 != 0) {
      fail(ErrorCode::Unsupported, "blocks of {} codes; they must be a multiple of 16",
           matrix_.block);
    }
    blocks_ = divide_up(matrix_.depth, matrix_.block);
    if (matrix_.zeros.empty()) {
      matrix_.zeros = {matrix_.is_signed ? 0 : middle()};
    }
    check("scale", matrix_.scales);
    check("zero", matrix_.zeros);
  }

  const CodedMatrix& matrix() const { return matrix_; }
  size_t blocks() const { return blocks_; }

  // The one that takes the least memory, padding included.
  Layout layout() const {
    const auto bytes = [&](const Layout& layout) {
      const bool fits =
          layout.bits == matrix_.bits && (blocks_ == 1 || matrix_.block % layout.group == 0);
      return fits ? stored_bytes(layout.format, padded_depth(layout)) : ~size_t{0};
    };
    return std::ranges::min(layouts, {}, bytes);
  }

  size_t padded_depth(const Layout& layout) const {
    return round_up(matrix_.depth, info(layout.format).block_elements);
  }

  // As quant::AffineBlock lays them out. Codes beyond the depth meet activations of zero.
  void restate(const Layout& layout, const quant::Region& region, std::byte* out) const {
    const size_t length = info(layout.format).block_elements;
    const size_t code_bytes = length * matrix_.bits / 8;
    const size_t pitch = region.columns * matrix_.bits / 8;
    const std::vector<uint8_t> codes = read_codes(region, pitch);
    for (size_t row = 0; row < region.rows; ++row) {
      const uint8_t* from = codes.data() + row * pitch;
      for (size_t done = 0; done < region.columns; done += length, from += code_bytes) {
        for (size_t own = 0; own < length; own += layout.group, out += sizeof(uint32_t)) {
          const size_t block = (region.first_column + done + own) / matrix_.block;
          const uint32_t word = group_word(region.first_row + row, std::min(block, blocks_ - 1));
          std::memcpy(out, &word, sizeof word);
        }
        std::memcpy(out, from, code_bytes);
        out += code_bytes;
      }
    }
  }

  bool zeros_are_bytes() const {
    return std::ranges::all_of(matrix_.zeros, [&](float zero) { return lost_from(zero) == 0; });
  }

  // Whether it has bytes with one scale for a column, whose sums fit 32 bits.
  bool suits_integer_linear() const {
    return matrix_.bits == 8 && blocks_ == 1 && matrix_.depth <= INT32_MAX / (255 * 255);
  }

  // These are for such a matrix.
  ir::Literal codes() const {
    ir::Literal literal(ir::TensorType{DType::U8, {matrix_.columns, matrix_.depth}});
    const size_t batch = divide_up(size_t{256} << 10, matrix_.depth);
    for (size_t first = 0; first < matrix_.columns; first += batch) {
      const size_t rows = std::min(batch, matrix_.columns - first);
      const std::vector<uint8_t> part = read_codes({first, rows, 0, matrix_.depth}, matrix_.depth);
      std::ranges::copy(part, literal.view().as<uint8_t>() + first * matrix_.depth);
    }
    return literal;
  }
  ir::Literal zeros() const {
    ir::Literal literal(ir::TensorType{DType::U8, {matrix_.zeros.size()}});
    std::ranges::transform(matrix_.zeros, literal.view().as<uint8_t>(),
                           [&](float zero) { return zero_byte(zero); });
    return literal;
  }

  // [columns, blocks]: what each weight of a block lacks, because its zero is not a byte.
  std::vector<float> remainders() const {
    std::vector<float> values(matrix_.columns * blocks_);
    for (size_t index = 0; index < values.size(); ++index) {
      const size_t column = index / blocks_;
      values[index] = at(matrix_.scales, column, index % blocks_) *
                      lost_from(at(matrix_.zeros, column, index % blocks_));
    }
    return values;
  }

 private:
  void check(std::string_view kind, const std::vector<float>& values) const {
    const size_t count = values.size();
    if (count != 1 && count != matrix_.columns && count != matrix_.columns * blocks_) {
      fail(ErrorCode::InvalidArgument, "{} {}s do not fit {} columns of {} blocks", count, kind,
           matrix_.columns, blocks_);
    }
    // A scale's product with any code has to be finite too.
    const auto bad = std::ranges::find_if(values, [](float x) { return !std::isfinite(512 * x); });
    if (bad != values.end()) {
      fail(ErrorCode::InvalidArgument, "{} {} is {}, and its weights would not be finite", kind,
           bad - values.begin(), *bad);
    }
  }

  float middle() const { return static_cast<float>(1 << (matrix_.bits - 1)); }

  float at(const std::vector<float>& values, size_t column, size_t block) const {
    return values[values.size() == 1                 ? 0
                  : values.size() == matrix_.columns ? column
                                                     : column * blocks_ + block];
  }

  float unsigned_zero(float zero) const { return matrix_.is_signed ? zero + middle() : zero; }
  uint32_t zero_byte(float zero) const {
    return static_cast<uint32_t>(std::clamp(unsigned_zero(zero), 0.0F, 255.0F));
  }
  float lost_from(float zero) const {
    return static_cast<float>(zero_byte(zero)) - unsigned_zero(zero);
  }

  uint32_t group_word(size_t column, size_t block) const {
    const auto scale = std::bit_cast<uint32_t>(at(matrix_.scales, column, block));
    return ((scale + 0x80) & ~0xffU) | zero_byte(at(matrix_.zeros, column, block));
  }

  // Each of the region's rows starts a byte, and they are `pitch` bytes apart.
  std::vector<uint8_t> read_codes(const quant::Region& region, size_t pitch) const {
    std::vector<uint8_t> codes(region.rows * pitch);
    if (codes.empty()) {
      return codes;
    }
    const size_t bits = matrix_.bits;
    const size_t row_bits = std::min(region.columns, matrix_.depth - region.first_column) * bits;
    const size_t start = (region.first_row * matrix_.stride + region.first_column) * bits;
    const size_t step = matrix_.stride * bits;
    const size_t size = divide_up(start % 8 + (region.rows - 1) * step + row_bits, 8);
    std::vector<uint8_t> packed(size + 1);
    matrix_.read(start / 8, size, reinterpret_cast<std::byte*>(packed.data()));

    const uint8_t sign_bits = !matrix_.is_signed ? 0 : bits == 8 ? 0x80 : bits == 4 ? 0x88 : 0xaa;
    const size_t row_bytes = divide_up(row_bits, 8);
    for (size_t row = 0; row < region.rows; ++row) {
      const size_t first = start % 8 + row * step;
      const uint8_t* from = packed.data() + first / 8;
      uint8_t* to = codes.data() + row * pitch;
      for (size_t byte = 0; byte < row_bytes; ++byte) {
        to[byte] = ((from[byte] | from[byte + 1] << 8) >> first % 8) ^ sign_bits;
      }
    }
    return codes;
  }

  CodedMatrix matrix_;
  size_t blocks_;
};

Value pad_with_zeros(Value x, size_t count) {
  Builder& builder = *x.builder;
  return count == 0 ? x
                    : emit(ir::Pad{}, {x,
                                       builder.integers({0, static_cast<int64_t>(count)}),
                                       {},
                                       builder.integers({-1})});
}

Value add_weights(Value beside, const std::string& name, quant::StoredTensor tensor) {
  return {beside.builder, beside.builder->graph.add_constant(name, std::move(tensor))};
}

// What the zeros' remainders add: each multiplies the sum of its block's activations.
Value remainder_product(Value x, const Source& source) {
  const CodedMatrix& matrix = source.matrix();
  const auto blocks = static_cast<int64_t>(source.blocks());
  const Value leading = extents(x, 0, -1);
  const Value blocked = reshape(pad_with_zeros(x, source.blocks() * matrix.block - matrix.depth),
                                {leading, blocks, static_cast<int64_t>(matrix.block)});
  const auto remainders =
      quant::from_floats({matrix.columns, source.blocks()}, source.remainders());
  return emit(ir::Linear{}, {squeeze(reduce(ReduceKind::Sum, blocked, {-1}), {-1}),
                             add_weights(x, {}, remainders)});
}

// Multiplies x as two terms: the part that the kernels' 8-bit codes hold exactly, and what is left,
// which gets a scale of its own. The blocks are those of kernels/matmul/quantiser.h.
Value two_term_product(Value x, Value weights, int largest_code) {
  constexpr int64_t block = 32;
  const int64_t columns = weights.fixed_extent(0);
  const int64_t depth = weights.fixed_extent(1);
  const Value blocks = reshape(x, {-1, block});
  const Value largest = reduce(ReduceKind::Maximum, unary(UnaryKind::Abs, blocks), {1});
  const Value step = maximum(largest, 1e-30) / largest_code;
  const Value rounded = unary(UnaryKind::Round, blocks / step) * step;
  const Value terms = reshape(concat({rounded, blocks - rounded}, 0), {-1, depth});
  const Value products = reshape(emit(ir::Linear{}, {terms, weights}), {2, -1, columns});
  return reshape(slice(products, 0, 0, 1) + slice(products, 0, 1, 2), {extents(x, 0, -1), columns});
}

Value block_product(Value x, const std::shared_ptr<const Source>& source, Value bias,
                    ActivationBits bits) {
  const CodedMatrix& matrix = source->matrix();
  const Layout layout = source->layout();
  const size_t depth = source->padded_depth(layout);
  const auto read = [source, layout](const quant::Region& region, std::byte* out) {
    source->restate(layout, region, out);
  };
  const Value weights = add_weights(x, matrix.name, {layout.format, {matrix.columns, depth}, read});
  const Value padded = pad_with_zeros(x, depth - matrix.depth);
  return bits == ActivationBits::Eight
             ? emit(ir::Linear{}, {padded, weights, bias})
             : two_term_product(padded, weights, layout.largest_activation);
}

// With one scale for a row too, nothing is scaled until the sums are whole. On Zen 5, many rows
// then go 1.4 times as fast as in blocks with VNNI, and 1.1 times with AVX2.
Value integer_product(Value x, const Source& source, Value bias) {
  Builder& builder = *x.builder;
  const CodedMatrix& matrix = source.matrix();
  const Values rows = builder.add_node(ir::QuantiseToRange{DType::U8, -1}, {x});
  const Value codes = {&builder, builder.graph.add_constant(matrix.name, source.codes())};
  const Value zeros = {&builder, builder.graph.add_constant({}, source.zeros())};
  const Value scales = builder.constant({DType::F32, {matrix.scales.size()}}, matrix.scales.data());
  return emit(ir::IntegerLinear{}, {rows[0], codes, bias, {}, rows[1], rows[2], scales, zeros});
}

}  // namespace

Value dynamic_linear(Value x, CodedMatrix weight, Value bias, ActivationBits bits) {
  const std::string name = weight.name.empty() ? "the weight" : weight.name;
  const auto source =
      with_subject(name, [&] { return std::make_shared<const Source>(std::move(weight)); });
  const Value wide = widen(x);
  const bool is_one_term = bits == ActivationBits::Eight;
  const bool takes_bias =
      is_one_term && bias && bias.dtype() == DType::F32 && bias.info().is_constant();
  const Value own_bias = takes_bias ? bias : Value{};
  Value y = is_one_term && source->suits_integer_linear()
                ? integer_product(wide, *source, own_bias)
                : block_product(wide, source, own_bias, bits);
  if (bias && !takes_bias) {
    y = y + widen(bias);
  }
  if (!source->zeros_are_bytes()) {
    y = y + remainder_product(wide, *source);
  }
  return cast(y, x.dtype());
}

}  // namespace idaten::frontends
