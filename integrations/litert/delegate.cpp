// The two functions that LiteRT looks for in an external delegate, and the delegate that they make.

#include <mutex>

#include "base/error.h"
#include "common/claims.h"
#include "common/options.h"
#include "common/report.h"
#include "litert/kernel.h"

namespace idaten::integrations::litert {
namespace {

// The body of a function that the host calls.
template <typename Action>
Status as_status(Context* context, const Action& action) noexcept {
  try {
    action();
    return Status::Ok;
  } catch (const std::exception& error) {
    context->report_error(context, "Idaten: %s", error.what());
    return Status::Error;
  }
}

Kernel& kernel_of(const Node* node) {
  if (node->user_data == nullptr) {
    fail(ErrorCode::InvalidArgument, "the partition could not be made");
  }
  return *static_cast<Kernel*>(node->user_data);
}

// The host applies it to each subgraph in turn. Several interpreters may share one.
class IdatenDelegate : public Delegate {
 public:
  explicit IdatenDelegate(Options options) : Delegate{}, options_(std::move(options)) {
    flags = allows_dynamic_tensors;
    prepare = [](Context* context, Delegate* self) {
      return as_status(context, [&] { static_cast<IdatenDelegate*>(self)->claim(*context); });
    };
  }

 private:
  static void* make_kernel(Context* context, const char* buffer, size_t /*length*/) {
    const auto& subset = *reinterpret_cast<const Subset*>(buffer);
    const auto& self = *static_cast<const IdatenDelegate*>(subset.delegate);
    std::unique_ptr<Kernel> kernel;
    as_status(context, [&] {
      kernel = std::make_unique<Kernel>(self.graph_.lock(), subset, self.options_.arithmetic,
                                        self.threads_);
    });
    return kernel.release();
  }

  static Registration registration() {
    return {.init = make_kernel,
            .free = [](Context*, void* kernel) { delete static_cast<Kernel*>(kernel); },
            .prepare =
                [](Context* context, Node* node) {
                  return as_status(context, [&] { kernel_of(node).prepare(*context); });
                },
            .invoke =
                [](Context* context, Node* node) {
                  return as_status(context, [&] { kernel_of(node).invoke(*context); });
                },
            .custom_name = "IdatenDelegate",
            .version = 1};
  }

  void claim(Context& context) {
    const std::lock_guard lock(mutex_);
    const auto graph = std::make_shared<HostGraph>(context);
    graph_ = graph;
    const Partitioning partitioning =
        choose_claims({graph->candidates().begin(), graph->candidates().end()}, options_,
                      [&](const Group& group) { return graph->import(group); });
    if (!options_.report_path.empty()) {
      options_.save_report(reports_ += report(graph->candidates(), partitioning));
    }
    // Given all at once, the host would group the nodes anew.
    for (Group group : partitioning.groups) {
      for (size_t& index : group) {
        index = graph->plan()[index];
      }
      if (context.replace_nodes(&context, registration(), make_int_array(group).get(), this) !=
          Status::Ok) {
        fail(ErrorCode::InvalidArgument, "the host refuses a partition of {} nodes", group.size());
      }
    }
  }

  Options options_;
  std::shared_ptr<Threads> threads_ = std::make_shared<Threads>();
  std::mutex mutex_;
  std::weak_ptr<HostGraph> graph_;  // The one that is being claimed.
  std::string reports_;
};

}  // namespace

extern "C" [[gnu::visibility("default")]] Delegate* tflite_plugin_create_delegate(
    const char* const* keys, const char* const* values, size_t count,
    void (*report_error)(const char*)) {
  try {
    Options options;
    for (size_t index = 0; index < count; ++index) {
      options.set(keys[index], values[index]);
    }
    return std::make_unique<IdatenDelegate>(std::move(options)).release();
  } catch (const std::exception& error) {
    if (report_error != nullptr) {
      report_error(formatted("Idaten: {}", error.what()).c_str());
    }
    return nullptr;
  }
}

extern "C" [[gnu::visibility("default")]] void tflite_plugin_destroy_delegate(Delegate* delegate) {
  delete static_cast<IdatenDelegate*>(delegate);
}

}  // namespace idaten::integrations::litert
