// The attributes that ONNX's operators with windows share.
#pragma once

#include "frontends/onnx/node.h"

namespace idaten::frontends::onnx {

ir::Window read_window(const Node& node, const List& sizes);

// The weight gives the window's size if the node does not.
ir::Convolution read_convolution(const Node& node, Value weight);

}  // namespace idaten::frontends::onnx
