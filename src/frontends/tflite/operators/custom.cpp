// The custom operators of MediaPipe's models, and the one that ends TensorFlow's detectors.

// No text is parsed here, and with locales the header would need its library.
#define FLATBUFFERS_LOCALE_INDEPENDENT 0
#include <flatbuffers/flexbuffers.h>

#include <array>
#include <cmath>

#include "frontends/compositions.h"
#include "frontends/tflite/operators/image.h"
#include "ir/window.h"

namespace idaten::frontends::tflite {
namespace {

// Custom options that are a FlexBuffers map.
class Settings {
 public:
  // The copy is aligned, and its terminator ends any key.
  explicit Settings(const Node& node) : bytes_(node.view.custom_options) {
    const auto* start = reinterpret_cast<const uint8_t*>(bytes_.data());
    std::vector<uint8_t> visited;
    require(bytes_.size() < most_bytes && flexbuffers::VerifyBuffer(start, bytes_.size(), &visited),
            "custom options that are not damaged");
    map_ = flexbuffers::GetRoot(start, bytes_.size()).AsMap();
  }
  Settings(const Settings&) = delete;
  Settings& operator=(const Settings&) = delete;

  double number(const char* key, std::optional<double> otherwise = {}) const {
    const flexbuffers::Reference value = map_[key];
    if (value.IsNull() && otherwise) {
      return *otherwise;
    }
    if (!value.IsNumeric() && !value.IsBool()) {
      fail(ErrorCode::InvalidFile, "it needs a number for the option {}", key);
    }
    return value.IsFloat() ? value.AsDouble() : to_integer(value);
  }

  int64_t count(const char* key, int64_t least = 1, std::optional<double> otherwise = {}) const {
    const double value = number(key, otherwise);
    if (std::isnan(value) || value < static_cast<double>(least) || value > INT32_MAX) {
      fail(ErrorCode::InvalidFile, "the option {} cannot be {}", key, value);
    }
    return static_cast<int64_t>(value);
  }

  List list(const char* key) const {
    const auto read = [](const auto& vector) {
      List values(vector.size());
      for (size_t index = 0; index < values.size(); ++index) {
        values[index] = to_integer(vector[index]);
      }
      return values;
    };
    const flexbuffers::Reference value = map_[key];
    return value.IsTypedVector() ? read(value.AsTypedVector()) : read(value.AsVector());
  }

 private:
  static constexpr size_t most_bytes = size_t{1} << 20;

  static int64_t to_integer(const flexbuffers::Reference& value) {
    require(value.IsIntOrUint() || value.IsBool(), "integers in its options");
    return value.IsBool() ? static_cast<int64_t>(value.AsBool()) : value.AsInt64();
  }

  std::string bytes_;
  flexbuffers::Map map_ = flexbuffers::Map::EmptyMap();
};

// Custom options that are a struct of the runtime's, in which the padding SAME is 1.
Options read_struct(const Node& node, bool has_window) {
  std::array<int32_t, 5> fields{};
  const size_t bytes = (has_window ? 5 : 3) * sizeof(int32_t);
  require(node.view.custom_options.size() >= bytes, "a padding and strides in its options");
  std::memcpy(fields.data(), node.view.custom_options.data(), bytes);
  return {.padding = fields[0] == 1 ? Padding::Same : Padding::Valid,
          .stride_height = fields[2],
          .stride_width = fields[1],
          .filter_height = fields[4],
          .filter_width = fields[3]};
}

// SAME cuts off the padding that a convolution of the input would have.
Results map_transposed_convolution(const Node& node) {
  require(node.rank(1) == 4, "a weight of 4 axes");
  const Options given = read_struct(node, false);
  const Value x = read_image(node, 0);
  const Value weight = node.real(1, {3, 0, 1, 2});
  const ir::Window window = read_window(given, {weight.fixed_extent(2), weight.fixed_extent(3)});
  ir::Convolution op = {.window = {window.axes}, .transposed = true};
  for (size_t axis = 0; given.padding == Padding::Same && axis < 2; ++axis) {
    op.window.axes[axis] = ir::place_window(window, axis, x.fixed_extent(axis + 2));
  }
  return {emit(op, {x, weight, node.real(2)}), Form::ChannelsFirst};
}

// The height and width of windows that lie side by side.
std::array<int64_t, 2> read_tiles(const Node& node) {
  const Options given = read_struct(node, true);
  require(given.filter_height > 0 && given.filter_width > 0 && node.rank(0) == 4,
          "an image and a window");
  refuse_if(given.stride_height != given.filter_height || given.stride_width != given.filter_width,
            "strides other than the window's size");
  return {given.filter_height, given.filter_width};
}

// The second result is each maximum's place within its window, row by row.
Results map_pool_with_places(const Node& node) {
  const auto [height, width] = read_tiles(node);
  const Value x = node.real(0);
  const int64_t rows = x.fixed_extent(1) / height;
  const int64_t columns = x.fixed_extent(2) / width;
  refuse_if(x.fixed_extent(1) % height != 0 || x.fixed_extent(2) % width != 0,
            "an image that its windows do not tile");
  const Value tiles = reshape(x, {extent(x, 0), rows, height, columns, width, extent(x, 3)});
  const Value windows =
      reshape(move_axis(tiles, 2, 3), {extent(x, 0), rows, columns, height * width, extent(x, 3)});
  return Values{squeeze(reduce(ReduceKind::Maximum, windows, {3}), {3}),
                emit(ir::ArgReduce{3, true, false}, {windows})};
}

Results map_unpool(const Node& node) {
  const auto [height, width] = read_tiles(node);
  const Value x = unsqueeze(node.real(0), {2, 4});
  const Value places =
      reshape(iota(node.builder.integers({height * width})), {height, 1, width, 1});
  const Value is_chosen = equal(unsqueeze(cast(node.raw(1), DType::I64), {2, 4}), places);
  return reshape(select(is_chosen, x, scalar_like(x, 0)),
                 {extent(x, 0), extent(x, 1) * height, extent(x, 3) * width, extent(x, 5)});
}

Value floats(const Node& node, const std::vector<float>& values) {
  return node.builder.constant({DType::F32, {values.size()}}, values.data());
}

Value column(Value x, int64_t index) {
  return slice(x, -1, index, index + 1);
}

// Points are rows of (x, y).
Value rotated(Value points, Value angle) {
  const Value cosine = unary(UnaryKind::Cos, angle);
  const Value sine = unary(UnaryKind::Sin, angle);
  const Value x = column(points, 0);
  const Value y = column(points, 1);
  return concat({x * cosine - y * sine, x * sine + y * cosine}, -1);
}

// The matrix takes the pixels of a crop to the box that holds some landmarks, turned so that the
// line through two of them has a given angle.
Results map_landmarks_to_matrix(const Node& node) {
  refuse_if(node.rank(0) != 3, "the layout of version 1");
  const Settings settings(node);
  const Value points = slice(reshape(node.real(0), {-1, 3}), 1, 0, 2);
  const auto pick = [&](const List& indices) {
    return gather(points, node.builder.integers(indices));
  };
  const Value right = pick({settings.count("right_rotation_idx", 0)});
  const Value line = right - pick({settings.count("left_rotation_idx", 0)});
  const Value angle = binary(BinaryKind::Atan2, column(line, 1), column(line, 0)) -
                      settings.number("target_rotation_radians", 0);
  const List subset = settings.list("subset_idxs");
  require(!subset.empty(), "a subset of the landmarks");
  const Value upright = rotated(pick(subset), 0 - angle);
  const Value low = reduce(ReduceKind::Minimum, upright, {0});
  const Value high = reduce(ReduceKind::Maximum, upright, {0});
  const auto pair = [&](const char* x, const char* y) {
    return floats(node,
                  {static_cast<float>(settings.number(x)), static_cast<float>(settings.number(y))});
  };
  const Value size = (high - low) * pair("scale_x", "scale_y");
  const Value pixel = size / pair("output_width", "output_height");
  // The matrix's columns: a step along each axis, nothing for z, and the crop's corner.
  const Value steps = pixel * reshape(floats(node, {1, 0, 0, 1, 0, 0}), {3, 2});
  const Value columns = rotated(concat({steps, (low + high - size) / 2}, 0), angle);
  const Value last_rows = reshape(floats(node, {0, 0, 1, 0, 0, 0, 0, 1}), {2, 4});
  return unsqueeze(concat({transpose(columns, {1, 0}), last_rows}, 0), {0});
}

// By the first two rows of a 4 x 4 matrix, with z taken as 0.
Value transformed(const Node& node, Value x, Value y) {
  const Value matrix = slice(transpose(reshape(node.real(1), {4, 4}), {1, 0}), 1, 0, 2);
  const auto row = [&](int64_t index) { return slice(matrix, 0, index, index + 1); };
  return x * row(0) + y * row(1) + row(3);
}

Results map_transform_landmarks(const Node& node) {
  refuse_if(node.rank(0) != 3, "the layout of version 1");
  const Value points = node.real(0);
  return concat(
      {transformed(node, column(points, 0), column(points, 1)), slice(points, 2, 2, to_end)}, 2);
}

// The matrix maps the centres of pixels. A point beyond the outermost ones gives zeros.
Results map_transform_tensor(const Node& node) {
  refuse_if(node.view.version < 2, "version 1");
  const Settings settings(node);
  const Value x = read_image(node, 0);
  const auto centres = [&](const char* key, int64_t axis) {
    const Value indices = iota(node.builder.integers({settings.count(key)}));
    return along_axis(cast(indices, DType::F32) + 0.5, axis, 3);
  };
  const Value across = centres("output_width", 1);
  const Value points = unsqueeze(transformed(node, across, centres("output_height", 0)) - 0.5, {0});

  const Value last = cast(gather(extents(x), node.builder.integers({3, 2})), DType::F32) - 1;
  const Value is_inside = both(less_or_equal(0, points), less_or_equal(points, last));
  const Value mask = cast(both(column(is_inside, 0), column(is_inside, 1)), DType::F32);
  const Value sampled =
      emit(ir::GridSample{.align_corners = true}, {x, points * 2 / maximum(last, 1) - 1});
  return {sampled * move_axis(mask, 3, 1), Form::ChannelsFirst};
}

// Boxes as their corners, from offsets (y, x, height, width) to anchors of the same form.
Value decode_boxes(const Node& node, const Settings& settings) {
  std::vector<float> scales;
  for (const char* key : {"y_scale", "x_scale", "h_scale", "w_scale"}) {
    scales.push_back(static_cast<float>(settings.number(key)));
  }
  const Value offsets = slice(squeeze(node.real(0), {0}), 1, 0, 4) / floats(node, scales);
  const Value anchors = node.real(2);
  const Value size = slice(anchors, 1, 2, 4);
  const Value centre = slice(offsets, 1, 0, 2) * size + slice(anchors, 1, 0, 2);
  const Value half = unary(UnaryKind::Exp, slice(offsets, 1, 2, 4)) * size * 0.5;
  return concat({centre - half, centre + half}, 1);
}

// The fast kind suppresses among each box's best score, and the regular kind class by class.
Results map_detection_post_process(const Node& node) {
  const Settings settings(node);
  const bool is_regular = settings.number("use_regular_nms", 0) != 0;
  refuse_if(settings.count("max_classes_per_detection") != 1, "several classes for a detection");
  const int64_t most = settings.count("max_detections");
  const Value boxes = decode_boxes(node, settings);
  // A first column for the background is left out.
  const Value scores = slice(squeeze(node.real(1), {0}), 1, -settings.count("num_classes"), to_end);
  const Value rivals = is_regular ? scores : reduce(ReduceKind::Maximum, scores, {1});
  const auto least = static_cast<float>(settings.number("nms_score_threshold"));
  const int64_t limit = is_regular ? settings.count("detections_per_class", 1, 100) : most;
  const Value by_class = unsqueeze(transpose(rivals, {1, 0}), {0});
  Value kept = suppress_overlaps(
      {.boxes = unsqueeze(boxes, {0}),
       .scores = by_class,
       .most_per_class = node.builder.scalar(DType::I64, static_cast<double>(limit)),
       .most_overlap = scalar_like(boxes, settings.number("nms_iou_threshold")),
       .score_to_exceed = scalar_like(boxes, std::nextafter(least, -INFINITY))});
  const Value kept_scores = emit(ir::GatherNd{}, {by_class, kept});
  const Value count = minimum(extents(kept_scores), most);
  const Values best = node.builder.add_node(ir::TopK{}, {kept_scores, count});
  kept = gather(kept, best[1]);
  const Value chosen = squeeze(column(kept, 2), {1});
  const Value classes = is_regular ? squeeze(column(kept, 1), {1})
                                   : emit(ir::ArgReduce{1, true, false}, {gather(scores, chosen)});
  const auto padded = [&](Value rows) {
    const Value amounts = node.builder.join({0, most - count});
    const Value all =
        emit(ir::Pad{}, {cast(rows, DType::F32), amounts, {}, node.builder.integers({0})});
    return reshape(all, {1, most, extents(rows, 1)});
  };
  return Values{padded(gather(boxes, chosen)), padded(classes), padded(best[0]), count};
}

constexpr Mapping custom_table[] = {
    {"Convolution2DTransposeBias", map_transposed_convolution},
    {"Landmarks2TransformMatrix", map_landmarks_to_matrix},
    {"MaxPoolingWithArgmax2D", map_pool_with_places},
    {"MaxUnpooling2D", map_unpool},
    {"TFLite_Detection_PostProcess", map_detection_post_process},
    {"TransformLandmarks", map_transform_landmarks},
    {"TransformTensorBilinear", map_transform_tensor},
};

}  // namespace

constinit const std::span<const Mapping> custom_mappings = custom_table;

}  // namespace idaten::frontends::tflite
