// `idaten serve`: a model behind OpenAI's and Anthropic's APIs.
#include <cstdlib>
#include <functional>

#include "apis/apis.h"
#include "base/error.h"
#include "base/stopwatch.h"
#include "common.h"
#include "terminal.h"

namespace idaten::cli {
namespace {

server::ServerOptions server_options(const Options& options) {
  server::ServerOptions settings = options.server;
  // The parser would take an empty variable for none, and leave the server open.
  const char* key = std::getenv("IDATEN_API_KEY");
  if (key != nullptr && !settings.access.api_key) {
    settings.access.api_key = key;
  }
  return settings;
}

// Clients see it, so it leaves out the folders above the model.
std::string default_name(const std::string& model) {
  if (model.starts_with("hf:")) {
    return model.substr(3);
  }
  const std::filesystem::path path = std::filesystem::absolute(model).lexically_normal();
  const std::filesystem::path name = (path.has_filename() ? path : path.parent_path()).filename();
  return (name.extension() == ".gguf" ? name.stem() : name).string();
}

using RunServer = std::function<void(const server::ServedModel&)>;

void serve_generator(const llm::ModelFile& file, const Options& options, const std::string& name,
                     const RunServer& run_server) {
  const llm::Prompter prompter(file);
  Engine engine(file, options, &prompter.tokenizer());
  llm::Service service(engine.session, prompter.tokenizer(), CatchSignal::flag(),
                       options.scheduler);
  server::Backend backend = {name, prompter, service, options.generation};
  run_server({name, service.context(), models::ModelKind::Generator, &backend});
}

void serve_embedder(const llm::ModelFile& file, const Options& options, const std::string& name,
                    const RunServer& run_server) {
  if (options.ranks != nullptr) {
    fail(ErrorCode::Unsupported, "ranks share only a model that generates text, which {} does not",
         name);
  }
  if (options.generation_option) {
    fail(ErrorCode::InvalidArgument, "{} is for a model that generates text, which {} does not",
         *options.generation_option, name);
  }
  EmbeddingEngine engine(file, options);
  llm::EmbeddingQueue queue(engine.embedder);
  server::EmbeddingBackend backend = {name, engine.model, queue};
  run_server({name, engine.model.most_tokens, engine.model.config.kind(), nullptr, &backend});
}

}  // namespace

void serve(const Options& options) {
  server::Server server(server_options(options));
  print(formatted("Listening on {}\n", server.url()));

  const Stopwatch clock;
  const auto run_server = [&](const server::ServedModel& model) {
    print_note(formatted("Loaded {} in {:.2f} s, with a context of {} tokens.\n", model.name,
                         clock.seconds(), model.context));
    server.run(model);
  };
  const llm::ModelFile file = open_any_model(options);
  const std::string name = options.model_name.value_or(default_name(options.model));
  (file.embedding ? serve_embedder : serve_generator)(file, options, name, run_server);
}

}  // namespace idaten::cli
