// What the passes, the reference and the kernels must agree on about attention masks.
#pragma once

namespace idaten {

// A mask below this replaces its score. Adding it would give the same for any ordinary score, but
// would keep a NaN.
inline constexpr float absorbing_mask = -1e30F;

}  // namespace idaten
