// OpenAI's /v1/responses, without stored state.
#include <algorithm>
#include <ctime>
#include <iterator>
#include <utility>

#include "apis/openai.h"
#include "apis/run.h"

namespace idaten::server {
namespace {

constexpr std::string_view stateless =
    "the server stores nothing, so send the whole conversation as input";

// The reasoning, the text and the calls of one turn are separate items.
void read_item(const Field& item, Conversation& conversation) {
  const Field type_field = item["type"];
  const std::string type =
      type_field.text_or(item["id"] && !item["role"] ? "item_reference" : "message");
  if (type == "item_reference") {
    item.reject("is a reference, but " + std::string(stateless), "unsupported_value");
  }
  if (type_field) {
    type_field.one_of({"message", "reasoning", "function_call", "function_call_output"});
  }
  if (type == "function_call") {
    conversation.assistant_turn(item).calls.push_back(
        {item["call_id"].text(), openai::read_tool_name(item), item["arguments"]});
  } else if (type == "function_call_output") {
    conversation.turns.push_back({.source = item,
                                  .role = "tool",
                                  .content = read_text(item["output"].required()),
                                  .call_id = item["call_id"].text()});
  } else if (type == "reasoning") {
    const std::string content = read_text(item["content"], "");
    conversation.assistant_turn(item).reasoning +=
        content.empty() ? read_text(item["summary"]) : content;
  } else if (const std::string role = openai::read_role(item["role"]); role == "assistant") {
    conversation.assistant_turn(item).content += read_text(item["content"], "");
  } else {
    conversation.turns.push_back({item, role, read_text(item["content"].required())});
  }
}

Conversation read_response_conversation(const Field& body) {
  Conversation conversation = {.source = body["input"].required()};
  if (const Field instructions = body["instructions"]; !instructions.text_or().empty()) {
    conversation.turns.push_back({instructions, "system", instructions.text()});
  }
  if (conversation.source.is_text()) {
    conversation.turns.push_back({conversation.source, "user", conversation.source.text()});
  } else {
    for (const Field& item : conversation.source.items(limits::messages)) {
      read_item(item, conversation);
    }
  }
  openai::read_tools(body, openai::Layout::Flat, conversation);
  openai::read_format(body["text"]["format"], openai::Layout::Flat, conversation);
  openai::read_effort(body["reasoning"]["effort"], conversation);
  conversation.variables = body["chat_template_kwargs"];
  return conversation;
}

Request read_response_request(const Backend& backend, const Field& body) {
  body.refuse({"previous_response_id", "conversation", "prompt"}, stateless);
  body.refuse({"background", "moderation"});
  body.refuse({"response_format"}, "use text.format");
  Request request = read_common_fields(backend, body);
  request.conversation = read_response_conversation(body);
  read_max_tokens(body["max_output_tokens"], request.options);
  read_stop_strings(body["stop"], request.options);
  for (const Field& extra : body["include"].items()) {
    request.options.logprobs |= extra.text() == "message.output_text.logprobs";
  }
  read_top_logprobs(body["top_logprobs"], request.options);
  return request;
}

// How the API spells a kind of part.
struct Spelling {
  std::string_view id_prefix;
  std::string_view item;
  std::string_view text;  // In the names of events, and as the type of content.
};

Spelling spelling_of(const Part& part) {
  switch (part.kind) {
    case Part::Kind::Reasoning:
      return {"rs_", "reasoning", "reasoning_text"};
    case Part::Kind::Call:
      return {"fc_", "function_call", "function_call_arguments"};
    default:
      return {"msg_", "message", "output_text"};
  }
}

std::string id_of(const Part& part) {
  return std::string(spelling_of(part).id_prefix) + part.id;
}

class ResponseWriter final : public ReplyWriter {
 public:
  ResponseWriter(const Backend& backend, const Field& body, const Request& request)
      : tokenizer_(backend.prompter.tokenizer()),
        tools_(request.conversation->tools),
        settings_{
            {"id", "resp_" + unique_id()},
            {"object", "response"},
            {"created_at", std::time(nullptr)},
            {"model", backend.model_name},
            {"instructions", body["instructions"].serialised()},
            {"max_output_tokens", body["max_output_tokens"].serialised()},
            {"metadata", body["metadata"].serialised(object())},
            {"parallel_tool_calls", request.conversation->parallel_calls},
            {"previous_response_id", nullptr},
            {"reasoning", body["reasoning"].serialised()},
            {"store", false},
            {"temperature", request.options.sampling.temperature},
            {"text", body["text"].serialised(object({{"format", object({{"type", "text"}})}}))},
            {"tool_choice", body["tool_choice"].serialised("auto")},
            {"tools", body["tools"].serialised(list())},
            {"top_p", request.options.sampling.top_p},
            {"truncation", "disabled"}} {}

  Dialect dialect() const override { return Dialect::OpenAi; }

  JsonText whole(const Reply& reply) override {
    const Choice& choice = reply.choices.front();
    std::vector<JsonText> output;
    output.reserve(choice.parts.size());
    for (const Part& part : choice.parts) {
      output.push_back(item(choice, part, true));
    }
    return response({.status = choice.cut_off() ? "incomplete" : "completed",
                     .output = list(output),
                     .usage = usage_of(reply.usage())});
  }

  void begin(const Reply& /*reply*/) override {
    announce("created", {{"response", response({"in_progress"})}});
    announce("in_progress", {{"response", response({"in_progress"})}});
  }

  void open(const Choice& choice) override {
    const Part& part = choice.parts.back();
    announce_item("output_item.added", choice, false);
    if (part.kind != Part::Kind::Call) {
      announce_in_part("content_part.added", choice, {{"part", content(choice, part)}});
    }
    sent_tokens_ = 0;
  }

  void extend(const Choice& choice, std::string_view text) override {
    const Part& part = choice.parts.back();
    const size_t first = std::max(part.first_token, std::exchange(sent_tokens_, part.end_token));
    Members members = {{"delta", text}};
    if (part.kind == Part::Kind::Text) {
      members.push_back(logprobs(choice, first, part.end_token));
    }
    announce_in_part(std::string(spelling_of(part).text) + ".delta", choice, members);
  }

  void close(const Choice& choice) override {
    const Part& part = choice.parts.back();
    const std::string done = std::string(spelling_of(part).text) + ".done";
    if (part.kind == Part::Kind::Call) {
      announce_in_part(done, choice, call_of(part));
    } else {
      announce_in_part(done, choice, text_of(choice, part));
      announce_in_part("content_part.done", choice, {{"part", content(choice, part)}});
    }
    announce_item("output_item.done", choice, true);
  }

  void end(const Reply& reply) override {
    announce(reply.choices.front().cut_off() ? "incomplete" : "completed",
             {{"response", whole(reply)}});
  }

  void fail(const HttpError& error) override {
    const JsonText details = object({{"code", "server_error"}, {"message", error.message}});
    announce("failed", {{"response", response({.status = "failed", .error = details})}});
  }

 private:
  struct State {
    std::string_view status;
    JsonText output = list();
    JsonText usage;
    JsonText error;
  };

  static JsonText usage_of(const Usage& usage) {
    return object(
        {{"input_tokens", usage.prompt_tokens},
         {"input_tokens_details",
          object({{"cached_tokens", usage.cached_tokens}, {"cache_write_tokens", 0}})},
         {"output_tokens", usage.generated_tokens},
         {"output_tokens_details", object({{"reasoning_tokens", usage.reasoning_tokens}})},
         {"total_tokens", usage.prompt_tokens + usage.generated_tokens}});
  }

  JsonText response(const State& state) const {
    const JsonText incomplete =
        state.status == "incomplete" ? object({{"reason", "max_output_tokens"}}) : JsonText();
    Members members = settings_;
    members.insert(members.end(), {{"status", state.status},
                                   {"error", state.error},
                                   {"incomplete_details", incomplete},
                                   {"output", state.output},
                                   {"usage", state.usage}});
    return object(members);
  }

  Member logprobs(const Choice& choice, size_t first, size_t end) const {
    return {"logprobs", openai::token_logprobs(tokenizer_, choice.generation, first, end)};
  }

  // The parser takes only the names of the request's tools.
  Members call_of(const Part& part) const {
    const std::string name =
        std::ranges::find(tools_, part.name, &Tool::name)->source["name"].text();
    Members members = {{"name", name}, {"arguments", part.text}};
    if (name != part.name) {
      members.push_back({"namespace", part.name.substr(0, part.name.size() - name.size() - 1)});
    }
    return members;
  }

  Members text_of(const Choice& choice, const Part& part) const {
    Members members = {{"text", part.text}};
    if (part.kind == Part::Kind::Text) {
      members.push_back(logprobs(choice, part.first_token, part.end_token));
    }
    return members;
  }

  JsonText content(const Choice& choice, const Part& part) const {
    Members members = text_of(choice, part);
    members.push_back({"type", spelling_of(part).text});
    if (part.kind == Part::Kind::Text) {
      members.push_back({"annotations", list()});
    }
    return object(members);
  }

  JsonText item(const Choice& choice, const Part& part, bool done) const {
    Members members = {{"id", id_of(part)},
                       {"type", spelling_of(part).item},
                       {"status", !done          ? "in_progress"
                                  : part.cut_off ? "incomplete"
                                                 : "completed"}};
    if (part.kind == Part::Kind::Call) {
      members.push_back({"call_id", "call_" + part.id});
      std::ranges::move(call_of(part), std::back_inserter(members));
    } else {
      members.push_back(part.kind == Part::Kind::Text ? Member{"role", "assistant"}
                                                      : Member{"summary", list()});
      members.push_back({"content", done ? list({content(choice, part)}) : list()});
    }
    return object(members);
  }

  void announce(std::string_view event, Members members) {
    members.push_back({"sequence_number", sequence_number_++});
    emit("response." + std::string(event), std::move(members));
  }

  void announce_item(std::string_view event, const Choice& choice, bool done) {
    announce(event, {{"output_index", choice.parts.size() - 1},
                     {"item", item(choice, choice.parts.back(), done)}});
  }

  void announce_in_part(std::string_view event, const Choice& choice, Members members) {
    members.push_back({"item_id", id_of(choice.parts.back())});
    members.push_back({"output_index", choice.parts.size() - 1});
    if (choice.parts.back().kind != Part::Kind::Call) {
      members.push_back({"content_index", 0});
    }
    announce(event, std::move(members));
  }

  const text::Tokenizer& tokenizer_;
  const std::vector<Tool>& tools_;
  Members settings_;
  size_t sequence_number_ = 0;
  size_t sent_tokens_ = 0;
};

}  // namespace

void responses(Backend& backend, Exchange& exchange) {
  const Field body = Field::parse(exchange.body());
  const Request request = read_response_request(backend, body);
  ResponseWriter writer(backend, body, request);
  run(backend, exchange, request, writer);
}

}  // namespace idaten::server
