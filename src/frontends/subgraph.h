// The graph of a branch or of a loop's body, which takes what it uses from around it as inputs.
#pragma once

#include <functional>
#include <memory>

#include "frontends/builder.h"

namespace idaten::frontends {

struct Subgraph {
  // These values of the graph around it, as it sees them. Constants are copied in; the others
  // become its next inputs, and are appended to `arguments`.
  Values capture(const Values& outer);
  std::shared_ptr<const ir::Graph> finish(const Values& outputs);

  Builder builder;
  Values arguments;
};

// What one trip of a loop is given. All are values of the body's graph.
struct Trip {
  Builder& builder;
  Value iteration;
  Value condition;
  Values carried;
  Values captured;
};

struct LoopInputs {
  Value trip_count;  // This and the condition may be absent.
  Value condition;
  Values carried;
  Values captured;
};

// The body gives what ir::Loop's does. It is called again, with vaguer shapes, if a carried value
// turns out to change its shape.
Values loop(Builder& builder, const LoopInputs& inputs,
            const std::function<Values(const Trip&)>& body);

}  // namespace idaten::frontends
