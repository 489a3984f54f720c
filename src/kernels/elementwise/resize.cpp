// Resizing, with a pixel's channels in the lanes.
#include "kernels/elementwise/pixels.h"

namespace idaten::kernels::IDATEN_ISA::elementwise {
namespace {

IDATEN_INLINE const std::byte* row_of(const Resizing& resizing, const Pixels& pixels, size_t image,
                                      size_t y) {
  const size_t pixel = (image * resizing.vertical.input + y) * resizing.horizontal.input;
  return pixels.in + static_cast<ptrdiff_t>(pixel) * pixels.in_stride;
}

// Calls body(row sample, column sample, the input's two rows, out) for each pixel.
IDATEN_INLINE void for_each_sample(const Resizing resizing, const Pixels pixels, const auto& body) {
  for_each_stretch(
      pixels, resizing.vertical.output, resizing.horizontal.output, [&](const Stretch& stretch) {
        const Sample y = resizing.vertical.samples[stretch.y];
        const std::byte* const rows[] = {row_of(resizing, pixels, stretch.image, y.first),
                                         row_of(resizing, pixels, stretch.image, y.second)};
        std::byte* out = stretch.out;
        for (size_t x = stretch.x; x < stretch.x + stretch.count; ++x, out += pixels.out_stride) {
          body(y, resizing.horizontal.samples[x], rows, out);
        }
      });
}

template <typename Source>
[[gnu::flatten]] void blend_pixels(const Resizing& resizing, const Pixels pixels, Source source) {
  for_each_sample(resizing, pixels, [&](Sample y, Sample x, const auto& rows, std::byte* out) {
    for_each_vector(pixels.channels, [&](size_t channel, size_t count) {
      const auto along = [&](const std::byte* row) {
        const auto at = [&](size_t column) {
          const std::byte* pixel = row + static_cast<ptrdiff_t>(column) * pixels.in_stride;
          return source.steps(source.read(pixel + channel * Source::bytes, count));
        };
        return blend(at(x.first), at(x.second), broadcast(x.share));
      };
      Floats::write(out + channel * Floats::bytes,
                    source.scaled(blend(along(rows[0]), along(rows[1]), broadcast(y.share))),
                    count);
    });
  });
}

}  // namespace

void linear_resize(const Resizing& resizing, const Pixels& pixels) {
  with_source(pixels.coding, [&](auto source) { blend_pixels(resizing, pixels, source); });
}

[[gnu::flatten]] void nearest_resize(const Resizing& resizing, const Pixels& pixels) {
  with_width(pixels.channels, [&, length = pixels.channels,
                               stride = pixels.in_stride]<size_t Width>(Count<Width> /*width*/) {
    for_each_sample(resizing, pixels, [&](Sample, Sample x, const auto& rows, std::byte* out) {
      const std::byte* const in = rows[0] + static_cast<ptrdiff_t>(x.first) * stride;
      for_each_overlapping<Width>(
          length, [&](size_t index) { store(out + index, load<ByteVector<Width>>(in + index)); });
    });
  });
}

}  // namespace idaten::kernels::IDATEN_ISA::elementwise
