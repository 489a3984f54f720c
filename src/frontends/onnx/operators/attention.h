// What the standard attention operators share with ONNX Runtime's.
#pragma once

#include "frontends/compositions.h"
#include "frontends/onnx/node.h"

namespace idaten::frontends::onnx {

// From [batch, time, heads * size] to [batch, heads, time, size], and back.
Value split_heads(Value x, Integers heads);
Value merge_heads(Value x);

// The node's scale, which by default is 1 / sqrt(size). If the size is known only at run time, the
// queries are scaled instead.
float take_scale(const Node& node, Value& queries, bool zero_means_default);

// Turns the pairs of x [batch, heads, time, size] by angles [batch, time, pairs], as the node's
// attributes say.
Value rotate(const Node& node, Value x, Value cosines, Value sines);

}  // namespace idaten::frontends::onnx
