// How a convolution's outputs are cut up: into spans that share their taps, and into tasks.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "base/arithmetic.h"
#include "ir/window.h"
#include "kernels/convolution/kernels.h"

namespace idaten::lowering::convolution {

struct Range {
  size_t first;
  size_t end;

  size_t size() const { return end - first; }
};

// One of `parts` nearly equal parts of [0, total).
inline Range share(size_t total, size_t part, size_t parts) {
  return {total * part / parts, total * (part + 1) / parts};
}

// Whether each output pixel reads just the input pixel in its place.
bool keeps_pixels(const ir::PlacedAxis& rows, const ir::PlacedAxis& columns);

// How far apart the neighbours along an axis are.
struct Pitches {
  ptrdiff_t input;  // In floats.
  size_t output;    // In pixels.
  size_t weight;    // In taps.
};

// The spans of one axis. Their number depends on the window, not on the size of the image.
class AxisSpans {
 public:
  AxisSpans(const ir::PlacedAxis& axis, bool transposed, const Pitches& pitches);

  // Calls body(span) for the part of each span that lies among these outputs.
  template <typename Body>
  void for_each(Range outputs, const Body& body) const {
    for (const Entry& entry : entries_) {
      if (const std::optional<kernels::Span> span = clip(entry, outputs)) {
        body(*span);
      }
    }
  }

 private:
  struct Entry {
    size_t first_output;
    kernels::Span span;
  };
  struct Phase;

  void add_phase(const Phase& phase, ptrdiff_t inputs, const Pitches& pitches);
  std::optional<kernels::Span> clip(const Entry& entry, Range outputs) const;

  size_t period_;  // Between the outputs of a span.
  std::vector<Entry> entries_;
};

// Workers keep their own pixels from layer to layer, which spares them each other's caches, until
// so few are left that reading all the weights costs each of them more.
inline bool too_small_to_share(size_t pixels, size_t workers) {
  return pixels < 16 * workers;
}

// What one task computes.
struct Block {
  size_t image;
  Range rows;
  Range columns;
  Range channels;  // In the caller's units.
};

// Blocks are bands of rows, or parts of one long row. They come in the order of their pixels, so
// that a worker keeps its part of an image from layer to layer, unless channels come first.
struct Tiling {
  struct Extents {
    size_t images;
    size_t rows;
    size_t columns;
    size_t channels;
  };

  // Blocks have about `pixels` pixels.
  Tiling(const Extents& whole, size_t pixels, size_t channel_parts, bool channels_first);

  size_t tasks() const { return parts.images * parts.rows * parts.columns * parts.channels; }
  Block block(size_t task) const;

  Extents extents;
  Extents parts;
  bool by_channels;
};

// Gives the workers equal numbers of blocks, of at most about `block_pixels` pixels, unless so many
// blocks would far exceed `most_tasks`.
Tiling tile_by_pixels(const Tiling::Extents& extents, size_t block_pixels, size_t most_tasks,
                      size_t workers);

}  // namespace idaten::lowering::convolution
