"""A new way to compare view and goal, trained by the fast recurrent PPO: `python examples/new_extractor.py`."""

import torch
from gymnasium import spaces
from torch import Tensor, nn

from agents import CachedRecurrentPPO, make_vec_env
from agents.layers.extractor import ImageGoalExtractor, Tensors


class CorrelationExtractor(ImageGoalExtractor):
    """The likeness of each of the view's 7 × 7 patches to each of the goal's. It works in stock algorithms too."""

    trains_goal = True  # `encode_goal` has trained weights

    def __init__(self, observation_space: spaces.Dict, features: int = 128) -> None:
        super().__init__(observation_space, features, action_embedding=16, own_side=112, goal_side=112)
        self.patches = nn.Sequential(nn.Conv2d(3, 16, 4, 4), nn.ReLU(), nn.Conv2d(16, 32, 4, 4), nn.Flatten(2))
        self.head = nn.Sequential(nn.Flatten(), nn.Linear(49 * (49 + 32), features), nn.ReLU())

    def encode_goal(self, images: Tensor) -> Tensor:
        """Runs once an episode while the agent plays. Images are uint8 (batch, 3, 112, 112)."""
        return nn.functional.normalize(self.patches(images / 255 - 0.5))

    def frozen(self, own: Tensors, goals: Tensor) -> Tensors:
        """What the buffer keeps of a step. A frozen backbone would run here, once, and not again in every epoch."""
        return own

    def trained(self, cached: Tensors, goals: Tensor | None) -> Tensor:
        view = self.encode_goal(cached["rgb"])
        compared = self.head(torch.cat([view, goals.mT @ view], 1))
        return torch.cat([compared, self.action_embedding(cached["prev_action"])], 1)


def main(steps: int = 4096, n_steps: int = 64) -> CachedRecurrentPPO:
    envs = make_vec_env("ImageNav-Houses-v0", 4, seed=0, scenes=[7])
    policy = {"features_extractor_class": CorrelationExtractor, "hidden_size": 128}
    model = CachedRecurrentPPO("GRUPolicy", envs, n_steps=n_steps, n_epochs=2, policy_kwargs=policy, verbose=1)
    return model.learn(steps)


if __name__ == "__main__":
    main()
