#include "litert/kernel.h"

#include <algorithm>

#include "base/error.h"

namespace idaten::integrations::litert {
namespace {

Shape shape_of(const Tensor& tensor) {
  Shape shape;
  for (const int extent : elements(tensor.shape)) {
    if (extent < 0) {
      fail(ErrorCode::InvalidArgument, "a tensor has the extent {}", extent);
    }
    shape.push_back(extent);
  }
  return shape;
}

// Opens the extents in which the two differ.
Shape widened(Shape accepted, const Shape& given) {
  if (accepted.rank() != given.rank()) {
    return given;
  }
  for (size_t axis = 0; axis < given.rank(); ++axis) {
    accepted[axis] = accepted[axis] == given[axis] ? given[axis] : dynamic;
  }
  return accepted;
}

void resize(Context& context, Tensor& tensor, const Shape& shape) {
  if (std::ranges::any_of(shape, [](size_t extent) { return extent > INT32_MAX; }) ||
      context.resize_tensor(&context, &tensor, make_int_array(shape).release()) != Status::Ok) {
    fail(ErrorCode::OutOfMemory, "the host cannot hold an output of shape {}", shape.to_string());
  }
}

void check_room(const Tensor& tensor, const ir::TensorType& type) {
  if (const size_t bytes = tensor.data != nullptr ? tensor.bytes : 0; bytes < type.bytes()) {
    fail(ErrorCode::InvalidArgument, "a tensor of {} {} has only {} bytes", name_of(type.dtype),
         type.shape.to_string(), bytes);
  }
}

}  // namespace

Workers Threads::workers(size_t count) {
  if (count == 1) {
    return {};
  }
  const std::lock_guard lock(mutex_);
  std::shared_ptr<platform::WorkerPool> pool = pools_[count].lock();
  if (!pool) {
    pools_[count] = pool = std::make_shared<platform::WorkerPool>(count);
  }
  return {pool, count};
}

Kernel::Kernel(std::shared_ptr<HostGraph> graph, const Subset& subset,
               runtime::Arithmetic arithmetic, std::shared_ptr<Threads> threads)
    : graph_(std::move(graph)),
      piece_(graph_->piece_of(subset)),
      arithmetic_(arithmetic),
      threads_(std::move(threads)) {
  for (const int32_t input : piece_.inputs) {
    accepted_.push_back(graph_->declared_shape(input));
    inputs_.push_back({{graph_->dtype(input)}});
  }
}

// The host lets users change extents that the model declares fixed. The first change of such an
// extent compiles again, and leaves it open.
void Kernel::compile_for(const std::vector<Shape>& shapes) {
  if (partition_ && std::ranges::equal(shapes, accepted_, &Shape::matches)) {
    return;
  }
  std::vector<Shape> wider(shapes.size());
  std::ranges::transform(accepted_, shapes, wider.begin(), widened);
  partition_.emplace(graph_->import(piece_, wider), workers_, arithmetic_);
  accepted_ = wider;
}

void Kernel::prepare(Context& context) {
  workers_ =
      threads_->workers(std::min<size_t>(std::max(context.threads, 1), platform::max_threads));
  std::vector<Shape> shapes;
  for (size_t index = 0; index < inputs_.size(); ++index) {
    inputs_[index].type.shape =
        shapes.emplace_back(shape_of(context.tensors[piece_.inputs[index]]));
  }
  compile_for(shapes);
  const std::vector<std::optional<Shape>> results = partition_->output_shapes(shapes, workers_);
  for (size_t index = 0; index < results.size(); ++index) {
    Tensor& output = context.tensors[piece_.outputs[index]];
    if (results[index]) {
      resize(context, output, *results[index]);
    } else if (output.allocation != Allocation::Dynamic) {
      output.allocation = Allocation::Dynamic;
      output.data = nullptr;
    }
  }
}

void Kernel::invoke(Context& context) {
  for (size_t index = 0; index < inputs_.size(); ++index) {
    const Tensor& input = context.tensors[piece_.inputs[index]];
    if (!partition_ || shape_of(input) != inputs_[index].shape()) {
      fail(ErrorCode::InvalidArgument, "the shapes have changed; allocate the tensors first");
    }
    check_room(input, inputs_[index].type);
    inputs_[index].data = static_cast<std::byte*>(input.data);
  }
  const auto place = [&](size_t index, const ir::TensorType& type) {
    Tensor& output = context.tensors[piece_.outputs[index]];
    if (output.allocation == Allocation::Dynamic) {
      resize(context, output, type.shape);
    }
    check_room(output, type);
    return output.data;
  };
  partition_->run(inputs_, place, workers_);
}

}  // namespace idaten::integrations::litert
