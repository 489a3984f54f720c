#include "common.h"

#include <utility>

#include "base/error.h"
#include "base/partial_file.h"
#include "containers/checks.h"
#include "containers/hub.h"
#include "models/family.h"
#include "platform/topology.h"
#include "terminal.h"

namespace idaten::cli {
namespace {

llm::SessionOptions prepare_session(Options options, const text::Tokenizer* tokenizer,
                                    platform::WorkerPool& pool, runtime::WeightsCache* cache) {
  options.session.cancel = &CatchSignal::flag();
  const auto locate = [&](const std::string& name) {
    options.model = name;
    return locate_model(options);
  };
  if (tokenizer != nullptr) {
    options.session.draft_model = with_subject("--draft", [&] {
      return options.draft.load(locate, options.loading, *tokenizer, pool, cache);
    });
  }
  return options.session;
}

}  // namespace

bool names_graph(const Options& options) {
  return options.model.ends_with(".onnx") || containers::tflite_name_length(options.model) != 0;
}

std::filesystem::path locate_model(const Options& options, bool weights) {
  ProgressBar bar;
  const auto progress = [&](std::string_view file, uint64_t done, uint64_t total) {
    bar.show(containers::printable(file), done, total,
             formatted("{} of {}", format_bytes(done), format_bytes(total)));
  };
  return containers::resolve_model(options.model,
                                   {.weights = weights,
                                    .progress = progress,
                                    .check_config = weights ? models::check_model_type : nullptr,
                                    .is_encoder = weights ? models::is_encoder : nullptr});
}

size_t thread_count(const Options& options) {
  return options.threads != 0 ? options.threads : platform::default_thread_count();
}

platform::WorkerLayout worker_layout(const Options& options) {
  const platform::Machine all = platform::this_machine();
  return platform::plan_workers(
      options.threads, options.numa,
      options.ranks != nullptr ? share_of_machine(*options.ranks, all) : all);
}

std::unique_ptr<runtime::WeightsCache> open_weights_cache(const Options& options) {
  return options.weights_cache ? std::make_unique<runtime::WeightsCache>(*options.weights_cache)
                               : nullptr;
}

Report describe_groups(const platform::WorkerPool& pool) {
  Report groups = Report::array();
  for (const platform::WorkerGroup& group : pool.groups()) {
    groups.push_back(
        {{"node", group.node ? Report(*group.node) : Report()}, {"threads", group.workers}});
  }
  return groups;
}

Engine::Engine(const llm::ModelFile& file, const Options& options, const text::Tokenizer* tokenizer)
    : pool(worker_layout(options)),
      cache(open_weights_cache(options)),
      session_options(prepare_session(options, tokenizer, pool, cache.get())),
      model(file, pool, cache.get(), options.ranks),
      session(model, pool, session_options) {}

EmbeddingEngine::EmbeddingEngine(const llm::ModelFile& file, const Options& options)
    : pool(worker_layout(options)),
      cache(open_weights_cache(options)),
      model(file, options.session.context, pool, cache.get()),
      embedder(model, pool, prepare_session(options, nullptr, pool, cache.get())) {}

llm::ModelFile open_any_model(const Options& options) {
  llm::ModelOptions loading = options.loading;
  loading.kind.reset();
  return llm::ModelFile(locate_model(options), loading);
}

llm::Generation answer(Engine& engine, const llm::Prompter& prompter, const llm::Prompt& prompt,
                       const Options& options) {
  const CatchSignal interrupt(SIGINT);
  llm::GenerationOptions settings = options.generation;
  settings.logprobs = options.json;
  bool is_reasoning = false;
  if (!options.json) {
    settings.on_reasoning = [&](std::string_view text) {
      print_note(std::exchange(is_reasoning, true) ? "" : "[reasoning] ");
      print_note(text);
    };
  }
  const auto show = [&](const std::string& text) {
    if (!options.json) {
      print_note(std::exchange(is_reasoning, false) ? "\n\n" : "");
      print(text);
    }
    return true;
  };
  llm::Generation generation =
      llm::generate(engine.session, prompter.tokenizer(), prompt, settings, show);
  if (!options.json) {
    print("\n");
    if (generation.finish_reason == llm::FinishReason::Context) {
      print_note(formatted("The answer is cut short: the context of {} tokens is full.\n",
                           engine.session.context()));
    }
  }
  return generation;
}

std::vector<text::Message> start_conversation(const Options& options) {
  if (options.system) {
    return {{"system", *options.system}};
  }
  return {};
}

void write_text_file(const std::filesystem::path& path, std::string_view text) {
  const CatchTermination termination;
  PartialFile file(path);
  file.append(std::as_bytes(std::span(text)));
  CatchSignal::check();
  file.commit();
}

double per_second(size_t count, double seconds) {
  return seconds > 0 ? static_cast<double>(count) / seconds : 0;
}

}  // namespace idaten::cli
