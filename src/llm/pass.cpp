#include "llm/pass.h"

#include <algorithm>

#include "base/error.h"
#include "base/stopwatch.h"
#include "llm/speculator.h"

namespace idaten::llm {

class Pass {
 public:
  Pass(Session& session, const PassOptions& options)
      : evaluator_(session.evaluator()), speculator_(session.speculator()), options_(options) {}

  void run(std::span<Answer* const> answers) {
    const Stopwatch clock;
    choose_rows(answers);
    const bool speculates = batch_.size() == 1 && batch_[0].tokens.size() == 1 &&
                            batch_[0].logit_rows == 1 && answers_[0]->room_for_draft() != 0;
    const bool evaluated = attempt(std::span(answers_).first(batch_.size()), [&] {
      if (speculates) {
        add_draft(*answers_[0], batch_[0]);
      }
      evaluator_.evaluate(batch_);
    });

    size_t row = 0;
    for (size_t index = 0; evaluated && index < batch_.size(); ++index) {
      Generation& result = answers_[index]->result_;
      double& seconds = result.tokens.empty() ? result.prefill_seconds : result.decode_seconds;
      if (const Continuation& part = batch_[index]; part.logit_rows != 0) {
        size_t accepted = 0;
        attempt(std::span(answers_).subspan(index, 1), [&] {
          accepted = sample(*answers_[index], row, part.tokens.last(part.logit_rows - 1));
        });
        if (speculates) {
          speculator_.record({part.logit_rows - 1, accepted, evaluator_.pass_seconds()});
        }
        row += part.logit_rows;
      }
      seconds += clock.seconds();
    }
  }

 private:
  template <typename Action>
  bool attempt(std::span<Answer* const> concerned, Action action) {
    try {
      action();
      return true;
    } catch (const std::exception& error) {
      const auto* own = dynamic_cast<const Error*>(&error);
      if (!options_.on_error || (own != nullptr && own->code() == ErrorCode::Cancelled)) {
        throw;
      }
      for (const Answer* answer : concerned) {
        options_.on_error(*answer);
      }
      return false;
    }
  }

  static std::span<const TokenId> uncached(const Answer& answer) {
    return answer.tokens().subspan(answer.sequence_.size());
  }

  void choose_rows(std::span<Answer* const> answers) {
    std::vector<Answer*> prefilling;
    for (Answer* answer : answers) {
      answer->sequence_.prepare_for(answer->tokens());
      (uncached(*answer).size() == 1 ? answers_ : prefilling).push_back(answer);
    }
    answers_.insert(answers_.end(), prefilling.begin(), prefilling.end());
    size_t room = std::min(options_.rows, evaluator_.prefill_chunk());
    for (size_t index = 0; index < answers_.size() && room != 0; ++index) {
      const std::span<const TokenId> tokens = uncached(*answers_[index]);
      const size_t count = next_chunk(tokens.size(), room);
      batch_.push_back({&answers_[index]->sequence_,
                        tokens.first(count),
                        count == tokens.size() ? size_t{1} : 0,
                        {.marks = answers_[index]->marks()}});
      room -= count;
    }
  }

  void add_draft(const Answer& answer, Continuation& part) {
    const size_t most = std::min(answer.room_for_draft(), evaluator_.prefill_chunk() - 1);
    drafted_rows_ =
        speculator_.propose({answer.tokens(), answer.sampler_, most, !answer.options_.draft_tokens,
                             answer.marks(), answer.options_.cache_scope},
                            answer.ngrams_);
    drafted_rows_.insert(drafted_rows_.begin(), part.tokens.front());
    part.tokens = drafted_rows_;
    part.logit_rows = drafted_rows_.size();
    part.rollback.tentative = drafted_rows_.size() - 1;
  }

  // A row is sampled only if all before it held the tokens that were sampled, so the sampler sees
  // what plain decoding would show it. Returns how many of the draft's tokens were right.
  size_t sample(Answer& answer, size_t row, std::span<const TokenId> draft) {
    const size_t known = answer.tokens().size();
    size_t accepted = 0;
    answer.accept(evaluator_.logits(row));
    while (!answer.finished() && accepted < draft.size() &&
           answer.tokens().back() == draft[accepted]) {
      answer.accept(evaluator_.logits(row + ++accepted));
    }
    answer.sequence_.truncate(known + accepted);
    answer.sequence_.commit();
    answer.result_.drafted_tokens += draft.size();
    answer.result_.accepted_tokens += accepted;
    return accepted;
  }

  Evaluator& evaluator_;
  Speculator& speculator_;
  const PassOptions& options_;
  std::vector<Answer*> answers_;  // Those in the batch come first, in its order.
  std::vector<Continuation> batch_;
  std::vector<TokenId> drafted_rows_;
};

bool run_pass(Session& session, std::span<Answer* const> answers, const PassOptions& options) {
  try {
    Pass(session, options).run(answers);
    return true;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::Cancelled) {
      throw;
    }
    std::ranges::for_each(answers, &Answer::cancel);
    return false;
  }
}

}  // namespace idaten::llm
