#include "containers/mxfp4_pairs.h"

#include <algorithm>
#include <span>
#include <vector>

#include "base/error.h"
#include "containers/checks.h"
#include "quant/blocks.h"

namespace idaten::containers {
namespace {

using quant::MXFP4Block;

constexpr std::string_view codes_suffix = "_blocks";
constexpr std::string_view exponents_suffix = "_scales";
constexpr size_t code_bytes = sizeof(MXFP4Block::codes);
constexpr size_t block_codes = 2 * code_bytes;

// Here a byte holds two neighbours, and in a block it holds codes i and i + 16.
void place_codes(const uint8_t* pairs, uint8_t* codes) {
  for (size_t index = 0; index < code_bytes / 2; ++index) {
    const unsigned low = pairs[index];
    const unsigned high = pairs[index + code_bytes / 2];
    codes[2 * index] = static_cast<uint8_t>((low & 0x0F) | high << 4);
    codes[2 * index + 1] = static_cast<uint8_t>(low >> 4 | (high & 0xF0));
  }
}

std::vector<uint8_t> read_run(const ByteTensor& tensor, uint64_t first, size_t count) {
  std::vector<uint8_t> bytes(count);
  tensor.file->read(tensor.start + first, std::as_writable_bytes(std::span(bytes)));
  tensor.file->check_unchanged();
  return bytes;
}

quant::StoredTensor joined_pair(const ByteTensor& codes, const ByteTensor& exponents) {
  const size_t row_blocks = exponents.shape.back();
  const auto read = [=](const quant::Region& region, std::byte* out) {
    const uint64_t first = uint64_t{region.first_row} * row_blocks;
    const size_t count = region.rows * row_blocks;
    const std::vector<uint8_t> pairs = read_run(codes, first * code_bytes, count * code_bytes);
    const std::vector<uint8_t> powers = read_run(exponents, first, count);
    auto* block = reinterpret_cast<MXFP4Block*>(out);
    for (size_t row = 0; row < region.rows; ++row) {
      const size_t begin = row * row_blocks + region.first_column / block_codes;
      for (size_t index = begin; index < begin + region.columns / block_codes; ++index, ++block) {
        block->exponent = powers[index];
        place_codes(&pairs[index * code_bytes], block->codes);
      }
    }
  };
  Shape shape = exponents.shape;
  shape.back() *= block_codes;
  return {quant::Format::MXFP4, shape, read};
}

}  // namespace

bool is_mxfp4_part(std::string_view name, std::string_view dtype) {
  return dtype == "U8" && (name.ends_with(codes_suffix) || name.ends_with(exponents_suffix));
}

void add_mxfp4_pairs(const ByteTensors& parts, TensorMap& tensors) {
  for (const auto& [name, part] : parts) {
    const bool has_codes = name.ends_with(codes_suffix);
    const std::string stem = name.substr(0, name.rfind('_'));
    const std::string other = formatted("{}{}", stem, has_codes ? exponents_suffix : codes_suffix);
    const auto partner = parts.find(other);
    if (partner == parts.end()) {
      fail(ErrorCode::InvalidFile, "tensor {} is half of an MXFP4 tensor, but there is no U8 {}",
           printable(name), printable(other));
    }
    if (!has_codes) {
      continue;
    }
    const Shape& blocks = partner->second.shape;
    if (blocks.rank() == 0 || part.shape.rank() != blocks.rank() + 1 ||
        !std::equal(blocks.begin(), blocks.end(), part.shape.begin()) ||
        part.shape.back() != code_bytes) {
      fail(ErrorCode::InvalidFile,
           "tensor {} has the shape {}, which is not {} bytes for each of {}", printable(name),
           part.shape.to_string(), code_bytes, blocks.to_string());
    }
    if (!tensors
             .emplace(stem, with_checked_scales(joined_pair(part, partner->second), stem,
                                                partner->second.file))
             .second) {
      fail(ErrorCode::InvalidFile, "tensor {} appears twice", printable(stem));
    }
  }
}

}  // namespace idaten::containers
