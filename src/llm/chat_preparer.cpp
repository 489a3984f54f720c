#include "llm/chat_preparer.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "llm/chat.h"
#include "text/prompt/conversation.h"
#include "text/prompt/turn_markers.h"
#include "text/reply/tool_set.h"

namespace idaten::llm {
namespace {

constexpr size_t max_cached_grammars = 8;
constexpr size_t max_key_bytes = size_t{4} << 20;

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != text.npos;
}

// Other added tokens, such as runs of white space or Gemma's HTML tags, are ordinary text.
std::vector<TokenId> markup_tokens(const text::Vocabulary& vocabulary, std::string_view source,
                                   std::span<const std::string> markers) {
  constexpr std::string_view common =
      "<think></think><tool_call></tool_call><tool_response></tool_response>";
  std::vector<TokenId> markup;
  for (const text::AddedToken& token : vocabulary.added_tokens) {
    const std::string& spelling = vocabulary.spellings[token.id];
    const bool is_tag = (spelling.starts_with('<') && spelling.size() > 2) ||
                        (spelling.starts_with('[') && spelling.ends_with(']'));
    if (vocabulary.kinds[token.id] != text::TokenKind::Control &&
        ((is_tag && (contains(common, spelling) || contains(source, spelling))) ||
         std::ranges::binary_search(markers, spelling) || vocabulary.is_end(token.id))) {
      markup.push_back(token.id);
    }
  }
  std::ranges::sort(markup);
  return markup;
}

// A marker needs more care if a message's copy of it would get the same tokens.
text::Markup find_markup(const text::Tokenizer& tokenizer, std::string_view source,
                         const text::ChatTemplate& chat_template) {
  const std::vector<std::string> markers = text::find_turn_markers(chat_template);
  const text::Markup tokens = {markup_tokens(tokenizer.vocabulary(), source, markers)};
  text::Markup markup = tokens;
  for (const std::string& marker : markers) {
    const text::ByteRange whole = {0, marker.size()};
    if (tokenizer.encode(marker) == tokenizer.encode(marker, {&whole, 1}, tokens)) {
      markup.texts.push_back(marker);
    }
  }
  return markup;
}

void check_variables(const nlohmann::ordered_json& variables) {
  if (!variables.is_null() && !variables.is_object()) {
    fail(ErrorCode::InvalidArgument, "variables: must be an object");
  }
  for (const char* name :
       {"messages", "tools", "add_generation_prompt", "bos_token", "eos_token"}) {
    if (variables.contains(name)) {
      fail(ErrorCode::InvalidArgument, "variables: '{}' cannot be set", name);
    }
  }
}

// Absent if the chat has none.
std::shared_ptr<const text::ToolSet> read_tools(const Chat& chat) {
  auto tools = chat.tools.empty() ? nullptr : std::make_shared<const text::ToolSet>(chat.tools);
  if (chat.tool_choice == ToolChoice::Required && !tools) {
    fail(ErrorCode::InvalidArgument, "tool_choice: a call is required, but there are no tools");
  }
  if (chat.tool_choice == ToolChoice::Named && !(tools && tools->find(chat.tool_name))) {
    fail(ErrorCode::InvalidArgument, "tool_choice: it names none of the request's tools");
  }
  return tools;
}

}  // namespace

ChatPreparer::ChatPreparer(text::Tokenizer tokenizer, text::GrammarCompiler compiler,
                           std::string template_source)
    : tokenizer_(std::move(tokenizer)),
      source_(std::move(template_source)),
      thoughts_(text::reasoning_syntax_of(source_)),
      compiler_(std::move(compiler)) {}

PreparedChat ChatPreparer::prepare(std::span<const text::Message> messages,
                                   const nlohmann::ordered_json& variables) const {
  std::vector<text::MessageText> answers;
  for (size_t index = 0; index < messages.size(); ++index) {
    if (messages[index].role == "assistant") {
      answers.push_back({index, "content", text::as_generated(messages[index].content)});
    }
  }
  const nlohmann::ordered_json adapted = template_variables(variables);
  const text::RenderedPrompt rendered = parsed().chat_template.render(messages, answers, &adapted);
  PreparedChat prepared;
  prepared.prompt = {tokenizer_.encode(rendered.text, rendered.literal, parsed().markup), true};
  prepared.format = {.reasoning = reasoning_after(rendered.text), .thoughts = &thoughts_};
  prepared.spelled_tokens = spelled_tokens(prepared.format);
  return prepared;
}

PreparedChat ChatPreparer::prepare(const Chat& chat) const {
  check_variables(chat.variables);
  if (chat.continue_final_message && !chat.schema.is_null()) {
    fail(ErrorCode::InvalidArgument,
         "response_format: a schema cannot be enforced on a message that is already begun");
  }
  const text::CallSyntax& syntax = *traits().calls;
  const std::shared_ptr<const text::ToolSet> tools = read_tools(chat);
  const bool is_harmony = &thoughts_ == &text::harmony::analysis;
  if (tools && is_harmony != (&syntax == &text::harmony_syntax())) {
    fail(ErrorCode::Unsupported,
         "tools: the chat template is in the harmony format, but does not write calls in it");
  }
  const bool may_call = tools && chat.tool_choice != ToolChoice::None;
  // Tools that may not be called stay in the prompt, for the prefix cache, if a call opens with one
  // token or is a message of its own. Barred from a longer opening, a model would write a near
  // miss.
  const bool shows_tools =
      may_call ||
      (tools && (is_harmony || (syntax.bare_openings.empty() && is_token(syntax.marker))));

  const nlohmann::ordered_json variables = template_variables(chat.variables);
  const text::RenderedPrompt rendered = text::render_conversation(
      parsed().chat_template, traits(),
      {chat.messages, shows_tools ? &chat.tools : nullptr, variables, chat.continue_final_message});
  if (chat.screen) {
    chat.screen(rendered.text);
  }

  PreparedChat prepared;
  prepared.prompt = {tokenizer_.encode(rendered.text, rendered.literal, parsed().markup),
                     !chat.continue_final_message};
  prepared.format = {.reasoning = chat.continue_final_message
                                      ? reasoning_within(chat.messages.back())
                                      : reasoning_after(rendered.text),
                     .calls = may_call ? &syntax : nullptr,
                     .tools = may_call ? tools : nullptr,
                     .json_content = !chat.schema.is_null(),
                     .continues = chat.continue_final_message,
                     .thoughts = &thoughts_};
  prepared.spelled_tokens = spelled_tokens(prepared.format);
  if (shows_tools || !chat.schema.is_null()) {
    const bool is_named = chat.tool_choice == ToolChoice::Named;
    prepared.grammar =
        grammar_for(chat,
                    {.format = prepared.format,
                     .barred = &syntax,
                     .must_call = is_named || chat.tool_choice == ToolChoice::Required,
                     .only_tool = is_named ? tools->find(chat.tool_name) : nullptr,
                     .parallel_calls = chat.parallel_calls,
                     .schema = chat.schema.is_null() ? nullptr : &chat.schema},
                    prepared.spelled_tokens);
  }
  return prepared;
}

const ChatPreparer::Parsed& ChatPreparer::parsed() const {
  const std::lock_guard lock(mutex_);
  if (!parsed_) {
    const text::Vocabulary& vocabulary = tokenizer_.vocabulary();
    const auto spelling = [&](std::optional<TokenId> token) {
      return std::string(token ? tokenizer_.spelling(*token) : "");
    };
    const text::ChatTemplate chat_template(source_, spelling(vocabulary.bos),
                                           spelling(vocabulary.eos));
    parsed_ = {chat_template, find_markup(tokenizer_, source_, chat_template)};
  }
  return *parsed_;
}

const text::TemplateTraits& ChatPreparer::traits() const {
  const text::ChatTemplate& chat_template = parsed().chat_template;
  const std::lock_guard lock(mutex_);
  return traits_ ? *traits_ : traits_.emplace(chat_template);
}

bool ChatPreparer::is_token(std::string_view spelling) const {
  return std::ranges::any_of(tokenizer_.vocabulary().added_tokens, [&](const auto& token) {
    return tokenizer_.spelling(token.id) == spelling;
  });
}

bool ChatPreparer::has_reasoning() const {
  return contains(source_, thoughts_.close) || contains(source_, thoughts_.open) ||
         is_token(thoughts_.open);
}

text::Reasoning ChatPreparer::reasoning_after(std::string_view prompt) const {
  prompt = prompt.substr(0, prompt.find_last_not_of(text::white_space) + 1);
  if (!has_reasoning() || prompt.ends_with(thoughts_.close)) {
    return text::Reasoning::Never;
  }
  return prompt.ends_with(formatted("{}{}", thoughts_.open, thoughts_.label))
             ? text::Reasoning::Open
             : text::Reasoning::Optional;
}

// Templates with interleaved reasoning do not let it stand in the content.
text::Reasoning ChatPreparer::reasoning_within(const nlohmann::ordered_json& message) const {
  const auto& content = text::field(message, "content");
  const std::string begun = content.is_string() ? content.get<std::string>() : "";
  const bool is_open = has_reasoning() && !thoughts_.is_interleaved &&
                       begun.starts_with(thoughts_.open) && !contains(begun, thoughts_.close);
  return is_open ? text::Reasoning::Open : text::Reasoning::Never;
}

// gpt-oss knows three efforts, and always reasons.
nlohmann::ordered_json ChatPreparer::template_variables(nlohmann::ordered_json given) const {
  if (&thoughts_ == &text::harmony::analysis) {
    const nlohmann::ordered_json effort = text::field(given, "reasoning_effort");
    if (effort == "none" || effort == "minimal" ||
        (effort.is_null() && text::field(given, "enable_thinking") == false)) {
      given["reasoning_effort"] = "low";
    } else if (effort == "xhigh" || effort == "max") {
      given["reasoning_effort"] = "high";
    }
  }
  return given;
}

std::vector<TokenId> ChatPreparer::spelled_tokens(const text::ReplyFormat& format) const {
  const text::Vocabulary& vocabulary = tokenizer_.vocabulary();
  std::vector<TokenId> spelled;
  for (const text::AddedToken& token : vocabulary.added_tokens) {
    const std::string& spelling = vocabulary.spellings[token.id];
    if (vocabulary.kinds[token.id] == text::TokenKind::Control && !spelling.empty() &&
        format.uses(spelling)) {
      spelled.push_back(token.id);
    }
  }
  return spelled;
}

ChatPreparer::Grammar ChatPreparer::grammar_for(const Chat& chat, const text::ReplyRules& rules,
                                                std::span<const TokenId> spelled_tokens) const {
  const auto dumped = [](const nlohmann::ordered_json& json) {
    return json.dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace);
  };
  std::string key = formatted("{} {} {} {} {} {} {} {}", chat.cache_scope,
                              static_cast<int>(rules.format.reasoning), rules.format.continues,
                              static_cast<int>(chat.tool_choice), chat.parallel_calls,
                              dumped(chat.schema), dumped(chat.tools), chat.tool_name);
  {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find(grammars_, key, &std::pair<std::string, Grammar>::first);
    if (found != grammars_.end()) {
      grammars_.splice(grammars_.begin(), grammars_, found);
      return found->second;
    }
  }
  // Outside the lock, so that one request's schemas do not hold up the others.
  Grammar grammar = text::compile_reply(compiler_, rules, spelled_tokens);
  if (key.size() <= max_key_bytes) {
    const std::lock_guard lock(mutex_);
    grammars_.emplace_front(std::move(key), grammar);
    grammars_.resize(std::min(grammars_.size(), max_cached_grammars));
  }
  return grammar;
}

}  // namespace idaten::llm
