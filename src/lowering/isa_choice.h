// Which kernels this process uses.
#pragma once

#include <string>

#include "kernels/kernel_sets.h"

namespace idaten::lowering {

bool is_supported(const kernels::Isa& isa);

// The fastest ISA that the CPU supports, but none above the one that IDATEN_ISA names.
// Throws if that name is unknown.
const kernels::Isa& default_isa();

// What float convolutions and fully connected layers multiply and add in. A CPU that lacks the
// choice, or gains nothing by it, uses F32.
enum class Arithmetic {
  F32,
  NativeF16,
  FixedPoint,  // For matmuls with 16-bit weights. It is the language models' choice.
};

// IDATEN_HALF_PRODUCTS, or nothing. Throws if it is none of the choices.
std::string half_products_setting();

// The setting "exact" overrules fixed point. "bf16" picks a kernel that rounds activations to that.
const kernels::MatmulKernel& matmul_kernel(const kernels::Isa& isa, quant::Format format,
                                           Arithmetic arithmetic = Arithmetic::F32,
                                           std::string_view setting = half_products_setting());

}  // namespace idaten::lowering
