// What a tensor's description means: its type, its shape and a constant's elements. All of these
// check what they use, and their errors name the tensor.
#pragma once

#include <span>

#include "frontends/tflite/view.h"

namespace idaten::frontends::tflite {

DType dtype_of(const TensorView& tensor);
Shape shape_of(const TensorView& tensor);
// With `dynamic` for the extents that vary.
Shape varying_shape_of(const TensorView& tensor);

// Whether its elements are codes. The integers of a bias are left to the layer that adds them.
bool is_quantised(const TensorView& tensor);
// Throws unless there is a sound scale and zero for the tensor, or for each index along its axis.
void check_scales(const TensorView& tensor);

// Throws if the tensors that are made dense would take far more memory than the file does.
void check_expansion(const ModelView& model);

// Whether no node needs to give it. A variable starts as zeros.
bool is_constant(const TensorView& tensor);
// The bytes of a constant that is not sparse.
std::string_view checked_data(const TensorView& tensor);
// Dense, and with a byte for each narrower integer.
ir::Literal read_literal(const TensorView& tensor);
// Of f32, f16 or bf16, in that format.
quant::StoredTensor read_floats(const TensorView& tensor, const ModelBytes& bytes);

}  // namespace idaten::frontends::tflite
