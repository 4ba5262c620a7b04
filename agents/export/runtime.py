"""An exported policy as an agent. It needs ONNX Runtime and NumPy, and no PyTorch."""

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import ArrayLike

from imagenav_gym.runtime import thread_count

GOAL_ENCODER, POLICY = "goal_encoder.onnx", "policy.onnx"


class OnnxAgent:
    """Like a loaded agent, it takes batches and keeps its own memory. It encodes goals only as an episode starts."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = thread_count()
        self._encoder, self._policy = (
            onnxruntime.InferenceSession(Path(folder, name), options) for name in (GOAL_ENCODER, POLICY)
        )
        self._outputs = [output.name for output in self._policy.get_outputs()]
        shapes = {one.name: one.shape for one in self._policy.get_inputs()}
        self._kept = {name: np.zeros(shapes[name], np.float32) for name in ("goal", "state")}
        self.belief: np.ndarray | None = None

    def probabilities(self, observations: Mapping[str, np.ndarray], episode_starts: ArrayLike) -> np.ndarray:
        """(batch, actions), for one step. The batch has the size that the policy was exported for."""
        starts = np.asarray(episode_starts, bool)
        if starts.any():
            (self._kept["goal"],) = self._encoder.run(None, {"imagegoal": observations["imagegoal"]})
        inputs = {"rgb": observations["rgb"], "prev_action": observations["prev_action"], "episode_start": starts}
        outputs = dict(zip(self._outputs, self._policy.run(None, inputs | self._kept), strict=True))
        self._kept["state"], self.belief = outputs["next_state"], outputs.get("belief")
        return outputs["probabilities"]
