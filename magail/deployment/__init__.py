"""Trained policies as ONNX graphs that need nothing of ours."""
