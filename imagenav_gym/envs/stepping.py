"""The rules of one ImageNav step, as a kernel that steps a whole batch in one call."""

import ctypes
import functools
import math

import numpy as np

from imagenav_gym import navigation
from imagenav_gym.navigation.body import STOP, Gait, act
from imagenav_gym.navigation.compiling import word
from imagenav_gym.navigation.targets import ADDRESSES, nearest_target, targets_at
from imagenav_gym.navigation.vectors import narrow
from imagenav_gym.protocols import Action
from imagenav_gym.runtime import array_at, kernel

SUCCESS_REWARD = 10.0
STEP_COST = 0.01
LOOK_UP = int(Action.LOOK_UP)


class State(ctypes.Structure):
    """What a step reads and changes. Python sees attributes, and the kernel a record of `STATE`."""

    _fields_ = (
        ("place", ctypes.c_double * 3),  # of the feet
        ("yaw", ctypes.c_double),
        ("tilt", ctypes.c_double),
        ("distance", ctypes.c_double),  # to the nearest target
        ("reward", ctypes.c_double),  # of the last step
        ("nearest", ctypes.c_int64),  # that target's index
        ("steps", ctypes.c_int64),
        ("prev_action", ctypes.c_int64),  # 0 at the start, else the last action + 1
        ("addresses", ctypes.c_int64 * ADDRESSES),  # of the navmesh and the targets
        ("moved", ctypes.c_bool),
        ("collided", ctypes.c_bool),
        ("stopped", ctypes.c_bool),
        ("success", ctypes.c_bool),
        ("ended", ctypes.c_bool),
    )


STATE = np.dtype(State)


@functools.partial(kernel, constants=navigation, _nrt=False, no_cfunc_wrapper=True)
def step_states(
    addresses: np.ndarray,
    actions: np.ndarray,
    scratch: np.ndarray,
    gait: Gait,
    tilt: float,
    success_distance: float,
    max_steps: float,
) -> None:
    """Take an action in the `State` at each address. `tilt` is in radians."""
    for index in range(len(addresses)):
        state, action = array_at(addresses[index], (1,), STATE)[0], word(actions[index])
        surface, targets = targets_at(state.addresses)
        before = state.distance
        state.moved = state.collided = False
        if action >= LOOK_UP:
            state.tilt += tilt if action == LOOK_UP else -tilt  # without limit, as in Habitat
        else:
            start = state.place[0], state.place[1], state.place[2]
            end, state.yaw, state.collided = act(surface, scratch[0], narrow(start), state.yaw, action, gait)
            state.place[0], state.place[1], state.place[2] = end
            state.moved = (end[0] != start[0]) | (end[1] != start[1]) | (end[2] != start[2])
        if state.moved:
            place = state.place[0], state.place[1], state.place[2]
            distance, nearest = nearest_target(surface, scratch, place, *targets)
            if distance < math.inf:  # on a border, Habitat's snap can pick a neighbouring island for a step
                state.distance, state.nearest = distance, nearest
        state.steps += 1
        state.prev_action = action + 1
        state.stopped = action == STOP
        state.success = state.stopped & (state.distance < success_distance)
        state.ended = state.stopped | (state.steps >= max_steps)
        state.reward = SUCCESS_REWARD * state.success + before - state.distance - STEP_COST
