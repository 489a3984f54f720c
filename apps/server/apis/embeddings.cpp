// OpenAI's /v1/embeddings, and /v1/rerank as Cohere and Jina have it.
#include <algorithm>

#include "apis/apis.h"
#include "apis/field.h"
#include "base/error.h"

namespace idaten::server {
namespace {

// Calls `action`, and blames the field for its errors.
auto blaming_field(const Field& field, const auto& action) {
  try {
    return action();
  } catch (const Error& error) {
    const bool overflows = error.code() == ErrorCode::ContextOverflow;
    field.reject(error.what(), overflows ? "context_length_exceeded" : "invalid_value");
  }
}

llm::TextPreparer read_text_options(const EmbeddingBackend& backend, const Field& body,
                                    llm::TextOptions options = {}) {
  body.refuse({"truncate_prompt_tokens", "max_tokens_per_doc", "max_chunks_per_doc",
               "truncation_direction"},
              "set truncate to true, or shorten the texts");
  body.refuse({"input_type", "task", "instruction"},
              "name one of the model's prompts in prompt_name");
  body.refuse({"stream", "rank_fields"});
  options.truncate = body["truncate"].flag().value_or(false);
  const Field name = body["prompt_name"];
  if (name) {
    options.prompt_name = name.text();
  }
  return blaming_field(name, [&] { return llm::TextPreparer(backend.model, options); });
}

// A text, a list of token ids, or a list of either.
std::vector<Field> read_inputs(const Field& input) {
  if (input.required().is_text()) {
    return {input};
  }
  const std::vector<Field> items = input.items();
  if (items.empty()) {
    input.reject("is empty");
  }
  const bool several = items.front().is_text() || items.front().is_list();
  return several ? input.items(limits::texts) : std::vector{input};
}

llm::PreparedText prepare_input(const llm::TextPreparer& preparer, const Field& input,
                                const Field& prompt_name) {
  if (input.is_text()) {
    return blaming_field(input, [&] { return preparer.text(input.text()); });
  }
  if (prompt_name) {
    prompt_name.reject("does not apply to token ids");
  }
  std::vector<llm::TokenId> tokens;
  for (const Field& token : input.required().items()) {
    tokens.push_back(static_cast<llm::TokenId>(*token.required().integer(0, INT32_MAX)));
  }
  return blaming_field(input, [&] { return preparer.tokens(std::move(tokens)); });
}

// A row for each text; nothing if the client has left.
std::optional<std::vector<float>> embed_all(EmbeddingBackend& backend, Exchange& exchange,
                                            std::span<const llm::PreparedText> texts,
                                            size_t width) {
  for (const llm::PreparedText& text : texts) {
    exchange.record.prompt_tokens += text.tokens.size();
  }
  std::vector<float> results(texts.size() * width);
  const bool is_done =
      backend.queue.run(llm::embedding_tasks(texts, results), [&] { return exchange.connected(); });
  return is_done ? std::optional(std::move(results)) : std::nullopt;
}

void respond_with_usage(const EmbeddingBackend& backend, Exchange& exchange, Members members) {
  const size_t tokens = exchange.record.prompt_tokens;
  members.push_back({"model", backend.model_name});
  members.push_back({"usage", object({{"prompt_tokens", tokens}, {"total_tokens", tokens}})});
  exchange.respond(200, "application/json", object(members).text());
}

// With the fewest digits that give the same f32 again.
JsonText float_json(float value) {
  return JsonText::verbatim(formatted("{}", value));
}

JsonText floats_json(std::span<const float> values) {
  std::vector<JsonText> items(values.size());
  std::ranges::transform(values, items.begin(), float_json);
  return list(items);
}

JsonText base64_json(std::span<const float> values) {
  constexpr std::string_view digits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  const std::span bytes = std::as_bytes(values);
  std::string text = "\"";
  for (size_t first = 0; first < bytes.size(); first += 3) {
    const size_t count = std::min<size_t>(3, bytes.size() - first);
    uint32_t group = 0;
    for (size_t index = 0; index < count; ++index) {
      group |= std::to_integer<uint32_t>(bytes[first + index]) << (16 - 8 * index);
    }
    for (size_t index = 0; index < 4; ++index) {
      text += index <= count ? digits[(group >> (18 - 6 * index)) & 63] : '=';
    }
  }
  return JsonText::verbatim(text + '"');
}

// A string, or an object with one in `text`.
const std::string& text_of_document(const Field& document) {
  return document.is_object() ? document["text"].text() : document.text();
}

}  // namespace

void embeddings(EmbeddingBackend& backend, Exchange& exchange) {
  const Field body = Field::parse(exchange.body());
  const Field format = body["encoding_format"];
  const auto write =
      format && format.one_of({"float", "base64"}) == "base64" ? base64_json : floats_json;
  const auto whole = static_cast<int64_t>(backend.model.width());
  const auto width = static_cast<size_t>(body["dimensions"].integer(1, whole).value_or(whole));
  const llm::TextPreparer preparer = read_text_options(backend, body);
  std::vector<llm::PreparedText> texts;
  for (const Field& input : read_inputs(body["input"])) {
    texts.push_back(prepare_input(preparer, input, body["prompt_name"]));
  }
  const auto results = embed_all(backend, exchange, texts, width);
  if (!results) {
    return;
  }
  std::vector<JsonText> data(texts.size());
  for (size_t index = 0; index < texts.size(); ++index) {
    data[index] = object({{"object", "embedding"},
                          {"index", index},
                          {"embedding", write(std::span(*results).subspan(index * width, width))}});
  }
  respond_with_usage(backend, exchange, {{"object", "list"}, {"data", list(data)}});
}

void rerank(EmbeddingBackend& backend, Exchange& exchange) {
  const Field body = Field::parse(exchange.body());
  const llm::TextPreparer preparer =
      read_text_options(backend, body, {.query = body["query"].text()});
  const std::vector<Field> documents = body["documents"].required().items(limits::texts);
  const auto most = body["top_n"].integer(1).value_or(limits::texts);
  const bool returns_documents = body["return_documents"].flag().value_or(false);
  std::vector<llm::PreparedText> texts;
  for (const Field& document : documents) {
    const std::string& text = text_of_document(document);
    texts.push_back(blaming_field(document, [&] { return preparer.text(text); }));
  }
  const auto scores = embed_all(backend, exchange, texts, 1);
  if (!scores) {
    return;
  }
  std::vector<JsonText> results;
  for (const size_t index : llm::rank_by_score(*scores)) {
    if (std::ssize(results) == most) {
      break;
    }
    Members result = {{"index", index}, {"relevance_score", float_json((*scores)[index])}};
    if (returns_documents) {
      result.push_back({"document", object({{"text", text_of_document(documents[index])}})});
    }
    results.push_back(object(result));
  }
  respond_with_usage(backend, exchange, {{"results", list(results)}});
}

}  // namespace idaten::server
