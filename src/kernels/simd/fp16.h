// The dot product, and multiply-adds from f16 to f32 (FHM): Kunpeng 920 and Apple M1.
#pragma once

#include "kernels/simd/dotprod.h"
