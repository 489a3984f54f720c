// `idaten embed`: a vector for each text, or documents in the order of their fit to a query.
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/error.h"
#include "common.h"
#include "graphs/npy.h"
#include "terminal.h"

namespace idaten::cli {
namespace {

// A blank line is an empty text, so that results and lines keep the same numbers, unless only blank
// lines follow it.
std::vector<std::string> read_lines(const std::optional<std::string>& file) {
  std::string text = read_text(file);
  if (text.find_first_not_of(" \t\r\n") == std::string::npos) {
    fail(ErrorCode::InvalidArgument, "{} holds no text; give one on each line",
         file.value_or("standard input"));
  }
  text.resize(std::min(text.size(), text.find('\n', text.find_last_not_of(" \t\r\n"))));
  std::vector<std::string> lines;
  for (size_t start = 0, end = 0; end < text.size(); start = end + 1) {
    end = std::min(text.find('\n', start), text.size());
    lines.push_back(text.substr(start, end - start));
  }
  return lines;
}

std::vector<llm::PreparedText> prepare_texts(const llm::EmbeddingModel& model,
                                             const std::vector<std::string>& texts,
                                             const Options& options) {
  const llm::TextPreparer preparer(model, options.embed.text);
  std::vector<llm::PreparedText> prepared;
  prepared.reserve(texts.size());
  const std::string_view unit = options.embed.texts.empty() ? "line" : "text";
  for (const std::string& text : texts) {
    prepared.push_back(with_subject(formatted("{} {}", unit, prepared.size() + 1),
                                    [&] { return preparer.text(text); }));
  }
  if (const auto cut = std::ranges::count_if(prepared, &llm::PreparedText::cut_tokens); cut != 0) {
    print_note(
        formatted("Cut {} of {} texts to {} tokens.\n", cut, texts.size(), model.most_tokens));
  }
  return prepared;
}

void run_with_progress(llm::Embedder& embedder, std::span<const llm::EmbeddingTask> tasks) {
  const CatchSignal interrupt(SIGINT);
  ProgressBar bar;
  for (size_t done = 0; done < tasks.size();) {
    bar.show("embedding", done, tasks.size(), formatted("{} of {} texts", done, tasks.size()));
    const size_t count = embedder.next_batch(tasks.subspan(done));
    embedder.run(tasks.subspan(done, count));
    done += count;
  }
  CatchSignal::check();
}

void print_embeddings(std::span<const llm::EmbeddingTask> tasks, bool as_json) {
  for (const auto& [text, result] : tasks) {
    const std::string vector = formatted("[{}]", fmt::join(result, ","));
    print(as_json ? formatted("{{\"embedding\":{},\"tokens\":{},\"cut_tokens\":{}}}\n", vector,
                              text->tokens.size(), text->cut_tokens)
                  : vector + '\n');
  }
}

void print_ranking(const std::vector<std::string>& documents,
                   std::span<const llm::PreparedText> pairs, std::span<const float> scores,
                   bool as_json) {
  for (const size_t index : llm::rank_by_score(scores)) {
    if (as_json) {
      print_json({{"index", index},
                  {"score", scores[index]},
                  {"text", documents[index]},
                  {"tokens", pairs[index].tokens.size()},
                  {"cut_tokens", pairs[index].cut_tokens}});
    } else {
      std::string line = documents[index];
      std::ranges::replace(line, '\n', ' ');
      print(formatted("{}\t{}\n", scores[index], line));
    }
  }
}

}  // namespace

void embed(const Options& options) {
  const EmbedOptions& wanted = options.embed;
  const bool reranks = wanted.text.query.has_value();
  llm::ModelOptions loading = options.loading;
  loading.kind = reranks ? models::ModelKind::Reranker : models::ModelKind::Embedder;
  const llm::ModelFile file(locate_model(options), loading);
  const std::vector<std::string> texts =
      wanted.texts.empty() ? read_lines(options.file) : wanted.texts;

  EmbeddingEngine engine(file, options);
  const size_t width = wanted.dimensions == 0 ? engine.model.width() : wanted.dimensions;
  engine.model.check_dimensions(width);
  const std::vector<llm::PreparedText> prepared = prepare_texts(engine.model, texts, options);
  const ir::TensorType type = {DType::F32,
                               reranks ? Shape{texts.size()} : Shape{texts.size(), width}};
  platform::require_memory(type.bytes(), "the results");
  std::vector<float> results(type.shape.elements());
  const std::vector<llm::EmbeddingTask> tasks = llm::embedding_tasks(prepared, results);
  run_with_progress(engine.embedder, tasks);

  if (!options.output.empty()) {
    const CatchTermination termination;
    write_npy(options.output, ir::TensorView::of(type, results.data()));
  } else if (reranks) {
    print_ranking(texts, prepared, results, options.json);
  } else {
    print_embeddings(tasks, options.json);
  }
}

}  // namespace idaten::cli
