// What several commands do alike.
#pragma once

#include <filesystem>
#include <memory>

#include "commands.h"
#include "llm/embedding/embedder.h"
#include "llm/model.h"
#include "llm/session.h"
#include "report.h"

namespace idaten::cli {

// Downloads the model if need be, with a progress bar.
std::filesystem::path locate_model(const Options& options, bool weights = true);

size_t thread_count(const Options& options);
// For a language model, which is spread over the NUMA nodes. Ranks call it together.
platform::WorkerLayout worker_layout(const Options& options);

// The one that --weights-cache names, or null.
std::unique_ptr<runtime::WeightsCache> open_weights_cache(const Options& options);

// An object for each of a pool's groups, with its "node" and its "threads".
Report describe_groups(const platform::WorkerPool& pool);

// A model with a session that a caught signal cancels.
struct Engine {
  // The tokenizer is needed if the options name a draft model.
  Engine(const llm::ModelFile& file, const Options& options,
         const text::Tokenizer* tokenizer = nullptr);

  platform::WorkerPool pool;
  std::unique_ptr<runtime::WeightsCache> cache;
  llm::SessionOptions session_options;  // Before the model, so that a bad draft is refused at once.
  llm::Model model;
  llm::Session session;
};

// The same for an embedding model or a reranker.
struct EmbeddingEngine {
  EmbeddingEngine(const llm::ModelFile& file, const Options& options);

  platform::WorkerPool pool;
  std::unique_ptr<runtime::WeightsCache> cache;
  llm::EmbeddingModel model;
  llm::Embedder embedder;
};

// Opens a model of any kind.
llm::ModelFile open_any_model(const Options& options);

// Streams to standard output, unless the options ask for JSON, until the end or Ctrl-C.
llm::Generation answer(Engine& engine, const llm::Prompter& prompter, const llm::Prompt& prompt,
                       const Options& options);

// The system message, if there is one.
std::vector<text::Message> start_conversation(const Options& options);

// The file appears whole or not at all.
void write_text_file(const std::filesystem::path& path, std::string_view text);

double per_second(size_t count, double seconds);

}  // namespace idaten::cli
