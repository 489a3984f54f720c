// Answers each line {schema, lenient, texts, walks} of its input with a line {error}, or with
// {accepted, written}: whether each text matches, and the texts of that many random walks.
#include <nlohmann/json.hpp>

#include <iostream>
#include <optional>
#include <random>

#include "text/grammar/compiler.h"
#include "text/grammar/matcher.h"
#include "text/tokenizer/toy_vocabulary.h"

namespace {

using namespace idaten::text;
using Json = nlohmann::ordered_json;

bool accepts(grammar::Matcher matcher, const std::string& text) {
  for (const uint8_t byte : text) {
    if (!matcher.allows(byte)) {
      return false;
    }
    matcher.advance(byte);
  }
  return matcher.is_complete();
}

// Leans towards the bytes that close something, more and more. Even so, a value that holds several
// of its own kind may grow faster than it closes; such a walk is given up.
std::optional<std::string> try_walk(grammar::Matcher matcher, std::mt19937& random) {
  std::string text;
  while (!matcher.is_exhausted() && (!matcher.is_complete() || random() % 4 != 0)) {
    const grammar::TokenMask& mask = matcher.mask();
    if (mask.first() > 255) {
      throw std::runtime_error("a walk met a dead end");
    }
    if (text.size() > 10'000) {
      return std::nullopt;
    }
    std::string_view favoured = random() % 200 < 30 + text.size() ? "\"]}" : ",.-\\@09";
    auto byte = static_cast<uint8_t>(favoured[random() % favoured.size()]);
    for (bool is_first = random() % 4 != 0; !is_first || !mask.contains(byte); is_first = true) {
      byte = random() % (random() % 8 == 0 ? 256 : 128);
    }
    matcher.advance(byte);
    text += static_cast<char>(byte);
  }
  return text;
}

std::string walk(const std::shared_ptr<const CompiledGrammar>& compiled, std::mt19937& random) {
  for (int attempt = 0; attempt < 100; ++attempt) {
    if (const auto text = try_walk(grammar::Matcher(compiled), random)) {
      return *text;
    }
  }
  throw std::runtime_error("no walk ends");
}

Json answer(const GrammarCompiler& compiler, const Json& request, std::mt19937& random) {
  const auto mode =
      request.at("lenient") == true ? grammar::SchemaMode::Lenient : grammar::SchemaMode::Strict;
  const auto compiled = compiler.compile(grammar::json(request.at("schema"), mode));
  Json reply = {{"accepted", Json::array()}, {"written", Json::array()}};
  for (const Json& text : request.at("texts")) {
    reply["accepted"].push_back(accepts(grammar::Matcher(compiled), text));
  }
  for (int count = request.at("walks"); count > 0; --count) {
    reply["written"].push_back(walk(compiled, random));
  }
  return reply;
}

}  // namespace

int main() {
  const GrammarCompiler compiler{Tokenizer(idaten::testing::ToyVocabulary::byte_level())};
  for (std::string line; std::getline(std::cin, line);) {
    std::mt19937 random(1);
    try {
      std::cout << answer(compiler, Json::parse(line), random) << '\n';
    } catch (const idaten::Error& error) {
      std::cout << Json{{"error", error.what()}} << '\n';
    }
    std::cout.flush();
  }
}
