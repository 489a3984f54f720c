// OpenAI's /v1/completions.
#include <algorithm>

#include "apis/openai.h"
#include "apis/run.h"
#include "base/error.h"

namespace idaten::server {
namespace {

constexpr size_t default_max_tokens = 16;  // The API's.

std::vector<Field> read_prompts(const Field& prompt) {
  if (prompt.required().is_text()) {
    return {prompt};
  }
  const std::vector<Field> items = prompt.items();
  const bool several = !items.empty() && (items.front().is_text() || items.front().is_list());
  return several ? prompt.items(limits::choices) : std::vector{prompt};
}

Request read_completion_request(const Backend& backend, const Field& body) {
  body.refuse({"suffix"});
  body.refuse({"response_format"}, "use /v1/chat/completions");
  Request request = read_common_fields(backend, body);
  request.prompts = read_prompts(body["prompt"]);
  request.choices = body["n"].integer(1, limits::choices).value_or(1);
  if (request.choices * request.prompts.size() > limits::choices) {
    body["n"].reject(formatted("makes more than {} choices over all the prompts", limits::choices));
  }
  if (body["best_of"].integer(1).value_or(1) > static_cast<int64_t>(request.choices)) {
    body["best_of"].reject("is not supported above n", "unsupported_value");
  }
  request.options.max_tokens = std::min(request.options.max_tokens, default_max_tokens);
  read_max_tokens(body["max_tokens"], request.options);
  read_stop_strings(body["stop"], request.options);
  request.options.logprobs = static_cast<bool>(body["logprobs"]);
  read_top_logprobs(body["logprobs"], request.options);
  if (request.options.logprobs) {
    body.refuse({"echo"}, "leave out logprobs, which are not computed for a prompt");
  }
  return request;
}

class TextWriter final : public openai::CompletionWriter {
 public:
  TextWriter(const Backend& backend, const Field& body, const Request& request)
      : CompletionWriter(backend, body, request, {"cmpl-", "text_completion", "text_completion"}),
        request_(request),
        echoes_(body["echo"].flag().value_or(false)) {}

  void begin(const Reply& reply) override {
    if (echoes_) {
      for (const Choice& choice : reply.choices) {
        emit_chunk(choice, {"text", echo(choice)});
      }
    }
  }

  void extend(const Choice& choice, std::string_view text) override {
    emit_chunk(choice, {"text", text});
  }

  void finish(const Choice& choice) override { emit_chunk(choice, {"text", ""}, true); }

 private:
  std::string echo(const Choice& choice) const {
    const Field& prompt = request_.prompts[choice.index / request_.choices];
    if (prompt.is_text()) {
      return prompt.text();
    }
    std::string text;
    for (const Field& token : prompt.items()) {
      text += tokenizer().bytes(static_cast<llm::TokenId>(*token.integer(0)));
    }
    return text;
  }

  Member whole_content(const Choice& choice) const override {
    return {"text", (echoes_ ? echo(choice) : "") + choice.joined(Part::Kind::Text)};
  }

  // The likeliest tokens at one position, and the chosen one even if it is not among them.
  JsonText likeliest(const llm::Generation& generation, size_t position) const {
    std::vector<llm::Alternative> tokens;
    if (!generation.alternatives.empty()) {
      tokens = generation.alternatives[position];
    }
    tokens.push_back({generation.tokens[position], generation.logprobs[position]});
    Members members;
    for (const auto& [token, logprob] : tokens) {
      const std::string label = openai::token_label(tokenizer(), token);
      if (std::ranges::count(members, label, &Member::key) == 0) {
        members.push_back({label, openai::logprob_value(logprob)});
      }
    }
    return object(members);
  }

  JsonText logprobs(const Choice& choice, size_t first) const override {
    std::vector<JsonText> tokens;
    std::vector<JsonText> values;
    std::vector<JsonText> alternatives;
    std::vector<JsonText> offsets;
    for (size_t i = first; i < choice.offsets.size(); ++i) {
      tokens.emplace_back(openai::token_label(tokenizer(), choice.generation.tokens[i]));
      values.push_back(openai::logprob_value(choice.generation.logprobs[i]));
      alternatives.push_back(likeliest(choice.generation, i));
      offsets.emplace_back(choice.offsets[i]);
    }
    return object({{"tokens", list(tokens)},
                   {"token_logprobs", list(values)},
                   {"top_logprobs", list(alternatives)},
                   {"text_offset", list(offsets)}});
  }

  const Request& request_;
  bool echoes_;
};

}  // namespace

void completions(Backend& backend, Exchange& exchange) {
  const Field body = Field::parse(exchange.body());
  const Request request = read_completion_request(backend, body);
  TextWriter writer(backend, body, request);
  run(backend, exchange, request, writer);
}

}  // namespace idaten::server
