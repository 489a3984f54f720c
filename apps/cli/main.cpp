// The command line's grammar. It is the only file that includes the parser, which is slow to build.
#include <CLI/CLI.hpp>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <charconv>
#include <fstream>
#include <new>

#include "base/error.h"
#include "commands.h"
#include "examples.h"
#include "job/binding.h"
#include "job/job.h"
#include "llm/type_mix.h"
#include "terminal.h"
#include "text/unicode.h"

namespace idaten::cli {
namespace {

constexpr int interrupted_status = 130;

// The headings in the help of a command that takes both kinds of model.
constexpr const char* language_group = "Language models";
constexpr const char* graph_group = "ONNX and TFLite graphs";

// The parser alone would read "-1" as a huge count, and "010" as octal.
CLI::Validator whole_number(uint64_t least, uint64_t most) {
  const auto check = [=](std::string& text) -> std::string {
    uint64_t value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc() || end != text.data() + text.size() || value < least || value > most) {
      return formatted("\"{}\" is not a whole number from {} to {}", text, least, most);
    }
    text = std::to_string(value);
    return {};
  };
  return {check, ""};
}

platform::NumaChoice parse_numa(const std::string& value) {
  std::string text = CLI::detail::to_lower(value);
  if (text == "auto" || text == "off") {
    return {text == "auto" ? platform::NumaChoice::Auto : platform::NumaChoice::Off};
  }
  if (!whole_number(1, platform::max_groups)(text).empty()) {
    throw CLI::ValidationError(
        "--numa", formatted("\"{}\" is not auto, off or a whole number from 1 to {}", value,
                            platform::max_groups));
  }
  return {platform::NumaChoice::Count, std::stoul(text)};
}

CLI::Validator type_mix_name() {
  std::vector<std::string> names;
  names.reserve(llm::type_mixes.size());
  for (const llm::TypeMix& mix : llm::type_mixes) {
    names.emplace_back(mix.name);
  }
  return CLI::IsMember(names, CLI::ignore_case);
}

// The parser alone would read it as zero.
std::string refuse_empty(const std::string& value) {
  return value.empty() ? "an empty value is not a number" : "";
}

std::string refuse_bad_timeout(const std::string& text) {
  constexpr double day = 86400;
  double seconds = 0;
  const bool is_good = CLI::detail::lexical_cast(text, seconds) && seconds > 0 && seconds <= day;
  return is_good ? "" : formatted("\"{}\" is not a time above 0 and up to {} seconds", text, day);
}

std::string refuse_invalid_utf8(const std::string& value) {
  return text::is_valid_utf8(value) ? "" : "this is not UTF-8 text";
}

// For a file that is replaced: a slip must not cost the model, or the texts.
auto ending_in(const std::string& suffix) {
  return [=](const std::string& name) {
    return name.ends_with(suffix) ? "" : "the name must end in " + suffix;
  };
}

// A model has JSON files too, so here the name does not tell.
std::string refuse_other_than_trace(const std::string& name) {
  constexpr std::string_view opening = R"({"traceEvents")";
  std::error_code ignored;
  std::string start(opening);
  if (std::filesystem::is_regular_file(name, ignored)) {
    std::ifstream(name).read(start.data(), std::ssize(start));
  }
  return start == opening ? "" : "this file is not a trace, and is left as it is";
}

class Grammar {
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

  int execute(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
      check_model_kind();
      note_generation_option();
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& error) {
      print_error(explain(error));
      return 2;
    }
    if (command_ == nullptr) {
      print(app_.help());
      return 2;
    }
    options_.generation.sampling.validate();
    undo_default_binding();
    if (is_one_of_ranks()) {
      check_suits_ranks();
      run_as_rank(command_, options_);
    } else {
      command_(options_);
    }
    return 0;
  }

 private:
  using Command = void (*)(const Options&);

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

  void check_suits_ranks() const {
    constexpr std::array<Command, 4> suited = {run, serve, perplexity, bench};
    if (std::ranges::count(suited, command_) == 0 || names_graph(options_)) {
      fail(ErrorCode::Unsupported,
           "under mpirun, the commands are run, serve, perplexity and bench, of a language "
           "model");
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

  static CLI::Option* add_count(CLI::App& app, const std::string& names, size_t& count,
                                const std::string& summary, uint64_t least,
                                uint64_t most = INT32_MAX) {
    return app.add_option(names, count, summary)->transform(whole_number(least, most));
  }

  static CLI::Option* add_text(CLI::App& app, const std::string& names,
                               std::optional<std::string>& text, const std::string& summary) {
    return app.add_option_function<std::string>(
        names, [&text](const std::string& value) { text = value; }, summary);
  }

  // As a list option it would read "[a,b]" as two strings.
  static CLI::Option* add_repeated(CLI::App& app, const std::string& name,
                                   std::vector<std::string>& texts, const std::string& summary) {
    return app
        .add_option_function<std::string>(
            name, [&texts](const std::string& text) { texts.push_back(text); },
            summary + "; may be repeated")
        ->trigger_on_parse();
  }

  void add_json(CLI::App& app) { app.add_flag("--json", options_.json, "Print JSON"); }

  void add_threads(CLI::App& app) {
    add_count(app, "-t,--threads", options_.threads, "Default: the cores that may be used", 1,
              platform::WorkerPool::max_workers);
  }

  CLI::Option* add_weights_cache(CLI::App& app) {
    return add_text(app, "--weights-cache", options_.weights_cache,
                    "Keep the packed weights in this file, for a quick start next time")
        ->type_name("FILE");
  }

  CLI::Option* add_prefill_chunk(CLI::App& app) {
    return add_count(app, "--prefill-chunk", options_.session.prefill_chunk,
                     "The most prompt tokens in one pass; it never changes a result", 1);
  }

  std::array<CLI::Option*, 2> add_numa(CLI::App& app) {
    const auto set_numa = [this](const std::string& text) { options_.numa = parse_numa(text); };
    const auto set_sync = [this](const std::string& text) {
      options_.session.sync =
          text == "lockstep" ? runtime::Sync::Lockstep : runtime::Sync::AtGathers;
    };
    return {app.add_option_function<std::string>(
                   "--numa", set_numa, "The NUMA nodes to spread the model over; default: auto")
                ->type_name("auto|off|N"),
            app.add_option_function<std::string>(
                   "--sync", set_sync,
                   "Lockstep makes the nodes wait for each other after every operator")
                ->transform(CLI::IsMember({"async", "lockstep"}, CLI::ignore_case))};
  }

  std::array<CLI::Option*, 2> add_profile(CLI::App& app, const std::string& summary) {
    return {app.add_flag("--profile", options_.profile, summary),
            add_text(app, "--trace", options_.trace, "Write a trace that Perfetto opens")
                ->check(refuse_other_than_trace)};
  }

  CLI::Option* add_quant(CLI::App& app) {
    const auto set = [this](const std::string& name) {
      options_.loading.quant = llm::parse_type_mix(name);
    };
    return app
        .add_option_function<std::string>("--quant", set, "Quantise float weights as they load")
        ->transform(type_mix_name());
  }

  CLI::Option* add_kv(CLI::App& app) {
    const auto set = [this](const std::string& name) {
      options_.loading.kv = llm::parse_kv_format(name);
    };
    return app
        .add_option_function<std::string>("--kv", set, "The KV cache's format; q8_0 halves it")
        ->transform(CLI::IsMember({"f16", "q8_0"}, CLI::ignore_case))
        ->default_str("f16");
  }

  void add_engine(CLI::App& app) {
    add_quant(app);
    add_threads(app);
    add_numa(app);
    add_prefill_chunk(app)->capture_default_str();
    add_kv(app);
    add_weights_cache(app);
  }

  CLI::Option* add_system(CLI::App& app) {
    return add_text(app, "--system", options_.system, "The system message")
        ->check(refuse_invalid_utf8);
  }

  CLI::Option* add_effort(CLI::App& app) {
    return add_text(app, "--reasoning-effort", options_.reasoning_effort,
                    "How much a reasoning model thinks; default: as its template has it")
        ->type_name("none|low|medium|high");
  }

  void add_generation(CLI::App& app) {
    llm::GenerationOptions& generation = options_.generation;
    llm::SamplingOptions& sampling = generation.sampling;
    add_count(app, "-n,--max-tokens", generation.max_tokens,
              "The longest answer; default: no limit", 0);
    add_count(app, "--context", options_.session.context, "A limit below the model's own", 1);
    const auto set_draft = [this](const std::string& text) {
      options_.draft = llm::DraftChoice(text);
      options_.generation.draft_tokens = options_.draft.tokens();
    };
    app.add_option_function<std::string>("--draft", set_draft,
                                         "Guess ahead from the context, or with a small model too; "
                                         "it never changes a result; default: auto")
        ->type_name("auto|off|MODEL");
    add_engine(app);

    const auto add_number = [&](const std::string& name, double& value,
                                const std::string& summary) {
      app.add_option(name, value, summary)
          ->check(refuse_empty)
          ->capture_default_str()
          ->group("Sampling");
    };
    add_number("--temp", sampling.temperature, "Temperature; 0 takes the likeliest token");
    add_count(app, "--top-k", sampling.top_k, "Keep this many tokens; 0 for all", 0)
        ->capture_default_str()
        ->group("Sampling");
    add_number("--top-p", sampling.top_p, "Keep the likeliest tokens that sum to this");
    add_number("--min-p", sampling.min_p, "Drop tokens below this share of the likeliest");
    add_number("--repeat-penalty", sampling.repeat_penalty,
               "Divide the logits of tokens in the prompt or the answer");
    add_number("--presence-penalty", sampling.presence_penalty,
               "Subtract from the logits of tokens in the answer");
    add_number("--frequency-penalty", sampling.frequency_penalty,
               "The same, for each time that a token is in the answer");
    app.add_option_function<uint64_t>(
           "--seed", [&sampling](uint64_t seed) { sampling.seed = seed; }, "Default: random")
        ->transform(whole_number(0, UINT64_MAX))
        ->group("Sampling");
    add_repeated(app, "--stop", generation.stop_strings, "End the answer before this text")
        ->group("Sampling");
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

  CLI::Option* add_inputs(CLI::App& app) {
    return add_repeated(app, "--input", options_.graph.inputs, "An input's values")
        ->type_name("NAME=FILE.npy");
  }

  CLI::Option* add_native_f16(CLI::App& app) {
    return app.add_flag("--native-f16", options_.graph.native_f16,
                        "Multiply and add in f16 if the CPU can: faster, and less accurate");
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
  Options options_;
  Command command_ = nullptr;
};

}  // namespace
}  // namespace idaten::cli

int main(int argc, char** argv) {
  using namespace idaten;
  platform::on_misplacement(
      [](std::string_view line) { cli::print_note(formatted("warning: {}\n", line)); });
  try {
    return cli::Grammar().execute(argc, argv);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::Cancelled) {
      return cli::interrupted_status;
    }
    cli::print_error(error.what());
  } catch (const std::bad_alloc&) {
    cli::print_error("out of memory");
  } catch (const std::exception& error) {
    cli::print_error(error.what());
  }
  return 1;
}
