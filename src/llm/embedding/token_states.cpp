#include "llm/embedding/token_states.h"

#include <array>
#include <deque>
#include <vector>

#include "models/bert.h"

namespace idaten::llm {
namespace {

using models::Pooling;

// All the texts are one flat batch, whatever their lengths.
class EncoderStates final : public TokenStates {
 public:
  EncoderStates(const EmbeddingModel& model, platform::WorkerPool& pool,
                const SessionOptions& options)
      : model_(model), cancel_(options.cancel), execution_(model.network.program, pool) {}

  size_t most_texts() const override { return 4096; }

  void compute(std::span<const PreparedText* const> texts, const Visit& visit) override {
    gather_inputs(texts);
    std::vector<Shape> shapes;
    shapes.reserve(inputs_.size());
    for (const std::vector<int32_t>& input : inputs_) {
      shapes.push_back({input.size()});
    }
    execution_.reshape(shapes);
    for (size_t index = 0; index < inputs_.size(); ++index) {
      execution_.bind_input(index, inputs_[index].data());
    }
    const size_t width = model_.width();
    states_.resize(std::max(states_.size(), owners_.size() * width));
    execution_.bind_output(0, states_.data());
    execution_.invoke(cancel_);
    for (size_t row = 0; row < owners_.size(); ++row) {
      visit(owners_[row], std::span(states_).subspan(row * width, width));
    }
  }

 private:
  bool is_pooled(size_t position, size_t length) const {
    const Pooling pooling = model_.config.pooling;
    return pooling == Pooling::Mean || position == (pooling == Pooling::Last ? length - 1 : 0);
  }

  void gather_inputs(std::span<const PreparedText* const> texts) {
    using Input = models::EncoderInput;
    inputs_ = {};
    owners_.clear();
    const auto add = [&](size_t input, size_t value) {
      inputs_[input].push_back(static_cast<int32_t>(value));
    };
    add(Input::Offsets, 0);
    for (size_t index = 0; index < texts.size(); ++index) {
      const std::vector<TokenId>& tokens = texts[index]->tokens;
      for (size_t position = 0; position < tokens.size(); ++position) {
        if (is_pooled(position, tokens.size())) {
          add(Input::Rows, inputs_[Input::Tokens].size());
          owners_.push_back(index);
        }
        inputs_[Input::Tokens].push_back(tokens[position]);
        add(Input::Positions, position);
        add(Input::Parts, position < texts[index]->second_part ? 0 : 1);
      }
      add(Input::Offsets, inputs_[Input::Tokens].size());
    }
  }

  const EmbeddingModel& model_;
  const std::atomic<bool>* cancel_;
  runtime::Execution execution_;
  std::array<std::vector<int32_t>, models::EncoderInput::Count> inputs_;
  std::vector<size_t> owners_;  // The text of each row of the result.
  std::vector<float> states_;
};

// Each text is a sequence, for as long as it is being evaluated. The graph's "logits" are states.
class DecoderStates final : public TokenStates {
 public:
  DecoderStates(const EmbeddingModel& model, platform::WorkerPool& pool,
                const SessionOptions& options)
      : pools_all_(model.config.pooling == Pooling::Mean),
        evaluator_(model.network, pool, options) {}

  // Even the shortest text holds a whole KV page.
  size_t most_texts() const override { return 32; }

  void compute(std::span<const PreparedText* const> texts, const Visit& visit) override {
    std::deque<Sequence> sequences;
    while (sequences.size() < texts.size()) {
      sequences.emplace_back(evaluator_.kv());
    }
    // Only a text that is alone can need more than one pass.
    while (sequences.front().size() < texts.front()->tokens.size()) {
      std::vector<Continuation> batch;
      for (size_t index = 0; index < texts.size(); ++index) {
        const auto rest = std::span(texts[index]->tokens).subspan(sequences[index].size());
        const size_t count = next_chunk(rest.size(), evaluator_.prefill_chunk());
        const size_t last_rows = count == rest.size() ? 1 : 0;
        batch.push_back({&sequences[index], rest.first(count), pools_all_ ? count : last_rows});
      }
      evaluator_.evaluate(batch);
      for (size_t index = 0, row = 0; index < batch.size(); ++index) {
        for (const size_t end = row + batch[index].logit_rows; row < end; ++row) {
          visit(index, evaluator_.logits(row));
        }
      }
    }
  }

 private:
  bool pools_all_;
  Evaluator evaluator_;
};

}  // namespace

std::unique_ptr<TokenStates> TokenStates::of(const EmbeddingModel& model,
                                             platform::WorkerPool& pool,
                                             const SessionOptions& options) {
  if (model.network.config.architecture == models::bert_architecture) {
    return std::make_unique<EncoderStates>(model, pool, options);
  }
  return std::make_unique<DecoderStates>(model, pool, options);
}

}  // namespace idaten::llm
