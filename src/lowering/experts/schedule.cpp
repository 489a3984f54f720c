#include "lowering/experts/schedule.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"

namespace idaten::lowering::experts {
namespace {

// Fetching and decoding weights takes about as long as multiplying them by this many rows.
constexpr size_t fetching_rows = 6;

}  // namespace

size_t ScheduleSizes::band_rows() const {
  constexpr size_t tall_band = 128;
  return tokens == 1 ? 1 : std::min(slots(), round_up(tall_band, tile_rows));
}

size_t ScheduleSizes::bands() const {
  return std::min(slots(), held + slots() / band_rows());
}

size_t Schedule::bytes(const ScheduleSizes& sizes) {
  // A single row costs the most, and the total must fit a Band's fields.
  if (checked_multiply(sizes.tokens, sizes.chosen) > INT32_MAX / (1 + fetching_rows)) {
    fail(ErrorCode::InvalidArgument, "{} tokens are too many for one pass through experts",
         sizes.tokens);
  }
  return checked_add(checked_multiply(sizes.bands() + 1, sizeof(Band)),
                     (1 + 2 * sizes.slots() + sizes.held) * sizeof(uint32_t));
}

Schedule::Schedule(const ScheduleSizes& sizes, std::byte* memory)
    : sizes_(sizes),
      band_count_(reinterpret_cast<uint32_t*>(memory)),
      bands_(reinterpret_cast<Band*>(band_count_ + 1)),
      rows_(reinterpret_cast<uint32_t*>(bands_ + sizes.bands() + 1)),
      slots_(rows_ + sizes.slots()),
      next_rows_(slots_ + sizes.slots()) {}

void Schedule::add_band(size_t expert, size_t first_row, size_t rows) const {
  Band* band = bands_ + (*band_count_)++;
  *band = {static_cast<uint32_t>(expert), static_cast<uint32_t>(first_row),
           static_cast<uint32_t>(rows), band->cost_before};
  band[1].cost_before = static_cast<uint32_t>(band->cost_before + rows + fetching_rows);
}

bool Schedule::fill(const uint32_t* choices) const {
  *band_count_ = 0;
  bands_->cost_before = 0;
  if (*std::max_element(choices, choices + sizes_.slots()) >= sizes_.experts) {
    return false;
  }
  if (sizes_.tokens > 1) {
    group(choices);
    return true;
  }
  for (uint32_t slot = 0; slot < sizes_.chosen; ++slot) {
    rows_[slot] = slots_[slot] = slot;
    if (const size_t expert = choices[slot] - sizes_.first_held; expert < sizes_.held) {
      add_band(expert, slot, 1);
    }
  }
  return true;
}

// A counting sort.
void Schedule::group(const uint32_t* choices) const {
  std::fill_n(next_rows_, sizes_.held, 0);
  for (size_t slot = 0; slot < sizes_.slots(); ++slot) {
    if (const size_t expert = choices[slot] - sizes_.first_held; expert < sizes_.held) {
      ++next_rows_[expert];
    }
  }
  uint32_t first = 0;
  for (size_t expert = 0; expert < sizes_.held; ++expert) {
    const uint32_t count = std::exchange(next_rows_[expert], first);
    const size_t bands = std::max<size_t>(divide_up(count, sizes_.band_rows()), 1);
    const size_t height = round_up(divide_up(count, bands), sizes_.tile_rows);
    for (size_t row = 0; row < count; row += height) {
      add_band(expert, first + row, std::min(height, count - row));
    }
    first += count;
  }
  for (uint32_t slot = 0; slot < sizes_.slots(); ++slot) {
    rows_[slot] = no_row;
    if (const size_t expert = choices[slot] - sizes_.first_held; expert < sizes_.held) {
      rows_[slot] = next_rows_[expert]++;
      slots_[rows_[slot]] = slot;
    }
  }
}

uint64_t Schedule::share_start(size_t task, size_t tasks, size_t bundles) const {
  const uint64_t total = uint64_t{bands_[*band_count_].cost_before} * bundles;
  return total / tasks * task + total % tasks * task / tasks;
}

// A bundle belongs to the share in which its cost starts.
Piece Schedule::take_piece(uint64_t& start, uint64_t end, size_t bundles) const {
  const auto start_of = [&](const Band& band) { return uint64_t{band.cost_before} * bundles; };
  const Band* band =
      std::ranges::upper_bound(bands_, bands_ + *band_count_, start, {}, start_of) - 1;
  const auto bundles_before = [&](uint64_t place) {
    const uint64_t cost = band->rows + fetching_rows;
    return static_cast<size_t>((place - start_of(*band) + cost - 1) / cost);
  };
  const size_t first = bundles_before(std::exchange(start, start_of(band[1])));
  return {band, first, bundles_before(std::min(end, start)) - first};
}

}  // namespace idaten::lowering::experts
