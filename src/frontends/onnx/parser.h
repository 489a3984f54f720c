// The adapter for files: views of the messages of onnx.proto.
#pragma once

#include "frontends/onnx/tensor_reader.h"
#include "frontends/onnx/view.h"

namespace idaten::frontends::onnx {

// Of the model that the reader holds. Throws InvalidFile if it is damaged.
ModelView parse_model(TensorReader& tensors);

}  // namespace idaten::frontends::onnx
