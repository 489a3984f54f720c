// Turns conversations into prompts, grammars and reply formats, for one template and tokenizer.
#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "llm/prompter.h"
#include "text/prompt/template_traits.h"
#include "text/reply/reply_grammar.h"

namespace idaten::llm {

// Any number of threads may use one.
class ChatPreparer {
 public:
  // The template is parsed on first use, so that a broken one does not rule out raw prompts.
  ChatPreparer(text::Tokenizer tokenizer, text::GrammarCompiler compiler,
               std::string template_source);

  // The messages go to the template as they are. `variables` is an object, or null.
  PreparedChat prepare(std::span<const text::Message> messages,
                       const nlohmann::ordered_json& variables) const;
  PreparedChat prepare(const Chat& chat) const;

 private:
  struct Parsed {
    text::ChatTemplate chat_template;
    text::Markup markup;
  };

  using Grammar = std::shared_ptr<const text::CompiledGrammar>;

  const Parsed& parsed() const;
  const text::TemplateTraits& traits() const;

  bool is_token(std::string_view spelling) const;
  bool has_reasoning() const;
  text::Reasoning reasoning_after(std::string_view prompt) const;
  text::Reasoning reasoning_within(const nlohmann::ordered_json& message) const;
  nlohmann::ordered_json template_variables(nlohmann::ordered_json given) const;
  std::vector<TokenId> spelled_tokens(const text::ReplyFormat& format) const;
  Grammar grammar_for(const Chat& chat, const text::ReplyRules& rules,
                      std::span<const TokenId> spelled_tokens) const;

  text::Tokenizer tokenizer_;
  std::string source_;
  const text::ReasoningSyntax& thoughts_;
  text::GrammarCompiler compiler_;

  mutable std::mutex mutex_;
  mutable std::optional<Parsed> parsed_;
  mutable std::optional<text::TemplateTraits> traits_;
  // By all that they depend on, the last used first. An agent sends the same tools at every step.
  mutable std::list<std::pair<std::string, Grammar>> grammars_;
};

}  // namespace idaten::llm
