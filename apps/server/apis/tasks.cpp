#include "apis/tasks.h"

#include "apis/errors.h"

namespace idaten::server {
namespace {

// Refuses the prompts of one field that the context cannot hold.
struct LengthCheck {
  const Backend& backend;
  Dialect dialect;
  const Field& field;

  void tokens(size_t count, bool estimated = false) const {
    if (const size_t context = backend.service.context(); count > context) {
      throw overflow_error(dialect, {count, context, estimated, field.path()});
    }
  }

  void text(std::string_view prompt) const {
    if (const auto count = backend.prompter.estimate_overflow(prompt, backend.service.context())) {
      tokens(*count, true);
    }
  }
};

llm::Prompt read_prompt(const llm::Prompter& prompter, const LengthCheck& check) {
  llm::Prompt prompt;
  if (check.field.is_text()) {
    check.text(check.field.text());
    prompt = prompter.raw(check.field.text());
  } else {
    const auto last = static_cast<int64_t>(prompter.tokenizer().size()) - 1;
    for (const Field& token : check.field.items()) {
      prompt.tokens.push_back(static_cast<llm::TokenId>(*token.required().integer(0, last)));
    }
  }
  if (prompt.tokens.empty()) {
    check.field.reject("is empty");
  }
  return prompt;
}

void add_choices(const llm::Task& task, size_t count, std::vector<llm::Task>& tasks) {
  // A long stride, so that neighbouring seeds share no choice.
  constexpr uint64_t seed_stride = 0x9E3779B97F4A7C15;
  for (size_t choice = 0; choice < count; ++choice) {
    if (std::optional<uint64_t>& seed = tasks.emplace_back(task).options.sampling.seed) {
      *seed += choice * seed_stride;
    }
  }
}

}  // namespace

Tasks make_tasks(const Backend& backend, const Request& request, Dialect dialect) {
  Tasks made;
  llm::Task task = {.options = request.options};
  if (request.conversation) {
    const LengthCheck check = {backend, dialect, request.conversation->source};
    made.format = prepare(backend.prompter, *request.conversation, task,
                          [&](std::string_view text) { check.text(text); });
    check.tokens(task.prompt.tokens.size());
    add_choices(task, request.choices, made.tasks);
  }
  for (const Field& prompt : request.prompts) {
    const LengthCheck check = {backend, dialect, prompt};
    task.prompt = read_prompt(backend.prompter, check);
    check.tokens(task.prompt.tokens.size());
    add_choices(task, request.choices, made.tasks);
  }
  return made;
}

}  // namespace idaten::server
