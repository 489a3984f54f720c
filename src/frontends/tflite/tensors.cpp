#include "frontends/tflite/tensors.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/arithmetic.h"
#include "frontends/packed_codes.h"
#include "ir/layout.h"

namespace idaten::frontends::tflite {
namespace {

// Of all sparse tensors and variables, whose sizes the file's own does not bound.
constexpr size_t expanded_bytes_of_any_file = size_t{1} << 30;
constexpr size_t most_expansion = 64;

[[noreturn]] void reject(const TensorView& tensor, const std::string& reason) {
  fail(ErrorCode::InvalidFile, "tensor '{}' {}", tensor.name, reason);
}

Shape to_shape(const TensorView& tensor, const std::vector<int32_t>& extents, int32_t least) {
  if (extents.size() > Shape::max_rank) {
    fail(ErrorCode::Unsupported, "a tensor of more than {} axes", Shape::max_rank);
  }
  Shape shape;
  size_t span = sizeof(double);
  for (const int32_t extent : extents) {
    if (extent < least || __builtin_mul_overflow(span, std::max(extent, 1), &span)) {
      reject(tensor, formatted("cannot have the extent {}", extent));
    }
    shape.push_back(extent < 0 ? dynamic : extent);
  }
  return shape;
}

ir::Literal zeros(const TensorView& tensor) {
  return ir::Literal(ir::TensorType{dtype_of(tensor), shape_of(tensor)});
}

// Walks the tree of a sparse tensor, and puts each leaf in its place.
class Expander {
 public:
  explicit Expander(const TensorView& tensor) : tensor_(tensor), levels_(tensor.sparsity.levels) {
    const Sparsity& sparsity = tensor.sparsity;
    Shape extents = shape_of(tensor);
    const size_t rank = extents.rank();
    std::vector<int32_t> axes(rank + std::min(sparsity.blocked_axes.size(), rank));
    std::iota(axes.begin(), axes.end(), 0);
    check(levels_.size() == axes.size() && tensor.type->bits >= 8 &&
          std::ranges::is_permutation(sparsity.axis_of_level, axes));
    ir::Strides strides = ir::dense_strides(extents);
    steps_.resize(levels_.size());
    for (size_t level = levels_.size(); level-- > 0;) {
      const auto listed = static_cast<size_t>(sparsity.axis_of_level[level]);
      const bool is_within_block = level >= rank;
      check(is_within_block == (listed >= rank));
      const size_t axis = is_within_block ? sparsity.blocked_axes[listed - rank] : listed;
      check(axis < rank && (levels_[level].is_dense || !is_within_block));
      const size_t extent = levels_[level].is_dense ? levels_[level].extent : extents[axis];
      check(extent != 0 &&
            (is_within_block ? extents[axis] % extent == 0 : extents[axis] == extent));
      steps_[level] = {extent, static_cast<size_t>(strides[axis])};
      extents[axis] /= extent;
      strides[axis] *= static_cast<ptrdiff_t>(extent);
    }
  }

  ir::Literal run() && {
    result_ = zeros(tensor_);
    if (const std::vector<int64_t>& zero = tensor_.quantisation.zeros;
        std::ranges::count(zero, 0) != std::ssize(zero)) {
      fail(ErrorCode::Unsupported, "a sparse tensor whose zero point is not 0");
    }
    visit(0, 0, 0);
    return std::move(result_);
  }

 private:
  struct Step {
    size_t extent;
    size_t stride;
  };

  void check(bool is_sound) const {
    if (!is_sound) {
      reject(tensor_, "has a sparse layout that does not fit its shape or its data");
    }
  }

  // `node` counts along this level of the tree, and `place` within the result.
  void visit(size_t depth, size_t node, size_t place) {
    if (depth == levels_.size()) {
      const size_t size = size_of(result_.type.dtype);
      check(node < tensor_.data.size() / size);
      std::memcpy(&result_.bytes[place * size], &tensor_.data[node * size], size);
      return;
    }
    const Sparsity::Level& level = levels_[depth];
    const auto [extent, stride] = steps_[depth];
    if (level.is_dense) {
      for (size_t index = 0; index < extent; ++index) {
        visit(depth + 1, node * extent + index, place + index * stride);
      }
      return;
    }
    check(node + 1 < level.segments.size() && level.segments[node] <= level.segments[node + 1]);
    for (int32_t child = level.segments[node]; child < level.segments[node + 1]; ++child) {
      check(static_cast<size_t>(child) < level.indices.size());
      const auto index = static_cast<size_t>(level.indices[child]);
      check(index < extent);
      visit(depth + 1, child, place + index * stride);
    }
  }

  const TensorView& tensor_;
  const std::vector<Sparsity::Level>& levels_;
  std::vector<Step> steps_;
  ir::Literal result_;
};

}  // namespace

DType dtype_of(const TensorView& tensor) {
  if (!tensor.type->dtype) {
    fail(ErrorCode::Unsupported, "the type {}", tensor.type->name);
  }
  return *tensor.type->dtype;
}

Shape shape_of(const TensorView& tensor) {
  return to_shape(tensor, tensor.shape, 0);
}

Shape varying_shape_of(const TensorView& tensor) {
  return tensor.shape_signature.empty() ? shape_of(tensor)
                                        : to_shape(tensor, tensor.shape_signature, -1);
}

bool is_quantised(const TensorView& tensor) {
  const Quantisation& quantisation = tensor.quantisation;
  if (quantisation.is_of_unknown_kind) {
    fail(ErrorCode::Unsupported, "quantisation that is not by tensor, by axis or by block");
  }
  return is_integer(dtype_of(tensor)) && tensor.type->bits <= 16 &&
         (!quantisation.scales.empty() || quantisation.block != 0);
}

void check_scales(const TensorView& tensor) {
  const Quantisation& quantisation = tensor.quantisation;
  const size_t count = quantisation.scales.size();
  const auto axis = static_cast<size_t>(quantisation.axis);
  if (count != 1 && (axis >= tensor.shape.size() || shape_of(tensor)[axis] != count)) {
    reject(tensor, formatted("of shape {} has {} scales for axis {}", shape_of(tensor).to_string(),
                             count, quantisation.axis));
  }
  if (quantisation.zeros.size() > 1 && quantisation.zeros.size() != count) {
    reject(tensor, formatted("has {} scales but {} zero points", count, quantisation.zeros.size()));
  }
  for (const float scale : quantisation.scales) {
    if (!std::isfinite(scale) || scale <= 0) {
      reject(tensor, formatted("has the scale {}; it must be positive and finite", scale));
    }
  }
  for (const int64_t zero : quantisation.zeros) {
    int64_t code = 0;
    store_scalar(dtype_of(tensor), &code, 0, zero);
    if (load_scalar<int64_t>(dtype_of(tensor), &code, 0) != zero) {
      reject(tensor, formatted("of {} has the zero point {}", tensor.type->name, zero));
    }
  }
}

void check_expansion(const ModelView& model) {
  const size_t most = expanded_bytes_of_any_file + most_expansion * model.bytes.all.size();
  size_t left = most;
  for (const SubgraphView& graph : model.subgraphs) {
    for (const TensorView& tensor : graph.tensors) {
      if ((tensor.sparsity.levels.empty() && !tensor.is_variable) || !tensor.type->dtype) {
        continue;
      }
      const size_t bytes = ir::TensorType{dtype_of(tensor), shape_of(tensor)}.bytes();
      if (bytes > left) {
        reject(tensor,
               formatted("makes the sparse tensors and variables expand to over {} bytes", most));
      }
      left -= bytes;
    }
  }
}

bool is_constant(const TensorView& tensor) {
  return !tensor.data.empty() || !tensor.sparsity.levels.empty() || tensor.is_external ||
         tensor.is_variable || std::ranges::count(tensor.shape, 0) != 0;
}

std::string_view checked_data(const TensorView& tensor) {
  if (tensor.is_external) {
    fail(ErrorCode::Unsupported, "weights in another file");
  }
  const ir::TensorType type = {dtype_of(tensor), shape_of(tensor)};
  const size_t bytes = divide_up(type.bytes(), std::max<size_t>(8 / tensor.type->bits, 1));
  // Writers may pad a buffer.
  if (tensor.data.size() < bytes) {
    reject(tensor, formatted("of {} {} takes {} bytes, but it has {}", tensor.type->name,
                             type.shape.to_string(), bytes, tensor.data.size()));
  }
  return tensor.data.substr(0, bytes);
}

ir::Literal read_literal(const TensorView& tensor) {
  if (!tensor.sparsity.levels.empty()) {
    return Expander(tensor).run();
  }
  if (tensor.is_variable) {
    return zeros(tensor);
  }
  const ir::TensorType type = {dtype_of(tensor), shape_of(tensor)};
  const std::span<const std::byte> bytes =
      std::as_bytes(std::span<const char>(checked_data(tensor)));
  if (tensor.type->bits < 8) {
    return unpack_codes(bytes, tensor.type->bits, type);
  }
  ir::Literal literal(ir::TensorView::of(type, bytes.data()));
  if (type.dtype == DType::Bool) {
    std::ranges::transform(bytes, literal.bytes.begin(),
                           [](std::byte byte) { return std::min(byte, std::byte{1}); });
  }
  return literal;
}

quant::StoredTensor read_floats(const TensorView& tensor, const ModelBytes& bytes) {
  using enum quant::Format;
  const DType dtype = dtype_of(tensor);
  const quant::Format format = dtype == DType::F16 ? F16 : dtype == DType::BF16 ? BF16 : F32;
  if (!tensor.sparsity.levels.empty() || tensor.data.empty()) {
    return quant::from_bytes(format, shape_of(tensor), read_literal(tensor).bytes);
  }
  return bytes.stored(format, shape_of(tensor), checked_data(tensor));
}

}  // namespace idaten::frontends::tflite
