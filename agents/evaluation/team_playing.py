"""Playing and replaying the multi-robot tasks.

One team plays at a time. A network's last bits vary with its batch, and a formation would carry them into its scores.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from agents.evaluation.adapters import seed_libraries
from agents.evaluation.formation import FormationRow, FormationTally, replay_formation
from agents.evaluation.localization import LocalizationRow, LocalizationTally, needed_steps, replay_localization
from agents.evaluation.playing import episode_seed
from imagenav_gym.datasets.team_episodes import TeamEpisode
from imagenav_gym.envs.team.core import TeamCore, begin_attempt
from imagenav_gym.envs.team.pose_measures import DEFAULT_THRESHOLD
from imagenav_gym.envs.team.radio import NOTHING
from imagenav_gym.protocols import TeamProtocol
from imagenav_gym.tasks import FORMATION

Tally = FormationTally | LocalizationTally


@dataclass(frozen=True)
class TeamPlayer:
    agent: Any  # has `act(observations, episode_starts)`, for batches of teams
    blind: bool = False  # it gets no frames, so none are drawn
    memoryless: bool = False  # its estimates follow from the present frame and the messages held, and nothing else


def begin(core: TeamCore, index: int, episode: TeamEpisode, seed: int, threshold: float = DEFAULT_THRESHOLD) -> Tally:
    """`core` has one team."""
    core.reset(episodes=[episode])
    seed_libraries(int(episode_seed(seed, episode).generate_state(1)[0]))
    attempt = core.attempts[0]
    return FormationTally(index, attempt) if core.task == FORMATION else LocalizationTally(index, attempt, threshold)


def play_teams(
    player: TeamPlayer,
    core: TeamCore,
    episodes: Mapping[int, TeamEpisode],
    seed: int = 0,
    threshold: float = DEFAULT_THRESHOLD,
) -> Iterator[FormationRow | LocalizationRow]:
    """A memoryless estimator is asked only for the scored steps, and for the messages that they use."""
    for index, episode in episodes.items():
        tally, steps = begin(core, index, episode, seed, threshold), range(core.protocol.max_steps)
        asked = wanted = set(steps)
        if player.memoryless and isinstance(tally, LocalizationTally):
            asked, wanted = needed_steps(begin_attempt(episode, core.protocol)), set(tally.scored)
        first = min(asked)
        for step in steps:
            actions = None
            if step in asked:
                observations = _observe(core, player.blind)
                if step not in wanted:
                    observations["ages"][0, tally.attempt.heard()] = NOTHING
                actions = player.agent.act(observations, np.array([step == first]))
            tally.step(actions)
        yield tally.row()


def _observe(core: TeamCore, blind: bool) -> dict[str, np.ndarray]:
    return (
        {key: np.array([value]) for key, value in core.attempts[0].observation().items()} if blind else core.observe()
    )


def replay_team(
    row: FormationRow | LocalizationRow, episode: TeamEpisode, protocol: TeamProtocol
) -> FormationRow | LocalizationRow:
    """The row that its actions give. It needs the navmesh alone, and draws nothing."""
    attempt = begin_attempt(episode, protocol)
    return replay_formation(row, attempt) if isinstance(row, FormationRow) else replay_localization(row, attempt)
