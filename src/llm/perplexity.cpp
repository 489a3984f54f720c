#include "llm/perplexity.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "llm/sampler.h"

namespace idaten::llm {

std::vector<Window> cut_into_windows(std::span<const TokenId> tokens,
                                     std::span<const TokenId> start, size_t size) {
  if (start.size() + tokens.size() < 2 || size < std::max<size_t>(2, start.size() + 1)) {
    fail(ErrorCode::InvalidArgument,
         "perplexity needs a text and a context of at least 2 tokens; they have {} and {}",
         start.size() + tokens.size(), size);
  }
  std::vector<Window> windows;
  while (!tokens.empty()) {
    const auto part = tokens.first(std::min(tokens.size(), size - start.size()));
    Window& window = windows.emplace_back(start.begin(), start.end());
    window.insert(window.end(), part.begin(), part.end());
    tokens = tokens.subspan(part.size());
  }
  return windows;
}

void Perplexity::add(Session& session, const Window& window,
                     const std::function<void(std::span<const float>)>& visit) {
  const kernels::RowKernels& kernels = session.model().program.isa().rows();
  size_t next = 0;
  session.truncate(0);
  session.append(window, [&](std::span<const float> logits) {
    visit(logits);
    if (++next < window.size()) {
      log_probability += llm::log_probability(kernels, logits, window[next]);
      ++scored_tokens;
    }
  });
}

double Perplexity::value() const {
  return std::exp(-log_probability / static_cast<double>(scored_tokens));
}

}  // namespace idaten::llm
