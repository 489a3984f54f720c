// The attributes that ONNX's float and integer convolutions share.
#pragma once

#include "frontends/onnx/node.h"

namespace idaten::frontends::onnx {

// The weight gives the window's size if the node does not.
ir::Convolution read_convolution(const Node& node, Value weight);

}  // namespace idaten::frontends::onnx
