#include "apis/request.h"

#include "base/digest.h"
#include "base/error.h"
#include "base/numerals.h"

namespace idaten::server {
namespace {

void read_sampling(const Field& body, llm::SamplingOptions& sampling) {
  const auto read = [&](std::string_view key, double llm::SamplingOptions::* option) {
    const Field field = body[key];
    constexpr double any = std::numeric_limits<double>::max();
    sampling.*option = field.number(-any, any).value_or(sampling.*option);
    try {
      sampling.validate();
    } catch (const Error& error) {
      field.reject(error.what());
    }
  };
  read("temperature", &llm::SamplingOptions::temperature);
  read("top_p", &llm::SamplingOptions::top_p);
  read("min_p", &llm::SamplingOptions::min_p);
  read("repeat_penalty", &llm::SamplingOptions::repeat_penalty);
  read("repetition_penalty", &llm::SamplingOptions::repeat_penalty);
  read("presence_penalty", &llm::SamplingOptions::presence_penalty);
  read("frequency_penalty", &llm::SamplingOptions::frequency_penalty);
  if (const std::optional<int64_t> top_k = body["top_k"].integer(-1)) {
    sampling.top_k = std::max<int64_t>(*top_k, 0);
  }
  if (const std::optional<uint64_t> seed = body["seed"].bits()) {
    sampling.seed = seed;
  }
}

void read_logit_bias(const Field& biases, size_t vocabulary, llm::GenerationOptions& options) {
  for (const std::string& key : biases.keys()) {
    const size_t token = parse_whole_number<size_t>(key).value_or(vocabulary);
    if (token >= vocabulary) {
      biases.reject(formatted("'{}' is not a token id below {}", excerpt(key), vocabulary));
    }
    options.logit_bias.emplace_back(token, biases[key].number(-100, 100).value_or(0));
  }
}

void refuse_foreign_options(const Field& body) {
  body.refuse({"grammar", "json_schema", "guided_json", "guided_regex", "guided_choice",
               "guided_grammar", "structured_outputs"},
              "use this API's own field for a JSON schema");
  body.refuse({"chat_template", "dry_multiplier", "min_tokens", "mirostat", "prompt_logprobs",
               "stop_token_ids", "top_a", "use_beam_search", "xtc_probability"});
  if (const Field typical = body["typical_p"]; typical.number(0, 1).value_or(1) != 1) {
    typical.reject("is not supported", "unsupported_parameter");
  }
}

}  // namespace

Request read_common_fields(const Backend& backend, const Field& body) {
  refuse_foreign_options(body);
  Request request = {.options = backend.defaults};
  request.stream = body["stream"].flag().value_or(false);
  read_sampling(body, request.options.sampling);
  read_logit_bias(body["logit_bias"], backend.prompter.tokenizer().size(), request.options);
  request.options.ignore_end = body["ignore_eos"].flag().value_or(false);
  if (const std::string salt = body["cache_salt"].text_or(); !salt.empty()) {
    request.options.cache_scope = Digest().add(salt).value();
  }
  return request;
}

void read_max_tokens(const Field& field, llm::GenerationOptions& options) {
  if (const std::optional<int64_t> count = field.integer(-1)) {
    options.max_tokens = *count < 0 ? std::numeric_limits<size_t>::max() : *count;
  }
}

void read_stop_strings(const Field& field, llm::GenerationOptions& options) {
  for (const Field& stop :
       field.is_text() ? std::vector{field} : field.items(limits::stop_strings)) {
    if (stop.text().size() > limits::stop_bytes) {
      stop.reject(formatted("is longer than {} bytes", limits::stop_bytes));
    }
    options.stop_strings.push_back(stop.text());
  }
}

void read_top_logprobs(const Field& field, llm::GenerationOptions& options) {
  options.top_logprobs = field.integer(0, llm::max_top_logprobs).value_or(0);
  options.logprobs = options.logprobs || options.top_logprobs != 0;
}

std::string read_text(const Field& content, std::string_view separator) {
  if (!content.is_list()) {
    return content.text_or();
  }
  std::string text;
  for (const Field& part : content.items()) {
    const std::string type = part["type"].text();
    const bool is_refusal = type == "refusal";
    // The Responses API has input_text, output_text and more.
    if (type != "text" && !type.ends_with("_text") && !is_refusal) {
      part["type"].reject(formatted("'{}' is not supported, only text", excerpt(type)),
                          "unsupported_value");
    }
    text.append(text.empty() ? "" : separator);
    text.append(part[is_refusal ? "refusal" : "text"].text());
  }
  return text;
}

}  // namespace idaten::server
