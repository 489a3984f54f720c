// The commands, and the options that the grammar fills in for them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "llm/draft_choice.h"
#include "llm/embedding/text_preparer.h"
#include "llm/generation.h"
#include "llm/scheduler.h"
#include "llm/session.h"
#include "server.h"

namespace idaten::cli {

struct GraphOptions {
  std::vector<std::string> inputs;  // NAME=FILE.npy
  std::vector<std::string> shapes;  // NAME=1x3x224x224
  std::optional<std::string> output_folder;
  std::optional<std::string> memory_plan;
  bool native_f16 = false;
};

struct EmbedOptions {
  std::vector<std::string> texts;
  llm::TextOptions text;
  size_t dimensions = 0;  // 0 for all.
};

// Each command reads the ones that it declares.
struct Options {
  std::string model;
  size_t threads = 0;  // 0 for the default.
  platform::NumaChoice numa;
  platform::Ranks* ranks = nullptr;  // Under mpirun.
  bool json = false;
  bool profile = false;
  std::optional<std::string> trace;
  std::optional<std::string> weights_cache;
  llm::ModelOptions loading;
  llm::SessionOptions session;

  std::optional<std::string> prompt;
  std::optional<std::string> file;
  std::optional<std::string> system;
  std::optional<std::string> reasoning_effort;
  bool raw = false;
  std::optional<std::string> json_schema;  // A file, or the schema itself.
  llm::GenerationOptions generation;
  llm::DraftChoice draft;

  server::ServerOptions server;
  llm::SchedulerLimits scheduler;
  std::optional<std::string> model_name;
  // The name of one that was given and means nothing to an embedding model.
  std::optional<std::string> generation_option;

  EmbedOptions embed;

  bool no_special = false;
  std::string output;
  std::string type;

  size_t prefill_tokens = 512;
  size_t decode_tokens = 128;
  size_t depth = 0;
  size_t parallel = 1;
  size_t repeats = 0;  // 0 for the default.

  GraphOptions graph;
};

// Whether the model is an ONNX or TFLite graph, and not a language model.
bool names_graph(const Options& options);

using Command = void (*)(const Options&);

void run(const Options& options);
void chat(const Options& options);
void serve(const Options& options);
void embed(const Options& options);
void tokenize(const Options& options);
void perplexity(const Options& options);
void quantize(const Options& options);
void inspect(const Options& options);
void cpu(const Options& options);
void bench(const Options& options);

void infer(const Options& options);
void inspect_graph(const Options& options);
void bench_graph(const Options& options);

}  // namespace idaten::cli
