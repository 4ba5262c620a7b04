"""The leader's track, placed so that it and its first two followers fit between walls and furniture."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, sparse

from imagenav_gym.datasets.team_episodes import TeamEpisode
from imagenav_gym.errors import ImageNavError
from imagenav_gym.navigation import NavMesh
from imagenav_gym.protocols import TeamProtocol
from imagenav_gym.teams.maps import Floor
from imagenav_gym.teams.placing import random_spot

LENGTHS = (4.0, 3.5, 3.0, 2.6, 2.3, 2.0, 1.8, 1.6, 1.4, 1.2, 1.0, 0.8)  # of a figure, in metres; twice its width
ANGLES = 24  # at which a figure is tried
ROUTE_LENGTHS = (8.0, 6.0, 4.0, 2.0)  # metres, at least; each is given up after `ROUTE_TRIES`
ROUTE_TRIES = 12
SQUEEZE = {"eight": 0.02, "rectangle": 0.02, "route": 0.3}  # metres that a wall may push a follower from its place
FLOOR_TRIES = 16
CHOOSY_TRIES = 4  # the first of them, which take nothing below a fair size: a random spot may be on a landing
FAIR_SIZE = {"eight": 1.2, "rectangle": 1.2, "route": 6.0}
PLANNED_SECONDS = 20.0  # at least, so that a lower step limit only cuts the same track short
CELL = 0.1  # metres
REACH = 20.0  # metres around a random spot that are searched


@dataclass(frozen=True, eq=False)
class Track:
    """The leader's pose at every step."""

    points: np.ndarray  # (T, 2): x and z
    yaws: np.ndarray  # (T,)
    height: float  # of the floor, roughly
    size: float  # a figure's length, or a route's from end to end

    def places(self, offsets: np.ndarray) -> np.ndarray:
        """(T, N, 2): x and z of (N, 2) offsets ahead of and to the left of the leader."""
        sin, cos, (ahead, left) = np.sin(self.yaws)[:, None], np.cos(self.yaws)[:, None], offsets.T
        return self.points[:, None] + np.stack([-sin * ahead - cos * left, sin * left - cos * ahead], -1)

    def turned(self, angle: float) -> "Track":
        sin, cos = math.sin(angle), math.cos(angle)
        return Track(self.points @ np.array([[cos, -sin], [sin, cos]]), self.yaws + angle, self.height, self.size)


def formation_offsets(robots: int, spacing: float) -> np.ndarray:
    """(N, 2) metres ahead of and to the left of the leader: rows of three, each filled middle, left, right."""
    row, column = np.divmod(np.arange(robots), 3)
    return spacing * np.stack([-row, np.array([0, 1, -1])[column]], 1)


def plan_track(episode: TeamEpisode, mesh: NavMesh, protocol: TeamProtocol) -> Track:
    """The largest figure, or a long route, that two perfect followers can drive too."""
    rng, kind = episode.random("motion"), str(episode.trajectory)
    offsets = formation_offsets(3, protocol.spacing)
    for tried in range(FLOOR_TRIES):
        grid = _Grid(mesh, random_spot(mesh, rng))
        tracks = _routes(grid, protocol, rng) if kind == "route" else _figures(kind, grid, offsets, protocol, rng)
        for track in tracks:
            if tried < CHOOSY_TRIES and track.size < FAIR_SIZE[kind]:
                break
            if _drivable(mesh, track, offsets, SQUEEZE[kind]):
                return track
    raise ImageNavError(
        f"{episode.source.name} has no room for the trajectory {kind!r} with followers {protocol.spacing} m to each "
        "side. Lower `spacing`, choose another `trajectory`, or leave the scene out."
    )


def drive(mesh: NavMesh, here: np.ndarray, x: float, z: float) -> np.ndarray:
    """Where a body arrives that heads for (x, z), sliding along walls."""
    return mesh.move(here, (x, here[1], z), sliding=True)


def line_up(mesh: NavMesh, track: Track, offsets: np.ndarray) -> np.ndarray:
    """(N, 3): where the robots start. Each walks from the leader to its place, as far as walls allow."""
    leader = mesh.snap((track.points[0, 0], track.height, track.points[0, 1]))
    starts = []
    for place in track.places(offsets)[0]:
        here = leader
        for share in 8, 7, 6, 5, 4, 3, 2, 1:
            here = drive(mesh, here, *(here[::2] + (place - here[::2]) / share))
        starts.append(here)
    return np.array(starts)


class _Grid:
    """The floor around a spot, in cells. A cell's indices run along z and x."""

    def __init__(self, mesh: NavMesh, spot: np.ndarray) -> None:
        side = round(2 * REACH / CELL)
        free = Floor(mesh, spot).maps(spot[None], np.zeros(1), side, CELL)[0]
        cells = np.argwhere(free) if free.any() else np.zeros((1, 2), int)
        (top, left), (bottom, right) = cells.min(0), cells.max(0) + 1
        self.free = np.pad(free[top:bottom, left:right], 1)
        self.cells = np.argwhere(self.free)
        self.height = float(spot[1])
        self._origin = spot[::2] + (np.array([left, top]) - 1 - (side - 1) / 2) * CELL

    def world(self, cells: np.ndarray) -> np.ndarray:
        return self._origin + cells[..., ::-1] * CELL

    def fits(self, points: np.ndarray) -> np.ndarray:
        """The free cells from which all of (P, 2) displacements in x and z lead to free cells."""
        shifts = np.rint(points[:, ::-1] / CELL).astype(int)
        margin = np.abs(shifts).max()
        free = np.pad(self.free, margin)
        strides = np.array([free.shape[1], 1])
        starts, kept = (self.cells + margin) @ strides, np.arange(len(self.cells))
        # Every few points first: they rule out nearly all cells, which spares the rest.
        for chosen in shifts[:: len(shifts) // 8 + 1], shifts[:: len(shifts) // 50 + 1], shifts:
            kept = kept[free.take(starts[kept] + (chosen @ strides)[:, None]).all(0)]
        return self.cells[kept]


def _figures(
    kind: str, grid: _Grid, offsets: np.ndarray, protocol: TeamProtocol, rng: np.random.RandomState
) -> Iterator[Track]:
    """Placements that fit the grid, from the largest to the smallest."""
    angle = np.linspace(0, math.tau, 200, endpoint=False)
    eight = np.stack([np.sin(angle) / 2, np.sin(2 * angle) / 4], 1)
    outline = eight if kind == "eight" else np.array([(2, 1), (-2, 1), (-2, -1), (2, -1)]) / 4
    for length in LENGTHS:
        loop = length * outline * (1, rng.choice((-1, 1)))
        figure = _follow(loop, rng.random_sample(), grid.height, length, protocol)
        for turn in rng.permutation(ANGLES) * math.tau / ANGLES:
            track = figure.turned(turn)
            cells = grid.fits(track.places(offsets).reshape(-1, 2))
            for centre in grid.world(rng.permutation(cells)[:3]):
                yield Track(track.points + centre, track.yaws, grid.height, length)


def _routes(grid: _Grid, protocol: TeamProtocol, rng: np.random.RandomState) -> Iterator[Track]:
    """Ways there and back between random places, along the middle of rooms and doors. Long ones come first."""
    clearance = ndimage.distance_transform_edt(grid.free)[grid.free] * CELL
    roomy = np.flatnonzero(clearance >= protocol.spacing)
    numbers = np.full(grid.free.shape, -1)
    numbers[grid.free] = np.arange(len(grid.cells))
    moves = np.array([(0, 1), (1, -1), (1, 0), (1, 1)])
    neighbours = numbers[tuple((grid.cells[:, None] + moves).transpose(2, 0, 1))]
    starts, directions = np.nonzero(neighbours >= 0)
    ends = neighbours[starts, directions]
    costs = np.hypot(*moves[directions].T) / np.minimum(clearance[starts] + clearance[ends], 3 * protocol.spacing) ** 2
    graph = sparse.csr_matrix((costs, (starts, ends)), (len(grid.cells),) * 2)
    for shortest, _ in itertools.product(ROUTE_LENGTHS, range(ROUTE_TRIES if len(roomy) else 0)):
        previous = sparse.csgraph.dijkstra(graph, False, rng.choice(roomy), return_predecessors=True)[1].tolist()
        for end in rng.choice(roomy, 4).tolist():
            way = [end]
            while previous[way[-1]] >= 0:
                way.append(previous[way[-1]])
            points = ndimage.gaussian_filter1d(grid.world(grid.cells[way]), 2, axis=0, mode="nearest")
            if (length := float(np.hypot(*np.diff(points, axis=0).T).sum())) >= shortest:
                yield _follow(np.concatenate([points, points[-2:0:-1]]), 0, grid.height, length, protocol)


def _follow(loop: np.ndarray, phase: float, height: float, size: float, protocol: TeamProtocol) -> Track:
    """Drive round a closed line from a share `phase` of the way, turning towards the direction of travel."""
    loop = np.concatenate([loop, loop[:1]])
    reached = np.append(0, np.hypot(*np.diff(loop, axis=0).T).cumsum())
    steps = max(protocol.max_steps, math.ceil(PLANNED_SECONDS * protocol.rate))
    distances = (phase * reached[-1] + np.arange(steps + 1) * protocol.speed / protocol.rate) % reached[-1]
    points = np.stack([np.interp(distances, reached, axis) for axis in loop.T], 1)
    courses = np.arctan2(*-np.diff(points, axis=0).T).tolist()
    yaws, most = [courses[0]], math.radians(protocol.leader_turn) / protocol.rate
    for course in courses:
        yaws.append(yaws[-1] + min(max(math.remainder(course - yaws[-1], math.tau), -most), most))
    return Track(points, np.array(yaws), height, size)


def _drivable(mesh: NavMesh, track: Track, offsets: np.ndarray, squeeze: float) -> bool:
    """Whether bodies that always head for their places stay within `squeeze` of them, and the leader on its track."""
    places, starts = track.places(offsets), line_up(mesh, track, offsets)
    for robot in reversed(range(len(offsets))):
        here = starts[robot]
        for x, z in places[:, robot].tolist():
            here = drive(mesh, here, x, z)
            if not math.hypot(here[0] - x, here[2] - z) <= (squeeze if robot else 1e-3):
                return False
    return True
