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

  IDATEN_INLINE const std::byte* image_start() const {
    return pixels.in + static_cast<ptrdiff_t>(image) * plane() * pixels.in_stride;
  }
  // The first tap's position in the plane.
  IDATEN_INLINE ptrdiff_t corner() const {
    return rows.first * pooling.horizontal.input + columns.first;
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

// Windows that slide one pixel at a time over this many columns share their columns' totals.
constexpr ptrdiff_t shared_width = 3;

// A `fold` has `width` channels in a vector, whose elements have `in_bytes` and `out_bytes`. It
// gives a total to start from, reads a tap, joins two totals and writes one. Whatever Vectors is,
// each column of a window is totalled first, so that a result does not depend on its neighbours.
template <size_t Vectors, bool Slides = false, typename Fold>
IDATEN_INLINE void fold_vectors(const Windows& windows, const Fold& fold, Offsets first,
                                Offsets step, size_t count) {
  using Total = decltype(fold.start());
  constexpr ptrdiff_t columns_read = Vectors + (Slides ? shared_width - 1 : 0);
  const Pooling& pooling = windows.pooling;
  const ptrdiff_t stride = windows.pixels.in_stride;
  const ptrdiff_t down = pooling.vertical.dilation * pooling.horizontal.input * stride;
  const ptrdiff_t passes = windows.rows.count == 0 ? 0 : Slides ? 1 : windows.columns.count;
  Total totals[Vectors];
  IDATEN_UNROLL
  for (Total& total : totals) {
    total = fold.start();
  }
  for (ptrdiff_t pass = 0; pass < passes; ++pass) {
    const std::byte* in = windows.image_start() +
                          (windows.corner() + pass * pooling.horizontal.dilation) * stride +
                          first.in;
    Total columns[columns_read];
    IDATEN_UNROLL
    for (ptrdiff_t column = 0; column < columns_read; ++column) {
      columns[column] = fold.read(in + column * step.in, count);
    }
    for (ptrdiff_t row = 1; row < windows.rows.count; ++row) {
      in += down;
      IDATEN_UNROLL
      for (ptrdiff_t column = 0; column < columns_read; ++column) {
        columns[column] = fold.join(columns[column], fold.read(in + column * step.in, count));
      }
    }
    for_each_pair<Vectors, Slides ? shared_width : 1>([&](size_t vector, size_t tap) {
      totals[vector] = fold.join(totals[vector], columns[vector + tap]);
    });
  }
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
  // Calls body(channel, count) from a channel on. The last vector overlaps if it can.
  const auto each_vector = [&](size_t channel, const auto& body) {
    if (!Fold::has_whole_vector && channels < Fold::width) {
      body(0, channels);
      return;
    }
    for (; channel < channels; channel += Fold::width) {
      body(smaller(channel, channels - Fold::width), Fold::width);
    }
  };
  if (windows.count >= together) {
    const PoolAxis& axis = windows.pooling.horizontal;
    const bool slides = axis.size == shared_width && axis.stride == 1 && axis.dilation == 1;
    for_each_overlapping<together>(windows.count, [&](size_t pixel) {
      each_vector(0, [&](size_t channel, size_t count) {
        if (slides && count == Fold::width) {
          fold_vectors<together, true>(windows, fold, at(pixel, channel), at(1, 0), Fold::width);
        } else {
          fold_vectors<together>(windows, fold, at(pixel, channel), at(1, 0), count);
        }
      });
    });
    return;
  }
  for (size_t pixel = 0; pixel < windows.count; ++pixel) {
    size_t done = 0;
    for (; done + together * Fold::width <= channels; done += together * Fold::width) {
      fold_vectors<together>(windows, fold, at(pixel, done), at(0, Fold::width), Fold::width);
    }
    each_vector(done, [&](size_t channel, size_t count) {
      fold_vectors<1>(windows, fold, at(pixel, channel), {}, count);
    });
  }
}

template <typename Source>
struct ToFloats {
  static constexpr size_t width = lanes;
  static constexpr bool has_whole_vector = false;
  static constexpr size_t in_bytes = Source::bytes;
  static constexpr size_t out_bytes = Floats::bytes;
  using Total = decltype(Source::lowest());

  Source source;

  IDATEN_INLINE Total read(const std::byte* in, size_t count) const {
    return source.read(in, count);
  }
};

template <typename Source>
struct Average : ToFloats<Source> {
  using typename ToFloats<Source>::Total;

  int32_t terms;
  float share;

  static IDATEN_INLINE Total start() { return Total{}; }
  static IDATEN_INLINE Total join(Total a, Total b) { return a + b; }
  IDATEN_INLINE void write(std::byte* out, Total total, size_t count) const {
    Floats::write(out, this->source.scaled(this->source.steps(total, terms) * share), count);
  }
};

template <typename Source>
struct Maximum : ToFloats<Source> {
  using typename ToFloats<Source>::Total;

  static IDATEN_INLINE Total start() { return Source::lowest(); }
  static IDATEN_INLINE Total join(Total a, Total b) { return Source::greater(a, b); }
  IDATEN_INLINE void write(std::byte* out, Total total, size_t count) const {
    Floats::write(out, this->source.scaled(this->source.steps(total)), count);
  }
};

template <size_t Width>
struct LargestByte {
  static constexpr size_t width = Width;
  static constexpr bool has_whole_vector = true;
  static constexpr size_t in_bytes = 1;
  static constexpr size_t out_bytes = 1;
  using Total = ByteVector<Width>;

  uint8_t flip;  // Puts i8 in the order of u8.

  static IDATEN_INLINE Total start() { return Total{}; }
  IDATEN_INLINE Total read(const std::byte* in, size_t /*count*/) const {
    return load<Total>(in) ^ flip;
  }
  static IDATEN_INLINE Total join(Total a, Total b) { return larger<Total>(a, b); }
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
  const PoolAxis& vertical = windows.pooling.vertical;
  const PoolAxis& horizontal = windows.pooling.horizontal;
  for_each_vector(pixels.channels, [&](size_t channel, size_t count) {
    F32 best = broadcast(-infinity);
    I32 where = broadcast(-1);
    for (ptrdiff_t row = 0; row < windows.rows.count; ++row) {
      ptrdiff_t position =
          windows.corner() + pixel * horizontal.stride + row * vertical.dilation * horizontal.input;
      for (ptrdiff_t column = 0; column < windows.columns.count; ++column) {
        const F32 values =
            Floats::read(windows.image_start() + position * pixels.in_stride + 4 * channel, count);
        const I32 wins = (values > best) | (where < 0) | (is_nan(values) & ~is_nan(best));
        best = wins ? values : best;
        where = wins ? broadcast(static_cast<int32_t>(position)) : where;
        position += horizontal.dilation;
      }
    }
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
