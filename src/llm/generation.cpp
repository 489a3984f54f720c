#include "llm/generation.h"

#include <array>
#include <map>

#include "base/error.h"
#include "llm/pass.h"

namespace idaten::llm {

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
                    const std::function<bool(const std::string&)>& on_text) {
  Generator generator(session, tokenizer, prompt, options);
  bool is_heard = on_text != nullptr;
  while (const std::optional<std::string> text = generator.next()) {
    if (is_heard && !on_text(*text)) {
      is_heard = false;
      generator.cancel();
    }
  }
  return generator.result();
}

std::vector<Generation> generate_batch(Session& session, const text::Tokenizer& tokenizer,
                                       std::span<const Prompt> prompts,
                                       const GenerationOptions& options,
                                       const SchedulerLimits& limits) {
  Scheduler scheduler(session, limits, Scheduler::Pace::Throughput);
  options.sampling.validate();
  for (size_t index = 0; index < prompts.size(); ++index) {
    with_subject(formatted("prompt {}", index),
                 [&] { session.evaluator().check(0, prompts[index].tokens); });
  }

  std::vector<Generation> results(prompts.size(), {.finish_reason = FinishReason::Cancelled});
  std::map<size_t, Member> members;
  bool cancelled = false;
  for (size_t next = 0; !cancelled && (next < prompts.size() || !members.empty());) {
    for (; next < prompts.size() && members.size() < limits.sequences; ++next) {
      scheduler.add(
          members.try_emplace(next, session.evaluator(), tokenizer, prompts[next], options)
              .first->second);
    }
    cancelled = !scheduler.step();
    for (auto& [index, member] : members) {
      if (member.error()) {
        std::rethrow_exception(member.error());
      }
      if (cancelled) {
        scheduler.cancel(member);
      }
      if (member.answer().finished()) {
        results[index] = member.answer().result();
      }
    }
    std::erase_if(members, [](const auto& entry) { return entry.second.answer().finished(); });
  }
  return results;
}

}  // namespace idaten::llm
