// The operators that a row kernel computes, one line at a time.
#include <algorithm>

#include "lowering/elementwise/family.h"
#include "lowering/elementwise/maps.h"

namespace idaten::lowering {
namespace {

// Runs a stage on lines of 16-bit floats, which pass through scratch.
void emit_converted(const ir::Node& node, Emission& steps, const Lines::Stage& stage,
                    const Tensor& scale, const Tensor& bias) {
  const auto& [dtype, shape] = steps.type(node.output());
  const ir::AxisOrder order = ir::row_major_order(shape.rank());
  const Tensor x = steps.input(node.inputs[0], order);
  const Tensor out = steps.output(node.output(), order, {node.inputs[0]});
  const size_t width = shape.back();
  // So many lines of floats stay in the first cache level.
  const size_t piece = std::max<size_t>(4096 / width, 1);
  const auto body = [=, converter = Converter(steps.isa(), {{dtype}})](size_t first, size_t count,
                                                                       std::byte* scratch) {
    auto* const floats = reinterpret_cast<float*>(scratch);
    for (size_t line = first; line < first + count; line += piece) {
      const size_t lines = std::min(piece, first + count - line);
      const size_t offset = line * width * size_of(converter.dtype());
      converter.widen(lines * width, x.data<std::byte>() + offset, floats);
      stage(line, lines, floats, floats);
      converter.narrow(lines * width, floats, out.data<std::byte>() + offset);
    }
  };
  steps.add_by_rows({"norm"}, std::array{x, out, scale, bias}, shape.elements() / width, width,
                    body, 1, piece * width * sizeof(float));
}

}  // namespace

Emitter lower(const ir::Norm& op, const ir::Node& node, Compilation& compilation) {
  return
      [op, &node, is_last_stage = !compilation.readers[node.output()].take_lines](Emission& steps) {
        const auto& [dtype, shape] = steps.type(node.output());
        if (!is_kernel_float(dtype)) {
          emit_reference(node, steps);
          return;
        }
        const Tensor scale = input_floats(steps, node.inputs[ir::Norm::Scale]);
        const Tensor bias = input_floats(steps, node.inputs[ir::Norm::Bias]);
        const auto stage = [=, width = shape.back(), normalize = steps.isa().rows().normalize](
                               size_t /*first*/, size_t count, const float* in, float* out) {
          normalize({width, op.centred, op.epsilon, scale.data(), bias.data()}, in, count, out);
        };
        if (dtype != DType::F32) {
          emit_converted(node, steps, stage, scale, bias);
          return;
        }
        Lines lines = steps.input_lines(node.inputs[ir::Norm::X]);
        if (is_last_stage && lines.stages.empty() &&
            static_cast<size_t>(lines.source.stride) == lines.lines_per_run * lines.width) {
          // As one run, so that the kernel gets several lines at a time.
          lines.lines_per_run = shape.elements() / lines.width;
        }
        lines.operands.insert(lines.operands.end(), {scale, bias});
        lines.stages.emplace_back(stage);
        steps.output_lines(node.output(), {"norm"}, std::move(lines));
      };
}

Emitter lower(const ir::ResidualNorm& op, const ir::Node& node, Compilation& /*compilation*/) {
  return [op, &node](Emission& steps) {
    const size_t width = steps.shape(node.output()).back();
    const Tensor x = steps.dense_input(node.inputs[ir::ResidualNorm::X]);
    const Tensor scale = steps.dense_input(node.inputs[ir::ResidualNorm::Scale]);
    const Tensor residual = steps.dense_input(node.inputs[ir::ResidualNorm::Residual]);
    const Tensor out =
        steps.output(node.output(), ir::row_major_order(steps.shape(node.output()).rank()),
                     {node.inputs[ir::ResidualNorm::X]});
    const auto binary = steps.isa().elementwise().patches.binary;
    const auto body = [=, normalize = steps.isa().rows().normalize,
                       add = binary(BinaryKind::Add, DType::F32),
                       multiply = binary(BinaryKind::Multiply, DType::F32)](size_t first,
                                                                            size_t count) {
      float factor = op.factor;
      const kernels::Plane factors = {reinterpret_cast<std::byte*>(&factor), 0, 0};
      // A line at a time, so that it stays in the first cache level.
      for (size_t at = first * width; at < (first + count) * width; at += width) {
        const auto line_of = [at](const Tensor& tensor) {
          return kernels::Plane{tensor.data<std::byte>() + at * sizeof(float), 0, sizeof(float)};
        };
        normalize({width, false, op.epsilon, scale.data(), nullptr}, x.data() + at, 1,
                  out.data() + at);
        add({1, width, {line_of(out), line_of(out), line_of(residual)}});
        if (factor != 1) {
          multiply({1, width, {line_of(out), line_of(out), factors}});
        }
      }
    };
    steps.add_by_rows({"residual_norm"}, std::array{x, scale, residual, out},
                      steps.shape(node.output()).elements() / width, width, body);
  };
}

Emitter lower(const ir::Rope& op, const ir::Node& node, Compilation& /*compilation*/) {
  return [op, &node](Emission& steps) {
    const Shape& shape = steps.shape(node.output());
    Lines lines = steps.input_lines(node.inputs[ir::Rope::X]);
    const Tensor table = steps.dense_input(node.inputs[ir::Rope::Table]);
    lines.operands.push_back(table);
    lines.stages.emplace_back([=, heads = shape[1], head_size = shape[2],
                               width = steps.shape(node.inputs[ir::Rope::Table])[2],
                               rotate = steps.isa().rows().rotate](size_t first, size_t count,
                                                                   const float* in, float* out) {
      const float* cosines = table.row(first / heads);
      const kernels::Rotation rotation = {width, op.interleaved, cosines, cosines + width};
      if (width == head_size) {
        rotate(rotation, in, count, out);
        return;
      }
      if (in != out) {
        std::copy_n(in, count * head_size, out);
      }
      for (float* head = out; head != out + count * head_size; head += head_size) {
        rotate(rotation, head, 1, head);
      }
    });
    steps.output_lines(node.output(), {"rope"}, std::move(lines));
  };
}

}  // namespace idaten::lowering
