// `idaten run`: one prompt, one answer.
#include <nlohmann/json.hpp>
#include <unistd.h>

#include "base/error.h"
#include "base/stopwatch.h"
#include "common.h"
#include "llm/structured.h"
#include "terminal.h"

namespace idaten::cli {
namespace {

std::string read_prompt(const Options& options) {
  if (options.prompt) {
    return *options.prompt;
  }
  if (!options.file && isatty(STDIN_FILENO) != 0) {
    print_note("Type the prompt, then Ctrl-D.\n");
  }
  std::string text = read_text(options.file);
  // Editors and `echo` end the last line; the writer rarely means it.
  if (text.ends_with('\n')) {
    text.pop_back();
  }
  return text;
}

std::optional<std::string> read_schema(const std::optional<std::string>& argument) {
  if (!argument) {
    return std::nullopt;
  }
  const size_t first = argument->find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  const bool is_inline = first != std::string::npos && (*argument)[first] == '{';
  return is_inline ? *argument : read_text(argument);
}

// A schema and the format of the reply go into the options of the generation.
llm::Prompt make_prompt(const llm::Prompter& prompter, const std::string& text,
                        const std::optional<std::string>& schema, Options& options) {
  if (options.raw ||
      (!prompter.has_chat_template() && !options.system && !options.reasoning_effort)) {
    if (schema) {
      llm::structure_text(prompter, *schema, options.generation);
    }
    return prompter.raw(text);
  }
  if (text.empty()) {
    fail(ErrorCode::InvalidArgument, "the prompt is empty; give one with -p, -f or a pipe");
  }
  std::vector<text::Message> messages = start_conversation(options);
  messages.push_back({"user", text});
  return llm::structure_chat(prompter, messages, {schema, options.reasoning_effort},
                             options.generation);
}

}  // namespace

void run(const Options& options) {
  // A mistake in a file's name shows before a download, and one in the model's before any typing.
  std::string text = options.file ? read_prompt(options) : "";
  const std::optional<std::string> schema = read_schema(options.json_schema);
  const std::filesystem::path path = locate_model(options);
  if (!options.file) {
    text = read_prompt(options);
  }
  const Stopwatch clock;
  const llm::ModelFile file(path, options.loading);
  const llm::Prompter prompter(file);
  const size_t context = llm::context_of(file.config, options.session);
  if (const std::optional<size_t> count = prompter.estimate_overflow(text, context)) {
    fail(ErrorCode::ContextOverflow, "the prompt has about {} tokens, but the context holds {}",
         *count, context);
  }
  Options with_schema = options;
  const llm::Prompt prompt = make_prompt(prompter, text, schema, with_schema);
  llm::check_fits(prompt.tokens.size(), context);
  Engine engine(file, options, &prompter.tokenizer());
  const double load_seconds = clock.seconds();

  const llm::Generation result = answer(engine, prompter, prompt, with_schema);
  const double prefill_tps = per_second(prompt.tokens.size(), result.prefill_seconds);
  const double decode_tps = result.decode_tokens_per_second();
  if (options.json) {
    print_json({{"text", result.text},
                {"reasoning", result.reasoning},
                {"prompt_tokens", prompt.tokens},
                {"tokens", result.tokens},
                {"logprobs", result.logprobs},
                {"finish_reason", name_of(result.finish_reason)},
                {"timings",
                 {{"load_seconds", load_seconds},
                  {"prefill_seconds", result.prefill_seconds},
                  {"decode_seconds", result.decode_seconds},
                  {"prefill_tps", prefill_tps},
                  {"decode_tps", decode_tps},
                  {"drafted_tokens", result.drafted_tokens},
                  {"accepted_tokens", result.accepted_tokens}}}});
  } else {
    if (schema && result.finish_reason == llm::FinishReason::Length) {
      print_note("The JSON is cut short by -n.\n");
    }
    print_note(formatted(
        "[load {:.2f} s | prompt {} tokens, {:.0f} tokens/s | answer {} tokens, {:.1f} "
        "tokens/s]\n",
        load_seconds, prompt.tokens.size(), prefill_tps, result.tokens.size(), decode_tps));
  }
  // Reading could wait for ever on an inherited pipe. Looking last gives a slow writer most time.
  if (options.prompt && isatty(STDIN_FILENO) == 0 && input_is_waiting()) {
    print_note("Standard input was not read, because -p gives the prompt.\n");
  }
  CatchSignal::check();
}

}  // namespace idaten::cli
