#include "kernels/table.h"

#include "kernels/elementwise/entries.h"

namespace idaten::kernels::IDATEN_ISA {

using namespace elementwise;

constinit const ElementwiseKernels elementwise_kernels = {
    .patches = {unary, binary, cast, copy, select, multiply_then_add},
    .lines = {reduce, moments, softmax},
    .images = {average_pool, maximum_pool, resize}};

}  // namespace idaten::kernels::IDATEN_ISA
