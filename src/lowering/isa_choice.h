// Which kernels this process uses.
#pragma once

#include "kernels/kernel_sets.h"

namespace idaten::lowering {

bool is_supported(const kernels::Isa& isa);

// The fastest ISA that the CPU supports, but none above the one that IDATEN_ISA names.
// Throws if that name is unknown.
const kernels::Isa& default_isa();

// IDATEN_BF16, or nothing.
std::string_view bf16_setting();

// The ISA's kernel for a format; with the setting "round", the one that rounds activations to bf16
// if it has that. Throws if the setting is unknown.
const kernels::MatmulKernel& matmul_kernel(const kernels::Isa& isa, quant::Format format,
                                           std::string_view setting = bf16_setting());

}  // namespace idaten::lowering
