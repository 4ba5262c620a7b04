"""The shortest-path oracle.

Habitat's distance picks its corridor afresh at every point, so an agent that descends it can be trapped where the
corridor flips. This follower fixes one tree of routes to the goal, and descends the XZ length of the tight line along
that tree. It looks two moves ahead through the real motion rule, and further where two make little progress.

It keeps no state and still does not dither: a plan is scored by its progress less a price for each turn, so a turn
towards the best plan raises that plan's score by as much as it can raise any other's.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from imagenav_gym.navigation.body import FORWARD, LEFT, RIGHT, STOP, Gait, act, gait_of
from imagenav_gym.navigation.compiling import MAX_MOVES, entry, inner, per_thread, word
from imagenav_gym.navigation.navmesh import NavMesh
from imagenav_gym.navigation.paths import UNSEEN, pull_string, search, shortest_path
from imagenav_gym.navigation.snapping import locate
from imagenav_gym.navigation.surface import Surface
from imagenav_gym.navigation.vectors import Point, as_point, narrow, row, set_row, squared_xz
from imagenav_gym.protocols import Action, Protocol

TURN_PRICE = 0.08  # steps of progress that a radian of turning must earn
CLEAR_PROGRESS = 1.3  # steps; more than one, so that a step into a dead end does not pass for a plan
LEAST_PROGRESS = 0.004  # steps
MAX_PLANS = 50_000  # limits the look-ahead to 3 moves with turns of 10°, and 4 with 30°
OFF_TREE = -2

Goal = tuple[Point, Point, float]  # as requested, as snapped, and the success distance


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
def _survey(surface: Surface, work: np.record, depth: int, position: Point, yaw: float, goal: Goal) -> bool:
    """Begin a stage: measure the line to the goal along `work.tree` (inf if none). Return whether a stop succeeds."""
    requested, snapped, within = goal
    stage = work.stages[depth]
    set_row(stage.position, word(0), position)
    stage.yaw = yaw
    stage.tried = 0
    stage.length = math.inf
    polygon, place = locate(surface, position)
    if polygon < 0 or work.tree[polygon] == OFF_TREE:
        return False
    count = pull_string(surface.polygons, work.tree, polygon, place, snapped, work.corners)
    length = bearing = 0.0
    for corner in range(1, count):
        point = row(work.corners, corner)
        if length < 1e-4:  # a corner underfoot gives no direction
            bearing = math.atan2(float(place[0] - point[0]), float(place[2] - point[2]))
        length += math.sqrt(squared_xz(row(work.corners, corner - 1), point))
    stage.length = length
    stage.error = (bearing - yaw + math.pi) % math.tau - math.pi
    near = squared_xz(place, snapped) < (within + 0.01) ** 2  # no path is shorter than the straight line
    return near and shortest_path(surface, work, position, requested)[0] < within


@inner
def _plan(surface: Surface, work: np.record, goal: Goal, gait: Gait, headings: int, moves: int) -> tuple[int, float]:
    """Branch and bound, from the first stage, over plans of `moves` forward moves with any turns before each.

    Returns the left turns (negative: right) before the best plan's first move, and that plan's progress in steps: inf
    if it arrives, and -inf if no plan gains ground.
    """
    step, turn, _ = gait
    best_score = best_progress = -math.inf
    best_turns = first_turns = 0
    depth = word(0)
    work.stages[0].tried = 0
    while depth >= 0:
        stage = work.stages[depth]
        if stage.tried == headings:
            depth -= 1
            continue
        # Go outwards from the way ahead, so that a good score is known early and most headings need no trial.
        offset = (stage.tried + 1) >> 1 if stage.tried & 1 else -(stage.tried >> 1)
        stage.tried += 1
        turns = (math.floor(stage.error / turn + 0.5) + offset + headings // 2) % headings - headings // 2
        price = stage.price + TURN_PRICE * turn * abs(turns)
        # The length is convex along a move, so its first slope limits the progress. Later moves make a step at most.
        limit = max(math.cos(turns * turn - stage.error), 0.0)
        later = moves - 1 - depth
        if stage.progress + limit + later - price <= best_score:
            continue
        position = row(stage.position, word(0))
        moved, yaw, _ = act(surface, work, position, stage.yaw + turns * turn, word(FORWARD), gait)
        if squared_xz(position, moved) < (LEAST_PROGRESS * step) ** 2:
            continue
        arrived = _survey(surface, work, depth + 1, moved, yaw, goal)
        after = work.stages[depth + 1]
        after.progress = stage.progress + min((stage.length - after.length) / step, limit)
        after.price = price
        if after.progress + later - price <= best_score:
            continue
        if depth == 0:
            first_turns = turns
        if arrived or (later == 0 and after.progress > LEAST_PROGRESS):
            best_score = after.progress + later - price
            best_progress = math.inf if arrived else after.progress
            best_turns = first_turns
        elif later:
            depth += 1
    return best_turns, best_progress


@entry
def _play(
    surface: Surface, scratch: np.ndarray, start: Point, yaw: float, end: Point, gait: Gait, within: float, steps: int
) -> tuple[int, bool]:
    """Take up to `steps` actions. Return the last, and whether it was a stop `within` metres of `end`."""
    work = scratch[0]
    position = narrow(start)
    root, place = locate(surface, narrow(end))
    if root < 0 or not math.isfinite(yaw):
        return STOP, False
    goal = narrow(end), place, within
    search(surface.polygons, work, root, place, word(-1), place)
    for index in range(len(surface.polygons)):
        work.tree[index] = OFF_TREE if work.slot[index] == UNSEEN else work.parent[index]
    headings = math.ceil(math.tau / gait[1] - 1e-6)
    action = STOP
    for _ in range(steps):
        arrived = _survey(surface, work, word(0), position, yaw, goal)
        if arrived or work.stages[0].length == math.inf:
            return STOP, arrived
        for moves in range(2, MAX_MOVES + 1):
            turns, progress = _plan(surface, work, goal, gait, headings, moves)
            if progress > CLEAR_PROGRESS or headings ** (moves + 1) > MAX_PLANS:
                break
        if progress < 0:
            return STOP, False
        action = LEFT if turns > 0 else RIGHT if turns < 0 else FORWARD
        position, yaw, _ = act(surface, work, position, yaw, action, gait)
    return action, False
