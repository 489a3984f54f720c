// The options that several commands take.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "commands.h"
#include "grammar/values.h"

namespace idaten::cli {

// Each function declares some on a command, and has parsing store them in `options_`.
class SharedOptions {
 protected:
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

  CLI::Option* add_inputs(CLI::App& app) {
    return add_repeated(app, "--input", options_.graph.inputs, "An input's values")
        ->type_name("NAME=FILE.npy");
  }

  CLI::Option* add_native_f16(CLI::App& app) {
    return app.add_flag("--native-f16", options_.graph.native_f16,
                        "Multiply and add in f16 if the CPU can: faster, and less accurate");
  }

  Options options_;
};

}  // namespace idaten::cli
