"""ImageNav as a Gymnasium environment, single and vectorised."""

from imagenav_gym.envs.adapters import CoreEnv, CoreVectorEnv
from imagenav_gym.envs.core import ImageNavCore


class ImageNavEnv(CoreEnv):
    """Go to the place where a photograph was taken, in a building never seen before, and stop there.

    ## Actions

    | number | action                              |
    | ------ | ----------------------------------- |
    | 0      | stop, which ends the episode        |
    | 1      | go 0.25 m forward, or up to a wall  |
    | 2      | turn 10° left                       |
    | 3      | turn 10° right                      |

    ## Observation

    | key           | value                                                                 |
    | ------------- | --------------------------------------------------------------------- |
    | `rgb`         | (112, 112, 3) uint8: the view                                         |
    | `imagegoal`   | (112, 112, 3) uint8: the view from the goal                           |
    | `prev_action` | 0 at the start, then the last action + 1                              |
    | `depth`       | with `sensors`: (112, 112, 1) metres, 0 where nothing is seen         |
    | `gps`         | with `sensors`: (2,) metres ahead of and to the right of the start    |
    | `compass`     | with `sensors`: (1,) radians turned left since the start              |

    `info` has `position`, `distance_to_goal` and `collided`, and at the end `success`, `spl` and `soft_spl`.

    ## Reward

    10 for success, plus the metres by which the geodesic distance to the goal fell, less 0.01.

    ## End

    Stopping terminates the episode, with success if the goal is less than 1 m away. Step 1,000 truncates it.

    ## Ids and options

    `ImageNav-Houses-v0` needs no data. `ImageNav-HM3D-v0`, `ImageNav-Gibson-v0` and `ImageNav-MP3D-v0` read Habitat's
    folders. `ImageNav-v0` takes your own scenes.

    | option               | meaning                                                                         |
    | -------------------- | ------------------------------------------------------------------------------- |
    | `split`              | by default `train`, or the only split on disk                                   |
    | `data_root`          | by default `$IMAGENAV_DATA`, else ./data                                        |
    | `scenes`             | mesh files or house seeds; for a published data set, the names to keep          |
    | `up`                 | "y" or "z": the axis that points up in your own scenes' files                   |
    | `episodes`           | an episode file or folder, in place of the split's or of generated episodes     |
    | `episodes_per_scene` | how many to generate                                                            |
    | `extra_episodes`     | whether to keep the Gibson episodes that are labelled "extra"                   |
    | `steps_per_scene`    | how long to stay in one scene: 10,000                                           |
    | `sensors`            | any of `depth`, `gps`, `compass`                                                |
    | `protocol`           | the rules; each field of `Protocol` is an option too, such as `sliding=True`    |
    | `backend`, `threads` | the renderer, and how many cores it uses                                        |

    `reset(options={"episode": 3})` plays `episodes[3]`.

    ## Instance-ImageNav

    In `InstanceImageNav-Houses-v0`, `InstanceImageNav-HM3D-v0` and `InstanceImageNav-v0`, `imagegoal` is a 512 × 512
    photograph of one object, by a camera of its own. The distance to the goal is that to the nearest viewpoint of that
    very object, and success needs less than 0.1 m. The view is 480 wide and 640 high, turns are 30°, and actions 4 and
    5 look up and down by 30°. `input_size=112` draws both images straight at 112 × 112, which is much faster.
    `version` chooses among HM3D's published episodes, each of which comes with its own protocol.
    """

    core_class = ImageNavCore


class ImageNavVectorEnv(CoreVectorEnv):
    """Many `ImageNavEnv`s, drawn in one batch."""

    core_class = ImageNavCore
