// The list of ISAs in this binary, which drives dispatch and the kernel tests.
#pragma once

#include <span>
#include <string_view>

#include "kernels/kernel_set.h"

namespace idaten::kernels {

struct Isa {
  std::string_view name;
  std::span<const std::string_view> required_features;  // As platform::cpu_features spells them.
  const KernelSet* kernels;

  const MatmulKernel& matmul(quant::Format format) const {
    return kernels->matmul->by_format[static_cast<size_t>(format)];
  }
  const AttentionKernel& attention() const { return *kernels->attention; }
  const ConvolutionKernels& convolution() const { return *kernels->convolution; }
  const ElementwiseKernels& elementwise() const { return *kernels->elementwise; }
  const DenseKernels& dense() const { return *kernels->dense; }
  const RowKernels& rows() const { return *kernels->rows; }
};

// From the slowest to the fastest. The first runs on any CPU.
std::span<const Isa> compiled_isas();

}  // namespace idaten::kernels
