#include "llm/session.h"

#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"
#include "models/decoder.h"

namespace idaten::llm {
namespace {

void check_ids(std::span<const TokenId> tokens, size_t vocabulary) {
  for (const TokenId token : tokens) {
    if (token < 0 || static_cast<size_t>(token) >= vocabulary) {
      fail(ErrorCode::InvalidArgument, "token {} is out of range: the model has {} embeddings",
           token, vocabulary);
    }
  }
}

std::vector<KvPool::Part> page_parts(const runtime::Program& program,
                                     const platform::WorkerPool& pool) {
  std::vector<KvPool::Part> parts;
  for (const size_t bytes : program.page_bytes()) {
    parts.push_back({bytes, pool.groups()[parts.size()].node});
  }
  return parts;
}

}  // namespace

size_t context_of(const models::Config& config, const SessionOptions& options) {
  if (options.context > config.context) {
    fail(ErrorCode::InvalidArgument, "a context of {} tokens is more than the model's {}",
         options.context, config.context);
  }
  return options.context == 0 ? config.context : options.context;
}

void check_fits(size_t tokens, size_t context) {
  if (tokens > context) {
    fail(ErrorCode::ContextOverflow, "the prompt has {} tokens, but the context holds {}", tokens,
         context);
  }
}

std::vector<Shape> input_shapes(size_t tokens, size_t pages, size_t logit_rows) {
  return {{tokens}, {tokens}, {tokens}, {1, pages}, {logit_rows}};
}

Session::Session(const Model& model, platform::WorkerPool& pool, const SessionOptions& options)
    : model_(model),
      options_(options),
      context_(context_of(model.config, options)),
      execution_(model.program, pool, std::make_shared<runtime::Workspace>(), options.sync),
      kv_(page_parts(model.program, pool)),
      page_table_(divide_up(context_, ir::page_positions), -1) {
  if (options.prefill_chunk == 0) {
    fail(ErrorCode::InvalidArgument, "the prefill chunk must be at least one token");
  }
}

std::span<const float> Session::append(std::span<const TokenId> tokens) {
  return continue_from(tokens_.size(), tokens);
}

std::span<const float> Session::continue_from(size_t kept, std::span<const TokenId> tokens) {
  if (tokens.empty()) {
    fail(ErrorCode::InvalidArgument, "the prompt is empty");
  }
  check_fits(kept + tokens.size(), context_);
  check_ids(tokens, model_.config.vocabulary);
  tokens = hold(tokens);
  truncate(kept);
  // Chunks of equal size: a short last one would read all of the weights for little work.
  for (size_t chunks = divide_up(tokens.size(), options_.prefill_chunk); chunks > 0; --chunks) {
    const size_t count = divide_up(tokens.size(), chunks);
    evaluate(tokens.first(count), chunks == 1 ? 1 : 0);
    tokens = tokens.subspan(count);
  }
  return logits_;
}

void Session::append(std::span<const TokenId> tokens,
                     const std::function<void(std::span<const float>)>& visit) {
  check_fits(tokens_.size() + tokens.size(), context_);
  check_ids(tokens, model_.config.vocabulary);
  tokens = hold(tokens);
  constexpr size_t logit_bytes = size_t{24} << 20;
  const size_t vocabulary = model_.config.vocabulary;
  const size_t chunk =
      std::min(options_.prefill_chunk, divide_up(logit_bytes, vocabulary * sizeof(float)));
  while (!tokens.empty()) {
    const size_t count = std::min(chunk, tokens.size());
    evaluate(tokens.first(count), count);
    for (size_t row = 0; row < count; ++row) {
      visit(std::span(logits_).subspan(row * vocabulary, vocabulary));
    }
    tokens = tokens.subspan(count);
  }
}

std::span<const float> Session::assign(std::span<const TokenId> tokens) {
  // The last token is always evaluated, since logits are not kept.
  const auto reusable = tokens.first(tokens.empty() ? 0 : tokens.size() - 1);
  const size_t kept = std::ranges::mismatch(tokens_, reusable).in1 - tokens_.begin();
  return continue_from(kept, tokens.subspan(kept));
}

void Session::truncate(size_t size) {
  tokens_.resize(std::min(size, tokens_.size()));
  while (pages_held_ > divide_up(tokens_.size(), ir::page_positions)) {
    kv_.release(std::exchange(page_table_[--pages_held_], -1));
  }
}

std::span<const TokenId> Session::hold(std::span<const TokenId> tokens) {
  pending_.assign(tokens.begin(), tokens.end());
  return pending_;
}

void Session::evaluate(std::span<const TokenId> tokens, size_t logit_rows) {
  const size_t count = tokens.size();
  const size_t old_pages = pages_held_;
  for (; pages_held_ * ir::page_positions < tokens_.size() + count; ++pages_held_) {
    page_table_[pages_held_] = kv_.acquire();
  }
  positions_.resize(count);
  std::iota(positions_.begin(), positions_.end(), static_cast<int32_t>(tokens_.size()));
  sequences_.resize(count);
  logit_rows_.resize(logit_rows);
  std::iota(logit_rows_.begin(), logit_rows_.end(), static_cast<int32_t>(count - logit_rows));
  logits_.resize(logit_rows * model_.config.vocabulary);

  execution_.reshape(input_shapes(count, page_table_.size(), logit_rows));
  execution_.bind_input(models::Tokens, tokens.data());
  execution_.bind_input(models::Positions, positions_.data());
  execution_.bind_input(models::Sequences, sequences_.data());
  execution_.bind_input(models::PageTable, page_table_.data());
  execution_.bind_input(models::LogitRows, logit_rows_.data());
  execution_.bind_output(0, logits_.data());
  for (size_t part = 0; part < model_.program.page_bytes().size(); ++part) {
    execution_.bind_pages(part, kv_.pages(part));
  }
  execution_.invoke(options_.cancel);
  if (pages_held_ != old_pages) {
    // The pages that this pass has started, and the one before them, which is now full.
    for (size_t page = std::max<size_t>(old_pages, 1) - 1; page < pages_held_; ++page) {
      kv_.settle(page_table_[page]);
    }
  }
  tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
}

}  // namespace idaten::llm
