// Walks a model's subgraphs, and has each node mapped onto the IR.
#pragma once

#include "frontends/model.h"
#include "frontends/tflite/view.h"

namespace idaten::frontends::tflite {

// The options' part is a signature's key, or empty. It goes on after a node that it cannot map, so
// that one Unsupported error names them all. No float weight is read, which makes the import of a
// subgraph of one node a cheap way to ask whether that node is supported.
Model import_model(const ModelView& model, const LoadOptions& options);

}  // namespace idaten::frontends::tflite
