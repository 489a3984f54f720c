// The step that takes a band of rows through a chain.
#include <algorithm>
#include <ranges>
#include <utility>

#include "base/error.h"
#include "lowering/convolution/chain.h"

namespace idaten::lowering::convolution {
namespace {

// At the start of the scratch. A worker that goes on with the next band finds in its buffers the
// rows that the windows share with the last.
struct Progress {
  bool has_run;
  size_t next_task;
};

// A link's results, whose row r lies in place (r - origin) % rows.
struct Ring {
  float* data;
  size_t origin;
  size_t rows;
  ImageSteps steps;

  size_t place(size_t row) const { return (row - origin) % rows; }
  float* at(size_t row) const { return data + static_cast<ptrdiff_t>(place(row)) * steps.row; }
};

class ChainStep {
 public:
  ChainStep(std::span<const Link> links, const ChainPlan& plan, Emission& steps)
      : links_(links),
        plan_(plan),
        x_(input_image(links[0].layer, plan.geometries[0], steps, DType::F32,
                       links[0].sliding != nullptr && !is_depthwise(links[0].layer))) {
    ScratchLayout scratch;
    scratch.add(sizeof(Progress));
    size_t widened_floats = 0;
    for (size_t link = 0; link < links.size(); ++link) {
      const bool is_last = link + 1 == links.size();
      // The residual is often the chain's input, which a neighbouring band still needs.
      outputs_.emplace_back(links[link].layer, steps,
                            is_last ? Outputs::Result::Apart : Outputs::Result::None);
      if (!is_last) {
        const auto [rows, pixel_floats] = plan.buffers[link];
        offsets_.push_back(scratch.add(rows * plan.geometries[link].columns.output * pixel_floats *
                                       sizeof(float)));
      }
      if (links[link].sliding == nullptr) {
        fetcher_ = link;
      }
      if (const Panels& panels = links[link].panels; panels.type() != DType::F32) {
        widened_floats = std::max(widened_floats, panels[panels.size() - 1].floats);
      }
    }
    widened_offset_ = scratch.add(widened_floats * sizeof(float));
    scratch_bytes_ = scratch.bytes();
  }

  size_t tasks() const { return plan_.geometries[0].images * tasks_of_image(); }
  size_t scratch_bytes() const { return scratch_bytes_; }

  std::vector<Tensor> used() const {
    std::vector<Tensor> all;
    for (const Outputs& outputs : outputs_) {
      std::ranges::copy(outputs.used_with(x_.tensor()), std::back_inserter(all));
    }
    return all;
  }

  void operator()(size_t task, std::byte* scratch) const {
    const size_t height = plan_.geometries.back().rows.output;
    const size_t index = task % tasks_of_image();
    Task current = {task / tasks_of_image(), scratch};
    Range rows = {0, height};
    if (plan_.by_channels) {
      current.panel = &links_[0].panels[index];
    } else {
      const Range part = share(height, index / plan_.bands, plan_.parts);
      rows.first = std::min(part.first + index % plan_.bands * plan_.band_rows, part.end);
      rows.end = std::min(rows.first + plan_.band_rows, part.end);
    }
    auto& progress = *reinterpret_cast<Progress*>(scratch);
    current.goes_on = progress.has_run && progress.next_task == task && rows.first != 0;
    progress = {current.goes_on || rows.size() != 0, task + 1};
    if (rows.size() != 0 && rows.end != height) {
      current.next_inputs = inputs_after(current.image, rows.end);
    }
    make(current, links_.size() - 1, rows, nullptr);
  }

 private:
  struct Task {
    size_t image;
    std::byte* scratch;
    const Panel* panel = nullptr;  // The only one of the first link, if the cut is by channels.
    bool goes_on = false;
    std::span<const float> next_inputs;  // Of the chain, for the next band.
  };

  size_t tasks_of_image() const {
    return plan_.by_channels ? links_[0].panels.size() : plan_.parts * plan_.bands;
  }

  // Those that a band adds to the one that ends at a row. None if they are not in one piece.
  std::span<const float> inputs_after(size_t image, size_t row) const {
    const ImageSteps& steps = x_.steps();
    const Layer& layer = links_[0].layer;
    if (steps.channel != 1 || std::cmp_not_equal(steps.column, layer.op.groups * layer.depth) ||
        steps.row < 0) {
      return {};
    }
    Range rows = {row, row + plan_.band_rows};
    for (const Geometry& geometry : std::views::reverse(plan_.geometries)) {
      rows = {end_of_inputs(geometry.rows, rows.first), end_of_inputs(geometry.rows, rows.end)};
    }
    return {x_.read({image}, nullptr) + rows.first * steps.row, rows.size() * steps.row};
  }

  // Computes rows of a link, after those of its inputs that are not in their ring yet. With no
  // ring to go to, they are the chain's result.
  void make(const Task& task, size_t link, Range rows, const Ring* to) const {
    if (rows.size() == 0) {
      return;
    }
    const Geometry& geometry = plan_.geometries[link];
    Ring from = {};
    if (link != 0) {
      const auto [capacity, pixel_floats] = plan_.buffers[link - 1];
      const auto column = static_cast<ptrdiff_t>(pixel_floats);
      from = {reinterpret_cast<float*>(task.scratch + offsets_[link - 1]),
              links_[link].sliding == nullptr ? rows.first : 0,
              capacity,
              {0, 1, column * static_cast<ptrdiff_t>(geometry.columns.input), column}};
      Range missing = input_rows(geometry.rows, rows);
      if (task.goes_on) {
        missing.first = end_of_inputs(geometry.rows, rows.first);
      }
      make(task, link - 1, missing, &from);
    }
    for (size_t first = rows.first, end = 0; first < rows.end; first = end) {
      end = to == nullptr ? rows.end : std::min(rows.end, first + to->rows - to->place(first));
      const Block block = {task.image, {first, end}, {0, geometry.columns.output}};
      if (links_[link].sliding != nullptr) {
        slide(task, link, block, from, to);
      } else {
        multiply(task, link, block, from, to);
      }
    }
  }

  kernels::Destination destination(const Task& task, size_t link, const Block& block,
                                   const Ring* ring) const {
    const Geometry& geometry = plan_.geometries[link];
    kernels::Destination to = advanced(outputs_[link].open(geometry, block, nullptr),
                                       block.rows.first * geometry.columns.output);
    if (ring != nullptr) {
      to.out = ring->at(block.rows.first) + (task.panel == nullptr ? block.channels.first : 0);
      to.out_stride = ring->steps.column;
    }
    return to;
  }

  void slide(const Task& task, size_t link, Block block, const Ring& from, const Ring* to) const {
    const Link& own = links_[link];
    const Geometry& geometry = plan_.geometries[link];
    const Panel* panel = task.panel;
    block.channels = panel == nullptr
                         ? Range{0, own.channels()}
                         : Range{panel->first_channel, panel->first_channel + panel->channels};
    const SlidingInput x =
        link == 0
            ? SlidingInput{x_.read(block, nullptr), x_.steps()}
            : SlidingInput{from.data, from.steps, from.rows < geometry.rows.input ? from.rows : 0};
    if (link == 0 && !is_depthwise(own.layer)) {
      // With those of the next tiles, which then have time to arrive.
      const Range rows = input_rows(geometry.rows, {block.rows.first, block.rows.end + 2});
      fetch_photograph(x, {task.image, rows, {0, geometry.columns.input}, {0, own.layer.depth}});
    }
    own.sliding->run(sliding_arguments(own.layer, geometry, own.panels, block, x,
                                       outputs_[link].bias(block.channels.first),
                                       destination(task, link, block, to)));
  }

  void multiply(const Task& task, size_t link, Block block, const Ring& from,
                const Ring* to) const {
    const Link& own = links_[link];
    const float* input = link == 0 ? x_.read(block, nullptr) +
                                         static_cast<ptrdiff_t>(block.rows.first) * x_.steps().row
                                   : from.at(block.rows.first);
    const kernels::Span pixels = {.count = block.rows.size() * block.columns.size(),
                                  .input_step = (link == 0 ? x_.steps() : from.steps).column};
    const std::span<const Panel> panels = task.panel == nullptr
                                              ? std::span(&own.panels[0], own.panels.size())
                                              : std::span(task.panel, 1);
    for (const Panel& panel : panels) {
      block.channels = {panel.first_channel, panel.first_channel + panel.channels};
      // After the first band the weights are in the cache, and the next inputs take their turn.
      std::span upcoming(own.panels.behind(panel),
                         task.goes_on ? 0 : own.panels.bytes(panel) / sizeof(float));
      if (task.goes_on && link == fetcher_) {
        const Range part = share(task.next_inputs.size(), &panel - panels.data(), panels.size());
        upcoming = task.next_inputs.subspan(part.first, part.size());
      }
      own.panels.pointwise_kernel(own.layer)(
          {.input = input,
           .depth = own.layer.depth,
           .channel_step = 1,
           .weights = own.panels.widened(panel, {0, panel.floats}, task.scratch + widened_offset_),
           .bias = outputs_[link].bias(panel.first_channel),
           .channels = panel.channels,
           .destination = destination(task, link, block, to),
           .upcoming = upcoming.data(),
           .upcoming_floats = upcoming.size()},
          {{}, pixels});
    }
  }

  std::span<const Link> links_;
  ChainPlan plan_;
  InputImage x_;
  std::vector<Outputs> outputs_;
  size_t fetcher_ = 0;  // The last pointwise link.
  // In the scratch.
  std::vector<size_t> offsets_;
  size_t widened_offset_ = 0;
  size_t scratch_bytes_ = 0;
};

}  // namespace

void emit_chain(std::span<const Link> links, const ChainPlan& plan, Emission& steps) {
  StepLabel label = {
      formatted("chain of {} by {}", links.size(), plan.by_channels ? "channels" : "rows")};
  for (const Geometry& geometry : plan.geometries) {
    label.flops += geometry.flops;
  }
  const ChainStep step(links, plan, steps);
  steps.add(std::move(label), step.used(), step.tasks(), step.scratch_bytes(), step);
}

}  // namespace idaten::lowering::convolution
