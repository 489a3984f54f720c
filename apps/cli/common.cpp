#include "common.h"

#include "base/error.h"
#include "containers/checks.h"
#include "containers/hub.h"
#include "models/family.h"
#include "platform/topology.h"
#include "terminal.h"

namespace idaten::cli {
namespace {

llm::SessionOptions cancellable(llm::SessionOptions options) {
  options.cancel = &CatchSignal::flag();
  return options;
}

}  // namespace

std::filesystem::path locate_model(const Options& options, bool weights) {
  ProgressBar bar;
  const auto progress = [&](std::string_view file, uint64_t done, uint64_t total) {
    bar.show(containers::printable(file), done, total,
             fmt::format("{} of {}", format_bytes(done), format_bytes(total)));
  };
  return containers::resolve_model(options.model,
                                   {.weights = weights,
                                    .progress = progress,
                                    .check_config = weights ? models::check_model_type : nullptr});
}

size_t thread_count(const Options& options) {
  return options.threads != 0 ? options.threads : platform::default_thread_count();
}

Engine::Engine(const llm::ModelFile& file, const Options& options)
    : pool(thread_count(options)),
      model(file, pool),
      session(model, pool, cancellable(options.session)) {}

llm::Generation answer(Engine& engine, const llm::Prompter& prompter, const llm::Prompt& prompt,
                       const Options& options) {
  const CatchSignal interrupt(SIGINT);
  llm::GenerationOptions settings = options.generation;
  settings.logprobs = options.json;
  llm::Generation generation = llm::generate(engine.session, prompter.tokenizer(), prompt, settings,
                                             options.json ? nullptr : print);
  if (!options.json) {
    print("\n");
    if (generation.finish_reason == llm::FinishReason::Context) {
      print_note(fmt::format("The answer is cut short: the context of {} tokens is full.\n",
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

double per_second(size_t count, double seconds) {
  return seconds > 0 ? static_cast<double>(count) / seconds : 0;
}

}  // namespace idaten::cli
