#include "lowering/convolution/staging.h"

#include <algorithm>
#include <array>

namespace idaten::lowering::convolution {

Conversion::Conversion(const kernels::Isa& isa, DType from, DType to)
    : kernel_(from == to ? nullptr : isa.elementwise().patches.cast(from, to)),
      in_bytes_(size_of(from)),
      out_bytes_(size_of(to)) {}

void Conversion::operator()(Rows in, Rows out, size_t rows, size_t columns) const {
  if (in.stride == out.stride && std::cmp_equal(in.stride, columns)) {
    columns *= std::exchange(rows, 1);
  }
  const auto plane = [](Rows operand, size_t bytes) {
    const auto step = static_cast<ptrdiff_t>(bytes);
    return kernels::Plane{static_cast<std::byte*>(const_cast<void*>(operand.data)),
                          operand.stride * step, step};
  };
  kernel_({rows, columns, {plane(out, out_bytes_), plane(in, in_bytes_)}});
}

InputImage::InputImage(const Source& source, DType wanted, const kernels::Isa& isa)
    : source_(source), wanted_(wanted), convert_(isa, source.type, wanted), steps_(source.steps) {
  if (convert_) {
    const auto channels = static_cast<ptrdiff_t>(source.channels);
    steps_ = {0, 1, static_cast<ptrdiff_t>(source.width) * channels, channels};
  }
}

size_t InputImage::scratch_bytes(size_t rows, size_t columns) const {
  const size_t pixels =
      rows == 0 ? 0 : (rows - 1) * source_.width + std::min(columns, source_.width);
  return convert_ ? checked_multiply(pixels, source_.channels * size_of(wanted_)) : 0;
}

const std::byte* InputImage::read_bytes(const Block& block, std::byte* scratch) const {
  const auto offset = [&](const ImageSteps& steps, size_t row, size_t channel, DType type) {
    return (static_cast<ptrdiff_t>(row) * steps.row +
            static_cast<ptrdiff_t>(block.columns.first) * steps.column +
            static_cast<ptrdiff_t>(channel)) *
           static_cast<ptrdiff_t>(size_of(type));
  };
  const std::byte* image =
      source_.tensor.data<std::byte>() +
      static_cast<ptrdiff_t>(block.image * size_of(source_.type)) * source_.steps.image;
  if (!convert_) {
    return image;
  }
  std::byte* const staged = scratch - offset(steps_, block.rows.first, 0, wanted_);
  for (size_t row = block.rows.first; row < block.rows.end; ++row) {
    convert_({image + offset(source_.steps, row, block.channels.first, source_.type),
              source_.steps.column},
             {staged + offset(steps_, row, block.channels.first, wanted_), steps_.column},
             block.columns.size(), block.channels.size());
  }
  return staged;
}

InputImage::Source converted_whole(const InputImage::Source& source, size_t images, size_t height,
                                   DType wanted, Emission& steps) {
  const size_t pixels = images * height * source.width;
  const size_t pixel_bytes = source.channels * size_of(wanted);
  const Tensor whole = steps.temporary(checked_multiply(pixels, pixel_bytes));
  const auto column = static_cast<ptrdiff_t>(source.channels);
  const auto body = [=, convert = Conversion(steps.isa(), source.type, wanted)](size_t first,
                                                                                size_t count) {
    const ptrdiff_t stride = source.steps.column;
    convert({source.tensor.data<std::byte>() + first * stride * size_of(source.type), stride},
            {whole.data<std::byte>() + first * pixel_bytes, column}, count, source.channels);
  };
  steps.add_by_rows({"convert image"}, std::array{source.tensor, whole}, pixels, source.channels,
                    body);
  const ptrdiff_t row = column * static_cast<ptrdiff_t>(source.width);
  const ImageSteps dense = {row * static_cast<ptrdiff_t>(height), 1, row, column};
  return {whole, wanted, dense, source.width, source.channels};
}

Range inputs_of(const ir::PlacedAxis& axis, bool transposed, Range outputs) {
  const auto stride = static_cast<int64_t>(axis.stride);
  const auto reach = static_cast<int64_t>((axis.size - 1) * axis.dilation);
  const auto first = static_cast<int64_t>(outputs.first);
  const auto last = static_cast<int64_t>(outputs.end) - 1;
  const auto inside = [&](int64_t index) {
    return static_cast<size_t>(std::clamp<int64_t>(index, 0, static_cast<int64_t>(axis.input)));
  };
  if (transposed) {
    return {inside((first + axis.pad_before - reach) / stride),
            inside((last + axis.pad_before) / stride + 1)};
  }
  return {inside(first * stride - axis.pad_before),
          inside(last * stride - axis.pad_before + reach + 1)};
}

size_t most_inputs(const ir::PlacedAxis& axis, bool transposed, size_t outputs) {
  const size_t reach = (axis.size - 1) * axis.dilation;
  return std::min(axis.input, transposed ? (outputs + reach) / axis.stride + 2
                                         : (outputs - 1) * axis.stride + reach + 1);
}

}  // namespace idaten::lowering::convolution
