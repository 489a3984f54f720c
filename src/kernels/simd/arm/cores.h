// What differs between the kinds of core. It changes no layout and no result, so that workers on
// both kinds can share a matmul. platform/core_types.cpp says which core is of which kind.
#pragma once

#include "kernels/simd/defaults.h"

namespace idaten::kernels::IDATEN_ISA {

#ifdef IDATEN_IN_ORDER
inline constexpr bool in_order = true;
#else
inline constexpr bool in_order = false;
#endif

struct CoreTuning {
  size_t prefetch_distance;
  size_t most_dots;
  DotPass crowded_pass;
};

// An out-of-order core overlaps chains of dot products by itself, so a pass can finish with one
// row's activations before it loads the next: 8 integer sums and 4 vectors of codes, beside the
// tile's 16 float sums.
inline constexpr CoreTuning out_of_order_core = {2048, 4, {8, 1, 4}};
// An in-order core stalls unless neighbouring instructions are independent, so a pass goes round
// 8 sums, with 4 vectors of activations. It reads memory at a fraction of the speed, and has half
// the L1 cache for what it prefetches.
inline constexpr CoreTuning in_order_core = {512, 8, {4, 2, 1}};

inline constexpr CoreTuning core = in_order ? in_order_core : out_of_order_core;
inline constexpr size_t prefetch_distance = core.prefetch_distance;
inline constexpr bool has_deep_prefetch = false;

}  // namespace idaten::kernels::IDATEN_ISA
