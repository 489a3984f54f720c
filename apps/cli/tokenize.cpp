// `idaten tokenize`: standard input, byte for byte, as token ids.
#include <nlohmann/json.hpp>

#include "common.h"
#include "terminal.h"

namespace idaten::cli {

void tokenize(const Options& options) {
  const text::Tokenizer tokenizer = llm::load_tokenizer(locate_model(options, false));
  const std::string text = read_bytes(std::nullopt);
  const text::ByteRange all = {0, text.size()};
  print_json(tokenizer.encode(text, std::span(&all, options.no_special ? 1 : 0)));
}

}  // namespace idaten::cli
