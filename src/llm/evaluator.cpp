#include "llm/evaluator.h"

#include <algorithm>
#include <array>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/stopwatch.h"

namespace idaten::llm {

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

// Chunks are of equal size: a short last one would read all of the weights for little work.
size_t next_chunk(size_t tokens, size_t room) {
  return tokens <= room ? tokens : divide_up(tokens, divide_up(tokens, room));
}

Evaluator::Evaluator(const Model& model, platform::WorkerPool& pool, const SessionOptions& options)
    : model_(model),
      options_(options),
      context_(context_of(model.config, options)),
      kv_(model, pool),
      runner_(model, pool, options.sync),
      inputs_{.table_columns = pages_for(context_)} {
  if (options.prefill_chunk == 0) {
    fail(ErrorCode::InvalidArgument, "the prefill chunk must be at least one token");
  }
  if (platform::Ranks* ranks = model.program.ranks()) {
    followers_.emplace(*ranks, kv_);
  }
}

void Evaluator::check(size_t kept, std::span<const TokenId> tokens) const {
  if (tokens.empty()) {
    fail(ErrorCode::InvalidArgument, "the prompt is empty");
  }
  check_fits(kept + tokens.size(), context_);
  for (const TokenId token : tokens) {
    if (token < 0 || static_cast<size_t>(token) >= model_.config.vocabulary) {
      fail(ErrorCode::InvalidArgument, "token {} is out of range: the model has {} embeddings",
           token, model_.config.vocabulary);
    }
  }
}

void Evaluator::evaluate(std::span<const Continuation> batch) {
  bool has_run = false;
  try {
    gather_inputs(batch);
    // A pass that never starts spoils no state.
    if (options_.cancel != nullptr && *options_.cancel) {
      fail(ErrorCode::Cancelled, "cancelled");
    }
    runner_.prepare(inputs_, kv_);
    const Stopwatch clock;
    has_run = true;
    invoke();
    pass_seconds_ = clock.seconds();

    std::span<const TokenId> evaluated = inputs_.tokens;
    for (const Continuation& part : batch) {
      part.sequence->extend(evaluated.first(part.tokens.size()), part.rollback);
      evaluated = evaluated.subspan(part.tokens.size());
    }
  } catch (...) {
    for (const Continuation& part : batch) {
      part.sequence->abandon(has_run);
    }
    throw;
  }
}

void Evaluator::invoke() {
  followers_ ? followers_->run(inputs_, execution()) : execution().invoke(options_.cancel);
}

std::span<const float> Evaluator::append(Sequence& sequence, std::span<const TokenId> tokens,
                                         const Rollback& rollback) {
  do {
    const size_t count = next_chunk(tokens.size(), options_.prefill_chunk);
    const bool is_last = count == tokens.size();
    evaluate(std::array{Continuation{&sequence,
                                     tokens.first(count),
                                     is_last ? size_t{1} : 0,
                                     {is_last ? rollback.tentative : 0, rollback.marks}}});
    tokens = tokens.subspan(count);
  } while (!tokens.empty());
  return logits(0);
}

void Evaluator::gather_inputs(std::span<const Continuation> batch) {
  for (std::vector<int32_t>* input : {&inputs_.tokens, &inputs_.positions, &inputs_.sequences,
                                      &inputs_.logit_rows, &inputs_.regimes}) {
    input->clear();
  }
  inputs_.stretches.clear();
  inputs_.table_rows = batch.size();
  for (size_t row = 0; row < batch.size(); ++row) {
    const auto& [sequence, tokens, logit_rows, rollback] = batch[row];
    check(sequence->size(), tokens);
    sequence->reserve(tokens.size(), rollback);
    gather_state(*sequence, row, tokens.size());
    for (size_t index = 0; index < tokens.size(); ++index) {
      if (index + logit_rows >= tokens.size()) {
        inputs_.logit_rows.push_back(static_cast<int32_t>(inputs_.tokens.size()));
      }
      inputs_.tokens.push_back(tokens[index]);
      inputs_.positions.push_back(static_cast<int32_t>(sequence->size() + index));
      inputs_.sequences.push_back(static_cast<int32_t>(row));
    }
  }
}

// Before the sequence's `count` tokens join the batch.
void Evaluator::gather_state(const Sequence& sequence, size_t row, size_t count) {
  sequence.pages().list(inputs_.row_of(inputs_.page_table, row));
  if (kv_.window() != 0) {
    sequence.state().window().list(inputs_.row_of(inputs_.window_table, row));
  }
  if (kv_.is_recurrent()) {
    for (const ir::Stretch& stretch : sequence.state().stretches()) {
      inputs_.stretches.emplace_back(stretch).first += static_cast<int32_t>(inputs_.tokens.size());
    }
    inputs_.stretches.resize((row + 1) * Sequence::max_stretches);
  }
  inputs_.regimes.insert(inputs_.regimes.end(), count, sequence.is_long() ? 1 : 0);
}

}  // namespace idaten::llm
