// The one request that every dialect is translated to, and the fields that they spell alike.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "apis/apis.h"
#include "apis/conversation.h"

namespace idaten::server {

struct Request {
  // A chat, or else things to continue: each a string or a list of token ids.
  std::optional<Conversation> conversation;
  std::vector<Field> prompts;

  llm::GenerationOptions options;
  size_t choices = 1;  // For each prompt.
  bool stream = false;
};

// Reads `stream` and the sampling options, and refuses other servers' options that Idaten lacks.
Request read_common_fields(const Backend& backend, const Field& body);

// -1 stands for no limit.
void read_max_tokens(const Field& field, llm::GenerationOptions& options);
// A string or a list of them.
void read_stop_strings(const Field& field, llm::GenerationOptions& options);
void read_top_logprobs(const Field& field, llm::GenerationOptions& options);

// A string, or a list of parts that are all text.
std::string read_text(const Field& content, std::string_view separator = "\n");

}  // namespace idaten::server
