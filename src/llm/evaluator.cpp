#include "llm/evaluator.h"

#include <algorithm>
#include <array>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/stopwatch.h"
#include "models/decoder.h"

namespace idaten::llm {
namespace {

// Drafts and batches change the number of rows from pass to pass, and planning costs a good part
// of a small pass. This many plans cover every length of a draft.
constexpr size_t kept_plans = 20;

std::vector<KvPool::Part> page_parts(const runtime::Program& program,
                                     const platform::WorkerPool& pool) {
  std::vector<KvPool::Part> parts;
  // A pool with too few groups is the execution's to refuse.
  for (const size_t bytes : program.page_bytes()) {
    parts.push_back({bytes, pool.groups()[parts.size() % pool.groups().size()].node});
  }
  return parts;
}

// Left to the stores of a pass, each fault would keep all workers but one waiting.
void fault_in(std::span<const std::span<std::byte>> parts, platform::WorkerPool& pool) {
  std::vector<std::byte*> places;
  for (const std::span<std::byte> part : parts) {
    for (size_t offset = 0; offset < part.size(); offset += platform::huge_page) {
      places.push_back(&part[offset]);
    }
  }
  if (places.size() > 1) {
    pool.parallel_for(places.size(), 0,
                      [&](size_t index, std::byte* /*scratch*/) { *places[index] = {}; });
  }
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

std::vector<Shape> input_shapes(size_t tokens, size_t pages, size_t logit_rows, size_t sequences) {
  return {{tokens}, {tokens}, {tokens}, {sequences, pages}, {logit_rows}};
}

// Chunks are of equal size: a short last one would read all of the weights for little work.
size_t next_chunk(size_t tokens, size_t room) {
  return tokens <= room ? tokens : divide_up(tokens, divide_up(tokens, room));
}

Evaluator::Plan::Plan(const Evaluator& owner)
    : execution(owner.model_.program, owner.pool_, owner.workspace_, owner.options_.sync) {}

Evaluator::Evaluator(const Model& model, platform::WorkerPool& pool, const SessionOptions& options)
    : model_(model),
      pool_(pool),
      options_(options),
      context_(context_of(model.config, options)),
      table_columns_(pages_for(context_)),
      kv_(page_parts(model.program, pool)) {
  if (options.prefill_chunk == 0) {
    fail(ErrorCode::InvalidArgument, "the prefill chunk must be at least one token");
  }
  plans_.emplace_back(*this);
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
  gather_inputs(batch);
  fault_in(kv_.take_untouched(), pool_);
  // It never shrinks, since growing again would fill it with zeros.
  logits_.resize(std::max(logits_.size(), logit_rows_.size() * model_.config.vocabulary));
  runtime::Execution& execution =
      plan_for(input_shapes(tokens_.size(), table_columns_, logit_rows_.size(), batch.size()));
  execution.bind_input(models::Tokens, tokens_.data());
  execution.bind_input(models::Positions, positions_.data());
  execution.bind_input(models::Sequences, sequences_.data());
  execution.bind_input(models::PageTable, page_table_.data());
  execution.bind_input(models::LogitRows, logit_rows_.data());
  execution.bind_output(0, logits_.data());
  for (size_t part = 0; part < model_.program.page_bytes().size(); ++part) {
    execution.bind_pages(part, kv_.pages(part));
  }
  const Stopwatch clock;
  execution.invoke(options_.cancel);
  pass_seconds_ = clock.seconds();

  std::span<const TokenId> cached = tokens_;
  for (const Continuation& part : batch) {
    part.sequence->extend(cached.first(part.tokens.size()));
    cached = cached.subspan(part.tokens.size());
  }
}

std::span<const float> Evaluator::append(Sequence& sequence, std::span<const TokenId> tokens) {
  do {
    const size_t count = next_chunk(tokens.size(), options_.prefill_chunk);
    const size_t logit_rows = count == tokens.size() ? 1 : 0;
    evaluate(std::array{Continuation{&sequence, tokens.first(count), logit_rows}});
    tokens = tokens.subspan(count);
  } while (!tokens.empty());
  return logits(0);
}

std::span<const float> Evaluator::logits(size_t row) const {
  return std::span(logits_).subspan(row * model_.config.vocabulary, model_.config.vocabulary);
}

void Evaluator::gather_inputs(std::span<const Continuation> batch) {
  for (std::vector<int32_t>* input : {&tokens_, &positions_, &sequences_, &logit_rows_}) {
    input->clear();
  }
  // What an earlier pass left beyond a sequence's pages is never read.
  page_table_.resize(std::max(page_table_.size(), batch.size() * table_columns_), -1);
  for (size_t row = 0; row < batch.size(); ++row) {
    const auto& [sequence, tokens, logit_rows] = batch[row];
    check(sequence->size(), tokens);
    sequence->reserve(tokens.size());
    std::ranges::copy(sequence->pages(), page_table_.begin() + row * table_columns_);
    for (size_t index = 0; index < tokens.size(); ++index) {
      if (index + logit_rows >= tokens.size()) {
        logit_rows_.push_back(static_cast<int32_t>(tokens_.size()));
      }
      tokens_.push_back(tokens[index]);
      positions_.push_back(static_cast<int32_t>(sequence->size() + index));
      sequences_.push_back(static_cast<int32_t>(row));
    }
  }
}

runtime::Execution& Evaluator::plan_for(const std::vector<Shape>& shapes) {
  auto plan = std::ranges::find(plans_, shapes, &Plan::shapes);
  if (plan == plans_.end()) {
    if (plans_.size() < kept_plans) {
      plans_.emplace_back(*this);
    }
    plan = std::prev(plans_.end());
    plan->shapes = shapes;
  }
  plans_.splice(plans_.begin(), plans_, plan);
  plan->execution.reshape(shapes);
  return plan->execution;
}

}  // namespace idaten::llm
