"""Writes an ONNX model as a channels-last .tflite file, which is how XNNPACK gets to run it."""
