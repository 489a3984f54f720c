// Patch kernels over a node's inputs, which broadcast to its result.
#pragma once

#include "lowering/elementwise/patches.h"

namespace idaten::lowering {

struct MapInput {
  ir::ValueId id;
  std::optional<Coding> coding;  // If the kernel takes it as f32.
};

struct Map {
  const char* name;
  PatchFunction kernel;
  std::vector<MapInput> inputs;
  std::optional<BoundedCoding> result;  // If the kernel gives it as f32.
  UnaryFunction function;
};

void emit_map(const ir::Node& node, Emission& steps, const Map& map);

// Kernels read runs or repeat an element, so any other input is copied into the result's order.
// The input's strides are for the result's shape.
Tensor readable(Emission& steps, const ir::TensorType& type, const Tensor& input,
                const ir::AxisOrder& order);

// A dense input as f32, or nothing if it is absent. It suits small ones: 16-bit floats cost a step.
Tensor input_floats(Emission& steps, ir::ValueId id);

}  // namespace idaten::lowering
