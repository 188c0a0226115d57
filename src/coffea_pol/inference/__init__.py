"""Model cards and the ONNX runner."""
