// Regular sets of Unicode texts, as deterministic automata over characters.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace idaten::text::grammar {

inline constexpr char32_t last_code_point = 0x10FFFF;
inline constexpr size_t max_text_states = 20'000;

// The work that compiling one schema may take, in steps of about 20 ns.
class Budget {
 public:
  static constexpr size_t for_one_schema = 10'000'000;

  // What it spends also counts against `shared`, if there is one.
  explicit Budget(size_t most = for_one_schema, Budget* shared = nullptr)
      : most_(most), shared_(shared) {}

  // Throws InvalidArgument once it is spent.
  void spend(size_t steps);
  bool is_spent() const { return spent_ > most_ || (shared_ != nullptr && shared_->is_spent()); }

 private:
  size_t most_;
  Budget* shared_;
  size_t spent_ = 0;
};

// Every state leads to an accepting one, so the empty set has none. State 0 is the start.
class TextSet {
 public:
  struct Move {
    char32_t first = 0;
    char32_t last = 0;
    uint32_t target = 0;
  };
  struct State {
    std::vector<Move> moves;  // In order, and without surrogates.
    bool accepts = false;
  };

  // Names a state while the set is built.
  using Key = std::vector<uint32_t>;
  using AddMove = std::function<void(char32_t first, char32_t last, const Key& target)>;
  // Adds a state's moves, in order, and returns whether it accepts.
  using Describe = std::function<bool(const Key& state, const AddMove& add)>;

  // Throws InvalidArgument beyond max_text_states, as do all that build on it.
  static TextSet explore(const Key& start, const Describe& describe, Budget& budget);
  static TextSet everything();
  static TextSet of(std::span<const std::string> texts, Budget& budget);
  static TextSet of_length(uint32_t least, uint32_t most, Budget& budget);

  TextSet intersect(const TextSet& other, Budget& budget) const;
  TextSet unite(const TextSet& other, Budget& budget) const;
  TextSet subtract(const TextSet& other, Budget& budget) const;

  const std::vector<State>& states() const { return states_; }
  bool empty() const { return states_.empty(); }
  bool contains(std::string_view text) const;
  // The fewest characters from each state to an accepting one.
  std::vector<uint32_t> distances() const;

 private:
  TextSet combine(const TextSet& other, bool (*keeps)(bool, bool), Budget& budget) const;
  void trim();

  std::vector<State> states_;
};

}  // namespace idaten::text::grammar
