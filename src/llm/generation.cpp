#include "llm/generation.h"

#include <array>
#include <list>

#include "base/arithmetic.h"
#include "base/error.h"
#include "llm/pass.h"

namespace idaten::llm {
namespace {

struct Member {
  Member(size_t prompt_index, Session& session, const text::Tokenizer& tokenizer,
         const Prompt& prompt, const GenerationOptions& options)
      : index(prompt_index),
        sequence(session.evaluator().kv()),
        answer(session.evaluator(), sequence, tokenizer, prompt, options) {}

  size_t index;
  Sequence sequence;
  Answer answer;
};

// Earlier members only grow, so one that has to wait does not run again until another has finished.
std::vector<Answer*> choose_within(size_t most_positions, std::list<Member>& members) {
  std::vector<Answer*> chosen;
  size_t positions = 0;
  for (Member& member : members) {
    positions += round_up(member.answer.tokens().size(), ir::page_positions);
    if (chosen.empty() || positions <= most_positions) {
      chosen.push_back(&member.answer);
    } else {
      member.sequence.truncate(0);
    }
  }
  return chosen;
}

}  // namespace

Generator::Generator(Session& session, const text::Tokenizer& tokenizer, const Prompt& prompt,
                     const GenerationOptions& options)
    : session_(session),
      answer_(session.evaluator(), session.sequence(), tokenizer, prompt, options) {}

std::optional<std::string> Generator::next() {
  std::string text = answer_.take_text();
  while (text.empty() && !answer_.finished()) {
    run_pass(session_, std::array{&answer_});
    text = answer_.take_text();
  }
  return text.empty() ? std::nullopt : std::optional(std::move(text));
}

Generation generate(Session& session, const text::Tokenizer& tokenizer, const Prompt& prompt,
                    const GenerationOptions& options,
                    const std::function<void(std::string_view)>& on_text) {
  Generator generator(session, tokenizer, prompt, options);
  while (const std::optional<std::string> text = generator.next()) {
    if (on_text) {
      on_text(*text);
    }
  }
  return generator.result();
}

std::vector<Generation> generate_batch(Session& session, const text::Tokenizer& tokenizer,
                                       std::span<const Prompt> prompts,
                                       const GenerationOptions& options,
                                       const BatchLimits& limits) {
  if (limits.sequences == 0) {
    fail(ErrorCode::InvalidArgument, "a batch must have room for at least one sequence");
  }
  options.sampling.validate();
  for (size_t index = 0; index < prompts.size(); ++index) {
    with_subject(formatted("prompt {}", index),
                 [&] { session.evaluator().check(0, prompts[index].tokens); });
  }

  std::vector<Generation> results(prompts.size(), {.finish_reason = FinishReason::Cancelled});
  std::list<Member> members;
  bool cancelled = false;
  for (size_t next = 0; !cancelled && (next < prompts.size() || !members.empty());) {
    for (; next < prompts.size() && members.size() < limits.sequences; ++next) {
      members.emplace_back(next, session, tokenizer, prompts[next], options);
    }
    cancelled = !run_pass(session, choose_within(limits.positions, members));
    members.remove_if([&](Member& member) {
      if (cancelled) {
        member.answer.cancel();
      }
      if (member.answer.finished()) {
        results[member.index] = member.answer.result();
      }
      return member.answer.finished();
    });
  }
  return results;
}

}  // namespace idaten::llm
