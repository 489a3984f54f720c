// Walks a model's graphs and functions, and has each node mapped onto the IR.
#pragma once

#include "frontends/model.h"
#include "frontends/onnx/view.h"

namespace idaten::frontends::onnx {

inline constexpr int64_t newest_opset = 29;

// It goes on after a node that it cannot map, so that one Unsupported error names them all.
Model import_model(const ModelView& model);

}  // namespace idaten::frontends::onnx
