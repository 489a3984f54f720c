// The functions that make up one ISA's table. kernels.h says what each does.
#pragma once

#include "kernels/elementwise/kernels.h"

namespace idaten::kernels::IDATEN_ISA::elementwise {

PatchKernel unary(UnaryKind kind);
PatchKernel binary(BinaryKind kind, DType dtype);
PatchKernel cast(DType from, DType to);
PatchKernel copy(size_t element_bytes);
void select(const Patch& patch);
void multiply_then_add(const Patch& patch);

void reduce(ReduceKind kind, const Lines& lines, float population, float* out);
void moments(const Lines& lines, float* means, float* squares);
void softmax(const Lines& lines, bool takes_logarithm, float* out);

void average_pool(const Pooling& pooling, const Pixels& pixels, bool counts_padding);
void maximum_pool(const Pooling& pooling, const Pixels& pixels, int64_t* indices);
void resize(const Resizing& resizing, const Pixels& pixels);

}  // namespace idaten::kernels::IDATEN_ISA::elementwise
