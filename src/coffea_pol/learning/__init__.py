"""Networks, training and ONNX export. The only place that imports torch."""
