// Embedding models and rerankers, under idaten.Embedder and idaten.Reranker. The GIL guards
// everything here but a caller that is in use.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include "api/language_model.h"
#include "arrays.h"
#include "base/error.h"
#include "bindings.h"
#include "interruption.h"
#include "llm/embedding/embedder.h"

namespace idaten::python {
namespace {

class TextModel {
 public:
  TextModel(const llm::ModelFile& file, size_t context, const api::ModelSettings& settings)
      : pool_(settings.pool), model_(file, context, *api::for_one_caller(pool_), settings.cache) {}
  TextModel(const TextModel&) = delete;
  TextModel& operator=(const TextModel&) = delete;

  const llm::EmbeddingModel& model() const { return model_; }
  size_t threads() const { return pool_->workers(); }
  void release_memory() { idle_.reset(); }

  // [texts, dimensions]
  nb::object run(const std::vector<std::string>& texts, const llm::TextOptions& options,
                 size_t dimensions) {
    model_.check_dimensions(dimensions);
    const Shape shape = {texts.size(), dimensions};
    platform::require_memory(ir::TensorType{DType::F32, shape}.bytes(), "the results");
    const Array array = ArrayType(DType::F32).allocate(shape);
    const std::span results(static_cast<float*>(array.data()), shape.elements());
    // A call that overlaps another gets a workspace of its own.
    auto caller = idle_ ? std::move(idle_) : std::make_unique<Caller>(*this);
    run_interruptibly(caller->cancelled, [&] {
      const auto prepared = prepare(texts, options, caller->cancelled);
      caller->embedder.run(llm::embedding_tasks(prepared, results));
    });
    idle_ = std::move(caller);
    return nb::borrow(array.object());
  }

 private:
  struct Caller {
    explicit Caller(const TextModel& owner)
        : pool(api::for_one_caller(owner.pool_)),
          embedder(owner.model_, *pool, {.cancel = &cancelled}) {}

    api::Pool pool;
    std::atomic<bool> cancelled = false;
    llm::Embedder embedder;
  };

  std::vector<llm::PreparedText> prepare(const std::vector<std::string>& texts,
                                         const llm::TextOptions& options,
                                         const std::atomic<bool>& cancelled) const {
    const llm::TextPreparer preparer(model_, options);
    std::vector<llm::PreparedText> prepared;
    prepared.reserve(texts.size());
    for (size_t index = 0; index < texts.size() && !cancelled; ++index) {
      const auto subject = formatted("{}[{}]", options.query ? "documents" : "texts", index);
      prepared.push_back(with_subject(subject, [&] { return preparer.text(texts[index]); }));
    }
    if (cancelled) {
      fail(ErrorCode::Cancelled, "the call was interrupted");
    }
    return prepared;
  }

  api::Pool pool_;
  llm::EmbeddingModel model_;
  std::unique_ptr<Caller> idle_;
};

std::unique_ptr<TextModel> load_text_model(const std::filesystem::path& name, bool reranks,
                                           size_t threads, size_t context,
                                           const CachePath& cache_path, const std::string& quant) {
  const auto cache = open_cache(cache_path);
  const api::ModelSettings settings = {.pool = api::language_model_pool(threads),
                                       .cache = cache.get(),
                                       .quant = quant,
                                       .progress = stop_download_at_signal};
  const auto kind = reranks ? models::ModelKind::Reranker : models::ModelKind::Embedder;
  const ReleasedGil released;
  return std::make_unique<TextModel>(api::open_model(name.string(), settings, kind), context,
                                     settings);
}

}  // namespace

void define_embeddings(nb::module_& module) {
  using llm::TextOptions;
  nb::class_<TextOptions>(module, "TextOptions")
      .def(nb::init<>())
      .def_rw("prompt", &TextOptions::prompt)
      .def_rw("prompt_name", &TextOptions::prompt_name)
      .def_rw("query", &TextOptions::query)
      .def_rw("truncate", &TextOptions::truncate);
  nb::class_<TextModel>(module, "TextModel")
      .def_static("load", load_text_model, nb::arg("name"), nb::arg("reranks"), nb::arg("threads"),
                  nb::arg("context"), nb::arg("weights_cache").none(), nb::arg("quant"))
      .def_prop_ro("context", [](const TextModel& self) { return self.model().most_tokens; })
      .def_prop_ro("width", [](const TextModel& self) { return self.model().width(); })
      .def_prop_ro("prompts", [](const TextModel& self) { return self.model().config.prompts; })
      .def_prop_ro("threads", &TextModel::threads)
      .def("run", &TextModel::run)
      .def("release_memory", &TextModel::release_memory);
}

}  // namespace idaten::python
