// Layers that run depth-first, as one step: a task takes a band of rows through all of them, and
// what passes between them stays in the worker's scratch. Each sum is what the layer alone would
// make of it, so the choice of chains may follow the threads and the batch.
#pragma once

#include <span>

#include "lowering/convolution/depthwise.h"

namespace idaten::lowering::convolution {

// A pointwise layer, or one whose window slides over every input row.
struct Link {
  Layer layer;
  Panels panels;
  const kernels::SlidingKernel* sliding;  // Null if it is pointwise.
  Emitter emit_alone;

  size_t channels() const { return layer.op.groups * layer.outputs; }
};

// How a chain's work is cut into tasks, and what its links leave in the scratch.
struct ChainPlan {
  // The results of every link but the last.
  struct Buffer {
    size_t rows;
    size_t pixel_floats;
  };

  std::vector<Geometry> geometries;
  std::vector<Buffer> buffers;
  // If so, a task takes one panel of the first link through the depthwise ones, for a whole image.
  bool by_channels = false;
  // Otherwise an image is cut into parts for the workers, and each part into bands.
  size_t parts = 1;
  size_t bands = 1;
  size_t band_rows = 0;
  double cost = 0;  // For the busiest worker, in the time of a multiplication or an addition.
};

// One past the last input row that the output rows before `end` read.
size_t end_of_inputs(const ir::PlacedAxis& rows, size_t end);
Range input_rows(const ir::PlacedAxis& rows, Range outputs);

// The cheapest way to cut a run of links into chains. A chain of one is a layer alone.
std::vector<ChainPlan> plan_chains(std::span<const Link> run, const Emission& steps);
void emit_chain(std::span<const Link> links, const ChainPlan& plan, Emission& steps);

// Takes the lowering of a layer alone. In a run of links, each of which is all that reads the one
// before, the last emits the steps of all.
Emitter lower_in_run(const Layer& layer, Compilation& compilation,
                     Emitter (*lower_alone)(const Layer&, Compilation&));

}  // namespace idaten::lowering::convolution
