// Turns the progress of one answer into the parts of a choice.
#pragma once

#include "apis/reply.h"
#include "llm/service.h"
#include "text/reply/reply_parser.h"

namespace idaten::server {

// It goes token by token, so that neither the parts nor the events depend on how the progress is
// batched.
class ChoiceBuilder {
 public:
  // `stream` is null unless the reply is streamed.
  ChoiceBuilder(Choice& choice, const text::Tokenizer& tokenizer, const llm::Task& task,
                const text::ReplyFormat& format, ReplyWriter* stream);

  void add(llm::Progress progress);

 private:
  // Where the text of the next token ends, were there no stop string.
  size_t measure(llm::TokenId token);
  void parse_until(size_t end);
  void apply(const std::vector<text::ReplyEvent>& events);
  void open(Part::Kind kind, const std::string& name = "");
  void extend(std::string_view text);
  void close();
  void finish();

  Choice& choice_;
  const text::Tokenizer& tokenizer_;
  std::vector<llm::TokenId> spelled_tokens_;
  bool drop_space_;
  text::ReplyParser parser_;
  ReplyWriter* stream_;

  text::TextStream measured_;
  std::vector<size_t> text_ends_;  // For each token.
  size_t parsed_bytes_ = 0;
  size_t parsed_characters_ = 0;
};

}  // namespace idaten::server
