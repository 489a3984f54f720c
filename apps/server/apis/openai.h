// What OpenAI's three APIs share.
#pragma once

#include <string>
#include <vector>

#include "apis/reply.h"
#include "apis/request.h"

namespace idaten::server::openai {

// Chat completions keep the details of a tool or a format in a member that is named after its type.
// The Responses API keeps them beside the type.
enum class Layout { Nested, Flat };

// `tools`, `tool_choice` and `parallel_tool_calls`.
void read_tools(const Field& body, Layout layout, Conversation& conversation);
// Of a call or a choice, with its `namespace`.
std::string read_tool_name(const Field& named);
void read_format(const Field& format, Layout layout, Conversation& conversation);
void read_effort(const Field& effort, Conversation& conversation);
// Under the name that a template knows.
std::string read_role(const Field& role);

// What a token prints, or a control token's spelling. Part of a character is "bytes:\xe2\x80".
std::string token_label(const text::Tokenizer& tokenizer, llm::TokenId token);
JsonText logprob_value(double logprob);
// Of the tokens from `first` to `end`, with their bytes and alternatives.
JsonText token_logprobs(const text::Tokenizer& tokenizer, const llm::Generation& generation,
                        size_t first, size_t end);

// The envelope of completions and chat completions, and of their chunks.
class CompletionWriter : public ReplyWriter {
 public:
  struct Names {
    std::string_view id_prefix;
    std::string_view whole;
    std::string_view chunk;
  };

  Dialect dialect() const override { return Dialect::OpenAi; }
  JsonText whole(const Reply& reply) override;
  void end(const Reply& reply) override;
  void fail(const HttpError& error) override;

 protected:
  CompletionWriter(const Backend& backend, const Field& body, const Request& request,
                   const Names& names);

  virtual Member whole_content(const Choice& choice) const = 0;
  // Of the tokens from `first` on.
  virtual JsonText logprobs(const Choice& choice, size_t first) const = 0;

  // With the log-probabilities that no chunk has had yet.
  void emit_chunk(const Choice& choice, const Member& content, bool finished = false);
  const text::Tokenizer& tokenizer() const { return backend_.prompter.tokenizer(); }

 private:
  JsonText entry(const Choice& choice, const Member& content, size_t first_token,
                 bool finished) const;
  Members envelope(std::string_view type, const std::vector<JsonText>& choices) const;

  const Backend& backend_;
  Names names_;
  std::string id_;
  int64_t created_;
  bool has_logprobs_;
  bool streams_usage_;
  std::vector<size_t> sent_tokens_;  // For each choice.
};

}  // namespace idaten::server::openai
