"""What an agent can work out from its senses and its own actions: where it is, where it has been, where the goal is.

Nothing here is learnt, and nothing comes from the environment but frames. Places are in the frame in which the episode
began.
"""

import functools
import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from agents.debit.charting import Chart, Moment
from agents.debit.matcher import NEAREST
from agents.debit.places import Grid, headings, turned, turned_back
from agents.debit.sizes import Reckoning
from agents.layers.replay import constant
from imagenav_gym.datasets.pair_labels import RAYS
from imagenav_gym.protocols import Action

GRID = Grid(32, 0.6)
REACHES = tuple(GRID.cell * cells for cells in range(1, 7))
"""The metres along each ray at which the map is read and marked."""
RINGS = tuple((radius * x, radius * y) for x, y in headings(range(0, 360, 30)) for radius in (0.8, 1.8, 3.2))
"""The places around the agent at which it is read too."""
FADING = 0.998
"""Of the map, each step: places that were left long ago are worth another look."""
SAME_FRAME = 1e-4
"""Two fingerprints that differ by less are of one frame."""
SAME_PLACE = 1.0
"""Metres within which two sightings are of one goal."""
IN_SIGHT = 2.5
"""Metres within which an object that lies ahead should be recognised."""


class Sensed(NamedTuple):
    """One frame against the goal, in the agent's own frame."""

    log_ranges: Tensor
    place: Tensor
    heading: Tensor
    visibility: Tensor
    trust_logits: Tensor
    """That `place` and `heading` are roughly right, and closely right."""
    fingerprint: Tensor
    """Changes whenever the frame does."""


class Belief(NamedTuple):
    """The goal's pose, from the sightings that agree with the most trusted one."""

    place: Tensor
    heading: Tensor
    trust: Tensor
    """Of the best of them, from 0 to 1. It fades, and fast where the goal should be in view and is not."""
    weight: Tensor
    """Of them all."""


SENSED_WIDTHS = [len(RAYS), 2, 2, 1, 2, 12]
BELIEF_WIDTHS = [2, 2, 1, 1]


def believe(belief: Belief, sensed: Sensed, place: Tensor, heading: Tensor, objects: bool = False) -> Belief:
    """Take in what an agent at `place` and `heading` senses. All zeros is the belief before any sighting.

    With `objects` the goal's place is an object's, which is the same from every side, and in view if it lies ahead.
    """
    seen_place, seen_heading = place + turned(sensed.place, heading), turned(sensed.heading, heading)
    trust = sensed.trust_logits.sigmoid().mean(1, keepdim=True)
    agrees, gap = _length(seen_place - belief.place) < SAME_PLACE, belief.place - place
    if objects:
        kept = torch.where((_length(gap) < IN_SIGHT) & (_dot(gap, heading) > 0.95 * _length(gap)), 0.9, 0.995)
    else:
        agrees = agrees & (_dot(seen_heading, belief.heading) > 0.8)
        kept = torch.where((_length(gap) < SAME_PLACE) & (_dot(heading, belief.heading) > 0.8), 0.8, 0.995)
    replaces = ~agrees & (trust > kept * belief.trust)
    counts = agrees | replaces
    added = trust.square() * counts
    weight = 0.95 * belief.weight * ~replaces + added
    share = added / (weight + 1e-9)
    return Belief(
        belief.place + share * (seen_place - belief.place),
        functional.normalize(belief.heading + share * (seen_heading - belief.heading), dim=1, eps=1e-6),
        torch.maximum(kept * belief.trust, trust * counts),
        weight,
    )


class Reckoner(nn.Module):
    """Keeps a track of each episode, which starts as zeros, and tells from it the facts that a policy reads."""

    _WIDTHS = (2, 1, 2, SENSED_WIDTHS[-1], sum(BELIEF_WIDTHS), GRID.side**2, GRID.side**2)

    def __init__(self, body: Reckoning) -> None:
        super().__init__()
        self.body = body
        self._rays = headings(RAYS[::2] * body.hfov)
        self._chart = Chart(body.hfov) if body.charts else None
        self._widths = [*self._WIDTHS, Chart.track_size * body.charts]
        self.track_size = sum(self._widths)
        self.facts_size = 143 + Chart.facts_size * body.charts

    def forward(self, senses: Tensor, previous: Tensor, track: Tensor) -> tuple[Tensor, Tensor]:
        """The facts and the next track, from joined `Sensed` values and the previous action plus one."""
        sensed = Sensed(*senses.split(SENSED_WIDTHS, 1))
        place, yaw, blocked, fingerprint, joined, seen, visited, charted = track.split(self._widths, 1)
        action = previous[:, None] - 1
        yaw = yaw + math.radians(self.body.turn_angle) * (
            (action == Action.LEFT).float() - (action == Action.RIGHT).float()
        )
        heading = _heading(yaw)
        same = (sensed.fingerprint - fingerprint).abs().amax(1, keepdim=True) < SAME_FRAME
        stuck, moved = (action == Action.FORWARD) & same, (action == Action.FORWARD) & ~same
        place = place + self.body.forward_step * heading * moved
        blocked = torch.where(stuck, heading, torch.where(moved, 0.7 * blocked, blocked))
        belief = believe(Belief(*joined.split(BELIEF_WIDTHS, 1)), sensed, place, heading, self.body.objects)

        cells = functools.partial(GRID.around, place, heading)
        rays, reaches, rings = (constant(values, track.device) for values in (self._rays, REACHES, RINGS))
        free = (reaches < sensed.log_ranges[:, ::2, None].exp() - NEAREST).flatten(1).float()
        ahead, around = cells((rays[:, None] * reaches[:, None]).flatten(0, 1)), cells(rings)
        here, there = GRID.cells(place[:, None]), GRID.cells(belief.place[:, None])
        unseen, unvisited = (
            (free * (-2 * marks.gather(1, ahead)).exp()).unflatten(1, (len(rays), -1)).sum(2) / 3
            for marks in (seen, visited)
        )
        trust = sensed.trust_logits.sigmoid()
        facts = [
            *_goal_facts(
                turned_back(belief.place - place, heading), turned_back(belief.heading, heading), belief.trust
            ),
            *_goal_facts(sensed.place, sensed.heading, trust[:, :1]),
            belief.weight.log1p(),
            sensed.trust_logits / 3,
            2 * sensed.visibility,
            sensed.log_ranges,
            (0.5 - sensed.log_ranges[:, 6:11].exp() + NEAREST).clamp(min=0) * 3,
            2 * stuck.float(),
            2 * turned_back(blocked, heading),
            unseen,
            unvisited,
            seen.gather(1, around).tanh(),
            visited.gather(1, torch.cat([around, here, there], 1)).log1p(),
        ]
        seen = (FADING * seen).scatter_add(1, ahead, 0.1 * free)
        visited = (FADING * visited).scatter_add(1, here, torch.where(moved, 0.4, 0.05))
        kept = [place, yaw, blocked, sensed.fingerprint, *belief, seen, visited]
        if self._chart:
            now = Moment(place, heading, sensed.log_ranges.exp() - NEAREST, ~same, stuck, belief.place, belief.trust)
            read, marked = self._chart(now, charted)
            facts, kept = facts + read, kept + marked
        return torch.cat(facts, 1), torch.cat(kept, 1)

    def goal(self, track: Tensor) -> Tensor:
        """(batch, 2): the believed goal's place in the agent's own frame."""
        place, yaw, _, _, joined, *_ = track.split(self._widths, 1)
        belief = Belief(*joined.split(BELIEF_WIDTHS, 1))
        return turned_back(belief.place - place, _heading(yaw))


class ObjectReckoner(Reckoner):
    """It also keeps the camera's tilt, in steps. The fact is whether that is above or below one step down."""

    def __init__(self, body: Reckoning) -> None:
        super().__init__(body)
        self.track_size += 1
        self.facts_size += 1

    def forward(self, senses: Tensor, previous: Tensor, track: Tensor) -> tuple[Tensor, Tensor]:
        action = previous[:, None] - 1
        tilt = track[:, -1:] + (action == Action.LOOK_UP).float() - (action == Action.LOOK_DOWN).float()
        facts, track = super().forward(senses, previous, track[:, :-1])
        return torch.cat([facts, 4 * (tilt + 1).clamp(-1, 1)], 1), torch.cat([track, tilt], 1)

    def goal(self, track: Tensor) -> Tensor:
        return super().goal(track[:, :-1])


def _goal_facts(place: Tensor, heading: Tensor, trust: Tensor) -> list[Tensor]:
    """Eleven values, which shrink with the trust so that a guess does not look like a sighting."""
    distance = _length(place)
    nearness = (-distance.square() / constant((0.25, 1, 4), place.device)).exp()
    bearing = place / (distance + 0.1)
    return [
        2 * trust,
        2
        * trust
        * torch.cat(
            [bearing, (4 * bearing[:, 1:]).tanh(), heading, nearness, place.tanh()[:, :1], distance.log1p()], 1
        ),
    ]


def _heading(yaw: Tensor) -> Tensor:
    return torch.cat([yaw.cos(), yaw.sin()], -1)


def _dot(vectors: Tensor, others: Tensor) -> Tensor:
    return (vectors * others).sum(1, keepdim=True)


def _length(vectors: Tensor) -> Tensor:
    return _dot(vectors, vectors).sqrt()
