// How the elements of a tensor stand for real numbers.
// Kernel objects include this header, so it defines no functions.
#pragma once

#include <cstdint>

#include "base/dtype_id.h"

namespace idaten {

// An i8 or u8 code stands for scale * (code - zero), with a finite scale above zero. With any other
// dtype the elements stand for themselves.
struct Coding {
  DType dtype = DType::F32;
  float scale = 1;
  int32_t zero = 0;
};

}  // namespace idaten
