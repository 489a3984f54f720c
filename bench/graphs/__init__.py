"""Real ONNX and TFLite models, and a benchmark of Idaten beside other engines on them."""
