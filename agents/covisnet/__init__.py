"""CoViS-Net, the cooperative visual spatial model (Blumenkamp et al., CoRL 2024)."""
