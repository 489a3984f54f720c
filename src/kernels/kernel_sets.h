// The list of ISAs in this binary, as CMake makes it from the kernel list.
#pragma once

#include <span>
#include <string_view>

#include "kernels/kernel_set.h"

namespace idaten::kernels {

struct AttentionKernel;
struct ConvolutionKernels;
struct DeltaNetKernels;
struct ElementwiseKernels;
struct FixedPointKernels;
struct IntegerLayerKernels;
struct SparseKernels;

// One table for each family. A tier may take a family from its base, so none relies on another's
// layouts.
struct KernelSet {
  const AttentionKernel* attention;
  const DeltaNetKernels* delta_net;
  const FixedPointKernels* fixed_point;
  const DenseKernels* dense;
  const RowKernels* rows;
  const ConvolutionKernels* convolution;
  const ElementwiseKernels* elementwise;
  const FloatMatmulKernels* float_matmul;
  const MatmulKernel* bf16_matmul;
  const IntegerMatmulKernels* integer_matmul;
  const IntegerLayerKernels* integer_layers;
  const SparseKernels* sparse;
};

// Which tier's objects serve a family. Families are named like the members of KernelSet.
struct FamilyOrigin {
  std::string_view family;
  std::string_view isa;
};

std::string_view matmul_family(quant::Format format);

struct Isa {
  std::string_view name;
  std::span<const std::string_view> required_features;  // As platform::cpu_features spells them.
  const KernelSet* kernels;
  std::span<const FamilyOrigin> origins;
  // Optional: the same tier tuned for in-order cores. It has the same layouts and gives the same
  // bits, so each task may take either.
  const Isa* in_order;

  // This tier's name, or that of the base which it shares the family with.
  std::string_view origin(std::string_view family) const;

  const MatmulKernel& matmul(quant::Format format) const;
  // Null unless the format is F16 or BF16, and this tier is faster that way.
  const MatmulKernel* fixed_point_matmul(quant::Format format) const;
  const AttentionKernel& attention() const { return *kernels->attention; }
  const DeltaNetKernels& delta_net() const { return *kernels->delta_net; }
  const ConvolutionKernels& convolution() const { return *kernels->convolution; }
  const ElementwiseKernels& elementwise() const { return *kernels->elementwise; }
  const DenseKernels& dense() const { return *kernels->dense; }
  const RowKernels& rows() const { return *kernels->rows; }
  const IntegerLayerKernels& integer_layers() const { return *kernels->integer_layers; }
  const SparseKernels& sparse() const { return *kernels->sparse; }
};

// From the slowest to the fastest. The first runs on any CPU.
std::span<const Isa> compiled_isas();

// Tiers that stand in for hardware. Only idaten_test_kernels has them.
std::span<const Isa> test_isas();

}  // namespace idaten::kernels
