"""Drawing actions from a policy's probabilities."""

import numpy as np


def sample(probabilities: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """An action for each row of (batch, actions) probabilities, given (batch, 1) uniform draws from [0, 1)."""
    return (draws >= probabilities.cumsum(1)[:, :-1]).sum(1)
