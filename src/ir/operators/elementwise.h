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

}  // namespace idaten::ir
