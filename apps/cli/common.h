// What several commands do alike.
#pragma once

#include <filesystem>

#include "commands.h"
#include "llm/model.h"
#include "llm/session.h"

namespace idaten::cli {

// Downloads the model if need be, with a progress bar.
std::filesystem::path locate_model(const Options& options, bool weights = true);

size_t thread_count(const Options& options);

// A model with a session that a caught signal cancels.
struct Engine {
  Engine(const llm::ModelFile& file, const Options& options);

  platform::WorkerPool pool;
  llm::Model model;
  llm::Session session;
};

// Streams to standard output, unless the options ask for JSON, until the end or Ctrl-C.
llm::Generation answer(Engine& engine, const llm::Prompter& prompter, const llm::Prompt& prompt,
                       const Options& options);

// The system message, if there is one.
std::vector<text::Message> start_conversation(const Options& options);

double per_second(size_t count, double seconds);

}  // namespace idaten::cli
