#include "text/grammar/pattern.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/error.h"
#include "text/grammar/network.h"
#include "text/grammar/pattern_parser.h"

namespace idaten::text::grammar {
namespace {

constexpr size_t max_positions = 5 * max_text_states;

// Thompson's construction, and then the subset construction.
class Search {
 public:
  Search(const Expression& expression, Budget& budget) : budget_(budget) {
    const uint32_t before = add_position();
    found_ = add_position();
    for (const uint32_t position : {before, found_}) {
      positions_[position].push_back({Construct::Characters, position, &anything_});
    }
    link(add(expression, before), found_);
    seen_.resize(positions_.size());
  }

  TextSet texts() {
    // The start has the empty key, since ^ holds there alone.
    const auto describe = [&](const TextSet::Key& key, const TextSet::AddMove& add_move) {
      const TextSet::Key state = key.empty() ? closure({0}, true, false) : key;
      add_moves(state, add_move);
      return std::ranges::count(closure(state, key.empty(), true), found_) != 0;
    };
    return TextSet::explore({}, describe, budget_);
  }

 private:
  struct Link {
    Construct kind;  // Sequence for one that always holds.
    uint32_t target;
    const Ranges* characters = nullptr;
  };

  uint32_t add_position() {
    budget_.spend(4);
    if (positions_.size() == max_positions) {
      fail(ErrorCode::InvalidArgument, "it needs over {} states", max_text_states);
    }
    positions_.emplace_back();
    return positions_.size() - 1;
  }

  void link(uint32_t from, uint32_t to) { positions_[from].push_back({Construct::Sequence, to}); }

  uint32_t add(const Expression& expression, uint32_t from) {
    const uint32_t end = add_position();
    if (expression.kind == Construct::Sequence) {
      for (const Expression& part : expression.parts) {
        from = add(part, from);
      }
      link(from, end);
    } else if (expression.kind == Construct::Choice) {
      for (const Expression& part : expression.parts) {
        link(add(part, from), end);
      }
    } else if (expression.kind == Construct::Repeat) {
      const bool loops = expression.most == unbounded;
      for (uint32_t count = 0; count < (loops ? expression.least : expression.most); ++count) {
        if (count >= expression.least) {
          link(from, end);
        }
        from = add(expression.parts[0], from);
      }
      link(from, end);
      if (loops) {
        link(add(expression.parts[0], end), end);
      }
    } else {
      positions_[from].push_back({expression.kind, end, &expression.characters});
    }
    return end;
  }

  TextSet::Key closure(TextSet::Key pending, bool at_start, bool at_end) {
    TextSet::Key reached;
    ++round_;
    while (!pending.empty()) {
      const uint32_t position = pending.back();
      pending.pop_back();
      if (position == found_) {
        return {found_};
      }
      if (std::exchange(seen_[position], round_) == round_) {
        continue;
      }
      budget_.spend(positions_[position].size());
      bool waits = false;
      for (const Link& next : positions_[position]) {
        if (next.kind == Construct::Sequence || (next.kind == Construct::Start && at_start) ||
            (next.kind == Construct::End && at_end)) {
          pending.push_back(next.target);
        } else {
          waits |= next.kind != Construct::Start;
        }
      }
      if (waits) {
        reached.push_back(position);
      }
    }
    std::ranges::sort(reached);
    return reached;
  }

  void add_moves(const TextSet::Key& state, const TextSet::AddMove& add_move) {
    std::vector<TextSet::Move> moves;
    std::vector<char32_t> cuts;
    for (const uint32_t position : state) {
      for (const Link& next : positions_[position]) {
        if (next.kind != Construct::Characters) {
          continue;
        }
        budget_.spend(next.characters->size());
        for (const auto& [first, last] : *next.characters) {
          moves.push_back({first, last, next.target});
          cuts.insert(cuts.end(), {first, last + 1});
        }
      }
    }
    std::ranges::sort(cuts);
    cuts.erase(std::unique(cuts.begin(), cuts.end()), cuts.end());
    for (size_t index = 1; index < cuts.size(); ++index) {
      budget_.spend(moves.size() / 8);
      TextSet::Key targets;
      for (const TextSet::Move& move : moves) {
        if (move.first < cuts[index] && move.last >= cuts[index - 1]) {
          targets.push_back(move.target);
        }
      }
      add_move(cuts[index - 1], cuts[index] - 1, closure(std::move(targets), false, false));
    }
  }

  Budget& budget_;
  const Ranges anything_ = {{0, last_code_point}};
  std::vector<std::vector<Link>> positions_;
  uint32_t found_ = 0;
  std::vector<size_t> seen_;
  size_t round_ = 0;
};

}  // namespace

TextSet compile_pattern(std::string_view pattern, Budget& budget) {
  budget.spend(32 * pattern.size());
  const Pattern parsed = parse_pattern(pattern);
  TextSet texts = Search(parsed.body, budget).texts();
  for (const auto& [expression, wanted] : parsed.look_aheads) {
    const TextSet found = Search(expression, budget).texts();
    texts = wanted ? texts.intersect(found, budget) : texts.subtract(found, budget);
  }
  return texts;
}

}  // namespace idaten::text::grammar
