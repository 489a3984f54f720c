#include "frontends/tflite/builtin_options.h"

namespace idaten::frontends::tflite {
namespace {

// The members of the schema's union BuiltinOptions that have a field of use.
// clang-format off
enum OptionsKind : uint8_t {
  Conv = 1, DepthwiseConv = 2, Pool = 5, FullyConnected = 8, Softmax = 9, Concatenation = 10,
  Add = 11, L2Norm = 12, LocalResponseNorm = 13, ResizeBilinear = 15, Reshape = 17,
  SpaceToDepth = 19, Mul = 21, Gather = 23, Reducer = 27, Sub = 28, Div = 29, Squeeze = 30,
  StridedSlice = 32, TransposeConv = 49, Pack = 59, OneHot = 61, Unpack = 64, SequenceLstm = 71,
  ResizeNearest = 74, LeakyRelu = 75, MirrorPad = 77, ReverseSequence = 87, If = 92, While = 93,
  DepthToSpace = 94, BatchMatMul = 101, Cumsum = 102, CallOnce = 103, Conv3d = 106,
  VarHandle = 111, Gelu = 116,
};
// clang-format on

}  // namespace

void read_builtin_options(uint8_t kind, const Table& table, Options& to) {
  switch (kind) {
    case Conv:
      return read_fields(table, to.padding, to.stride_width, to.stride_height, to.activation,
                         to.dilation_width, to.dilation_height);
    case DepthwiseConv:
      return read_fields(table, to.padding, to.stride_width, to.stride_height, Skip(),
                         to.activation, to.dilation_width, to.dilation_height);
    case TransposeConv:
      return read_fields(table, to.padding, to.stride_width, to.stride_height, to.activation);
    case Conv3d:
      return read_fields(table, to.padding, to.stride_depth, to.stride_width, to.stride_height,
                         to.activation, to.dilation_depth, to.dilation_width, to.dilation_height);
    case Pool:
      return read_fields(table, to.padding, to.stride_width, to.stride_height, to.filter_width,
                         to.filter_height, to.activation);
    case FullyConnected:
      return read_fields(table, to.activation, to.shuffled_weights, to.keep_axes);
    case BatchMatMul:
      return read_fields(table, to.transpose_left, to.transpose_right);
    case Add:
    case Sub:
    case Mul:
    case Div:
    case L2Norm:
      return read_fields(table, to.activation);
    case Concatenation:
      return read_fields(table, to.axis, to.activation);
    case Softmax:
      return read_fields(table, to.beta);
    case LeakyRelu:
      return read_fields(table, to.alpha);
    case Gelu:
      return read_fields(table, to.approximate);
    case LocalResponseNorm:
      return read_fields(table, to.radius, to.bias, to.alpha, to.beta);
    case SequenceLstm:
      return read_fields(table, to.activation, to.cell_clip, to.projection_clip, to.time_major);
    case ResizeBilinear:
      return read_fields(table, Skip(), Skip(), to.align_corners, to.half_pixel_centres);
    case ResizeNearest:
      return read_fields(table, to.align_corners, to.half_pixel_centres);
    case Reshape:
    case Squeeze:
      return read_fields(table, to.list);
    case SpaceToDepth:
    case DepthToSpace:
      return read_fields(table, to.block);
    case Gather:
      return read_fields(table, to.axis, to.batch_axes);
    case Reducer:
      return read_fields(table, to.keep_axes);
    case StridedSlice:
      return read_fields(table, to.begin_mask, to.end_mask, to.ellipsis_mask, to.new_axis_mask,
                         to.shrink_mask, to.end_is_offset);
    case Pack:
    case Unpack:
      return read_fields(table, Skip(), to.axis);
    case OneHot:
      return read_fields(table, to.axis);
    case MirrorPad:
      return read_fields(table, to.repeats_edge);
    case ReverseSequence:
      return read_fields(table, to.axis, to.batch_axis);
    case Cumsum:
      return read_fields(table, to.exclusive, to.reverse);
    case VarHandle:
      return read_fields(table, to.container, to.shared_name);
    case CallOnce:
      return read_fields(table, to.first_subgraph);
    case If:
    case While:
      return read_fields(table, to.first_subgraph, to.second_subgraph);
    default:
      return;
  }
}

}  // namespace idaten::frontends::tflite
