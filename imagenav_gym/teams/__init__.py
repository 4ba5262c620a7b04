"""What the multi-robot environments and the sampler of camera groups share: mounts, pose labels and bird's-eye maps."""
