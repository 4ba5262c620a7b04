"""A top-down map from depth frames, and shortest paths on it.

A place is (metres forward, metres to the left) in the frame in which the episode began, which is the map's middle.
`costs` holds the price of a metre in each cell, `WALL` where something stands. What has not been seen is taken as free.
"""

import heapq
import math

import numpy as np

from imagenav_gym.runtime import kernel

CELL = 0.08  # metres
SIDE = 640  # cells, so the map reaches 25 m from the start
WALL, TIGHT, GRAZING, CLOSE = 255, 60, 8, 2  # the price of a cell with an obstacle, and of those ever farther from one
STEP_UP = 0.22  # metres above or below the floor from which a point is an obstacle; stairs are, too
TURN_PRICE = 0.25  # metres for each radian to a frontier


@kernel
def cell_of(forward: float, left: float) -> tuple[int, int]:
    row, column = math.floor(forward / CELL) + SIDE // 2, math.floor(left / CELL) + SIDE // 2
    return min(max(row, 4), SIDE - 5), min(max(column, 4), SIDE - 5)


@kernel
def block(costs: np.ndarray, forward: float, left: float) -> None:
    """Note an obstacle, and make the cells around it dear."""
    row, column = cell_of(forward, left)
    if costs[row, column] == WALL:
        return
    for down in range(-3, 4):
        for across in range(-3, 4):
            squared = down * down + across * across
            price = (
                WALL
                if squared == 0
                else TIGHT
                if squared <= 2
                else GRAZING
                if squared <= 5
                else CLOSE
                if squared <= 10
                else 1
            )
            costs[row + down, column + across] = max(costs[row + down, column + across], price)


@kernel
def take_in(
    costs: np.ndarray,
    seen: np.ndarray,
    depth: np.ndarray,
    focals: tuple[float, float],
    heights: tuple[float, float],
    pose: tuple[float, float, float],
    sight: float,
) -> None:
    """Add a level camera's frame. `heights` are the camera's and the body's; cells within `sight` count as seen."""
    rows, columns = depth.shape
    forward, left, cos, sin = pose[0], pose[1], math.cos(pose[2]), math.sin(pose[2])
    for column in range(columns):
        aside = (columns / 2 - column - 0.5) / focals[0]
        along, across = cos - sin * aside, sin + cos * aside
        farthest = 0.0
        for row in range(0, rows, 2):
            reach = depth[row, column]
            height = heights[0] + reach * (rows / 2 - row - 0.5) / focals[1]
            if reach == 0 or height > heights[1]:
                continue
            farthest = max(farthest, reach)
            if abs(height) > STEP_UP and reach < 6:
                block(costs, forward + reach * along, left + reach * across)
        reach, end = 0.0, min(farthest, sight / math.hypot(1, aside))
        while reach < end:
            seen[cell_of(forward + reach * along, left + reach * across)] = True
            reach += CELL / 2


@kernel
def is_frontier(costs: np.ndarray, seen: np.ndarray, row: int, column: int) -> bool:
    """Whether a cell is the middle of a patch of floor, 0.4 m wide, of which nothing has been seen."""
    for down in range(row - 2, row + 3):
        for across in range(column - 2, column + 3):
            if seen[down, across] or costs[down, across] == WALL:
                return False
    return True


@kernel
def plan(
    costs: np.ndarray, seen: np.ndarray, pose: tuple[float, float, float], target: tuple[int, int], limit: float
) -> np.ndarray:
    """(N, 2) places along the cheapest way; none if it would cost more than `limit`.

    It leads to within 0.3 m of the `target` cell or, if that is (-1, -1), to the frontier that is soonest looked at.
    """
    start = cell_of(pose[0], pose[1])
    totals = np.full((SIDE, SIDE), np.inf, np.float32)
    parents = np.empty((SIDE, SIDE), np.int32)
    totals[start], parents[start] = 0, -1
    heap = [(0.0, 0.0, start[0], start[1])]
    best = limit
    end = -1
    while heap:
        bound, total, row, column = heapq.heappop(heap)
        if bound >= best:
            break
        if total > totals[row, column] + 1e-4:
            continue
        if target[0] >= 0 and math.hypot(row - target[0], column - target[1]) * CELL <= 0.3:
            end = row * SIDE + column
            break
        if target[0] < 0 and is_frontier(costs, seen, row, column):
            bearing = math.acos(math.cos(math.atan2(column - start[1], row - start[0]) - pose[2]))
            price = total + TURN_PRICE * bearing
            end = row * SIDE + column if price < best else end
            best = min(best, price)
            continue
        for down in range(max(row - 1, 4), min(row + 2, SIDE - 4)):
            for across in range(max(column - 1, 4), min(column + 2, SIDE - 4)):
                # The body may be touching a wall, and must be able to leave it.
                leaving = math.hypot(down - start[0], across - start[1]) < 1.5 and costs[down, across] < WALL
                if costs[down, across] >= TIGHT and not leaving:
                    continue
                reached = total + CELL * math.hypot(down - row, across - column) * costs[down, across]
                if reached < totals[down, across] - 1e-4:
                    totals[down, across], parents[down, across] = reached, row * SIDE + column
                    ahead = CELL * math.hypot(down - target[0], across - target[1]) if target[0] >= 0 else 0.0
                    heapq.heappush(heap, (reached + ahead, reached, down, across))
    cells = []
    while end >= 0:
        cells.append((end // SIDE, end % SIDE))
        end = parents[end // SIDE, end % SIDE]
    places = np.empty((len(cells), 2))
    for index, (row, column) in enumerate(cells[::-1]):
        places[index] = (row - SIDE // 2 + 0.5) * CELL, (column - SIDE // 2 + 0.5) * CELL
    return places


@kernel
def steer(costs: np.ndarray, way: np.ndarray, pose: tuple[float, float, float], turn: float, step: float) -> int:
    """The number of turns to the left after which a step is best for following a way."""
    nearest = int(np.argmin((way[:, 0] - pose[0]) ** 2 + (way[:, 1] - pose[1]) ** 2))
    aim = way[min(nearest + 7, len(way) - 1)]
    best, turns, most = np.inf, 0, int(math.pi / turn + 0.01)
    for count in range(-most, most + 1):
        cos, sin = math.cos(pose[2] + count * turn), math.sin(pose[2] + count * turn)
        price = 0.008 * abs(count) + math.hypot(pose[0] + step * cos - aim[0], pose[1] + step * sin - aim[1])
        for share in 0.4, 0.7, 1.0:
            price += 0.002 * costs[cell_of(pose[0] + share * step * cos, pose[1] + share * step * sin)]
        if price < best:
            best, turns = price, count
    return turns
