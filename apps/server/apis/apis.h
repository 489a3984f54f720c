// The handlers of OpenAI's and Anthropic's APIs.
#pragma once

#include <string>

#include "http/exchange.h"
#include "llm/embedding/embedding_queue.h"
#include "llm/service.h"

namespace idaten::server {

// What the handlers of all connections share, for a model that generates.
struct Backend {
  std::string model_name;
  const llm::Prompter& prompter;
  llm::Service& service;
  llm::GenerationOptions defaults;
};

// The same for an embedding model or a reranker.
struct EmbeddingBackend {
  std::string model_name;
  const llm::EmbeddingModel& model;
  llm::EmbeddingQueue& queue;
};

// The server's one model, which has one of the two backends.
struct ServedModel {
  std::string name;
  size_t context;
  models::ModelKind kind;
  Backend* generation = nullptr;
  EmbeddingBackend* embedding = nullptr;
};

// Each blocks until its answer is sent or its client is gone. It throws an HttpError only while
// nothing has been sent; a later failure is an event of the stream.
void chat_completions(Backend& backend, Exchange& exchange);
void completions(Backend& backend, Exchange& exchange);
void responses(Backend& backend, Exchange& exchange);
void messages(Backend& backend, Exchange& exchange);
void count_tokens(Backend& backend, Exchange& exchange);
void embeddings(EmbeddingBackend& backend, Exchange& exchange);
void rerank(EmbeddingBackend& backend, Exchange& exchange);
// Both /v1/models and /v1/models/NAME, in a shape that the clients of both dialects read.
void list_models(const ServedModel& served, Exchange& exchange);

// As JSON, whatever bytes the message holds.
std::string error_body(Dialect dialect, const HttpError& error);

}  // namespace idaten::server
