// Anthropic's /v1/messages and /v1/messages/count_tokens.
#include "apis/run.h"

namespace idaten::server {
namespace {

void read_assistant_message(const Field& message, Conversation& conversation) {
  const Field content = message["content"].required();
  Turn& turn = conversation.assistant_turn(message);
  if (content.is_text()) {
    turn.content += content.text();
    return;
  }
  for (const Field& block : content.items()) {
    // Only Anthropic's own models can read redacted thinking.
    const std::string type =
        block["type"].one_of({"text", "tool_use", "thinking", "redacted_thinking"});
    if (type == "text") {
      turn.content += block["text"].text();
    } else if (type == "thinking") {
      turn.reasoning += block["thinking"].text();
    } else if (type == "tool_use") {
      turn.calls.push_back(
          {block["id"].text(), qualified_name("", block["name"]), block["input"].object()});
    }
  }
}

// The API joins a user's consecutive messages.
void add_user_text(const Field& text, Conversation& conversation) {
  if (!conversation.turns.empty() && conversation.turns.back().role == "user") {
    conversation.turns.back().content.append("\n").append(text.text());
  } else {
    conversation.turns.push_back({text, "user", text.text()});
  }
}

void read_user_message(const Field& message, Conversation& conversation) {
  const Field content = message["content"].required();
  if (content.is_text()) {
    add_user_text(content, conversation);
    return;
  }
  for (const Field& block : content.items(limits::messages)) {
    if (block["type"].one_of({"text", "tool_result"}) == "text") {
      add_user_text(block["text"], conversation);
    } else {
      // No template has a place for the flag.
      const std::string mark = block["is_error"].flag().value_or(false) ? "Error: " : "";
      conversation.turns.push_back({.source = block,
                                    .role = "tool",
                                    .content = mark + read_text(block["content"]),
                                    .call_id = block["tool_use_id"].text()});
    }
  }
}

void read_tools(const Field& body, Conversation& conversation) {
  for (const Field& tool : body["tools"].items(limits::tools)) {
    if (tool["type"]) {
      tool["type"].one_of({"custom"});
    }
    conversation.tools.push_back({tool, tool["input_schema"], qualified_name("", tool["name"])});
  }
  const Field choice = body["tool_choice"];
  if (!choice) {
    return;
  }
  const std::string type = choice["type"].one_of({"auto", "any", "tool", "none"});
  if (type == "tool") {
    conversation.tool_choice = llm::ToolChoice::Named;
    conversation.tool_name = choice["name"].text();
  } else if (type != "auto") {
    conversation.tool_choice = type == "any" ? llm::ToolChoice::Required : llm::ToolChoice::None;
  }
  conversation.parallel_calls = !choice["disable_parallel_tool_use"].flag().value_or(false);
}

// Claude Code starts with a line for Anthropic's billing. It differs in every request, so nothing
// after it would ever come from the cache.
std::string read_system(const Field& system) {
  std::string text = read_text(system);
  if (text.starts_with("x-anthropic-billing-header:")) {
    const size_t end = text.find('\n');
    text.erase(0, end == std::string::npos ? end : end + 1);
  }
  return text;
}

Conversation read_messages_conversation(const Field& body) {
  body.refuse({"container", "mcp_servers"});
  Conversation conversation = {.source = body["messages"].required()};
  if (const std::string system = read_system(body["system"]); !system.empty()) {
    conversation.turns.push_back({body["system"], "system", system});
  }
  for (const Field& message : conversation.source.items(limits::messages)) {
    const std::string role = message["role"].one_of({"user", "assistant", "system"});
    if (role == "user") {
      read_user_message(message, conversation);
    } else if (role == "assistant") {
      read_assistant_message(message, conversation);
    } else {
      conversation.turns.push_back({message, role, read_text(message["content"].required())});
    }
  }
  conversation.continues =
      !conversation.turns.empty() && conversation.turns.back().role == "assistant";
  read_tools(body, conversation);

  const Field config = body["output_config"];
  if (const Field format = config["format"] ? config["format"] : body["output_format"]) {
    format["type"].one_of({"json_schema"});
    conversation.schema = format["schema"].required();
  }
  const Field thinking = body["thinking"];
  conversation.thinking =
      thinking &&
      thinking["type"].one_of({"enabled", "adaptive", "between_tools", "disabled"}) != "disabled";
  conversation.effort = config["effort"].text_or();
  conversation.variables = body["chat_template_kwargs"];
  return conversation;
}

JsonText block_of(const Part& part) {
  switch (part.kind) {
    case Part::Kind::Reasoning:
      return object({{"type", "thinking"}, {"thinking", part.text}, {"signature", ""}});
    case Part::Kind::Call:
      return object({{"type", "tool_use"},
                     {"id", "toolu_" + part.id},
                     {"name", part.name},
                     {"input", Field::try_parse(part.text).serialised(object())}});
    default:
      return object({{"type", "text"}, {"text", part.text}});
  }
}

JsonText delta_of(Part::Kind kind, std::string_view text) {
  switch (kind) {
    case Part::Kind::Reasoning:
      return object({{"type", "thinking_delta"}, {"thinking", text}});
    case Part::Kind::Call:
      return object({{"type", "input_json_delta"}, {"partial_json", text}});
    default:
      return object({{"type", "text_delta"}, {"text", text}});
  }
}

Members ending_of(const Choice& choice) {
  const char* reason = "max_tokens";
  if (choice.generation.finish_reason == llm::FinishReason::End) {
    reason = choice.calls != 0 ? "tool_use" : "end_turn";
  } else if (choice.generation.finish_reason == llm::FinishReason::Stop) {
    reason = "stop_sequence";
  } else if (choice.generation.finish_reason == llm::FinishReason::Context) {
    reason = "model_context_window_exceeded";
  }
  return {{"stop_reason", reason}, {"stop_sequence", or_null(choice.generation.stop_string)}};
}

Member usage_of(const Reply& reply) {
  const Usage usage = reply.usage();
  return {
      "usage",
      object({{"input_tokens", usage.prompt_tokens - usage.cached_tokens},
              {"cache_creation_input_tokens", 0},
              {"cache_read_input_tokens", usage.cached_tokens},
              {"output_tokens", usage.generated_tokens},
              {"output_tokens_details", object({{"thinking_tokens", usage.reasoning_tokens}})}})};
}

class MessageWriter final : public ReplyWriter {
 public:
  explicit MessageWriter(const Backend& backend) : backend_(backend) {}

  Dialect dialect() const override { return Dialect::Anthropic; }

  JsonText whole(const Reply& reply) override {
    return message(reply, ending_of(reply.choices.front()));
  }

  void begin(const Reply& reply) override {
    emit("message_start",
         {{"message", message(reply, {{"stop_reason", nullptr}, {"stop_sequence", nullptr}})}});
  }

  void open(const Choice& choice) override {
    emit("content_block_start",
         {index_of(choice), {"content_block", block_of(choice.parts.back())}});
  }

  void extend(const Choice& choice, std::string_view text) override {
    emit("content_block_delta",
         {index_of(choice), {"delta", delta_of(choice.parts.back().kind, text)}});
  }

  void close(const Choice& choice) override { emit("content_block_stop", {index_of(choice)}); }

  void end(const Reply& reply) override {
    emit("message_delta", {{"delta", object(ending_of(reply.choices.front()))}, usage_of(reply)});
    emit("message_stop", {});
  }

  void keep_alive() override { emit("ping", {}); }

  void fail(const HttpError& error) override {
    emit("error", {{"error", object({{"type", "api_error"}, {"message", error.message}})}});
  }

 private:
  static Member index_of(const Choice& choice) { return {"index", choice.parts.size() - 1}; }

  JsonText message(const Reply& reply, const Members& ending) const {
    std::vector<JsonText> content;
    for (const Part& part : reply.choices.front().parts) {
      content.push_back(block_of(part));
    }
    Members members = {{"id", id_},
                       {"type", "message"},
                       {"role", "assistant"},
                       {"model", backend_.model_name},
                       {"content", list(content)},
                       usage_of(reply)};
    members.insert(members.end(), ending.begin(), ending.end());
    return object(members);
  }

  const Backend& backend_;
  std::string id_ = "msg_" + unique_id();
};

}  // namespace

void messages(Backend& backend, Exchange& exchange) {
  const Field body = Field::parse(exchange.body());
  Request request = read_common_fields(backend, body);
  request.conversation = read_messages_conversation(body);
  read_max_tokens(body["max_tokens"], request.options);
  read_stop_strings(body["stop_sequences"], request.options);
  MessageWriter writer(backend);
  run(backend, exchange, request, writer);
}

void count_tokens(Backend& backend, Exchange& exchange) {
  llm::Task task;
  prepare(backend.prompter, read_messages_conversation(Field::parse(exchange.body())), task);
  exchange.respond(200, "application/json",
                   object({{"input_tokens", task.prompt.tokens.size()}}).text());
}

}  // namespace idaten::server
