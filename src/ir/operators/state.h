// What a decoder keeps of each sequence between passes. It lies outside the graph, in pages that
// the caller owns and names through input data.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace idaten::ir {

// Each kind has its own size of page, and its own page numbers.
enum class PageKind {
  Full,       // Keys and values of some positions, for the layers that see all positions.
  Window,     // The same for layers with a sliding window, which need only the last few pages.
  Recurrent,  // The whole state of every recurrent operator, after some token.
};

inline constexpr std::array page_kinds = {PageKind::Full, PageKind::Window, PageKind::Recurrent};

template <typename T>
struct ByPageKind {
  std::array<T, page_kinds.size()> items{};

  T& operator[](PageKind kind) { return items[static_cast<size_t>(kind)]; }
  const T& operator[](PageKind kind) const { return items[static_cast<size_t>(kind)]; }
};

// Consecutive tokens of one sequence, which take its recurrent state from one page to another.
//
// A recurrent operator has a place of its own in every recurrent page, and an input `Stretches`:
// i32 [sequences, stretches, 4], of these. It runs a sequence's stretches in order, so each may
// start from the page that the one before has written. No sequence writes a page that another uses.
struct Stretch {
  static constexpr size_t fields = 4;
  static constexpr int32_t zeros = -1;

  int32_t first;   // Its first token in the batch.
  int32_t tokens;  // 0 for padding, which is skipped.
  int32_t from;    // A page, or `zeros` at the start of a sequence.
  int32_t to;      // It may be `from`. If not, what it held means nothing, and `from` is unchanged.

  // These are the caller's data, so operators check them before use.
  bool fits(size_t batch_tokens, size_t pages) const {
    const auto exists = [&](int32_t page) { return static_cast<size_t>(page) < pages; };
    return first >= 0 && tokens > 0 &&
           static_cast<size_t>(first) + static_cast<size_t>(tokens) <= batch_tokens &&
           (from == zeros || exists(from)) && exists(to);
  }
};

static_assert(sizeof(Stretch) == Stretch::fields * sizeof(int32_t));

}  // namespace idaten::ir
