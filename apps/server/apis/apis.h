// The handlers of OpenAI's and Anthropic's APIs.
#pragma once

#include <string>

#include "http/exchange.h"
#include "llm/service.h"

namespace idaten::server {

// What the handlers of all connections share.
struct Backend {
  std::string model_name;
  const llm::Prompter& prompter;
  llm::Service& service;
  llm::GenerationOptions defaults;
};

// Each blocks until its answer is sent or its client is gone. It throws an HttpError only while
// nothing has been sent; a later failure is an event of the stream.
void chat_completions(Backend& backend, Exchange& exchange);
void completions(Backend& backend, Exchange& exchange);
void responses(Backend& backend, Exchange& exchange);
void messages(Backend& backend, Exchange& exchange);
void count_tokens(Backend& backend, Exchange& exchange);
// Both /v1/models and /v1/models/NAME, in a shape that the clients of both dialects read.
void models(Backend& backend, Exchange& exchange);

// As JSON, whatever bytes the message holds.
std::string error_body(Dialect dialect, const HttpError& error);

}  // namespace idaten::server
