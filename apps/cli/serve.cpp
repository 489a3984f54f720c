// `idaten serve`: a model behind OpenAI's and Anthropic's APIs.
#include <cstdlib>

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

}  // namespace

void serve(const Options& options) {
  server::Server server(server_options(options));
  print(formatted("Listening on {}\n", server.url()));

  const Stopwatch clock;
  const llm::ModelFile file(locate_model(options), options.loading);
  const llm::Prompter prompter(file);
  Engine engine(file, options, &prompter.tokenizer());
  llm::Service service(engine.session, prompter.tokenizer(), CatchSignal::flag(),
                       options.scheduler);
  server::Backend backend = {options.model_name.value_or(default_name(options.model)), prompter,
                             service, options.generation};
  print_note(formatted("Loaded {} in {:.2f} s, with a context of {} tokens.\n", backend.model_name,
                       clock.seconds(), service.context()));
  server.run(backend);
}

}  // namespace idaten::cli
