"""From torch to one checked ONNX file."""
