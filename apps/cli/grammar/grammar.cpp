// This is the only unit that includes the parser, which is slow to build.
#include "grammar/grammar.h"

#include <CLI/CLI.hpp>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

#include "grammar/examples.h"
#include "grammar/shared_options.h"
#include "terminal.h"

namespace idaten::cli {
namespace {

constexpr int usage_status = 2;

// The headings in the help of a command that takes both kinds of model.
constexpr const char* language_group = "Language models";
constexpr const char* graph_group = "ONNX and TFLite graphs";

class Grammar : SharedOptions {
 public:
  Grammar() {
    app_.require_subcommand(0, 1);
    app_.set_version_flag("--version", IDATEN_VERSION);
    app_.footer(examples_of());
    add_run();
    add_chat();
    add_serve();
    add_embed();
    add_tokenize();
    add_perplexity();
    add_quantize();
    add_infer();
    add_inspect();
    add_json(add_command("cpu", "Show the CPU's features and the kernels chosen for it", cpu));
    add_bench();
  }

  Invocation parse(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
      check_model_kind();
      note_generation_option();
    } catch (const CLI::Success& request) {
      return {nullptr, options_, app_.exit(request)};
    } catch (const CLI::ParseError& error) {
      print_error(explain(error));
      return {nullptr, options_, usage_status};
    }
    if (command_ == nullptr) {
      print(app_.help());
      return {nullptr, options_, usage_status};
    }
    return {command_, options_};
  }

 private:
  std::string explain(const CLI::ParseError& error) const {
    const auto starts_with_word = [](const std::vector<std::string>& arguments) {
      return !arguments.empty() && !arguments.front().starts_with('-');
    };
    if (const auto rest = app_.remaining(); starts_with_word(rest)) {
      return formatted("\"{}\" is not a command; the commands are {}", rest.front(),
                       fmt::join(command_names_, ", "));
    }
    if (const auto rest = app_.get_subcommand("run")->remaining(); starts_with_word(rest)) {
      return formatted("\"{}\" was not expected; give a prompt as -p \"TEXT\"", rest.front());
    }
    return formatted("{}; see --help", error.what());
  }

  void check_model_kind() const {
    const bool is_graph = names_graph(options_);
    for (const CLI::App* command : app_.get_subcommands()) {
      if (is_graph && command_ != infer && command_ != inspect && command_ != bench) {
        throw CLI::ValidationError(command->get_name(),
                                   "an ONNX or TFLite graph is for infer, inspect and bench");
      }
      for (const CLI::Option* option : command->parse_order()) {
        if (option->get_group() == (is_graph ? language_group : graph_group)) {
          throw CLI::ValidationError(option->get_name(),
                                     is_graph ? "this is for language models"
                                              : "this is for .onnx files and .tflite files");
        }
      }
    }
  }

  // Only the model shows whether `serve` generates.
  void note_generation_option() {
    constexpr std::array names = {"--max-tokens", "--draft", "--parallel", "--queue",
                                  "--kv-tokens"};
    for (const CLI::Option* option : app_.get_subcommand("serve")->parse_order()) {
      if (option->get_group() == "Sampling" || std::ranges::count(names, option->get_name()) != 0) {
        options_.generation_option = option->get_name();
      }
    }
  }

  CLI::App& add_command(const std::string& name, const std::string& summary, Command command) {
    command_names_.push_back(name);
    return *app_.add_subcommand(name, summary)
                ->footer(examples_of(name))
                ->callback([this, command] { command_ = command; });
  }

  CLI::App& add_model_command(const std::string& name, const std::string& summary,
                              Command command) {
    CLI::App& app = add_command(name, summary, command);
    app.add_option("MODEL", options_.model,
                   "A GGUF file, a Hugging Face folder, or hf:owner/name[/file.gguf]")
        ->required();
    return app;
  }

  void add_run() {
    CLI::App& app = add_model_command("run", "Answer one prompt", run);
    CLI::Option* prompt =
        add_text(app, "-p,--prompt", options_.prompt, "The prompt; default: standard input")
            ->check(refuse_invalid_utf8);
    add_text(app, "-f,--file", options_.file, "A file that holds the prompt")->excludes(prompt);
    CLI::Option* raw =
        app.add_flag("--raw", options_.raw, "Continue the text, with no chat template");
    add_text(app, "--json-schema", options_.json_schema,
             "Answer with JSON that is valid under this schema: a file, or the schema itself");
    add_json(app);
    raw->excludes(add_system(app));
    raw->excludes(add_effort(app));
    add_generation(app);
  }

  void add_chat() {
    CLI::App& app = add_model_command("chat", "Hold a conversation", chat);
    add_system(app);
    add_effort(app);
    add_generation(app);
  }

  void add_serve() {
    CLI::App& app = add_model_command("serve", "Serve OpenAI's and Anthropic's APIs", serve);
    server::ServerOptions& server = options_.server;
    app.add_option("--host", server.host, "An IP address, or localhost")->capture_default_str();
    add_count(app, "--port", server.port, "0 for any that is free", 0, UINT16_MAX)
        ->capture_default_str();
    add_text(app, "--name", options_.model_name, "The model's name in the API; default: its file's")
        ->check(refuse_invalid_utf8);
    add_generation(app);

    server::AccessOptions& access = server.access;
    for (CLI::Option* option :
         {add_text(app, "--api-key", access.api_key, "Clients must send it; or set IDATEN_API_KEY"),
          app.add_flag("--allow-no-key", access.without_key, "Listen beyond loopback without one"),
          add_repeated(app, "--allow-host", access.hosts, "A name that a proxy passes on as Host"),
          add_repeated(app, "--allow-origin", access.origins, "A site whose pages may call")}) {
      option->group("Access");
    }

    llm::SchedulerLimits& scheduler = options_.scheduler;
    server::Limits& limits = server.limits;
    const auto add_seconds = [&](const std::string& name, double& value, const std::string& text) {
      return app.add_option(name, value, text)->check(refuse_bad_timeout)->type_name("SECONDS");
    };
    for (CLI::Option* option :
         {add_count(app, "--parallel", scheduler.sequences, "Answers in one pass", 1, 1024),
          add_count(app, "--queue", scheduler.queue, "Answers that may wait beyond those", 0),
          add_count(app, "--kv-tokens", scheduler.positions,
                    "The size of the shared KV cache; 0 for what memory allows", 0),
          add_count(app, "--max-connections", limits.connections, "With a request under way", 1),
          add_count(app, "--max-body", limits.body_mebibytes, "Of a request, in MiB", 1, 1024),
          add_seconds("--request-timeout", limits.request_seconds,
                      "For a request to arrive, and for a client to read"),
          add_seconds("--idle-timeout", limits.idle_seconds, "Between a connection's requests"),
          add_seconds("--drain-timeout", server.drain_seconds,
                      "For requests to finish after SIGTERM")}) {
      option->capture_default_str()->group("Limits");
    }
  }

  void add_embed() {
    CLI::App& app = add_model_command("embed", "Turn texts into vectors, or rerank them", embed);
    EmbedOptions& wanted = options_.embed;
    // As an ordinary list it would read "[a,b]" as two texts.
    constexpr int any_number = CLI::detail::expected_max_vector_size;
    CLI::Option* texts =
        app.add_option("TEXT", wanted.texts, "Default: each line of standard input")
            ->expected(any_number, any_number)
            ->allow_extra_args(false)
            ->take_all()
            ->check(refuse_invalid_utf8);
    add_text(app, "-f,--file", options_.file, "A file with a text on each line")->excludes(texts);
    const auto add_words = [&](const std::string& name, std::optional<std::string>& words,
                               const std::string& summary) {
      return add_text(app, name, words, summary)->check(refuse_invalid_utf8);
    };
    CLI::Option* rerank =
        add_words("--rerank", wanted.text.query, "Order the texts by their fit to this query")
            ->type_name("QUERY");
    CLI::Option* prompt = add_words("--prompt", wanted.text.prompt, "Put this before each text");
    add_words("--prompt-name", wanted.text.prompt_name, "Or the model's prompt of this name")
        ->excludes(prompt);
    add_count(app, "--dimensions", wanted.dimensions, "Keep only this many numbers", 1)
        ->excludes(rerank);
    app.add_flag("--truncate", wanted.text.truncate, "Cut a text that is too long for the model");
    add_count(app, "--context", options_.session.context,
              "The most tokens of a text, in place of the limit that the model declares", 1);
    add_json(app);
    app.add_option("-o,--output", options_.output, "Write the results as a NumPy array")
        ->type_name("FILE.npy")
        ->check(ending_in(".npy"))
        ->excludes("--json");
    add_engine(app);
  }

  void add_tokenize() {
    add_model_command("tokenize", "Print standard input as a JSON list of token ids", tokenize)
        .add_flag("--no-special", options_.no_special, "Read special tokens' spellings as text");
  }

  void add_perplexity() {
    CLI::App& app =
        add_model_command("perplexity", "Measure how well a model predicts a text", perplexity);
    add_text(app, "-f,--file", options_.file, "The text; default: standard input");
    add_count(app, "--context", options_.session.context, "Tokens in each window; default: 512", 2);
    app.add_option("--save-logits", options_.output, "Write every position's logits, as raw f32")
        ->type_name("FILE.f32")
        ->check(ending_in(".f32"));
    add_engine(app);
    add_json(app);
  }

  void add_quantize() {
    CLI::App& app = add_model_command("quantize", "Write a model as a GGUF file", quantize);
    app.add_option("OUT", options_.output, "The file to write")->required();
    app.add_option("--type", options_.type, "The weights' format")
        ->required()
        ->transform(type_mix_name());
    add_threads(app);
  }

  void add_infer() {
    CLI::App& app = add_model_command("infer", "Run an ONNX or TFLite model on .npy files", infer);
    app.get_option("MODEL")->description(
        "An .onnx or .tflite file, FILE.task/MEMBER, or hf:owner/name/file");
    add_inputs(app);
    add_native_f16(app);
    add_text(app, "-o,--output-dir", options_.graph.output_folder,
             "Write each output there, as NAME.npy");
    add_profile(app, "Print each operator's kernel and speed");
    add_weights_cache(app);
    add_threads(app);
    add_json(app);
  }

  CLI::App& add_any_model_command(const std::string& name, const std::string& summary,
                                  Command command) {
    CLI::App& app = add_model_command(name, summary, command);
    app.get_option("MODEL")->description(
        "A GGUF, .onnx or .tflite file, a Hugging Face folder, or hf:owner/name[/file]");
    add_threads(app);
    add_json(app);
    for (CLI::Option* option : add_numa(app)) {
      option->group(language_group);
    }
    add_quant(app)->group(language_group);
    add_inputs(app)->group(graph_group);
    add_native_f16(app)->group(graph_group);
    add_repeated(app, "--shape", options_.graph.shapes, "An input's shape, with made-up values")
        ->type_name("NAME=1x3x224x224")
        ->group(graph_group);
    return app;
  }

  void add_inspect() {
    CLI::App& app =
        add_any_model_command("inspect", "Describe a model and the graph it runs as", inspect);
    add_text(app, "--memory-plan", options_.graph.memory_plan, "Draw the workspace over time")
        ->type_name("FILE.svg")
        ->check(ending_in(".svg"))
        ->group(graph_group);
    // A language model is described without reading its weights.
    add_weights_cache(app)->group(graph_group);
  }

  void add_bench() {
    CLI::App& app = add_any_model_command("bench", "Time a model", bench);
    add_count(app, "-r,--repeats", options_.repeats,
              "Timed rounds, after one to warm up; default: 5, or a second's worth of a graph", 1);
    add_weights_cache(app);
    for (CLI::Option* option :
         {add_count(app, "-p,--prefill", options_.prefill_tokens, "Tokens to prefill", 0),
          add_count(app, "-n,--decode", options_.decode_tokens, "Tokens to decode", 0),
          add_count(app, "-d,--depth", options_.depth, "Tokens already in the context", 0),
          add_count(app, "--parallel", options_.parallel, "Sequences to decode together", 1, 1024),
          add_prefill_chunk(app)}) {
      option->capture_default_str()->group(language_group);
    }
    add_kv(app)->group(language_group);
    for (CLI::Option* option : add_profile(app, "Print where the last pass's time goes")) {
      option->group(language_group);
    }
  }

  CLI::App app_{"Idaten runs neural networks on CPUs.", "idaten"};
  std::vector<std::string> command_names_;
  Command command_ = nullptr;
};

}  // namespace

Invocation parse_arguments(int argc, char** argv) {
  return Grammar().parse(argc, argv);
}

}  // namespace idaten::cli
