#include "llm/ngram_drafter.h"

#include <algorithm>
#include <array>

namespace idaten::llm {
namespace {

struct LengthClass {
  size_t longest;
  double prior;
};

constexpr std::array<LengthClass, 7> classes = {
    {{1, 0.15}, {2, 0.3}, {3, 0.45}, {5, 0.6}, {9, 0.75}, {19, 0.87}, {32, 0.95}}};
constexpr size_t longest_match = classes.back().longest;
constexpr size_t shortest_copy = 4;

size_t class_of(size_t length) {
  return std::ranges::lower_bound(classes, std::min(length, longest_match), {},
                                  &LengthClass::longest) -
         classes.begin();
}

}  // namespace

NgramDrafter::NgramDrafter() {
  for (const LengthClass& length_class : classes) {
    hit_rates_.emplace_back(length_class.prior);
  }
}

void NgramDrafter::observe(std::span<const TokenId> context) {
  const bool hit = match_.length != 0 && context[match_.next] == context.back();
  if (match_.length != 0) {
    hit_rates_[class_of(match_.length)].record(hit);
  }
  // If the longest match goes on, it is still the longest.
  match_ = hit ? Match{match_.length + 1, match_.next + 1} : find_match(context);
  if (match_.length >= shortest_copy) {
    source_ = match_.next;
  }
}

// A scan needs no index, and takes a thousandth of the time that attention takes over the context.
NgramDrafter::Match NgramDrafter::find_match(std::span<const TokenId> context) const {
  const size_t size = context.size();
  const size_t near = source_.value_or(size);
  const auto distance = [&](size_t next) { return next > near ? next - near : near - next; };
  Match best;
  for (size_t next = 1; next < size; ++next) {
    if (context[next - 1] != context.back()) {
      continue;
    }
    size_t length = 1;
    while (length < std::min(next, longest_match) &&
           context[next - 1 - length] == context[size - 1 - length]) {
      ++length;
    }
    if (length > best.length || (length == best.length && distance(next) < distance(best.next))) {
      best = {length, next};
    }
  }
  return best;
}

Draft NgramDrafter::draft(std::span<const TokenId> context, size_t most) const {
  Draft draft;
  for (size_t index = 0; match_.length != 0 && index < most; ++index) {
    // A copy that reaches the end of the context runs on into itself.
    const size_t from = match_.next + index;
    draft.add(from < context.size() ? context[from] : draft.tokens[from - context.size()],
              hit_rates_[class_of(match_.length + index)].value());
  }
  return draft;
}

}  // namespace idaten::llm
