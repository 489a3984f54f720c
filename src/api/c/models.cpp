// The C interface to language models.
#include "api/c/boundary.h"
#include "api/c/handles.h"
#include "api/language_model.h"
#include "llm/structured.h"

using namespace idaten;
using namespace idaten::api;

struct idt_model {
  std::shared_ptr<const LanguageModel> loaded;
};

struct idt_prompt {
  llm::Prompt prompt;
  std::vector<text::Message> messages;  // Of a chat.
};

struct idt_session {
  static constexpr std::string_view name = "session";

  Conversation conversation;
  std::atomic<bool> busy = false;
  llm::Generation generation;
  idt_answer answer = {};
};

namespace {

static_assert(IDT_FINISH_CANCELLED == static_cast<int>(llm::FinishReason::Cancelled));

const LanguageModel& loaded(const idt_model* model) {
  return *required(model, "model").loaded;
}

idt_generation_options default_options() {
  const llm::GenerationOptions defaults;
  const llm::SamplingOptions& sampling = defaults.sampling;
  return {.size = sizeof(idt_generation_options),
          .max_tokens = defaults.max_tokens,
          .temperature = sampling.temperature,
          .top_k = sampling.top_k,
          .top_p = sampling.top_p,
          .min_p = sampling.min_p,
          .repeat_penalty = sampling.repeat_penalty,
          .presence_penalty = sampling.presence_penalty,
          .frequency_penalty = sampling.frequency_penalty,
          .seed = -1};
}

llm::GenerationOptions translate(const idt_generation_options& given, const LanguageModel& model) {
  llm::GenerationOptions options = model.generation_options();
  options.max_tokens = given.max_tokens;
  options.sampling = {.temperature = given.temperature,
                      .top_k = given.top_k,
                      .top_p = given.top_p,
                      .min_p = given.min_p,
                      .repeat_penalty = given.repeat_penalty,
                      .presence_penalty = given.presence_penalty,
                      .frequency_penalty = given.frequency_penalty};
  if (given.seed >= 0) {
    options.sampling.seed = given.seed;
  }
  for (const char* stop : array_of(given.stop_strings, given.stop_string_count, "stop_strings")) {
    options.stop_strings.emplace_back(required_text(stop, "a stop string"));
  }
  return options;
}

// A schema and the format of a reply go into the options.
llm::Prompt structured(const llm::Prompter& prompter, const idt_prompt& given, const char* schema,
                       llm::GenerationOptions& options) {
  if (!given.messages.empty()) {
    llm::ReplySettings settings;
    if (schema != nullptr) {
      settings.schema = schema;
    }
    return llm::structure_chat(prompter, given.messages, settings, options);
  }
  if (schema != nullptr) {
    llm::structure_text(prompter, schema, options);
  }
  return given.prompt;
}

}  // namespace

idt_status idt_model_load(const char* name, const idt_model_options* options, idt_model** model) {
  return create(model, [&] {
    const idt_model_options given = read_options(options);
    const ModelSettings settings = {
        given.pool != nullptr ? given.pool->workers : language_model_pool(0),
        cache_of(given.weights_cache), optional_text(given.quant), optional_text(given.kv),
        optional_text(given.draft)};
    return idt_model{std::make_shared<const LanguageModel>(required_text(name, "name"), settings)};
  });
}

idt_status idt_model_describe(const idt_model* model, idt_model_info* info) {
  return guard([&] {
    const LanguageModel& source = loaded(model);
    write_sized({sizeof *info, source.config().vocabulary, source.config().context,
                 source.prompter().has_chat_template()},
                info, "info");
  });
}

idt_status idt_model_token_text(const idt_model* model, idt_token token, const char** text,
                                size_t* length) {
  return guard([&] {
    const std::string_view bytes = loaded(model).token_bytes(token);
    required(text, "text") = bytes.empty() ? "" : bytes.data();
    required(length, "length") = bytes.size();
  });
}

void idt_model_release(idt_model* model) {
  delete model;
}

idt_status idt_prompt_from_text(const idt_model* model, const char* text, size_t length,
                                idt_prompt** prompt) {
  return create(prompt, [&] {
    return idt_prompt{
        loaded(model).prompter().raw({array_of(text, length, "text").data(), length})};
  });
}

idt_status idt_prompt_from_chat(const idt_model* model, const idt_message* messages, size_t count,
                                idt_prompt** prompt) {
  return create(prompt, [&] {
    std::vector<text::Message> conversation;
    for (const idt_message& message : array_of(messages, count, "messages")) {
      text::Message& copy = conversation.emplace_back();
      copy.role = required_text(message.role, "a message's role");
      copy.content = required_text(message.content, "a message's content");
    }
    llm::GenerationOptions unused;
    return idt_prompt{llm::structure_chat(loaded(model).prompter(), conversation, {}, unused),
                      conversation};
  });
}

idt_status idt_prompt_from_tokens(const idt_token* tokens, size_t count, idt_prompt** prompt) {
  return create(prompt, [&] {
    const std::span given = array_of(tokens, count, "tokens");
    return idt_prompt{{{given.begin(), given.end()}}};
  });
}

idt_status idt_prompt_tokens(const idt_prompt* prompt, const idt_token** tokens, size_t* count) {
  return guard([&] {
    const std::vector<idt_token>& own = required(prompt, "prompt").prompt.tokens;
    required(tokens, "tokens") = own.data();
    required(count, "count") = own.size();
  });
}

void idt_prompt_release(idt_prompt* prompt) {
  delete prompt;
}

idt_status idt_generation_options_reset(idt_generation_options* options) {
  return guard([&] { write_sized(default_options(), options, "options"); });
}

idt_status idt_session_create(const idt_model* model, const idt_session_options* options,
                              idt_session** session) {
  return create(session, [&] {
    return idt_session{{required(model, "model").loaded, read_options(options).context}};
  });
}

idt_status idt_session_generate(idt_session* session, const idt_prompt* prompt,
                                const idt_generation_options* options, const idt_answer** answer) {
  return guard([&] {
    const Turn turn(session);
    const LanguageModel& model = *turn->conversation.model;
    const idt_generation_options given = read_options(options, default_options());
    llm::GenerationOptions settings = translate(given, model);
    const llm::Prompt start =
        structured(model.prompter(), required(prompt, "prompt"), given.json_schema, settings);
    const auto on_text = [&](const std::string& text) {
      return given.on_text == nullptr || given.on_text(given.user, text.c_str(), text.size());
    };
    const llm::Generation& made = turn->generation =
        llm::generate(turn->conversation.session, model.tokenizer(), start, settings, on_text);
    turn->answer = {.text = made.text.c_str(),
                    .length = made.text.size(),
                    .tokens = made.tokens.data(),
                    .token_count = made.tokens.size(),
                    .finish_reason = static_cast<idt_finish_reason>(made.finish_reason),
                    .prefill_seconds = made.prefill_seconds,
                    .decode_seconds = made.decode_seconds,
                    .reasoning = made.reasoning.c_str()};
    if (answer != nullptr) {
      *answer = &turn->answer;
    }
  });
}

idt_status idt_session_logits(idt_session* session, const idt_prompt* prompt, const float** logits,
                              size_t* count) {
  return guard([&] {
    const std::span<const float> row =
        Turn(session)->conversation.session.assign(required(prompt, "prompt").prompt.tokens);
    required(logits, "logits") = row.data();
    required(count, "count") = row.size();
  });
}

void idt_session_set_cancelled(idt_session* session, bool cancelled) {
  if (session != nullptr) {
    session->conversation.cancelled = cancelled;
  }
}

void idt_session_release(idt_session* session) {
  delete session;
}
