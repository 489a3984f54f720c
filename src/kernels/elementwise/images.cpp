// Pooling and resizing, with a pixel's channels in the lanes.
#include "kernels/elementwise/entries.h"
#include "kernels/simd/elementary.h"

namespace idaten::kernels::IDATEN_ISA::elementwise {
namespace {

struct Place {
  size_t pixel;  // In the whole batch.
  size_t image;
  size_t y;
  size_t x;
};

IDATEN_INLINE void for_each_pixel(const Pixels& pixels, size_t height, size_t width,
                                  const auto& body) {
  Place place = {pixels.first, pixels.first / width / height, pixels.first / width % height,
                 pixels.first % width};
  for (; place.pixel < pixels.first + pixels.count; ++place.pixel) {
    body(place, pixels.out + static_cast<ptrdiff_t>(place.pixel) * pixels.out_stride);
    if (++place.x == width) {
      place.x = 0;
      place.y = place.y + 1 == height ? 0 : place.y + 1;
      place.image += place.y == 0 ? 1 : 0;
    }
  }
}

// The positions first, first + dilation, ... of `count` taps.
struct Taps {
  ptrdiff_t first;
  ptrdiff_t count;
};

// Of an output's taps, those from position `begin` up to `end`. Only borders need a division.
IDATEN_INLINE Taps taps_within(const PoolAxis& axis, size_t output, ptrdiff_t begin,
                               ptrdiff_t end) {
  const ptrdiff_t first = static_cast<ptrdiff_t>(output) * axis.stride - axis.pad_before;
  const ptrdiff_t last = first + (axis.size - 1) * axis.dilation;
  const ptrdiff_t early = first < begin ? (begin - first - 1) / axis.dilation + 1 : 0;
  const ptrdiff_t late = last >= end ? (last - end) / axis.dilation + 1 : 0;
  return {first + early * axis.dilation, larger<ptrdiff_t>(axis.size - early - late, 0)};
}

// The input pixels that one output reads.
class Window {
 public:
  IDATEN_INLINE Window(const Pooling& pooling, const Pixels& pixels, const Place& place)
      : pooling_(pooling),
        stride_(pixels.in_stride),
        image_(pixels.in + static_cast<ptrdiff_t>(place.image) * plane() * stride_),
        rows_(taps_within(pooling.vertical, place.y, 0, pooling.vertical.input)),
        columns_(taps_within(pooling.horizontal, place.x, 0, pooling.horizontal.input)) {}

  IDATEN_INLINE ptrdiff_t plane() const {
    return pooling_.vertical.input * pooling_.horizontal.input;
  }
  IDATEN_INLINE ptrdiff_t size() const { return rows_.count * columns_.count; }

  // Calls body(channels, position in the plane), row by row.
  IDATEN_INLINE void each(const auto& body) const {
    for (ptrdiff_t row = 0; row < rows_.count; ++row) {
      const ptrdiff_t y = rows_.first + row * pooling_.vertical.dilation;
      ptrdiff_t position = y * pooling_.horizontal.input + columns_.first;
      for (ptrdiff_t column = 0; column < columns_.count; ++column) {
        body(image_ + position * stride_, position);
        position += pooling_.horizontal.dilation;
      }
    }
  }

  // out = finish(the taps combined). Several vectors of channels share each walk over the taps.
  IDATEN_INLINE void fold(size_t channels, float identity, const auto& combine, const auto& finish,
                          float* out) const {
    constexpr size_t together = 4;
    size_t done = 0;
    for (; done + together * lanes <= channels; done += together * lanes) {
      fold_vectors<together>(done, lanes, identity, combine, finish, out);
    }
    for_each_vector(channels - done, [&](size_t index, size_t count) {
      fold_vectors<1>(done + index, count, identity, combine, finish, out);
    });
  }

 private:
  template <size_t Vectors>
  IDATEN_INLINE void fold_vectors(size_t channel, size_t count, float identity, const auto& combine,
                                  const auto& finish, float* out) const {
    F32 totals[Vectors];
    IDATEN_UNROLL
    for (F32& total : totals) {
      total = broadcast(identity);
    }
    each([&](const float* in, ptrdiff_t /*position*/) {
      IDATEN_UNROLL
      for (size_t vector = 0; vector < Vectors; ++vector) {
        totals[vector] = combine(totals[vector], load_floats(in + channel + vector * lanes, count));
      }
    });
    IDATEN_UNROLL
    for (size_t vector = 0; vector < Vectors; ++vector) {
      store_floats(out + channel + vector * lanes, finish(totals[vector]), count);
    }
  }

  const Pooling& pooling_;
  ptrdiff_t stride_;
  const float* image_;
  Taps rows_;
  Taps columns_;
};

IDATEN_INLINE void for_each_window(const Pooling pooling, const Pixels pixels, const auto& body) {
  for_each_pixel(
      pixels, pooling.vertical.output, pooling.horizontal.output,
      [&](const Place& place, float* out) { body(Window(pooling, pixels, place), place, out); });
}

IDATEN_INLINE ptrdiff_t padded_taps(const PoolAxis& axis, size_t output) {
  return taps_within(axis, output, -axis.pad_before, axis.input + axis.pad_after).count;
}

// The first of equals wins.
IDATEN_INLINE void find_maxima(const Window& window, size_t channels, size_t image, float* out,
                               int64_t* indices) {
  for_each_vector(channels, [&](size_t channel, size_t count) {
    F32 best = broadcast(-infinity);
    I32 where = broadcast(-1);
    window.each([&](const float* in, ptrdiff_t position) {
      const F32 values = load_floats(in + channel, count);
      const I32 wins = (values > best) | (where < 0) | (is_nan(values) & ~is_nan(best));
      best = wins ? values : best;
      where = wins ? broadcast(static_cast<int32_t>(position)) : where;
    });
    store_floats(out + channel, best, count);
    for (size_t lane = 0; lane < count; ++lane) {
      const auto planes_before = static_cast<int64_t>(image * channels + channel + lane);
      indices[channel + lane] = where[lane] < 0 ? -1 : planes_before * window.plane() + where[lane];
    }
  });
}

IDATEN_INLINE F32 blend(F32 first, F32 second, float share) {
  return multiply_add(second, broadcast(share), first * (1 - share));
}

}  // namespace

[[gnu::flatten]] void average_pool(const Pooling& pooling, const Pixels& pixels,
                                   bool counts_padding) {
  for_each_window(pooling, pixels, [&](const Window& window, const Place& place, float* out) {
    const ptrdiff_t taps = counts_padding ? padded_taps(pooling.vertical, place.y) *
                                                padded_taps(pooling.horizontal, place.x)
                                          : window.size();
    const float share = 1.0F / static_cast<float>(larger<ptrdiff_t>(taps, 1));
    window.fold(
        pixels.channels, 0, [](F32 sum, F32 values) { return sum + values; },
        [share](F32 sum) { return sum * share; }, out);
  });
}

[[gnu::flatten]] void maximum_pool(const Pooling& pooling, const Pixels& pixels, int64_t* indices) {
  const size_t channels = pixels.channels;
  if (indices != nullptr) {
    for_each_window(pooling, pixels, [&](const Window& window, const Place& place, float* out) {
      find_maxima(window, channels, place.image, out, indices + place.pixel * channels);
    });
    return;
  }
  for_each_window(pooling, pixels, [&](const Window& window, const Place& /*place*/, float* out) {
    window.fold(
        channels, -infinity, [](F32 best, F32 values) { return maximum(values, best); },
        [](F32 best) { return best; }, out);
  });
}

[[gnu::flatten]] void resize(const Resizing& resizing, const Pixels& pixels) {
  const SampledAxis vertical = resizing.vertical;
  const SampledAxis horizontal = resizing.horizontal;
  for_each_pixel(pixels, vertical.output, horizontal.output, [&](const Place& place, float* out) {
    const auto source = [&](size_t y, size_t x) {
      const size_t pixel = (place.image * vertical.input + y) * horizontal.input + x;
      return pixels.in + static_cast<ptrdiff_t>(pixel) * pixels.in_stride;
    };
    const Sample y = vertical.samples[place.y];
    const Sample x = horizontal.samples[place.x];
    const float* const corners[] = {source(y.first, x.first), source(y.first, x.second),
                                    source(y.second, x.first), source(y.second, x.second)};
    for_each_vector(pixels.channels, [&, blends = resizing.blends](size_t channel, size_t count) {
      const auto corner = [&](size_t index) {
        return load_floats(corners[index] + channel, count);
      };
      const F32 values = blends ? blend(blend(corner(0), corner(1), x.share),
                                        blend(corner(2), corner(3), x.share), y.share)
                                : corner(0);
      store_floats(out + channel, values, count);
    });
  });
}

}  // namespace idaten::kernels::IDATEN_ISA::elementwise
