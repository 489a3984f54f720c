// A TFLite model as the mapping sees it. An adapter fills these in, from a file or from a host's
// own graph, checks that every index is in range, and keeps alive what they point to.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "frontends/model.h"
#include "frontends/model_bytes.h"

namespace idaten::frontends::tflite {

// In place of a tensor's index.
inline constexpr int32_t omitted = -1;

struct ElementType {
  std::string_view name;
  std::optional<DType> dtype;  // Narrower integers are widened to a byte.
  size_t bits = 0;
};

// Both take the numbers that files use. The second gives "" for one that it does not know.
const ElementType& element_type(int32_t number);
std::string_view builtin_name(int32_t code);

struct Quantisation {
  std::vector<float> scales;  // One, or one for each index along the axis.
  std::vector<int64_t> zeros;
  int32_t axis = 0;
  // Instead, two other tensors may hold a scale and a zero for each block along the last axis.
  int32_t block = 0;
  int32_t block_scales = omitted;
  int32_t block_zeros = omitted;
  bool is_of_unknown_kind = false;
};

// The stored elements are the leaves of a tree. It has a level for each axis, counted in blocks,
// and below those one for each axis that blocks are cut along.
struct Sparsity {
  struct Level {
    bool is_dense = true;
    int32_t extent = 0;
    std::vector<int32_t> segments;  // Where each parent's children start among the indices.
    std::vector<int32_t> indices;
  };

  std::vector<Level> levels;  // None for a dense tensor.
  std::vector<int32_t> axis_of_level;
  std::vector<int32_t> blocked_axes;
};

struct TensorView {
  std::string name;  // Never empty.
  const ElementType* type = nullptr;
  std::vector<int32_t> shape;
  std::vector<int32_t> shape_signature;  // Empty, or with -1 for the extents that vary.
  Quantisation quantisation;
  Sparsity sparsity;
  std::string_view data;  // Of a constant: a part of the model's bytes.
  bool is_variable = false;
  bool is_external = false;
};

enum class Padding : int8_t { Same, Valid };
enum class Activation : int8_t { None, Relu, ReluMinusOneToOne, Relu6, Tanh };

// Those of all builtin operators. Types and defaults are the ones that files have.
struct Options {
  Activation activation = Activation::None;
  Padding padding = Padding::Same;
  int32_t stride_depth = 0, stride_height = 0, stride_width = 0;
  int32_t dilation_depth = 1, dilation_height = 1, dilation_width = 1;
  int32_t filter_height = 0, filter_width = 0;
  int32_t axis = 0, batch_axis = 0, batch_axes = 0;
  int32_t block = 0, radius = 0;
  int32_t begin_mask = 0, end_mask = 0, ellipsis_mask = 0, new_axis_mask = 0, shrink_mask = 0;
  int32_t first_subgraph = 0, second_subgraph = 0;
  float alpha = 0, beta = 0, bias = 0;
  float cell_clip = 0, projection_clip = 0;
  bool keep_axes = false;
  bool shuffled_weights = false;
  bool transpose_left = false, transpose_right = false;
  bool align_corners = false, half_pixel_centres = false;
  bool end_is_offset = false;
  bool exclusive = false, reverse = false;
  bool approximate = false;
  bool repeats_edge = false;
  bool time_major = false;
  std::string container, shared_name;
  std::vector<int32_t> list;  // A new shape, or the axes to squeeze.
};

struct NodeView {
  std::string_view type;  // A builtin's name, or a custom operator's own.
  bool is_custom = false;
  int32_t version = 1;
  std::vector<int32_t> inputs;
  std::vector<int32_t> outputs;
  Options options;
  std::string_view custom_options;
};

struct SubgraphView {
  std::vector<TensorView> tensors;
  std::vector<NodeView> nodes;  // In an order they can run in.
  std::vector<int32_t> inputs;
  std::vector<int32_t> outputs;
};

struct ModelView {
  ModelBytes bytes;
  std::vector<SubgraphView> subgraphs;  // At least one.
  std::vector<Signature> signatures;
};

}  // namespace idaten::frontends::tflite
