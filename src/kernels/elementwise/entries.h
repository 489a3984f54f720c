// The functions that make up one ISA's table. kernels.h says what each does.
#pragma once

#include "kernels/elementwise/kernels.h"

namespace idaten::kernels::IDATEN_ISA::elementwise {

PatchKernel unary(UnaryKind kind);
PatchKernel binary(BinaryKind kind, DType dtype);
PatchKernel cast(DType from, DType to);
PatchKernel copy(size_t element_bytes);
PatchKernel select(size_t element_bytes);
void multiply_then_add(const Patch& patch);

PatchKernel quantise(DType dtype);
PatchKernel dequantise(DType dtype);
void combine(const Patch& patch, const CodedPair& pair);
void look_up(const Patch& patch, const CodeTable& table);
Range range(const float* in, size_t count);

void sum(const Lines& lines, const Coding& coding, float divisor, float* out);
void reduce(ReduceKind kind, const Lines& lines, float* out);
void locate(const Lines& lines, bool largest, bool last_of_equals, int64_t* out);
void moments(const Lines& lines, float* means, float* squares);
void softmax(const Lines& lines, bool takes_logarithm, float* out);

void average_pool(const Pooling& pooling, const Pixels& pixels, bool counts_padding);
void maximum_pool(const Pooling& pooling, const Pixels& pixels, int64_t* indices);
void linear_resize(const Resizing& resizing, const Pixels& pixels);
void maximum_pool_of_bytes(const Pooling& pooling, const Pixels& pixels);
void nearest_resize(const Resizing& resizing, const Pixels& pixels);

size_t pool_scratch_bytes(const Pooling& pooling);
void average_planes(const Pooling& pooling, const PlaneRows& rows, bool counts_padding,
                    std::byte* scratch);
void maximum_planes(const Pooling& pooling, const PlaneRows& rows, std::byte* scratch);
void resize_planes(const SampledAxis& vertical, const ColumnSamples& columns,
                   const PlaneRows& rows);

}  // namespace idaten::kernels::IDATEN_ISA::elementwise
