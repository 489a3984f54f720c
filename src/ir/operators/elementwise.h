// Operators that compute each element by itself.
#pragma once

#include "base/dtype.h"
#include "base/functions.h"

namespace idaten::ir {

struct Unary {
  enum Input { X };
  UnaryFunction function;
};

// The operands have one dtype, and broadcast.
struct Binary {
  enum Input { Left, Right };
  BinaryKind kind;
};

// All three broadcast.
struct Select {
  enum Input { Condition, IfTrue, IfFalse };
};

// Floats become integers by truncation, and integers wrap.
struct Cast {
  enum Input { X };
  DType dtype;
};

// Mixes a u64 scalar with a number that differs from run to run. It is the only operator whose
// result does not follow from its inputs.
struct Reseed {
  enum Input { Seed };
};

}  // namespace idaten::ir
