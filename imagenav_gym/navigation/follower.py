"""The shortest-path oracle.

Habitat's distance picks its corridor afresh at every point, so an agent that descends it can be trapped where the
corridor flips. This follower fixes one tree of routes to the goal, and descends the XZ length of the tight line along
that tree, which always falls along the line itself. It tries its moves through the real motion rule.

It keeps no state and still never dithers: a heading is scored by its progress less a price for each turn, so a turn
towards the best heading raises that heading's score by as much as it can raise any other's.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from imagenav_gym.navigation.body import FORWARD, LEFT, RIGHT, STOP, Gait, act, gait_of
from imagenav_gym.navigation.compiling import entry, inner, per_thread, word
from imagenav_gym.navigation.navmesh import NavMesh
from imagenav_gym.navigation.paths import UNSEEN, pull_string, search, shortest_path
from imagenav_gym.navigation.snapping import locate
from imagenav_gym.navigation.surface import Surface
from imagenav_gym.navigation.vectors import Point, as_point, narrow, row, squared_xz
from imagenav_gym.protocols import Action, Protocol

TURN_PRICE = 0.08  # steps of progress that a radian of turning must earn
GOOD_PROGRESS = 0.4  # steps; when no single move makes this much, pairs of moves are tried
LEAST_PROGRESS = 0.004  # steps
OFF_TREE = -2


def next_action(mesh: NavMesh, position: ArrayLike, yaw: float, goal: ArrayLike, protocol: Protocol) -> Action:
    """The oracle's action in any state. It stops within the success distance, and where it sees no way on."""
    return Action(_follow(mesh, position, yaw, goal, protocol, 1)[0])


def can_reach(mesh: NavMesh, start: ArrayLike, yaw: float, goal: ArrayLike, protocol: Protocol) -> bool:
    """Whether playing `next_action` ends in success within the protocol's step limit."""
    return _follow(mesh, start, yaw, goal, protocol, protocol.max_steps)[1]


def _follow(
    mesh: NavMesh, start: ArrayLike, yaw: float, goal: ArrayLike, protocol: Protocol, steps: int
) -> tuple[int, bool]:
    rules = gait_of(protocol), float(protocol.success_distance), int(steps)
    return _play(mesh.surface, per_thread.scratch, as_point(start), float(yaw), as_point(goal), *rules)


@inner
def _remaining(surface: Surface, work: np.record, position: Point, goal: Point) -> tuple[float, float]:
    """The XZ length of the line to the goal along `work.tree` (inf if there is none), and the yaw it sets out at."""
    polygon, place = locate(surface, position)
    if polygon < 0 or work.tree[polygon] == OFF_TREE:
        return math.inf, 0.0
    count = pull_string(surface.polygons, work.tree, polygon, place, goal, work.corners)
    length = bearing = 0.0
    for corner in range(1, count):
        point = row(work.corners, corner)
        if length < 1e-4:  # a corner underfoot gives no direction
            bearing = math.atan2(float(place[0] - point[0]), float(place[2] - point[2]))
        length += math.sqrt(squared_xz(row(work.corners, corner - 1), point))
    return length, bearing


@inner
def _best_move(
    surface: Surface, work: np.record, position: Point, yaw: float, goal: Point, gait: Gait
) -> tuple[int, float]:
    """The left turns (negative: right) before the best forward move, and the progress that it makes in steps."""
    step, turn, _ = gait
    length, bearing = _remaining(surface, work, position, goal)
    half = int(math.pi / turn + 1e-6)
    nearest = math.floor(((bearing - yaw + math.pi) % math.tau - math.pi) / turn + 0.5)
    best_score = best_progress = -math.inf
    best_turns = 0
    for rank in range(2 * half + 1):
        # Outwards from the bearing, so that a good score is known early and most headings need no trial.
        offset = (rank + 1) // 2 if rank & 1 else -rank // 2
        turns = (nearest + offset + half) % (2 * half + 1) - half
        heading = yaw + turns * turn
        price = TURN_PRICE * turn * abs(turns)
        # The length is convex along a move, so its first slope limits the progress.
        limit = max(math.cos(heading - bearing), GOOD_PROGRESS)
        if limit - price <= best_score:
            continue
        moved = act(surface, work, position, heading, word(FORWARD), gait)[0]
        progress = min((length - _remaining(surface, work, moved, goal)[0]) / step, limit)
        if progress > LEAST_PROGRESS and progress - price > best_score:
            best_score = progress - price
            best_progress = progress
            best_turns = turns
    return best_turns, best_progress


@inner
def _steer(surface: Surface, work: np.record, position: Point, yaw: float, goal: Point, gait: Gait) -> int:
    """The next action of a body that has not arrived."""
    step, turn, _ = gait
    best_turns, progress = _best_move(surface, work, position, yaw, goal, gait)
    if progress < GOOD_PROGRESS:
        # Round a sharp corner, or close to a small target, the first of two good moves may lose ground.
        length = _remaining(surface, work, position, goal)[0]
        half = int(math.pi / turn + 1e-6)
        best_score = -math.inf
        for turns in range(-half, half + 1):
            heading = yaw + turns * turn
            moved = act(surface, work, position, heading, word(FORWARD), gait)[0]
            if squared_xz(position, moved) < (LEAST_PROGRESS * step) ** 2:
                continue
            both = (length - _remaining(surface, work, moved, goal)[0]) / step
            both += max(_best_move(surface, work, moved, heading, goal, gait)[1], 0.0)
            score = both - TURN_PRICE * turn * abs(turns)
            if both > LEAST_PROGRESS and score > best_score:
                best_score = score
                best_turns = turns
                progress = both
    if progress < 0:
        return STOP
    return LEFT if best_turns > 0 else RIGHT if best_turns < 0 else FORWARD


@entry
def _play(
    surface: Surface, scratch: np.ndarray, start: Point, yaw: float, goal: Point, gait: Gait, within: float, steps: int
) -> tuple[int, bool]:
    """Take up to `steps` actions. Return the last, and whether it was a stop `within` metres of the goal."""
    work = scratch[0]
    position = narrow(start)
    target = narrow(goal)
    root, place = locate(surface, target)
    if root < 0 or not math.isfinite(yaw):
        return STOP, False
    search(surface.polygons, work, root, place, word(-1), place)
    for index in range(len(surface.polygons)):
        work.tree[index] = OFF_TREE if work.slot[index] == UNSEEN else work.parent[index]
    action = STOP
    for _ in range(steps):
        polygon, here = locate(surface, position)
        if polygon < 0 or work.tree[polygon] == OFF_TREE:
            return STOP, False
        near = squared_xz(here, place) < (within + 0.01) ** 2  # no path is shorter than the straight line
        if near and shortest_path(surface, work, position, target)[0] < within:
            return STOP, True
        action = _steer(surface, work, position, yaw, place, gait)
        if action == STOP:
            break
        position, yaw, _ = act(surface, work, position, yaw, action, gait)
    return action, False
