// `idaten perplexity`: how well a model predicts a text.
#include "llm/perplexity.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/partial_file.h"
#include "common.h"
#include "terminal.h"

namespace idaten::cli {
namespace {

llm::Perplexity score(Engine& engine, const std::vector<llm::Window>& windows,
                      const std::string& logits_path) {
  const CatchTermination termination;
  std::optional<PartialFile> saved;
  if (!logits_path.empty()) {
    saved.emplace(logits_path);
  }
  llm::Perplexity result;
  ProgressBar bar;
  for (size_t index = 0; index < windows.size(); ++index) {
    bar.show("perplexity", index, windows.size(),
             index == 0 ? "" : formatted("{:.4f} so far", result.value()));
    result.add(engine.session, windows[index], [&](std::span<const float> logits) {
      if (saved) {
        saved->append(std::as_bytes(logits));
      }
    });
  }
  if (saved) {
    saved->commit();
  }
  return result;
}

}  // namespace

void perplexity(const Options& options) {
  constexpr size_t default_window = 512;
  const llm::ModelFile file(locate_model(options), options.loading);
  const llm::Prompter prompter(file);
  const size_t context = llm::context_of(file.config, options.session);
  const std::vector<llm::Window> windows = llm::cut_into_windows(
      prompter.tokenizer().encode(read_text(options.file)), prompter.start_of_text(),
      options.session.context == 0 ? std::min(context, default_window) : context);

  Engine engine(file, options);
  const llm::Perplexity result = score(engine, windows, options.output);
  if (options.json) {
    print_json({{"perplexity", result.value()},
                {"scored_tokens", result.scored_tokens},
                {"windows", windows}});
  } else {
    print(formatted("perplexity {:.4f} over {} tokens\n", result.value(), result.scored_tokens));
  }
}

}  // namespace idaten::cli
