#include "apis/openai.h"

#include <algorithm>
#include <ctime>
#include <unordered_set>
#include <utility>

#include "base/error.h"
#include "text/unicode.h"

namespace idaten::server::openai {
namespace {

Field details(const Field& typed, Layout layout) {
  return layout == Layout::Nested ? typed[typed["type"].text()].required() : typed;
}

Field function_of(const Field& tool, Layout layout) {
  tool["type"].one_of({"function"});
  return details(tool, layout);
}

void add_tool(const Field& tool, Layout layout, const std::string& group,
              std::vector<Tool>& tools) {
  if (tools.size() == limits::tools) {
    tool.reject(formatted("is past the limit of {} tools", limits::tools));
  }
  const Field function = function_of(tool, layout);
  tools.push_back({function, function["parameters"], qualified_name(group, function["name"])});
}

llm::ToolChoice read_mode(const Field& field) {
  const std::string mode = field.one_of({"auto", "none", "required"});
  return mode == "auto"   ? llm::ToolChoice::Auto
         : mode == "none" ? llm::ToolChoice::None
                          : llm::ToolChoice::Required;
}

void read_tool_choice(const Field& choice, Layout layout, Conversation& conversation) {
  if (choice.is_text()) {
    conversation.tool_choice = read_mode(choice);
    return;
  }
  if (choice["type"].one_of({"function", "allowed_tools"}) == "function") {
    conversation.tool_choice = llm::ToolChoice::Named;
    conversation.tool_name = read_tool_name(details(choice, layout));
    return;
  }
  const Field allowed = details(choice, layout);
  conversation.tool_choice = read_mode(allowed["mode"]);
  std::unordered_set<std::string> names;
  for (const Field& tool : allowed["tools"].items(limits::tools)) {
    names.insert(read_tool_name(function_of(tool, layout)));
  }
  std::erase_if(conversation.tools, [&](const Tool& tool) { return !names.contains(tool.name); });
}

std::string_view token_bytes(const text::Tokenizer& tokenizer, llm::TokenId token) {
  return tokenizer.bytes(token).empty() ? tokenizer.spelling(token) : tokenizer.bytes(token);
}

Members describe(const text::Tokenizer& tokenizer, llm::TokenId token, double logprob) {
  std::vector<JsonText> bytes;
  for (const char byte : token_bytes(tokenizer, token)) {
    bytes.emplace_back(static_cast<unsigned char>(byte));
  }
  return {{"token", token_label(tokenizer, token)},
          {"logprob", logprob_value(logprob)},
          {"bytes", list(bytes)}};
}

Member usage_of(const Reply& reply) {
  const Usage usage = reply.usage();
  return {"usage",
          object({{"prompt_tokens", usage.prompt_tokens},
                  {"completion_tokens", usage.generated_tokens},
                  {"total_tokens", usage.prompt_tokens + usage.generated_tokens},
                  {"prompt_tokens_details", object({{"cached_tokens", usage.cached_tokens}})},
                  {"completion_tokens_details",
                   object({{"reasoning_tokens", usage.reasoning_tokens}})}})};
}

// Under llama.cpp's names, which front ends know.
Member timings_of(const Choice& choice) {
  const llm::Generation& generation = choice.generation;
  const size_t computed = choice.prompt_tokens - generation.cached_tokens;
  return {"timings", object({{"cache_n", generation.cached_tokens},
                             {"prompt_n", computed},
                             {"prompt_ms", 1000 * generation.prefill_seconds},
                             {"prompt_per_second", computed / generation.prefill_seconds},
                             {"predicted_n", generation.tokens.size()},
                             {"predicted_ms", 1000 * generation.decode_seconds},
                             {"predicted_per_second", generation.decode_tokens_per_second()}})};
}

}  // namespace

void read_tools(const Field& body, Layout layout, Conversation& conversation) {
  for (const Field& tool : body["tools"].items(limits::tools)) {
    const std::string type = layout == Layout::Flat ? tool["type"].text() : "";
    if (type == "namespace") {
      for (const Field& member : tool["tools"].items(limits::tools)) {
        add_tool(member, layout, tool["name"].text(), conversation.tools);
      }
    } else if (type != "web_search") {  // Codex offers it unasked, and a model need never search.
      add_tool(tool, layout, "", conversation.tools);
    }
  }
  if (const Field choice = body["tool_choice"]) {
    read_tool_choice(choice, layout, conversation);
  }
  conversation.parallel_calls = body["parallel_tool_calls"].flag().value_or(true);
}

std::string read_tool_name(const Field& named) {
  return qualified_name(named["namespace"].text_or(), named["name"]);
}

void read_format(const Field& format, Layout layout, Conversation& conversation) {
  if (!format) {
    return;
  }
  const std::string type = format["type"].one_of({"text", "json_object", "json_schema"});
  if (type == "json_schema") {
    conversation.schema = details(format, layout)["schema"].required();
  } else if (type == "json_object") {
    // llama.cpp's clients put a schema here.
    conversation.schema =
        format["schema"] ? format["schema"] : Field::parse(R"({"type": "object"})");
  }
}

void read_effort(const Field& effort, Conversation& conversation) {
  if (effort) {
    conversation.effort =
        effort.one_of({"none", "minimal", "low", "medium", "high", "xhigh", "max"});
    conversation.thinking = conversation.effort != "none";
  }
}

std::string read_role(const Field& role) {
  const std::string name = role.one_of({"system", "developer", "user", "assistant", "tool"});
  return name == "developer" ? "system" : name;
}

std::string token_label(const text::Tokenizer& tokenizer, llm::TokenId token) {
  const std::string_view bytes = token_bytes(tokenizer, token);
  if (text::is_valid_utf8(bytes)) {
    return std::string(bytes);
  }
  std::string label = "bytes:";
  for (const char byte : bytes) {
    label += formatted("\\x{:02x}", static_cast<unsigned char>(byte));
  }
  return label;
}

JsonText logprob_value(double logprob) {
  // JSON has no infinity, and this is what OpenAI gives in its place.
  return std::max(-9999.0, logprob);
}

JsonText token_logprobs(const text::Tokenizer& tokenizer, const llm::Generation& generation,
                        size_t first, size_t end) {
  std::vector<JsonText> entries;
  for (size_t i = first; i < std::min(end, generation.logprobs.size()); ++i) {
    std::vector<JsonText> likeliest;
    if (!generation.alternatives.empty()) {
      for (const auto& [token, logprob] : generation.alternatives[i]) {
        likeliest.push_back(object(describe(tokenizer, token, logprob)));
      }
    }
    Members entry = describe(tokenizer, generation.tokens[i], generation.logprobs[i]);
    entry.push_back({"top_logprobs", list(likeliest)});
    entries.push_back(object(entry));
  }
  return list(entries);
}

CompletionWriter::CompletionWriter(const Backend& backend, const Field& body,
                                   const Request& request, const Names& names)
    : backend_(backend),
      names_(names),
      id_(std::string(names.id_prefix) + unique_id()),
      created_(std::time(nullptr)),
      has_logprobs_(request.options.logprobs),
      streams_usage_(body["stream_options"]["include_usage"].flag().value_or(false)),
      sent_tokens_(limits::choices) {}

JsonText CompletionWriter::whole(const Reply& reply) {
  std::vector<JsonText> choices;
  choices.reserve(reply.choices.size());
  for (const Choice& choice : reply.choices) {
    choices.push_back(entry(choice, whole_content(choice), 0, true));
  }
  Members members = envelope(names_.whole, choices);
  members.push_back(usage_of(reply));
  members.push_back(timings_of(reply.choices.front()));
  return object(members);
}

void CompletionWriter::end(const Reply& reply) {
  if (streams_usage_) {
    Members members = envelope(names_.chunk, {});
    members.push_back(usage_of(reply));
    members.push_back(timings_of(reply.choices.front()));
    emit(object(members));
  }
  emit(JsonText::verbatim("[DONE]"));
}

void CompletionWriter::fail(const HttpError& error) {
  emit(JsonText::verbatim(error_body(dialect(), error)));
}

void CompletionWriter::emit_chunk(const Choice& choice, const Member& content, bool finished) {
  const size_t first_token = std::exchange(sent_tokens_[choice.index], choice.offsets.size());
  Members members = envelope(names_.chunk, {entry(choice, content, first_token, finished)});
  if (streams_usage_) {
    members.push_back({"usage", nullptr});
  } else if (finished) {
    members.push_back(timings_of(choice));
  }
  emit(object(members));
}

JsonText CompletionWriter::entry(const Choice& choice, const Member& content, size_t first_token,
                                 bool finished) const {
  const bool calls = choice.calls != 0 && !choice.parts.back().cut_off;
  const char* reason = choice.cut_off() ? "length" : calls ? "tool_calls" : "stop";
  return object({{"index", choice.index},
                 content,
                 {"logprobs", has_logprobs_ ? logprobs(choice, first_token) : JsonText()},
                 {"finish_reason", finished ? JsonText(reason) : JsonText()}});
}

Members CompletionWriter::envelope(std::string_view type,
                                   const std::vector<JsonText>& choices) const {
  return {{"id", id_},
          {"object", type},
          {"created", created_},
          {"model", backend_.model_name},
          {"choices", list(choices)}};
}

}  // namespace idaten::server::openai
