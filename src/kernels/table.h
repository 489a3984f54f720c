// The tables that one ISA's kernel families export: its objects' only symbols.
#pragma once

#include "kernels/kernel_set.h"

namespace idaten::kernels {
struct AttentionKernel;
struct ConvolutionKernels;
struct ElementwiseKernels;
}  // namespace idaten::kernels

namespace idaten::kernels::IDATEN_ISA {

extern const AttentionKernel attention_kernel;
extern const DenseKernels dense_kernels;
extern const RowKernels row_kernels;
extern const ConvolutionKernels convolution_kernels;
extern const ElementwiseKernels elementwise_kernels;
extern const FloatMatmulKernels float_matmul_kernels;
extern const MatmulKernel bf16_matmul_kernel;
extern const IntegerMatmulKernels integer_matmul_kernels;

}  // namespace idaten::kernels::IDATEN_ISA
