// The one reply that every dialect translates, and the events by which it grows.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "apis/json_text.h"
#include "http/exchange.h"
#include "llm/answer.h"

namespace idaten::server {

struct Part {
  enum class Kind { Reasoning, Text, Call };

  Kind kind = Kind::Text;
  std::string id;    // Unique, and without a dialect's prefix.
  std::string name;  // Of a call's tool.
  std::string text;  // For a call, its arguments.
  // The tokens that it came from.
  size_t first_token = 0;
  size_t end_token = 0;
  bool cut_off = false;
};

struct Choice {
  size_t index = 0;
  size_t prompt_tokens = 0;
  std::vector<Part> parts;  // In the end, at least one is not reasoning.
  size_t calls = 0;         // Among those.
  // For each token that has gone into the parts, how many characters came before it. The token that
  // ends the answer is not among them.
  std::vector<size_t> offsets;
  llm::Generation generation;  // It may be ahead of the parts.

  bool cut_off() const;
  // The texts of all the parts of that kind.
  std::string joined(Part::Kind kind) const;
};

struct Usage {
  size_t prompt_tokens = 0;
  size_t cached_tokens = 0;  // Of those.
  size_t generated_tokens = 0;
  size_t reasoning_tokens = 0;  // Of those.
};

struct Reply {
  std::vector<Choice> choices;
  size_t choices_per_prompt = 1;

  // A prompt counts once, however many choices it has.
  Usage usage() const;
};

// Writes a reply in one dialect: either whole, or as events in the order below. Both come from the
// same parts, so they cannot differ.
class ReplyWriter {
 public:
  virtual ~ReplyWriter() = default;

  virtual Dialect dialect() const = 0;
  virtual JsonText whole(const Reply& reply) = 0;

  virtual void begin(const Reply& reply) = 0;
  // These three are about the choice's last part.
  virtual void open(const Choice& /*choice*/) {}
  virtual void extend(const Choice& choice, std::string_view text) = 0;
  virtual void close(const Choice& /*choice*/) {}
  virtual void finish(const Choice& /*choice*/) {}
  virtual void end(const Reply& reply) = 0;

  // At any time after begin().
  virtual void keep_alive() { events_ += ": keep-alive\n\n"; }
  virtual void fail(const HttpError& error) = 0;

  // The server-sent events since the last call.
  std::string take_events();

 protected:
  void emit(const JsonText& data);
  // An event whose name is also the `type` in its data.
  void emit(std::string_view type, Members members);

 private:
  std::string events_;
};

// 24 random letters and digits.
std::string unique_id();

}  // namespace idaten::server
