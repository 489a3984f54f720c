#include "apis/choice_builder.h"

#include <algorithm>
#include <utility>

#include "apis/field.h"
#include "base/utf8.h"
#include "llm/token_text.h"

namespace idaten::server {
namespace {

// Puts all that came before in front of what has been gained.
template <typename Sequence>
void prepend(Sequence& earlier, Sequence& gained) {
  earlier.insert(earlier.end(), gained.begin(), gained.end());
  gained.swap(earlier);
}

}  // namespace

ChoiceBuilder::ChoiceBuilder(Choice& choice, const text::Tokenizer& tokenizer,
                             const llm::Task& task, const text::ReplyFormat& format,
                             ReplyWriter* stream)
    : choice_(choice),
      tokenizer_(tokenizer),
      spelled_tokens_(task.options.spelled_tokens),
      drop_space_(llm::drops_first_space(tokenizer, task.prompt)),
      parser_(format),
      stream_(stream) {}

void ChoiceBuilder::add(llm::Progress progress) {
  llm::Generation& all = choice_.generation;
  llm::Generation& gained = progress.gained;
  for (const llm::TokenId token : gained.tokens) {
    text_ends_.push_back(measure(token));
  }
  prepend(all.text, gained.text);
  prepend(all.tokens, gained.tokens);
  prepend(all.logprobs, gained.logprobs);
  prepend(all.alternatives, gained.alternatives);
  all = std::move(gained);

  if (progress.finished && all.finish_reason == llm::FinishReason::End && !all.tokens.empty() &&
      llm::is_end_token(tokenizer_, all.tokens.back())) {
    text_ends_.pop_back();
  }
  // A token waits while its text may be the start of a stop string.
  while (choice_.offsets.size() < text_ends_.size()) {
    const size_t end = text_ends_[choice_.offsets.size()];
    if (end > all.text.size() && !progress.finished) {
      return;
    }
    choice_.offsets.push_back(parsed_characters_);
    parse_until(end);
  }
  if (progress.finished) {
    finish();
  }
}

size_t ChoiceBuilder::measure(llm::TokenId token) {
  const std::string_view bytes =
      llm::printed_bytes(tokenizer_, token, spelled_tokens_, drop_space_);
  return (text_ends_.empty() ? 0 : text_ends_.back()) + measured_.push(bytes).size();
}

void ChoiceBuilder::parse_until(size_t end) {
  const std::string_view text =
      std::string_view(choice_.generation.text).substr(0, end).substr(parsed_bytes_);
  parsed_bytes_ += text.size();
  parsed_characters_ += count_character_starts(text);
  apply(parser_.push(text));
}

void ChoiceBuilder::apply(const std::vector<text::ReplyEvent>& events) {
  using Kind = text::ReplyEvent::Kind;
  for (const text::ReplyEvent& event : events) {
    if (event.kind == Kind::CallStart) {
      open(Part::Kind::Call, event.text);
      continue;
    }
    const Part::Kind kind = event.kind == Kind::Reasoning ? Part::Kind::Reasoning
                            : event.kind == Kind::Content ? Part::Kind::Text
                                                          : Part::Kind::Call;
    if (choice_.parts.empty() || choice_.parts.back().kind != kind) {
      open(kind);
    }
    extend(event.text);
  }
}

void ChoiceBuilder::open(Part::Kind kind, const std::string& name) {
  close();
  const size_t first_token =
      choice_.parts.empty() ? 0 : std::max(choice_.offsets.size(), size_t{1}) - 1;
  choice_.parts.push_back({kind, unique_id(), name, "", first_token, first_token});
  choice_.calls += kind == Part::Kind::Call ? 1 : 0;
  if (stream_ != nullptr) {
    stream_->open(choice_);
  }
}

void ChoiceBuilder::extend(std::string_view text) {
  choice_.parts.back().text += text;
  choice_.parts.back().end_token = choice_.offsets.size();
  if (stream_ != nullptr) {
    stream_->extend(choice_, text);
  }
}

void ChoiceBuilder::close() {
  if (stream_ != nullptr && !choice_.parts.empty()) {
    stream_->close(choice_);
  }
}

void ChoiceBuilder::finish() {
  parse_until(std::string::npos);
  apply(parser_.finish());
  if (!choice_.parts.empty()) {
    Part& last = choice_.parts.back();
    const bool stopped_in_call = choice_.generation.finish_reason == llm::FinishReason::Stop &&
                                 last.kind == Part::Kind::Call && !Field::try_parse(last.text);
    last.cut_off = choice_.cut_off() || stopped_in_call;
  }
  // Clients read the first text without asking whether there is one.
  if (choice_.parts.empty() || choice_.parts.back().kind == Part::Kind::Reasoning) {
    open(Part::Kind::Text);
    choice_.parts.back().cut_off = choice_.cut_off();
    choice_.parts.back().first_token = choice_.offsets.size();
    extend("");
  }
  close();
  if (stream_ != nullptr) {
    stream_->finish(choice_);
  }
}

}  // namespace idaten::server
