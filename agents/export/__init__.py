"""A policy or a robot's CoViS-Net as two ONNX graphs, and an agent that runs a policy's."""
