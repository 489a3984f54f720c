#include "text/chat/chat_template.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <limits>

#include "base/error.h"
#include "base/file.h"
#include "json/json_file.h"
#include "text/chat/interpreter.h"

namespace idaten::text {
namespace {

using jinja::Origin;
using jinja::Text;
using jinja::Value;
using OrderedJson = nlohmann::ordered_json;

Value to_value(const OrderedJson& json, size_t depth = 0) {
  jinja::checked_depth(depth);
  if (json.is_string()) {
    return Text(json.get_ref<const std::string&>(), Origin::Conversation);
  }
  if (json.is_array()) {
    jinja::Values items;
    for (const OrderedJson& item : json) {
      items.push_back(to_value(item, depth + 1));
    }
    return items;
  }
  if (json.is_object()) {
    jinja::Dict dict;
    for (const auto& [key, item] : json.get_ref<const OrderedJson::object_t&>()) {
      dict.set(Text(key, Origin::Conversation), to_value(item, depth + 1));
    }
    return dict;
  }
  if (json.is_number_unsigned() && json.get<uint64_t>() > std::numeric_limits<int64_t>::max()) {
    return json.get<uint64_t>();
  }
  if (json.is_number()) {
    return json.is_number_float() ? Value(json.get<double>()) : Value(json.get<int64_t>());
  }
  return json.is_boolean() ? Value(json.get<bool>()) : jinja::None{};
}

// Some templates build a special token as '<|' + role + '|>', which needs a role without a mark.
// Any other role could spell a token of its own.
bool is_known_role(const Value& role) {
  static constexpr std::array roles = {"assistant",   "developer", "function", "ipython", "model",
                                       "observation", "system",    "tool",     "user"};
  return role.is<jinja::String>() && std::ranges::find(roles, role.view()) != roles.end();
}

Text to_text(const RenderedPrompt& marked) {
  const std::string_view bytes = marked.text;
  Text text;
  for (const auto [begin, end] : marked.literal) {
    text.append(bytes.substr(text.size(), begin - text.size()));
    text.append(bytes.substr(begin, end - begin), Origin::Conversation);
  }
  text.append(bytes.substr(text.size()));
  return text;
}

// Takes the message's own texts from the front of `texts`.
Value finish_message(jinja::Dict message, size_t index, std::span<const MessageText>& texts) {
  for (; !texts.empty() && texts.front().message == index; texts = texts.subspan(1)) {
    message.set(Text(texts.front().key, Origin::Conversation), to_text(texts.front().value));
  }
  const Value key = Text("role");
  if (const Value* role = message.find(key); role != nullptr && is_known_role(*role)) {
    message.set(key, Text(role->view()));
  }
  return message;
}

Value to_messages(const OrderedJson* json, std::span<const MessageText> texts) {
  if (json == nullptr || !json->is_array()) {
    fail(ErrorCode::InvalidArgument, "the messages are not an array");
  }
  jinja::Values messages;
  for (const OrderedJson& item : *json) {
    if (!item.is_object()) {
      fail(ErrorCode::InvalidArgument, "message {} is not an object", messages.size());
    }
    messages.push_back(finish_message(to_value(item).dict(), messages.size(), texts));
  }
  return messages;
}

// Not by way of JSON, whose destructor would end the process if memory ran out.
Value to_messages(std::span<const Message> plain, std::span<const MessageText> texts) {
  jinja::Values messages;
  for (const auto& [role, content] : plain) {
    jinja::Dict message;
    message.set(Text("role", Origin::Conversation), Text(role, Origin::Conversation));
    message.set(Text("content", Origin::Conversation), Text(content, Origin::Conversation));
    messages.push_back(finish_message(std::move(message), messages.size(), texts));
  }
  return messages;
}

bool is_present(const OrderedJson* json) {
  return json != nullptr && !json->is_null();
}

// The "chat_template" of a configuration file: a string, or a list of named ones.
std::optional<std::string> template_in(const std::filesystem::path& path) {
  const JsonTree config = read_json_object(path);
  const Json& entry = member(config, "chat_template");
  return blaming(path, [&]() -> std::optional<std::string> {
    if (!entry.is_null() && !entry.is_array()) {
      return text_member(config, "chat_template");
    }
    for (const Json& named : entry) {
      if (named.at("name") == "default") {
        return named.at("template").get<std::string>();
      }
    }
    return std::nullopt;
  });
}

}  // namespace

ChatTemplate::ChatTemplate(std::string_view source, std::string bos_token, std::string eos_token)
    : template_(std::make_shared<jinja::Template>(jinja::parse_template(source))),
      bos_token_(std::move(bos_token)),
      eos_token_(std::move(eos_token)) {}

template <typename Messages>
RenderedPrompt ChatTemplate::render_with(const ChatRequest& request, Messages messages) const {
  if (is_present(request.tools) && !request.tools->is_array()) {
    fail(ErrorCode::InvalidArgument, "the tools are not an array");
  }
  if (is_present(request.variables) && !request.variables->is_object()) {
    fail(ErrorCode::InvalidArgument, "the template variables are not an object");
  }
  jinja::Budget budget;
  jinja::Dict variables;
  variables.set(Text("bos_token"), Text(bos_token_));
  variables.set(Text("eos_token"), Text(eos_token_));
  variables.set(Text("documents"), jinja::None{});
  if (is_present(request.variables)) {
    const Value extra = to_value(*request.variables);
    for (const auto& [name, value] : extra.dict()) {
      variables.set(name, value);
    }
  }
  const Value turns = to_messages(messages, request.texts);
  variables.set(Text("messages"), turns);
  variables.set(Text("tools"), request.tools != nullptr ? to_value(*request.tools) : jinja::None{});
  variables.set(Text("add_generation_prompt"), request.add_generation_prompt);
  budget.fit_to_request(turns.items().size());

  const Text prompt = jinja::render_template(*template_, variables);
  return {std::string(prompt.view()), {prompt.marks().begin(), prompt.marks().end()}};
}

RenderedPrompt ChatTemplate::render(const ChatRequest& request) const {
  return render_with(request, request.messages);
}

RenderedPrompt ChatTemplate::render(std::span<const Message> messages,
                                    std::span<const MessageText> texts,
                                    const nlohmann::ordered_json* variables) const {
  return render_with({.variables = variables, .texts = texts}, messages);
}

std::optional<std::string> read_chat_template(const std::filesystem::path& folder) {
  // A dangling link counts as present, so that an incomplete download is an error.
  const auto is_listed = [](const std::filesystem::path& path) {
    std::error_code ignored;
    return std::filesystem::exists(std::filesystem::symlink_status(path, ignored));
  };
  if (const auto path = folder / "chat_template.jinja"; is_listed(path)) {
    return read_text_file(path, jinja::limits::source_bytes);
  }
  for (const char* name : {"chat_template.json", "tokenizer_config.json"}) {
    if (auto source = is_listed(folder / name) ? template_in(folder / name) : std::nullopt) {
      return source;
    }
  }
  return std::nullopt;
}

}  // namespace idaten::text
