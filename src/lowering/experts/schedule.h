// Tokens grouped by the experts that they chose, and the work on them shared among a fixed number
// of tasks. Both depend on the data, so they are worked out in a step.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace idaten::lowering::experts {

inline constexpr const char* bad_choice = "an expert's index is out of range";

// Consecutive rows of one expert, few enough to stay in the cache while its weights stream past.
struct Band {
  uint32_t expert;  // Among those held.
  uint32_t first_row;
  uint32_t rows;
  uint32_t cost_before;  // Of one bundle of each earlier band.
};

// Some columns of a band.
struct Piece {
  const Band* band;
  size_t first_bundle;
  size_t bundles;
};

struct ScheduleSizes {
  size_t tokens;
  size_t chosen;
  size_t experts;
  size_t first_held;
  size_t held;
  size_t tile_rows;

  size_t slots() const { return tokens * chosen; }
  // At most.
  size_t band_rows() const;
  size_t bands() const;
};

// A view of some memory. Each slot whose expert is held has a row, and a single token's slots are
// their own rows.
class Schedule {
 public:
  static constexpr uint32_t no_row = UINT32_MAX;

  static size_t bytes(const ScheduleSizes& sizes);
  Schedule(const ScheduleSizes& sizes, std::byte* memory);

  // False, with no work scheduled, if a choice is out of range.
  bool fill(const uint32_t* choices) const;

  uint32_t row_of(size_t slot) const { return rows_[slot]; }
  std::span<const uint32_t> slots_of(const Band& band) const {
    return {slots_ + band.first_row, band.rows};
  }

  // Tasks take equal shares of the cost, in the order of the weights, however uneven the choices.
  template <typename Body>
  void for_each_piece(size_t task, size_t tasks, size_t bundles, const Body& body) const {
    const uint64_t end = share_start(task + 1, tasks, bundles);
    for (uint64_t start = share_start(task, tasks, bundles); start < end;) {
      if (const Piece piece = take_piece(start, end, bundles); piece.bundles != 0) {
        body(piece);
      }
    }
  }

 private:
  void add_band(size_t expert, size_t first_row, size_t rows) const;
  void group(const uint32_t* choices) const;
  uint64_t share_start(size_t task, size_t tasks, size_t bundles) const;
  // Moves `start` on to the next band.
  Piece take_piece(uint64_t& start, uint64_t end, size_t bundles) const;

  const ScheduleSizes& sizes_;
  uint32_t* band_count_;
  Band* bands_;  // One more holds the total cost.
  uint32_t* rows_;
  uint32_t* slots_;
  uint32_t* next_rows_;  // For each expert, while rows are given out.
};

}  // namespace idaten::lowering::experts
