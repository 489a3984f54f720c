// Language models, for package/worker.js. Options and answers are JSON.
#include <emscripten/bind.h>
#include <nlohmann/json.hpp>

#include <map>
#include <optional>

#include "api/language_model.h"
#include "llm/structured.h"
#include "native/attempt.h"

namespace idaten::js {
namespace {

using OrderedJson = nlohmann::ordered_json;

// An object whose every member must be read.
class Options {
 public:
  explicit Options(OrderedJson members) : members_(std::move(members)) {}

  // Leaves `to` alone if there is no such member.
  template <typename T>
  bool read(const std::string& name, T& to) {
    if (!members_.contains(name)) {
      return false;
    }
    const OrderedJson given = std::move(members_[name]);
    members_.erase(name);
    // The library would convert -1 or 0.5 to a count.
    try {
      if (given.get_to(to); std::is_floating_point_v<T> || OrderedJson(to).dump() == given.dump()) {
        return true;
      }
    } catch (const OrderedJson::type_error&) {  // NOLINT(bugprone-empty-catch)
    }
    fail(ErrorCode::InvalidArgument, "{} cannot be {:.60}", name, given.dump());
  }

  void finish() const {
    if (!members_.empty()) {
      fail(ErrorCode::InvalidArgument, "there is no option {}", members_.begin().key());
    }
  }

 private:
  OrderedJson members_;
};

void read_sampling(Options& given, llm::SamplingOptions& sampling) {
  given.read("temperature", sampling.temperature);
  given.read("topK", sampling.top_k);
  given.read("topP", sampling.top_p);
  given.read("minP", sampling.min_p);
  given.read("repeatPenalty", sampling.repeat_penalty);
  given.read("presencePenalty", sampling.presence_penalty);
  given.read("frequencyPenalty", sampling.frequency_penalty);
  if (uint64_t seed = 0; given.read("seed", seed)) {
    sampling.seed = seed;
  }
}

std::vector<text::Message> to_messages(const std::vector<OrderedJson>& objects) {
  std::vector<text::Message> messages;
  for (const OrderedJson& object : objects) {
    Options given(object);
    text::Message& message = messages.emplace_back();
    if (!given.read("role", message.role) || !given.read("content", message.content)) {
      fail(ErrorCode::InvalidArgument, "a message needs a role and a content");
    }
  }
  return messages;
}

// A schema and the format of a reply go into the options.
llm::Prompt read_prompt(Options& given, const llm::Prompter& prompter,
                        llm::GenerationOptions& options) {
  llm::ReplySettings reply;
  if (OrderedJson schema; given.read("schema", schema)) {
    reply.schema = schema.dump();
  }
  if (std::string text; given.read("prompt", text)) {
    if (reply.schema) {
      llm::structure_text(prompter, *reply.schema, options);
    }
    return prompter.raw(text);
  }
  if (std::string effort; given.read("reasoningEffort", effort)) {
    reply.reasoning_effort = effort;
  }
  std::vector<OrderedJson> messages;
  given.read("messages", messages);
  return llm::structure_chat(prompter, to_messages(messages), reply, options);
}

class LanguageModel {
 public:
  val load(const std::string& path, size_t threads, const std::string& json) {
    return attempt([&] {
      Options given(OrderedJson::parse(json));
      api::ModelSettings settings = {api::graph_pool(threads)};
      size_t context = 0;
      given.read("quant", settings.quant);
      given.read("kv", settings.kv);
      given.read("context", context);
      given.finish();
      const api::Conversation& made = conversation_.emplace(
          std::make_shared<const api::LanguageModel>(path, settings), context);
      return OrderedJson{{"context", made.session.context()},
                         {"hasChatTemplate", made.model->prompter().has_chat_template()}}
          .dump();
    });
  }

  val start(uint32_t stream, const std::string& json) {
    return attempt([&] {
      api::Conversation& conversation = conversation_.value();
      const api::LanguageModel& model = *conversation.model;
      Options given(OrderedJson::parse(json));
      llm::GenerationOptions options = model.generation_options();
      given.read("maxTokens", options.max_tokens);
      given.read("stop", options.stop_strings);
      read_sampling(given, options.sampling);
      const llm::Prompt prompt = read_prompt(given, model.prompter(), options);
      given.finish();
      streams_.try_emplace(stream, conversation.session, model.tokenizer(), prompt, options);
      return val::undefined();
    });
  }

  // Undefined at the end.
  val next(uint32_t stream) {
    return attempt([&] {
      const std::optional<std::string> text = streams_.at(stream).next();
      return text ? val(*text) : val::undefined();
    });
  }

  val finish(uint32_t stream) {
    return attempt([&] {
      streams_.at(stream).cancel();
      const llm::Generation answer = streams_.extract(stream).mapped().result();
      return OrderedJson{{"text", answer.text},
                         {"reasoning", answer.reasoning},
                         {"tokens", answer.tokens},
                         {"finishReason", llm::name_of(answer.finish_reason)},
                         {"prefillSeconds", answer.prefill_seconds},
                         {"decodeSeconds", answer.decode_seconds}}
          .dump();
    });
  }

 private:
  std::optional<api::Conversation> conversation_;
  std::map<uint32_t, llm::Generator> streams_;
};

EMSCRIPTEN_BINDINGS(language_models) {
  emscripten::class_<LanguageModel>("Model")
      .constructor<>()
      .function("load", &LanguageModel::load)
      .function("start", &LanguageModel::start)
      .function("next", &LanguageModel::next)
      .function("finish", &LanguageModel::finish);
}

}  // namespace
}  // namespace idaten::js
