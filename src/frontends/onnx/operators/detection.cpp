// ONNX's non-maximum suppression.
#include <cmath>

#include "frontends/compositions.h"
#include "frontends/onnx/node.h"

namespace idaten::frontends::onnx {
namespace {

Results map_non_max_suppression(const Node& node) {
  const auto setting = [&](size_t input, DType dtype, double otherwise) {
    return node.optional_input(input) ? reshape(node.input(input), {})
                                      : node.builder.scalar(dtype, otherwise);
  };
  return suppress_overlaps({.boxes = node.input(0),
                            .is_centred = node.flag("center_point_box"),
                            .scores = node.input(1),
                            .most_per_class = setting(2, DType::I64, 0),
                            .most_overlap = setting(3, DType::F32, 0),
                            .score_to_exceed = setting(4, DType::F32, -INFINITY)});
}

constexpr Mapping detection_table[] = {{"NonMaxSuppression", map_non_max_suppression}};

}  // namespace

constinit const std::span<const Mapping> detection_mappings = detection_table;

}  // namespace idaten::frontends::onnx
