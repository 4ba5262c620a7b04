"""The values of episodes that time out together, in one pass of the policy."""

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.utils import obs_as_tensor

from agents.layers.extractor import GoalCache


class JointBootstrap(BaseCallback):
    """Adds to their last rewards what the stock rollout loop would, which runs the policy once for each."""

    def _on_step(self) -> bool:
        infos, algorithm = self.locals["infos"], self.locals["self"]
        rows = [row for row in np.flatnonzero(self.locals["dones"]) if infos[row].get("TimeLimit.truncated")]
        if len(rows) < 2:
            return True
        policy, last = algorithm.policy, [infos[row]["terminal_observation"] for row in rows]
        observations = obs_as_tensor({key: np.stack([one[key] for one in last]) for key in last[0]}, policy.device)
        memory = self.locals["lstm_states"].vf[0][0, rows]
        with torch.no_grad():
            memory, _ = policy.step(observations, memory, memory.new_zeros(len(rows)), GoalCache())
            values = policy.value_net(policy.latent(memory))
        self.locals["rewards"][rows] += algorithm.gamma * values.flatten().cpu().numpy()
        for row in rows:
            infos[row]["TimeLimit.truncated"] = False  # or the loop would add it again
        return True
