// OpenAI's /v1/chat/completions.
#include "apis/openai.h"
#include "apis/run.h"

namespace idaten::server {
namespace {

Turn read_turn(const Field& message) {
  Turn turn = {message, openai::read_role(message["role"])};
  turn.name = message["name"].text_or();
  if (turn.role != "assistant") {
    turn.content = read_text(message["content"].required());
    if (turn.role == "tool") {
      turn.call_id = message["tool_call_id"].text_or();
    }
    return turn;
  }
  message.refuse({"audio"});
  message.refuse({"function_call"}, "use tool_calls");
  turn.content = read_text(message[message["content"] ? "content" : "refusal"], "");
  turn.reasoning =
      message[message["reasoning"].is_text() ? "reasoning" : "reasoning_content"].text_or();
  for (const Field& call : message["tool_calls"].items()) {
    if (call["type"]) {
      call["type"].one_of({"function"});
    }
    const Field function = call["function"].required();
    turn.calls.push_back(
        {call["id"].text_or(), qualified_name("", function["name"]), function["arguments"]});
  }
  return turn;
}

Conversation read_conversation(const Field& body) {
  Conversation conversation = {.source = body["messages"].required()};
  for (const Field& message : conversation.source.items(limits::messages)) {
    conversation.turns.push_back(read_turn(message));
  }
  conversation.continues = body["continue_final_message"].flag().value_or(false);
  if (const Field add = body["add_generation_prompt"];
      !add.flag().value_or(true) && !conversation.continues) {
    add.reject("can be false only with continue_final_message", "unsupported_value");
  }
  openai::read_tools(body, openai::Layout::Nested, conversation);
  openai::read_format(body["response_format"], openai::Layout::Nested, conversation);
  openai::read_effort(body["reasoning_effort"], conversation);
  conversation.variables = body["chat_template_kwargs"];
  return conversation;
}

Request read_request(const Backend& backend, const Field& body) {
  body.refuse({"audio", "moderation"});
  body.refuse({"functions", "function_call"}, "use tools and tool_choice");
  // Even an empty object turns it on.
  if (const Field search = body["web_search_options"]) {
    search.reject("is not supported", "unsupported_parameter");
  }
  for (const Field& modality : body["modalities"].items()) {
    modality.one_of({"text"});
  }
  Request request = read_common_fields(backend, body);
  request.conversation = read_conversation(body);
  request.choices = body["n"].integer(1, limits::choices).value_or(1);
  read_max_tokens(body["max_tokens"], request.options);
  read_max_tokens(body["max_completion_tokens"], request.options);
  read_stop_strings(body["stop"], request.options);
  request.options.logprobs = body["logprobs"].flag().value_or(false);
  read_top_logprobs(body["top_logprobs"], request.options);
  return request;
}

Members call_of(const Part& part) {
  return {{"id", "call_" + part.id},
          {"type", "function"},
          {"function", object({{"name", part.name}, {"arguments", part.text}})}};
}

class ChatWriter final : public openai::CompletionWriter {
 public:
  ChatWriter(const Backend& backend, const Field& body, const Request& request)
      : CompletionWriter(backend, body, request,
                         {"chatcmpl-", "chat.completion", "chat.completion.chunk"}) {}

  // The official client needs the choices to appear in order.
  void begin(const Reply& reply) override {
    for (const Choice& choice : reply.choices) {
      emit_delta(choice, {{"role", "assistant"}, {"content", nullptr}});
    }
  }

  void open(const Choice& choice) override {
    if (choice.parts.back().kind == Part::Kind::Call) {
      emit_call(choice, call_of(choice.parts.back()));
    }
  }

  void extend(const Choice& choice, std::string_view text) override {
    const Part::Kind kind = choice.parts.back().kind;
    if (kind == Part::Kind::Call) {
      emit_call(choice, {{"function", object({{"arguments", text}})}});
    } else {
      emit_delta(choice, {{kind == Part::Kind::Text ? "content" : "reasoning_content", text}});
    }
  }

  void finish(const Choice& choice) override { emit_chunk(choice, {"delta", object()}, true); }

 private:
  Member whole_content(const Choice& choice) const override {
    const std::string content = choice.joined(Part::Kind::Text);
    Members message = {{"role", "assistant"},
                       {"content", choice.calls != 0 ? or_null(content) : JsonText(content)},
                       {"refusal", nullptr}};
    if (const std::string reasoning = choice.joined(Part::Kind::Reasoning); !reasoning.empty()) {
      message.push_back({"reasoning_content", reasoning});
    }
    std::vector<JsonText> calls;
    for (const Part& part : choice.parts) {
      if (part.kind == Part::Kind::Call) {
        calls.push_back(object(call_of(part)));
      }
    }
    if (!calls.empty()) {
      message.push_back({"tool_calls", list(calls)});
    }
    return {"message", object(message)};
  }

  JsonText logprobs(const Choice& choice, size_t first) const override {
    return object({{"content", openai::token_logprobs(tokenizer(), choice.generation, first,
                                                      choice.offsets.size())},
                   {"refusal", nullptr}});
  }

  void emit_delta(const Choice& choice, const Members& delta) {
    emit_chunk(choice, {"delta", object(delta)});
  }

  void emit_call(const Choice& choice, Members call) {
    call.push_back({"index", choice.calls - 1});
    emit_delta(choice, {{"tool_calls", list({object(call)})}});
  }
};

}  // namespace

void chat_completions(Backend& backend, Exchange& exchange) {
  const Field body = Field::parse(exchange.body());
  const Request request = read_request(backend, body);
  ChatWriter writer(backend, body, request);
  run(backend, exchange, request, writer);
}

}  // namespace idaten::server
