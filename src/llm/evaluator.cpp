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

std::vector<Shape> input_shapes(const ir::Graph& graph, size_t tokens, size_t pages,
                                size_t logit_rows, size_t sequences) {
  std::vector<Shape> shapes = {{tokens}, {tokens}, {tokens}, {sequences, pages}, {logit_rows}};
  for (const ir::ValueId input : std::span(graph.inputs()).subspan(shapes.size())) {
    const std::string& name = graph.value(input).name;
    if (name == models::window_table_input) {
      shapes.push_back({sequences, pages});
    } else if (name == models::stretches_input) {
      shapes.push_back({sequences, Sequence::max_stretches, ir::Stretch::fields});
    } else {
      shapes.push_back({tokens});
    }
  }
  return shapes;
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
      row_width_(model.program.graph().value(model.program.graph().outputs()[0]).type.shape[1]),
      kv_(model, pool) {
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
  bool has_run = false;
  try {
    runtime::Execution& execution = prepare(batch);
    const Stopwatch clock;
    has_run = true;
    execution.invoke(options_.cancel);
    pass_seconds_ = clock.seconds();

    std::span<const TokenId> evaluated = tokens_;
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

runtime::Execution& Evaluator::prepare(std::span<const Continuation> batch) {
  gather_inputs(batch);
  // A pass that never starts spoils no state.
  if (options_.cancel != nullptr && *options_.cancel) {
    fail(ErrorCode::Cancelled, "cancelled");
  }
  // It never shrinks, since growing again would fill it with zeros.
  logits_.resize(std::max(logits_.size(), logit_rows_.size() * row_width_));
  const ir::Graph& graph = model_.program.graph();
  runtime::Execution& execution = plan_for(
      input_shapes(graph, tokens_.size(), table_columns_, logit_rows_.size(), batch.size()));
  for (size_t input = 0; input < graph.inputs().size(); ++input) {
    execution.bind_input(input, input_data(input));
  }
  execution.bind_output(0, logits_.data());
  for (const PageKind kind : ir::page_kinds) {
    fault_in(kv_[kind].take_untouched(), pool_);
    for (size_t part = 0; part < model_.program.page_bytes().size(); ++part) {
      execution.bind_pages(part, kv_[kind].pages(part), kind);
    }
  }
  return execution;
}

const void* Evaluator::input_data(size_t input) const {
  // In the order of models::DecoderInput.
  const std::array common = {&tokens_, &positions_, &sequences_, &page_table_, &logit_rows_};
  if (input < common.size()) {
    return common[input]->data();
  }
  const ir::Graph& graph = model_.program.graph();
  const std::string& name = graph.value(graph.inputs()[input]).name;
  if (name == models::stretches_input) {
    return stretches_.data();
  }
  return name == models::window_table_input ? window_table_.data() : regimes_.data();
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

std::span<const float> Evaluator::logits(size_t row) const {
  return std::span(logits_).subspan(row * row_width_, row_width_);
}

void Evaluator::gather_inputs(std::span<const Continuation> batch) {
  for (std::vector<int32_t>* input :
       {&tokens_, &positions_, &sequences_, &logit_rows_, &regimes_}) {
    input->clear();
  }
  stretches_.clear();
  for (size_t row = 0; row < batch.size(); ++row) {
    const auto& [sequence, tokens, logit_rows, rollback] = batch[row];
    check(sequence->size(), tokens);
    sequence->reserve(tokens.size(), rollback);
    gather_state(*sequence, row, tokens.size());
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

// Before the sequence's `count` tokens join the batch.
void Evaluator::gather_state(const Sequence& sequence, size_t row, size_t count) {
  // What an earlier pass left beyond a sequence's pages is never read.
  const auto row_of = [&](std::vector<int32_t>& table) {
    table.resize(std::max(table.size(), (row + 1) * table_columns_), -1);
    return std::span(table).subspan(row * table_columns_, table_columns_);
  };
  sequence.pages().list(row_of(page_table_));
  if (kv_.window() != 0) {
    sequence.state().window().list(row_of(window_table_));
  }
  if (kv_.is_recurrent()) {
    for (const ir::Stretch& stretch : sequence.state().stretches()) {
      stretches_.emplace_back(stretch).first += static_cast<int32_t>(tokens_.size());
    }
    stretches_.resize((row + 1) * Sequence::max_stretches);
  }
  regimes_.insert(regimes_.end(), count, sequence.is_long() ? 1 : 0);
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
