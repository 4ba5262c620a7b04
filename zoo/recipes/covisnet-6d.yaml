# The paper's "6D" models: cameras at any rotation, each with a field of view of its own.
extends: covisnet
env_kwargs:
  protocol: covisnet-6d
