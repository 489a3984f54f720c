// What the mappings of convolutions and poolings share.
#pragma once

#include "frontends/tflite/node.h"

namespace idaten::frontends::tflite {

inline constexpr Form image_form = Form::ChannelsFirst;

// Of two or three sizes, with the node's strides, dilations and padding.
ir::Window read_window(const Options& options, const List& sizes);

// An input of this many spatial axes, with its channels first.
Value read_image(const Node& node, size_t input, int64_t spatial_axes = 2);

}  // namespace idaten::frontends::tflite
