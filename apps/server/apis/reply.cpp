#include "apis/reply.h"

#include <algorithm>
#include <random>
#include <utility>

#include "base/error.h"

namespace idaten::server {

bool Choice::cut_off() const {
  return generation.finish_reason != llm::FinishReason::End &&
         generation.finish_reason != llm::FinishReason::Stop;
}

std::string Choice::joined(Part::Kind kind) const {
  std::string text;
  for (const Part& part : parts) {
    if (part.kind == kind) {
      text += part.text;
    }
  }
  return text;
}

Usage Reply::usage() const {
  Usage usage;
  for (const Choice& choice : choices) {
    if (choice.index % choices_per_prompt == 0) {
      usage.prompt_tokens += choice.prompt_tokens;
      usage.cached_tokens += choice.generation.cached_tokens;
    }
    usage.generated_tokens += choice.generation.tokens.size();
    if (!choice.parts.empty() && choice.parts.front().kind == Part::Kind::Reasoning) {
      usage.reasoning_tokens += choice.parts.front().end_token;
    }
  }
  return usage;
}

std::string ReplyWriter::take_events() {
  return std::exchange(events_, {});
}

void ReplyWriter::emit(const JsonText& data) {
  events_ += formatted("data: {}\n\n", data.text());
}

void ReplyWriter::emit(std::string_view type, Members members) {
  members.insert(members.begin(), {"type", type});
  events_ += formatted("event: {}\n", type);
  emit(object(members));
}

std::string unique_id() {
  constexpr std::string_view alphabet =
      "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
  thread_local std::mt19937_64 random = [] {
    std::random_device device;
    return std::mt19937_64(uint64_t{device()} << 32 | device());
  }();
  std::string id(24, ' ');
  for (char& character : id) {
    character = alphabet[random() % alphabet.size()];
  }
  return id;
}

}  // namespace idaten::server
