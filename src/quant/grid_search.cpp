#include "quant/grid_search.h"

#include <cmath>
#include <cstring>
#include <limits>

namespace idaten::quant {
namespace {

template <typename Lanes>
Lanes lower(Lanes a, Lanes b) {
  return a < b ? a : b;
}

template <typename Lanes>
Lanes higher(Lanes a, Lanes b) {
  return a > b ? a : b;
}

// Zero for a divisor that is zero, or so small that the quotient could overflow.
template <typename Lanes>
Lanes quotient(Lanes dividend, Lanes divisor) {
  return higher(divisor, -divisor) > 0x1p-90F ? dividend / divisor : Lanes{};
}

// How many steps the first grids leave free beyond the extreme value at one end; below zero, they
// clip it.
constexpr float margins[] = {0, -0.35F, 0.35F};
constexpr float one_sided_margins[] = {0,     -0.15F, 0.15F, -0.3F, 0.3F, -0.5F, 0.5F,
                                       -0.7F, 0.75F,  1,     1.25F, 1.5F, 2};

}  // namespace

struct GridSearch::Fit {
  Lanes step;
  Lanes origin;
  Lanes error;
};

GridSearch::GridSearch(std::span<const float, length> values, float lowest_code, float highest_code)
    : lowest_code_(lowest_code), highest_code_(highest_code) {
  for (size_t group = 0; group < groups; ++group) {
    const auto own = values.subspan(group * group_length, group_length);
    float squares = 0;
    for (const float value : own) {
      squares += value * value;
    }
    // Large weights tend to matter more, and plain least squares would shrink them.
    const float per_typical = squares > 0x1p-100F ? 1 / std::sqrt(squares / group_length) : 0;
    Bundle& bundle = bundles_[group / lanes];
    for (size_t i = 0; i < group_length; ++i) {
      bundle.values[i][group % lanes] = own[i];
      bundle.weights[i][group % lanes] = 1 + std::abs(own[i]) * per_typical;
    }
  }
}

// Floats near 1.5 * 2^23 are one apart.
GridSearch::Lanes GridSearch::nearest_codes(Lanes values) const {
  const Lanes held = lower(higher(values, Lanes{} + lowest_code_), Lanes{} + highest_code_);
  return (held + 0x1.8p23F) - 0x1.8p23F;
}

// Each first grid assigns the codes, and a weighted regression of the values on those codes gives
// the best grid for them. The regression is of what the first grid leaves over, which is small, so
// that its error does not drown in cancellation.
GridSearch::Fit GridSearch::fit(const Bundle& bundle, Origin origin) const {
  Lanes least = bundle.values[0];
  Lanes most = least;
  Lanes total{};
  for (size_t i = 0; i < group_length; ++i) {
    least = lower(least, bundle.values[i]);
    most = higher(most, bundle.values[i]);
    total += bundle.weights[i];
  }

  Fit best{.error = Lanes{} + std::numeric_limits<float>::infinity()};
  const auto refine = [&](Lanes step, Lanes start) {
    const Lanes per_step = quotient(Lanes{} + 1, step);
    Lanes c{}, cc{}, r{}, cr{}, rr{};  // Weighted sums of codes, remainders and their products.
    for (size_t i = 0; i < group_length; ++i) {
      const Lanes shifted = bundle.values[i] - start;
      const Lanes code = nearest_codes(shifted * per_step);
      const Lanes rest = shifted - step * code;
      const Lanes weighted_code = bundle.weights[i] * code;
      const Lanes weighted_rest = bundle.weights[i] * rest;
      c += weighted_code;
      cc += weighted_code * code;
      r += weighted_rest;
      cr += weighted_code * rest;
      rr += weighted_rest * rest;
    }
    Lanes shift{};
    if (origin != Origin::Zero) {
      const Lanes determinant = total * cc - c * c;
      shift = determinant > 1 ? (cc * r - c * cr) / determinant : Lanes{};
    }
    if (origin == Origin::NotPositive) {
      shift = lower(shift, -start);
    }
    const Lanes growth = quotient(cr - shift * c, cc);
    const Lanes error = rr - growth * (cr - shift * c) - shift * (2 * r - shift * total);
    const auto better = error < best.error;
    best = {better ? step + growth : best.step, better ? start + shift : best.origin,
            better ? error : best.error};
  };

  if (origin == Origin::Zero) {
    // The step's sign puts the extreme value at the longer end of the codes' range.
    const Lanes extreme = most > -least ? most : least;
    for (const float margin : one_sided_margins) {
      refine(extreme / (lowest_code_ + margin), Lanes{});
    }
  } else {
    least = origin == Origin::NotPositive ? lower(least, Lanes{}) : least;
    for (const float below : margins) {
      for (const float above : margins) {
        const Lanes step = (most - least) / (highest_code_ - below - above);
        refine(step, least - below * step);
      }
    }
  }
  refine(best.step, best.origin);
  return best;
}

GridSearch::Grids GridSearch::fit(Origin origin) const {
  Grids grids;
  for (size_t index = 0; index < bundles_.size(); ++index) {
    const Fit best = fit(bundles_[index], origin);
    std::memcpy(&grids.steps[index * lanes], &best.step, sizeof(Lanes));
    std::memcpy(&grids.origins[index * lanes], &best.origin, sizeof(Lanes));
  }
  return grids;
}

GridSearch::PerGroup GridSearch::errors(const Grids& grids) const {
  PerGroup result;
  for (size_t index = 0; index < bundles_.size(); ++index) {
    Lanes step;
    Lanes start;
    std::memcpy(&step, &grids.steps[index * lanes], sizeof(Lanes));
    std::memcpy(&start, &grids.origins[index * lanes], sizeof(Lanes));
    const Lanes per_step = quotient(Lanes{} + 1, step);
    Lanes sum{};
    for (size_t i = 0; i < group_length; ++i) {
      const Lanes shifted = bundles_[index].values[i] - start;
      const Lanes rest = shifted - step * nearest_codes(shifted * per_step);
      sum += bundles_[index].weights[i] * rest * rest;
    }
    std::memcpy(&result[index * lanes], &sum, sizeof sum);
  }
  return result;
}

}  // namespace idaten::quant
