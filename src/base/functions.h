// The elementwise functions and reductions, named once for the IR and the kernels.
// Kernel objects include this header, so it defines no functions.
#pragma once

namespace idaten {

enum class UnaryKind {
  Identity,
  Abs,
  Negate,
  Sign,
  Square,
  Sqrt,
  Rsqrt,
  Cbrt,
  Reciprocal,
  Exp,
  Log,
  Sin,
  Cos,
  Floor,
  Ceil,
  Round,  // Ties to even.
  Truncate,
  Clamp,  // min(max(x, alpha), beta); keeps NaN.
  Elu,    // x > 0 ? x : alpha (exp(x) - 1)
  Erf,
  Gelu,
  GeluTanh,
  HardSigmoid,  // clamp(alpha x + beta, 0, 1)
  HardSwish,    // x clamp(x / 6 + 1 / 2, 0, 1)
  LeakyRelu,    // x > 0 ? x : alpha x
  Sigmoid,
  Silu,
  Softplus,
  Tanh,
  // The rest have no kernels.
  Tan,
  Asin,
  Acos,
  Atan,
  Sinh,
  Cosh,
  Asinh,
  Acosh,
  Atanh,
  Not,    // Logical for Bool, bitwise for integers.
  IsNan,  // These two give Bool.
  IsInf,
};

struct UnaryFunction {
  UnaryKind kind = UnaryKind::Identity;
  float alpha = 0;
  float beta = 0;
};

enum class BinaryKind {
  Add,
  Subtract,
  Multiply,
  Divide,   // Integers truncate; dividing one by zero gives zero.
  Minimum,  // Both keep NaN.
  Maximum,
  SquaredDifference,
  Prelu,  // left > 0 ? left : left right
  CopySign,
  Pow,
  Modulus,    // With the sign of the divisor, as in Python.
  Remainder,  // With the sign of the dividend, as in C.
  Atan2,
  And,  // Logical for Bool, bitwise for integers.
  Or,
  Xor,
  ShiftLeft,
  ShiftRight,
  // The rest give Bool.
  Equal,
  Less,
  LessOrEqual,
};

enum class ReduceKind { Sum, Mean, Product, Minimum, Maximum };

// What a matmul or convolution does to a sum, its bias included, before storing it:
// clamp(activation(sum) + residual, low, high).
struct Epilogue {
  // Identity, Clamp, Gelu, GeluTanh, HardSigmoid, HardSwish, LeakyRelu, Sigmoid, Silu or Tanh.
  UnaryFunction activation;
  float low = -__builtin_inff();
  float high = __builtin_inff();
};

}  // namespace idaten
