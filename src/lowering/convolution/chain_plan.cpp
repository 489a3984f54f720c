// The choice of chains, by a rough model of their time.
#include <algorithm>
#include <limits>
#include <numeric>

#include "lowering/convolution/chain.h"

namespace idaten::lowering::convolution {
namespace {

constexpr size_t longest_chain = 8;
constexpr double impossible = std::numeric_limits<double>::infinity();

// In floats. Buffers aim at the first size; with the weights, they must fit a second-level cache.
constexpr size_t small_floats = size_t{64} << 10;
constexpr size_t cached_floats = size_t{160} << 10;
// Enough to fill some tiles, for each pass over a layer's weights.
constexpr size_t least_band_pixels = 48;

// Costs: of the wait that ends a shared step, and of a float that is written beyond the cache, or
// into lines that another core may have had last.
constexpr double wait_cost = 250e3;
constexpr double stored_cost = 2;
constexpr double far_cost = 12;
constexpr double shared_cost = 12;
// Of a float that one core writes and another reads: far more between chiplets, less within one.
constexpr double crossing_cost = 50;
constexpr double halo_cost = 120;   // The same for a few rows, which nothing fetches ahead.
constexpr double weight_cost = 16;  // Of reading one from beyond the cache.

class Planner {
 public:
  Planner(std::span<const Link> links, std::span<const Geometry> geometries, size_t workers)
      : links_(links), geometries_(geometries), last_(geometries.back()), workers_(workers) {}

  ChainPlan cheapest() const {
    if (links_.size() == 1) {
      return {{last_}, {}, false, 1, 1, 0, (work(0) + traffic()) / workers_ + wait() + halo()};
    }
    return std::min(by_rows(), by_channels(),
                    [](const ChainPlan& a, const ChainPlan& b) { return a.cost < b.cost; });
  }

 private:
  // A sliding window has fewer products for each load and store.
  double work(size_t link) const {
    return geometries_[link].flops * (links_[link].sliding == nullptr ? 1 : 1.4);
  }

  double wait() const { return workers_ > 1 ? wait_cost : 0; }

  // The first link's windows reach into the rows that a neighbouring worker wrote.
  double halo() const {
    const ir::PlacedAxis& rows = geometries_[0].rows;
    const Layer& layer = links_[0].layer;
    const size_t floats = geometries_[0].columns.input * layer.op.groups * layer.depth;
    return workers_ > last_.images ? halo_cost * (rows.size - rows.stride) / 2 * floats : 0;
  }

  double result_floats() const {
    return static_cast<double>(last_.output_pixels()) * links_.back().channels();
  }

  double traffic() const {
    const double floats = result_floats();
    return floats * ((floats > workers_ * cached_floats / 2.0 ? far_cost : stored_cost) +
                     (workers_ > 1 ? shared_cost : 0));
  }

  // Pixels are whole vectors, and not so many that a column would keep to a few sets of the cache.
  size_t pixel_floats(size_t channels) const {
    const size_t floats = round_up(channels, links_[0].layer.kernels.lanes);
    return floats % 128 == 0 ? floats + 16 : floats;
  }

  // For a band that has no rows of an earlier one to go on from.
  std::vector<ChainPlan::Buffer> buffers(size_t rows, size_t most_channels = SIZE_MAX) const {
    std::vector<ChainPlan::Buffer> all(links_.size() - 1);
    for (size_t link = links_.size() - 1; link != 0; --link) {
      const ir::PlacedAxis& axis = geometries_[link].rows;
      rows = std::min((rows - 1) * axis.stride + axis.size, axis.input);
      all[link - 1] = {rows, pixel_floats(std::min(links_[link - 1].channels(), most_channels))};
    }
    return all;
  }

  double floats_of(std::span<const ChainPlan::Buffer> all) const {
    double floats = 0;
    for (size_t link = 0; link < all.size(); ++link) {
      floats += static_cast<double>(all[link].rows) * geometries_[link].columns.output *
                all[link].pixel_floats;
    }
    return floats;
  }

  // Rows at the edge of a part are computed for its neighbour too.
  double work_of(Range rows) const {
    double total = 0;
    for (size_t link = links_.size(); link-- != 0;) {
      total += work(link) * rows.size() / geometries_[link].rows.output / last_.images;
      rows = input_rows(geometries_[link].rows, rows);
    }
    return total;
  }

  ChainPlan by_rows() const {
    ChainPlan plan = {{geometries_.begin(), geometries_.end()}};
    const size_t height = last_.rows.output;
    plan.parts = std::min(workers_ / std::gcd(workers_, last_.images), height);
    const size_t part_rows = divide_up(height, plan.parts);
    // Tiles have two rows.
    size_t rows = round_up(divide_up(least_band_pixels, last_.columns.output), 2);
    while (rows < part_rows && floats_of(buffers(rows + 2)) <= small_floats) {
      rows += 2;
    }
    plan.bands = std::max<size_t>((part_rows + rows / 2) / rows, 1);
    plan.band_rows = std::min(round_up(divide_up(part_rows, plan.bands), 2), part_rows);
    plan.bands = divide_up(part_rows, plan.band_rows);
    plan.buffers = buffers(plan.band_rows);

    double weights = 0;
    for (const Link& link : links_) {
      weights += static_cast<double>(link.panels.bytes()) / sizeof(float);
    }
    const double held = floats_of(plan.buffers) + (plan.bands > 1 ? weights : 0);
    // Alone, such layers would give each worker only a share of the weights.
    const double reading = too_small_to_share(last_.output_pixels(), workers_)
                               ? weights * weight_cost * (workers_ - 1) / workers_
                               : 0;
    double busiest = 0;
    for (size_t part = 0; part < plan.parts; ++part) {
      busiest = std::max(busiest, work_of(share(height, part, plan.parts)));
    }
    const size_t parts = last_.images * plan.parts;
    plan.cost = held > cached_floats || parts * plan.bands > platform::max_plan_count
                    ? impossible
                    : busiest * divide_up(parts, workers_) + reading + halo() +
                          traffic() / workers_ + wait();
    return plan;
  }

  ChainPlan by_channels() const {
    ChainPlan plan = {{geometries_.begin(), geometries_.end()}, {}, true};
    plan.cost = impossible;
    if (links_.size() != 2 || links_[0].sliding != nullptr || !is_depthwise(links_[1].layer)) {
      return plan;
    }
    const Panels& panels = links_[0].panels;
    const kernels::ConvolutionKernels& kernels = links_[0].layer.kernels;
    plan.buffers = buffers(last_.rows.output, kernels.panel_vectors * kernels.lanes);
    plan.buffers[0].rows = last_.rows.input;
    const size_t tasks = last_.images * panels.size();
    if (floats_of(plan.buffers) <= small_floats && tasks <= platform::max_plan_count) {
      // The next layer wants all the channels of its pixels.
      const double crossing = workers_ > last_.images ? result_floats() / 2 * crossing_cost : 0;
      plan.cost = (work(0) + work(1)) * divide_up(tasks, workers_) / tasks +
                  (traffic() + crossing) / workers_ + wait();
    }
    return plan;
  }

  std::span<const Link> links_;
  std::span<const Geometry> geometries_;
  const Geometry& last_;
  size_t workers_;
};

}  // namespace

size_t end_of_inputs(const ir::PlacedAxis& rows, size_t end) {
  return std::min<uint64_t>((end - 1) * rows.stride + rows.size - rows.pad_before, rows.input);
}

Range input_rows(const ir::PlacedAxis& rows, Range outputs) {
  const size_t top = outputs.first * rows.stride;
  return {top - std::min<size_t>(top, rows.pad_before), end_of_inputs(rows, outputs.end)};
}

std::vector<ChainPlan> plan_chains(std::span<const Link> run, const Emission& steps) {
  std::vector<Geometry> geometries;
  // The last chain of the cheapest way to the end of each link, with the cost of the whole way.
  std::vector<ChainPlan> ways;
  for (size_t end = 1; end <= run.size(); ++end) {
    geometries.emplace_back(run[end - 1].layer, steps);
    ways.emplace_back().cost = impossible;
    for (size_t length = 1; length <= std::min(end, longest_chain); ++length) {
      const size_t first = end - length;
      ChainPlan plan =
          Planner(run.subspan(first, length), std::span(geometries).last(length), steps.workers())
              .cheapest();
      plan.cost += first == 0 ? 0 : ways[first - 1].cost;
      if (plan.cost < ways.back().cost) {
        ways.back() = std::move(plan);
      }
    }
  }
  std::vector<ChainPlan> plans;
  for (size_t end = run.size(); end != 0; end -= plans.back().geometries.size()) {
    plans.push_back(ways[end - 1]);
  }
  std::ranges::reverse(plans);
  return plans;
}

}  // namespace idaten::lowering::convolution
