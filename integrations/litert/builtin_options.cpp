#include "litert/builtin_options.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/arithmetic.h"

namespace idaten::integrations::litert {
namespace {

using frontends::tflite::Activation;
using frontends::tflite::Padding;

// Reads a C structure's first members, in order. Its enumerations are ints.
class Members {
 public:
  explicit Members(const void* structure) : bytes_(static_cast<const std::byte*>(structure)) {}

  template <typename... Targets>
  void operator()(Targets&... targets) {
    (read(targets), ...);
  }

 private:
  template <typename T>
  T next() {
    T value;
    offset_ = divide_up(offset_, alignof(T)) * alignof(T);
    std::memcpy(&value, bytes_ + offset_, sizeof(T));
    offset_ += sizeof(T);
    return value;
  }

  template <typename T>
  void read(T& target) {
    target = next<T>();
  }
  void read(Activation& target) { target = static_cast<Activation>(next<int>()); }
  // Here 0 stands for an unknown one.
  void read(Padding& target) { target = static_cast<Padding>(next<int>() - 1); }
  void read(std::vector<int32_t>& target) {
    const auto room = next<std::array<int32_t, 8>>();
    target.assign(room.begin(), room.begin() + std::clamp<int>(next<int>(), 0, room.size()));
  }

  const std::byte* bytes_;
  size_t offset_ = 0;
};

}  // namespace

frontends::tflite::Options read_options(std::string_view type, const void* structure) {
  frontends::tflite::Options to;
  if (structure == nullptr) {
    return to;
  }
  const auto is = [&](auto... names) { return ((type == names) || ...); };
  Members read(structure);
  int skipped = 0;
  int choice = 0;
  if (is("CONV_2D")) {
    read(to.padding, to.stride_width, to.stride_height, to.activation, to.dilation_width,
         to.dilation_height);
  } else if (is("DEPTHWISE_CONV_2D")) {
    read(to.padding, to.stride_width, to.stride_height, skipped, to.activation, to.dilation_width,
         to.dilation_height);
  } else if (is("TRANSPOSE_CONV")) {
    read(to.padding, to.stride_width, to.stride_height, to.activation);
  } else if (is("CONV_3D", "CONV_3D_TRANSPOSE")) {
    read(to.padding, to.stride_width, to.stride_height, to.stride_depth, to.dilation_width,
         to.dilation_height, to.dilation_depth, to.activation);
  } else if (is("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D")) {
    read(to.padding, to.stride_width, to.stride_height, to.filter_width, to.filter_height,
         to.activation);
  } else if (is("FULLY_CONNECTED")) {
    read(to.activation, choice, to.keep_axes);
    to.shuffled_weights = choice != 0;
  } else if (is("BATCH_MATMUL")) {
    read(to.transpose_left, to.transpose_right);
  } else if (is("ADD", "SUB", "MUL", "DIV", "L2_NORMALIZATION")) {
    read(to.activation);
  } else if (is("CONCATENATION")) {
    read(to.axis, to.activation);
  } else if (is("SOFTMAX")) {
    read(to.beta);
  } else if (is("LEAKY_RELU")) {
    read(to.alpha);
  } else if (is("GELU")) {
    read(to.approximate);
  } else if (is("LOCAL_RESPONSE_NORMALIZATION")) {
    read(to.radius, to.bias, to.alpha, to.beta);
  } else if (is("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")) {
    read(to.align_corners, to.half_pixel_centres);
  } else if (is("RESHAPE", "SQUEEZE")) {
    read(to.list);
  } else if (is("SPACE_TO_DEPTH", "DEPTH_TO_SPACE")) {
    read(to.block);
  } else if (is("GATHER")) {
    read(to.axis, to.batch_axes);
  } else if (is("MEAN", "SUM", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_ANY",
                "REDUCE_ALL")) {
    read(to.keep_axes);
  } else if (is("STRIDED_SLICE")) {
    read(to.begin_mask, to.end_mask, to.ellipsis_mask, to.new_axis_mask, to.shrink_mask,
         to.end_is_offset);
  } else if (is("PACK", "UNPACK")) {
    read(skipped, to.axis);
  } else if (is("ONE_HOT")) {
    read(to.axis);
  } else if (is("MIRROR_PAD")) {
    constexpr int symmetric = 2;
    read(choice);
    to.repeats_edge = choice == symmetric;
  } else if (is("REVERSE_SEQUENCE")) {
    read(to.axis, to.batch_axis);
  } else if (is("CUMSUM")) {
    read(to.exclusive, to.reverse);
  }
  return to;
}

}  // namespace idaten::integrations::litert
