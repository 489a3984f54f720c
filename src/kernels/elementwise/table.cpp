#include "kernels/table.h"

#include "kernels/elementwise/entries.h"

namespace idaten::kernels::IDATEN_ISA {

using namespace elementwise;

constinit const ElementwiseKernels elementwise_kernels = {
    .patches = {unary, binary, cast, copy, select, multiply_then_add},
    .codes = {quantise, dequantise, combine, look_up, range},
    .lines = {sum, reduce, locate, moments, softmax},
    .images = {average_pool, maximum_pool, linear_resize, maximum_pool_of_bytes, nearest_resize},
    .planes = {pool_scratch_bytes, average_planes, maximum_planes, resize_planes}};

}  // namespace idaten::kernels::IDATEN_ISA
