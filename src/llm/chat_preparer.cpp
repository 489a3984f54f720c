#include "llm/chat_preparer.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "llm/chat.h"
#include "text/prompt/conversation.h"
#include "text/reply/tool_set.h"

namespace idaten::llm {
namespace {

constexpr size_t max_cached_grammars = 8;
constexpr size_t max_key_bytes = size_t{4} << 20;

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != text.npos;
}

// Other added tokens, such as runs of white space or Gemma's HTML tags, are ordinary text.
std::vector<TokenId> find_markup(const text::Vocabulary& vocabulary, std::string_view source) {
  constexpr std::string_view common =
      "<think></think><tool_call></tool_call><tool_response></tool_response>";
  std::vector<TokenId> markup;
  for (const text::AddedToken& token : vocabulary.added_tokens) {
    const std::string& spelling = vocabulary.spellings[token.id];
    const bool is_tag = (spelling.starts_with('<') && spelling.ends_with('>')) ||
                        (spelling.starts_with('[') && spelling.ends_with(']'));
    if (is_tag && vocabulary.kinds[token.id] != text::TokenKind::Control &&
        (contains(common, spelling) || contains(source, spelling))) {
      markup.push_back(token.id);
    }
  }
  std::ranges::sort(markup);
  return markup;
}

void check_variables(const nlohmann::ordered_json& variables) {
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
      compiler_(std::move(compiler)) {}

Prompt ChatPreparer::prompt(std::span<const text::Message> messages) const {
  std::vector<text::MessageText> answers;
  for (size_t index = 0; index < messages.size(); ++index) {
    if (messages[index].role == "assistant") {
      answers.push_back({index, "content", text::as_generated(messages[index].content)});
    }
  }
  const text::RenderedPrompt rendered = parsed().chat_template.render(messages, answers);
  return {tokenizer_.encode(rendered.text, rendered.literal, parsed().markup), true};
}

PreparedChat ChatPreparer::prepare(const Chat& chat) const {
  check_variables(chat.variables);
  if (chat.continue_final_message && !chat.schema.is_null()) {
    fail(ErrorCode::InvalidArgument,
         "response_format: a schema cannot be enforced on a message that is already begun");
  }
  const text::CallSyntax& syntax = traits().calls ? *traits().calls : text::hermes_syntax();
  const std::shared_ptr<const text::ToolSet> tools = read_tools(chat);
  const bool may_call = tools && chat.tool_choice != ToolChoice::None;
  // Tools that may not be called stay in the prompt, for the prefix cache, if a call opens with one
  // token. Barred from a longer opening, a model would write a near miss of it.
  const bool shows_tools =
      may_call || (tools && syntax.bare_openings.empty() && is_token(syntax.marker));

  const text::RenderedPrompt rendered =
      text::render_conversation(parsed().chat_template, traits(),
                                {chat.messages, shows_tools ? &chat.tools : nullptr, chat.variables,
                                 chat.continue_final_message});
  if (chat.screen) {
    chat.screen(rendered.text);
  }

  PreparedChat prepared;
  prepared.prompt = {tokenizer_.encode(rendered.text, rendered.literal, parsed().markup),
                     !chat.continue_final_message};
  prepared.format = {.reasoning = reasoning_after(chat, rendered.text),
                     .calls = may_call ? &syntax : nullptr,
                     .tools = may_call ? tools : nullptr,
                     .json_content = !chat.schema.is_null(),
                     .continues = chat.continue_final_message};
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
    parsed_ = {text::ChatTemplate(source_, spelling(vocabulary.bos), spelling(vocabulary.eos)),
               find_markup(vocabulary, source_)};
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

text::Reasoning ChatPreparer::reasoning_after(const Chat& chat, std::string_view prompt) const {
  using text::think_close;
  using text::think_open;
  if (!contains(source_, think_close) && !contains(source_, think_open) && !is_token(think_open)) {
    return text::Reasoning::Never;
  }
  if (chat.continue_final_message) {
    const auto& content = text::field(chat.messages.back(), "content");
    const std::string begun = content.is_string() ? content.get<std::string>() : "";
    return begun.starts_with(think_open) && !contains(begun, think_close) ? text::Reasoning::Open
                                                                          : text::Reasoning::Never;
  }
  prompt = prompt.substr(0, prompt.find_last_not_of(text::white_space) + 1);
  return prompt.ends_with(think_open)    ? text::Reasoning::Open
         : prompt.ends_with(think_close) ? text::Reasoning::Never
                                         : text::Reasoning::Optional;
}

std::vector<TokenId> ChatPreparer::spelled_tokens(const text::ReplyFormat& format) const {
  const text::Vocabulary& vocabulary = tokenizer_.vocabulary();
  std::vector<TokenId> spelled;
  for (const text::AddedToken& token : vocabulary.added_tokens) {
    const std::string& spelling = vocabulary.spellings[token.id];
    const bool is_think = spelling == text::think_open || spelling == text::think_close;
    if (vocabulary.kinds[token.id] == text::TokenKind::Control && !spelling.empty() &&
        (is_think ? format.reasoning != text::Reasoning::Never
                  : format.calls != nullptr && format.calls->uses(spelling))) {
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
  std::string key =
      formatted("{} {} {} {} {} {} {}", static_cast<int>(rules.format.reasoning),
                rules.format.continues, static_cast<int>(chat.tool_choice), chat.parallel_calls,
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
