// The same, for registers of 256 bits or more: SpacemiT K1, SiFive X280.
#pragma once

#include "kernels/simd/rvv.h"
