idaten_add_layer(frontends
  SOURCES builder.cpp compositions.cpp dynamic_linear.cpp model.cpp model_bytes.cpp packed_codes.cpp
          refusals.cpp shape_arithmetic.cpp subgraph.cpp
          onnx/importer.cpp onnx/node.cpp onnx/parser.cpp onnx/tensor_reader.cpp onnx/view.cpp
          onnx/operators/attention.cpp onnx/operators/control.cpp onnx/operators/detection.cpp
          onnx/operators/elementwise.cpp onnx/operators/image.cpp onnx/operators/indexing.cpp
          onnx/operators/linear_attention.cpp onnx/operators/packing.cpp onnx/operators/patches.cpp
          onnx/operators/losses.cpp onnx/operators/normalization.cpp onnx/operators/products.cpp
          onnx/operators/quantization.cpp onnx/operators/recurrent.cpp
          onnx/operators/reductions.cpp onnx/operators/shapes.cpp onnx/operators/signal.cpp
          onnx/operators/microsoft/attention.cpp onnx/operators/microsoft/blocks.cpp
          onnx/operators/microsoft/fused.cpp onnx/operators/microsoft/quantization.cpp
          tflite/builtin_options.cpp tflite/bundle.cpp tflite/importer.cpp tflite/node.cpp
          tflite/parser.cpp tflite/tensors.cpp tflite/variables.cpp tflite/view.cpp
          tflite/operators/control.cpp tflite/operators/custom.cpp tflite/operators/elementwise.cpp
          tflite/operators/image.cpp tflite/operators/indexing.cpp tflite/operators/layers.cpp
          tflite/operators/reductions.cpp tflite/operators/shapes.cpp tflite/operators/signal.cpp
          tflite/operators/state.cpp
  USES idaten_ir)
target_link_libraries(idaten_frontends PRIVATE flatbuffers::headers protozero::protozero)
# This code runs once for each node, and inlining all of it would only make it several times larger.
target_compile_options(idaten_frontends PRIVATE $<$<NOT:$<CONFIG:Debug>>:-Os>)
