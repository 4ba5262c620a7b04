"""A policy as two ONNX graphs, and an agent that runs them."""
