#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

#include "base/half.h"
#include "quant/codec.h"
#include "quant/unpack.h"

namespace idaten::quant {
namespace {

static_assert(std::endian::native == std::endian::little, "stored formats are little-endian");

template <typename Value>
Value load(const std::byte* stored, size_t index) {
  Value value;
  std::memcpy(&value, stored + index * sizeof value, sizeof value);
  return value;
}

template <Format Stored>
struct Decoder {
  using U = Unpacker<Stored>;
  using Block = typename U::Block;
  static constexpr size_t length = info(Stored).block_elements;
  static_assert(sizeof(Block) == info(Stored).block_bytes && alignof(Block) <= 2);

  static float scale_of(const Block& block) {
    if constexpr (U::scale_type == ScaleType::F16) {
      return f16_to_float(U::scale_bits(block)) * U::unit;
    } else if constexpr (U::scale_type == ScaleType::PowerOfTwo) {
      return std::ldexp(U::unit, U::scale_bits(block) - 127);
    }
    return U::unit;
  }

  static int level_of(uint8_t code) {
    if constexpr (U::has_levels) {
      return U::levels[code];
    }
    return code - U::zero;
  }

  static void decode_block(const Block& block, float* values) {
    const float scale = scale_of(block);
    const float minimum = f16_to_float(U::minimum_bits(block));
    for (size_t index = 0; index < length / run_values; ++index) {
      const Run run = U::run(block, index);
      const auto codes = std::bit_cast<std::array<uint8_t, run_values>>(run.codes);
      for (size_t group = 0; group < run_values / U::group_values; ++group) {
        const float step = scale * run.scales[group];
        const float origin = minimum * run.minimums[group];
        for (size_t i = 0; i < U::group_values; ++i) {
          const float value = step * level_of(codes[group * U::group_values + i]);
          *values++ = U::has_minimum ? value + origin : value;
        }
      }
    }
  }

  static void decode(const std::byte* stored, std::span<float> values) {
    for (size_t index = 0; index < values.size() / length; ++index) {
      decode_block(load<Block>(stored, index), &values[index * length]);
    }
  }

  static bool is_bad(uint32_t bits) {
    if constexpr (U::scale_type == ScaleType::PowerOfTwo) {
      return bits > 252;  // 255 is NaN, and 6 * 2^126 overflows.
    }
    constexpr uint32_t exponent = 0x7c00;
    return (bits & exponent) == exponent;
  }

  static std::optional<size_t> find_bad_scale(std::span<const std::byte> stored) {
    // More bits never make a bad scale good, and scales below 2 together lack the top bit of the
    // exponent. So one instruction for each block clears nearly every real tensor.
    const size_t blocks = stored.size() / sizeof(Block);
    uint16_t together = 0;
#pragma GCC unroll 8
    for (size_t index = 0; index < blocks; ++index) {
      const auto block = load<Block>(stored.data(), index);
      together |= U::scale_bits(block) | U::minimum_bits(block);
    }
    for (size_t index = 0; is_bad(together) && index < blocks; ++index) {
      const auto block = load<Block>(stored.data(), index);
      if (is_bad(U::scale_bits(block)) || is_bad(U::minimum_bits(block))) {
        return index;
      }
    }
    return std::nullopt;
  }
};

template <Format Stored>
  requires(is_affine(Stored))
struct Decoder<Stored> {
  using U = Unpacker<Stored>;
  using Block = typename U::Block;
  static_assert(sizeof(Block) == info(Stored).block_bytes);

  static float scale_of(uint32_t word) { return std::bit_cast<float>(word & ~0xffU); }

  static void decode(const std::byte* stored, std::span<float> values) {
    for (size_t first = 0; first < values.size(); first += Block::values) {
      const auto block = load<Block>(stored, first / Block::values);
      for (size_t index = 0; index < Block::values / run_values; ++index) {
        const auto codes =
            std::bit_cast<std::array<uint8_t, run_values>>(U::run(block, index).codes);
        for (size_t i = 0; i < run_values; ++i) {
          const uint32_t word = U::group_word(block, i / U::group_values);
          values[first + index * run_values + i] =
              scale_of(word) * static_cast<float>(codes[i] - static_cast<int>(word & 0xff));
        }
      }
    }
  }

  static std::optional<size_t> find_bad_scale(std::span<const std::byte> stored) {
    for (size_t index = 0; index < stored.size() / sizeof(Block); ++index) {
      const auto block = load<Block>(stored.data(), index);
      for (size_t group = 0; group < std::size(block.group_words); ++group) {
        if (!std::isfinite(255 * scale_of(U::group_word(block, group)))) {
          return index;
        }
      }
    }
    return std::nullopt;
  }
};

template <typename Element, auto Widen>
struct FloatDecoder {
  static void decode(const std::byte* stored, std::span<float> values) {
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = Widen(load<Element>(stored, i));
    }
  }
  static std::optional<size_t> find_bad_scale(std::span<const std::byte> /*stored*/) {
    return std::nullopt;
  }
};

float as_it_is(float value) {
  return value;
}

template <>
struct Decoder<Format::F32> : FloatDecoder<float, as_it_is> {};
template <>
struct Decoder<Format::F16> : FloatDecoder<uint16_t, f16_to_float> {};
template <>
struct Decoder<Format::BF16> : FloatDecoder<uint16_t, bf16_to_float> {};

struct Functions {
  void (*decode)(const std::byte*, std::span<float>);
  std::optional<size_t> (*find_bad_scale)(std::span<const std::byte>);
};

template <size_t... Index>
constexpr auto list_functions(std::index_sequence<Index...> /*indices*/) {
  static_assert(((formats[Index].format == static_cast<Format>(Index)) && ...));
  return std::array{Functions{Decoder<formats[Index].format>::decode,
                              Decoder<formats[Index].format>::find_bad_scale}...};
}

constexpr auto functions = list_functions(std::make_index_sequence<formats.size()>());

}  // namespace

void decode(Format format, const std::byte* stored, std::span<float> values) {
  functions[static_cast<size_t>(format)].decode(stored, values);
}

std::optional<size_t> find_bad_scale(Format format, std::span<const std::byte> stored) {
  return functions[static_cast<size_t>(format)].find_bad_scale(stored);
}

}  // namespace idaten::quant
