// Pooling, with a pixel's channels in the lanes.
#include "kernels/elementwise/pixels.h"

namespace idaten::kernels::IDATEN_ISA::elementwise {
namespace {

// A stretch of outputs whose windows are cut alike, and the input pixels that the first one reads.
struct Windows : Stretch {
  const Pooling& pooling;
  const Pixels& pixels;
  Taps rows;
  Taps columns;

  IDATEN_INLINE ptrdiff_t plane() const {
    return pooling.vertical.input * pooling.horizontal.input;
  }
  IDATEN_INLINE ptrdiff_t size() const { return rows.count * columns.count; }

  // Calls body(channels, position in the plane), row by row.
  IDATEN_INLINE void each(const auto& body) const {
    const std::byte* start = pixels.in + static_cast<ptrdiff_t>(image) * plane() * pixels.in_stride;
    for (ptrdiff_t row = 0; row < rows.count; ++row) {
      ptrdiff_t position =
          (rows.first + row * pooling.vertical.dilation) * pooling.horizontal.input + columns.first;
      for (ptrdiff_t column = 0; column < columns.count; ++column) {
        body(start + position * pixels.in_stride, position);
        position += pooling.horizontal.dilation;
      }
    }
  }
};

// Calls body(windows) for each pixel at a border, and for each stretch between the borders.
IDATEN_INLINE void for_each_windows(const Pooling pooling, const Pixels pixels, const auto& body) {
  const PoolAxis& axis = pooling.horizontal;
  const ptrdiff_t room = axis.input + axis.pad_before - (axis.size - 1) * axis.dilation - 1;
  const auto inner_end = static_cast<size_t>(room < 0 ? 0 : room / axis.stride + 1);
  for_each_stretch(pixels, pooling.vertical.output, axis.output, [&](const Stretch& stretch) {
    Windows windows = {stretch, pooling, pixels,
                       taps_within(pooling.vertical, stretch.y, 0, pooling.vertical.input)};
    for (const size_t end = stretch.x + stretch.count; windows.x < end;) {
      windows.columns = taps_within(axis, windows.x, 0, axis.input);
      windows.count = windows.columns.count == axis.size ? smaller(end, inner_end) - windows.x : 1;
      body(windows);
      windows.x += windows.count;
      windows.out += static_cast<ptrdiff_t>(windows.count) * pixels.out_stride;
    }
  });
}

// Bytes into the input and into the result.
struct Offsets {
  ptrdiff_t in;
  ptrdiff_t out;
};

// A `fold` has `width` channels in a vector, whose elements have `in_bytes` and `out_bytes`. It
// gives a total to start from, adds a tap to a total, and writes a total.
template <size_t Vectors, typename Fold>
IDATEN_INLINE void fold_vectors(const Windows& windows, const Fold& fold, Offsets first,
                                Offsets step, size_t count) {
  decltype(fold.start()) totals[Vectors];
  IDATEN_UNROLL
  for (auto& total : totals) {
    total = fold.start();
  }
  windows.each([&](const std::byte* in, ptrdiff_t /*position*/) {
    IDATEN_UNROLL
    for (ptrdiff_t vector = 0; vector < ptrdiff_t{Vectors}; ++vector) {
      totals[vector] = fold.add(totals[vector], in + first.in + vector * step.in, count);
    }
  });
  IDATEN_UNROLL
  for (ptrdiff_t vector = 0; vector < ptrdiff_t{Vectors}; ++vector) {
    fold.write(windows.out + first.out + vector * step.out, totals[vector], count);
  }
}

// Several vectors share each walk over the taps: those of neighbouring pixels if there are enough,
// and otherwise of neighbouring channels.
template <typename Fold>
IDATEN_INLINE void fold_windows(const Windows& windows, const Fold& fold) {
  constexpr size_t together = 4;
  const size_t channels = windows.pixels.channels;
  const auto at = [&](size_t pixel, size_t channel) {
    const auto pixels = static_cast<ptrdiff_t>(pixel);
    return Offsets{
        pixels * windows.pooling.horizontal.stride * windows.pixels.in_stride +
            static_cast<ptrdiff_t>(channel * Fold::in_bytes),
        pixels * windows.pixels.out_stride + static_cast<ptrdiff_t>(channel * Fold::out_bytes)};
  };
  const auto each_vector = [&]<size_t Vectors>(Count<Vectors>, size_t pixel, size_t channel) {
    if (channels < Fold::width) {
      fold_vectors<Vectors>(windows, fold, at(pixel, 0), at(1, 0), channels);
      return;
    }
    for (; channel < channels; channel += Fold::width) {
      fold_vectors<Vectors>(windows, fold, at(pixel, smaller(channel, channels - Fold::width)),
                            at(1, 0), Fold::width);
    }
  };
  if (windows.count >= together) {
    for_each_overlapping<together>(windows.count,
                                   [&](size_t pixel) { each_vector(Count<together>(), pixel, 0); });
    return;
  }
  for (size_t pixel = 0; pixel < windows.count; ++pixel) {
    size_t done = 0;
    for (; done + together * Fold::width <= channels; done += together * Fold::width) {
      fold_vectors<together>(windows, fold, at(pixel, done), at(0, Fold::width), Fold::width);
    }
    each_vector(Count<1>(), pixel, done);
  }
}

template <typename Source>
struct ToFloats {
  static constexpr size_t width = lanes;
  static constexpr size_t in_bytes = Source::bytes;
  static constexpr size_t out_bytes = Floats::bytes;
  using Total = decltype(Source::lowest());

  Source source;
};

template <typename Source>
struct Average : ToFloats<Source> {
  using typename ToFloats<Source>::Total;

  int32_t terms;
  float share;

  static IDATEN_INLINE Total start() { return Total{}; }
  IDATEN_INLINE Total add(Total total, const std::byte* in, size_t count) const {
    return total + this->source.read(in, count);
  }
  IDATEN_INLINE void write(std::byte* out, Total total, size_t count) const {
    Floats::write(out, this->source.scaled(this->source.steps(total, terms) * share), count);
  }
};

template <typename Source>
struct Maximum : ToFloats<Source> {
  using typename ToFloats<Source>::Total;

  static IDATEN_INLINE Total start() { return Source::lowest(); }
  IDATEN_INLINE Total add(Total total, const std::byte* in, size_t count) const {
    return Source::greater(total, this->source.read(in, count));
  }
  IDATEN_INLINE void write(std::byte* out, Total total, size_t count) const {
    Floats::write(out, this->source.scaled(this->source.steps(total)), count);
  }
};

// For at least Width channels.
template <size_t Width>
struct LargestByte {
  static constexpr size_t width = Width;
  static constexpr size_t in_bytes = 1;
  static constexpr size_t out_bytes = 1;
  using Total = ByteVector<Width>;

  uint8_t flip;  // Puts i8 in the order of u8.

  static IDATEN_INLINE Total start() { return Total{}; }
  IDATEN_INLINE Total add(Total total, const std::byte* in, size_t /*count*/) const {
    return larger<Total>(total, load<Total>(in) ^ flip);
  }
  IDATEN_INLINE void write(std::byte* out, Total total, size_t /*count*/) const {
    store<Total>(out, total ^ flip);
  }
};

template <typename Fold>
[[gnu::flatten]] void pool_with(const Pooling& pooling, const Pixels& pixels, Fold fold) {
  for_each_windows(pooling, pixels, [&](const Windows& windows) { fold_windows(windows, fold); });
}

template <typename Source>
[[gnu::flatten]] void average(const Pooling& pooling, const Pixels& pixels, bool counts_padding,
                              Source source) {
  for_each_windows(pooling, pixels, [&](const Windows& windows) {
    const ptrdiff_t taps = counts_padding ? padded_taps(pooling.vertical, windows.y) *
                                                padded_taps(pooling.horizontal, windows.x)
                                          : windows.size();
    fold_windows(windows, Average<Source>{{source},
                                          static_cast<int32_t>(windows.size()),
                                          1.0F / static_cast<float>(larger<ptrdiff_t>(taps, 1))});
  });
}

// The first of equals wins.
IDATEN_INLINE void find_maxima(const Windows& windows, ptrdiff_t pixel, int64_t* indices) {
  const Pixels& pixels = windows.pixels;
  const ptrdiff_t shift = pixel * windows.pooling.horizontal.stride;
  for_each_vector(pixels.channels, [&](size_t channel, size_t count) {
    F32 best = broadcast(-infinity);
    I32 where = broadcast(-1);
    windows.each([&](const std::byte* in, ptrdiff_t position) {
      const F32 values = Floats::read(in + shift * pixels.in_stride + 4 * channel, count);
      const I32 wins = (values > best) | (where < 0) | (is_nan(values) & ~is_nan(best));
      best = wins ? values : best;
      where = wins ? broadcast(static_cast<int32_t>(position + shift)) : where;
    });
    Floats::write(windows.out + pixel * pixels.out_stride + 4 * channel, best, count);
    for (size_t lane = 0; lane < count; ++lane) {
      const auto planes_before =
          static_cast<int64_t>(windows.image * pixels.channels + channel + lane);
      indices[channel + lane] =
          where[lane] < 0 ? -1 : planes_before * windows.plane() + where[lane];
    }
  });
}

[[gnu::flatten]] void locate_maxima(const Pooling& pooling, const Pixels& pixels,
                                    int64_t* indices) {
  indices += pixels.first * pixels.channels;
  for_each_windows(pooling, pixels, [&](const Windows& windows) {
    for (size_t pixel = 0; pixel < windows.count; ++pixel, indices += pixels.channels) {
      find_maxima(windows, static_cast<ptrdiff_t>(pixel), indices);
    }
  });
}

}  // namespace

void average_pool(const Pooling& pooling, const Pixels& pixels, bool counts_padding) {
  with_source(pixels.coding,
              [&](auto source) { average(pooling, pixels, counts_padding, source); });
}

void maximum_pool(const Pooling& pooling, const Pixels& pixels, int64_t* indices) {
  if (indices != nullptr) {
    locate_maxima(pooling, pixels, indices);
    return;
  }
  with_source(pixels.coding, [&]<typename Source>(Source source) {
    pool_with(pooling, pixels, Maximum<Source>{{source}});
  });
}

void maximum_pool_of_bytes(const Pooling& pooling, const Pixels& pixels) {
  const uint8_t flip = pixels.coding.dtype == DType::I8 ? 0x80 : 0;
  with_width(pixels.channels, [&]<size_t Width>(Count<Width> /*width*/) {
    pool_with(pooling, pixels, LargestByte<Width>{flip});
  });
}

}  // namespace idaten::kernels::IDATEN_ISA::elementwise
