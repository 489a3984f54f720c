// What the standard quantised operators share with ONNX Runtime's.
#pragma once

#include "frontends/onnx/node.h"

namespace idaten::frontends::onnx {

// Codes with their scale and zero point, either of which may be absent.
struct Quantised {
  Value codes;
  Value scale;
  Value zero;
};

// As f32. Throws for a constant that is not finite, or that is zero and not a block's.
Value checked_scale(Value scale, bool is_blocked = false);

// From three inputs in a row: the codes, the scale and the optional zero point.
Quantised read_quantised(const Node& node, size_t first);

// What a result is to be quantised to. Without a scale it stays i32 or f32.
struct Target {
  DType dtype;
  Value scale;
  Value zero;
};

// From two inputs in a row: one scale and an optional zero point, which has the dtype if present.
Target read_target(const Node& node, size_t first, DType otherwise);

// An i32 bias as f32, unless it is known to leave room for the sums. Quantisers saturate the bias
// of a channel whose weights are tiny. Operators with a bias have one scale for x.
Value safe_bias(Value bias, const Quantised& x, const Quantised& weight);

Quantised quantise_to_range(Value x);

// NumPy's matmul, with exact sums. The optional bias is i32, which joins the sums, or f32.
Value integer_matmul(Quantised left, Quantised right, Value bias, const Target& target);

// x times a dequantised constant whose codes are blocked or of under 8 bits, which stay that small.
// It is absent for any other weight.
Value weight_only_matmul(const Node& node, Value x, Value weight);

}  // namespace idaten::frontends::onnx
