// Which kernels this process uses.
#pragma once

#include "kernels/kernel_sets.h"

namespace idaten::lowering {

bool is_supported(const kernels::Isa& isa);

// The fastest ISA that the CPU supports, but none above the one that IDATEN_ISA names.
// Throws if that name is unknown.
const kernels::Isa& default_isa();

}  // namespace idaten::lowering
