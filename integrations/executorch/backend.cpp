// The backend that ExecuTorch's runtime calls. Loading the library registers it.
#include <executorch/runtime/backend/interface.h>
#include <executorch/runtime/core/exec_aten/util/tensor_util.h>
#include <executorch/runtime/kernel/thread_parallel_interface.h>

#include <algorithm>
#include <array>
#include <memory>
#include <new>

#include "base/error.h"
#include "common/compiled_partition.h"
#include "common/options.h"
#include "executorch/blob.h"
#include "frontends/aten/importer.h"

namespace idaten::integrations::executorch {
namespace {

namespace host = ::executorch::runtime;
using ::executorch::aten::ScalarType;
using ::executorch::aten::Tensor;
using frontends::aten::Port;

// ExecuTorch's own pool does the work, whatever size it has at the time.
Workers host_workers() {
  const auto loop = [](size_t count, void (*task)(void*, size_t), void* context) {
    ::executorch::extension::parallel_for(0, static_cast<int64_t>(count), 1,
                                          [&](int64_t begin, int64_t end) {
                                            for (int64_t index = begin; index < end; ++index) {
                                              task(context, static_cast<size_t>(index));
                                            }
                                          });
  };
  const auto most = static_cast<int64_t>(platform::WorkerPool::max_workers);
  const int64_t count = std::clamp<int64_t>(::executorch::extension::get_thread_count(), 1, most);
  return {.count = static_cast<size_t>(count), .loop = loop};
}

DType dtype_of(const Tensor& tensor) {
  // In the order of DType's enumerators.
  constexpr std::array types = {ScalarType::Float,  ScalarType::Half,   ScalarType::BFloat16,
                                ScalarType::Double, ScalarType::Char,   ScalarType::Short,
                                ScalarType::Int,    ScalarType::Long,   ScalarType::Byte,
                                ScalarType::UInt16, ScalarType::UInt32, ScalarType::UInt64,
                                ScalarType::Bool};
  static_assert(types.size() == dtypes.size());
  const auto* found = std::ranges::find(types, tensor.scalar_type());
  if (found == types.end()) {
    fail(ErrorCode::InvalidArgument, "a tensor has the type {}, which Idaten lacks",
         host::toString(tensor.scalar_type()));
  }
  return static_cast<DType>(found - types.begin());
}

Tensor& tensor_of(host::EValue& value, const Port& port) {
  if (!value.isTensor() || static_cast<size_t>(value.toTensor().dim()) != port.order.size()) {
    fail(ErrorCode::InvalidArgument, "an argument is not a tensor of {} axes", port.order.size());
  }
  return value.toTensor();
}

// With its axes in the order that they were exported to have in memory.
ir::TensorView view_of(const Tensor& tensor, const Port& port) {
  ir::TensorType type = {dtype_of(tensor), Shape::filled(port.order.size(), 0)};
  size_t stride = 1;
  for (size_t place = port.order.size(); place-- > 0;) {
    const size_t axis = port.order[place];
    type.shape[place] = tensor.sizes()[axis];
    if (tensor.numel() != 0 && type.shape[place] != 1 &&
        static_cast<size_t>(tensor.strides()[axis]) != stride) {
      fail(ErrorCode::InvalidArgument, "a tensor has another dim order than it was exported with");
    }
    stride *= type.shape[place];
  }
  if (tensor.numel() != 0 && tensor.const_data_ptr() == nullptr) {
    fail(ErrorCode::InvalidArgument, "a tensor has no memory");
  }
  return ir::TensorView::of(type, tensor.const_data_ptr());
}

void* place_output(Tensor& tensor, const Port& port, const ir::TensorType& type) {
  std::array<Tensor::SizesType, Shape::max_rank> sizes{};
  for (size_t place = 0; place < port.order.size(); ++place) {
    sizes[port.order[place]] = static_cast<Tensor::SizesType>(type.shape[place]);
  }
  const host::ArrayRef<Tensor::SizesType> list(sizes.data(), port.order.size());
  if (host::resize_tensor(tensor, list) != host::Error::Ok || view_of(tensor, port).type != type) {
    fail(ErrorCode::InvalidArgument, "a result of {} {} does not fit the tensor planned for it",
         name_of(type.dtype), type.shape.to_string());
  }
  return tensor.mutable_data_ptr();
}

// ExecuTorch runs a method on one thread at a time.
class Delegate {
 public:
  Delegate(const frontends::aten::GraphView& graph, runtime::Arithmetic arithmetic)
      : inputs_(graph.inputs),
        outputs_(graph.outputs),
        partition_(import_graph(graph), host_workers(), arithmetic),
        views_(inputs_.size()),
        integers_(inputs_.size()) {}

  // The inputs come first, then the outputs.
  void run(host::Span<host::EValue*> arguments) {
    if (arguments.size() != inputs_.size() + outputs_.size()) {
      fail(ErrorCode::InvalidArgument, "{} arguments are given for {} inputs and {} outputs",
           arguments.size(), inputs_.size(), outputs_.size());
    }
    for (size_t index = 0; index < inputs_.size(); ++index) {
      host::EValue& value = *arguments[index];
      if (value.isInt()) {
        integers_[index] = value.toInt();
        views_[index] = ir::TensorView::of({DType::I64, {}}, &integers_[index]);
      } else {
        views_[index] = view_of(tensor_of(value, inputs_[index]), inputs_[index]);
      }
    }
    const auto place = [this, &arguments](size_t index, const ir::TensorType& type) {
      const Port& port = outputs_[index];
      return place_output(tensor_of(*arguments[inputs_.size() + index], port), port, type);
    };
    partition_.run(views_, place, host_workers());
  }

 private:
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  CompiledPartition partition_;
  std::vector<ir::TensorView> views_;
  std::vector<int64_t> integers_;
};

// A stored program chooses its arithmetic, but must not name a file to write.
runtime::Arithmetic read_arithmetic(host::ArrayRef<host::CompileSpec> specs) {
  Options options;
  for (const host::CompileSpec& spec : specs) {
    if (std::string_view(spec.key) != "native_f16") {
      fail(ErrorCode::InvalidArgument, "there is no compile spec '{}'; there is only native_f16",
           spec.key);
    }
    options.set(spec.key, {static_cast<const char*>(spec.value.buffer), spec.value.nbytes});
  }
  return options.arithmetic;
}

host::Error host_error(ErrorCode code) {
  switch (code) {
    case ErrorCode::InvalidFile:
      return host::Error::InvalidProgram;
    case ErrorCode::Unsupported:
      return host::Error::DelegateInvalidCompatibility;
    case ErrorCode::OutOfMemory:
      return host::Error::MemoryAllocationFailed;
    default:
      return host::Error::InvalidArgument;
  }
}

// ExecuTorch takes a code, and the message goes to its log.
template <typename Action>
host::Error guarded(const Action& action) {
  try {
    action();
    return host::Error::Ok;
  } catch (const Error& error) {
    ET_LOG(Error, "Idaten: %s", error.what());
    return host_error(error.code());
  } catch (const std::bad_alloc&) {
    ET_LOG(Error, "Idaten: out of memory");
    return host::Error::MemoryAllocationFailed;
  } catch (const std::exception& error) {
    ET_LOG(Error, "Idaten: %s", error.what());
    return host::Error::Internal;
  }
}

class Backend final : public host::BackendInterface {
 public:
  bool is_available() const override { return true; }

  host::Result<host::DelegateHandle*> init(host::BackendInitContext& /*context*/,
                                           host::FreeableBuffer* processed,
                                           host::ArrayRef<host::CompileSpec> specs) const override {
    std::unique_ptr<Delegate> delegate;
    const host::Error status = guarded([&] {
      const Blob blob =
          parse_blob({static_cast<const char*>(processed->data()), processed->size()});
      delegate = std::make_unique<Delegate>(blob.graph, read_arithmetic(specs));
    });
    if (status != host::Error::Ok) {
      return status;
    }
    processed->Free();
    return delegate.release();
  }

  host::Error execute(host::BackendExecutionContext& /*context*/, host::DelegateHandle* handle,
                      host::Span<host::EValue*> arguments) const override {
    return guarded([&] { static_cast<Delegate*>(handle)->run(arguments); });
  }

  host::Error set_option(host::BackendOptionContext& /*context*/,
                         const host::Span<host::BackendOption>& options) override {
    return guarded([&] {
      if (!options.empty()) {
        fail(ErrorCode::InvalidArgument,
             "there is no run-time option '{}'; give options to IdatenPartitioner", options[0].key);
      }
    });
  }

  void destroy(host::DelegateHandle* handle) const override {
    delete static_cast<Delegate*>(handle);
  }
};

Backend backend;
// NOLINTNEXTLINE(bugprone-throwing-static-initialization): backends are registered only so.
[[maybe_unused]] const host::Error registration =
    host::register_backend({"IdatenBackend", &backend});

}  // namespace
}  // namespace idaten::integrations::executorch
