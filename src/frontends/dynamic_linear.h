// A float tensor times a constant matrix of codes, with the activations quantised at run time.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "frontends/builder.h"

namespace idaten::frontends {

// A weight [columns, depth], whose element k of column n is scale * (code - zero).
struct CodedMatrix {
  std::string name;  // For messages.
  size_t columns = 0;
  size_t depth = 0;
  int bits = 8;            // 8, 4 or 2.
  bool is_signed = false;  // In two's complement.

  // Code k of column n is number n * stride + k of one sequence, which fills each byte from its low
  // bits. The stride is at least the depth; 0 stands for the depth.
  size_t stride = 0;
  // Copies bytes of that sequence. It is called until the weights have been packed, from several
  // threads at once, so it has to keep its source alive. It may throw.
  std::function<void(size_t offset, size_t bytes, std::byte* out)> read;

  // How many codes along the depth share a scale and a zero: a multiple of 16, or 0 for all. The
  // last block may be short.
  size_t block = 0;
  // Each has one element, one for each column, or [columns, blocks]. No zeros stand for 0 if the
  // codes are signed, and for their middle, 2^(bits - 1), if not.
  std::vector<float> scales;
  std::vector<float> zeros;
};

// How finely activations are rounded. Sixteen bits take twice the products, on the same weights.
enum class ActivationBits { Eight, Sixteen };

// x [..., depth] times the weight's transpose, plus an optional bias [columns]. It computes in f32,
// and gives x's dtype. Throws if the weight's fields do not fit each other, or a scale or zero is
// not finite. A scale may be zero or negative.
Value dynamic_linear(Value x, CodedMatrix weight, Value bias = {},
                     ActivationBits bits = ActivationBits::Eight);

}  // namespace idaten::frontends
