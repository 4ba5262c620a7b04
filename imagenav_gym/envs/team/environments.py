"""The multi-robot tasks as Gymnasium environments, single and vectorised. Arrays are stacked by robot."""

from typing import Any

import numpy as np

from imagenav_gym.envs.adapters import CoreEnv, CoreVectorEnv
from imagenav_gym.envs.team.core import TeamCore, check_actions, pick


class TeamEnv(CoreEnv):
    core_class = TeamCore

    def __init__(self, render_mode: str | None = None, **options: Any) -> None:
        super().__init__(render_mode, **options)
        self.metadata = self.metadata | {"render_fps": self.protocol.rate}

    def step(self, action: Any) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        return super().step(pick(check_actions(action, self.action_space, (), finite=False), None))


class RelativeLocalizationEnv(TeamEnv):
    """Five robots roam near each other. From camera images alone, each says where the others are.

    ## Action

    (N, N, 11) float32. Entry [i, j] is robot i's estimate of camera j, in i's camera frame (x right, y up, z back):

    | numbers | meaning                                                   |
    | ------- | --------------------------------------------------------- |
    | 0 to 2  | position, in metres                                       |
    | 3 to 6  | rotation, as an (x, y, z, w) quaternion of any length     |
    | 7 to 9  | the position's variances, in m²                           |
    | 10      | the rotation's variance, in squared chordal distance      |

    Only the entries of other robots whose message i holds are scored. With `maps=True` the action is a dictionary of
    these `poses` and of `maps`, (N, 60, 60): the probability that each cell of 0.1 m around a robot is navigable.

    ## Observation

    | key    | value                                                                                      |
    | ------ | ------------------------------------------------------------------------------------------ |
    | `rgb`  | (N, 224, 224, 3) uint8: each robot's view                                                  |
    | `ages` | (N, N) int32: [i, j] is the age in steps of the newest message that i holds from j, or -1  |

    ## Reward

    The Gaussian log-likelihood of the truth, bounded to lie between -1 and 1, averaged over neighbours and robots.

    ## End

    Step 150 truncates the episode. `info` has `positions`, `yaws` and `rewards` by robot, and at the end the measures.

    ## Ids

    `RelativeLocalization-Houses-v0` and `RelativeLocalization-HM3D-v0`. docs/multi-robot.md has the options.
    """


class FormationEnv(TeamEnv):
    """Robot 0 drives a figure of eight, a rectangle or a route. From camera images alone, the others keep beside it.

    ## Action

    (N, 3) float32: for each robot, m/s forward, m/s to the left and rad/s to the left, each clipped to ±1. The
    leader's row is ignored.

    ## Observation

    | key           | value                                                                                      |
    | ------------- | ------------------------------------------------------------------------------------------ |
    | `rgb`         | (N, 224, 224, 3) uint8: each robot's view                                                  |
    | `ages`        | (N, N) int32: [i, j] is the age in steps of the newest message that i holds from j, or -1  |
    | `offset`      | (N, 2): the robot's place, in metres ahead of and to the left of the leader                |
    | `prev_action` | (N, 3): the last command; 0 at the start, and always for the leader                        |

    ## Reward

    For a follower d metres from its place and turned by θ from the leader's heading, exp(-d / 0.5) (1 + cos θ) / 2,
    less 0.5 while it touches a wall or a robot. The environment's reward is the followers' mean.

    ## End

    Step 300 truncates the episode. `info` has `positions`, `yaws`, `rewards`, `errors` and `collided` by robot, and at
    the end the measures.

    ## Ids

    `Formation-Houses-v0` and `Formation-HM3D-v0`. docs/multi-robot.md has the options.
    """


class TeamVectorEnv(CoreVectorEnv):
    """Many teams of either task, drawn in one batch."""

    core_class = TeamCore

    def __init__(self, num_envs: int = 1, render_mode: str | None = None, **options: Any) -> None:
        super().__init__(num_envs, render_mode, **options)
        self.metadata = self.metadata | {"render_fps": self.protocol.rate}

    def _rows(self, actions: Any, live: np.ndarray) -> Any:
        return pick(check_actions(actions, self.single_action_space, (self.num_envs,), finite=False), live)
