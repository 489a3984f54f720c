"""Real ONNX models, and a benchmark of Idaten beside other engines on them."""
