// The element types that values have while a graph runs. How weights are stored is quant::Format.
// Kernels that have no standard library include this, and the rest include dtype.h.
#pragma once

namespace idaten {

// A Bool is one byte, 0 or 1.
enum class DType { F32, F16, BF16, F64, I8, I16, I32, I64, U8, U16, U32, U64, Bool };

}  // namespace idaten
