"""Digests that tell whether two results were made in the same scenes, on the same episodes."""

import hashlib
from collections.abc import Callable, Collection, Iterable
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from imagenav_gym.datasets import Episode
from imagenav_gym.datasets.sources import SceneFile, Source
from imagenav_gym.datasets.team_episodes import TeamEpisode
from imagenav_gym.envs.team.core import begin_attempt
from imagenav_gym.protocols import Protocol, TeamProtocol


class Fingerprint(msgspec.Struct, frozen=True):
    """Of content, so it is the same wherever the files lie."""

    scenes: str  # with their navmeshes
    episodes: str


def digest(parts: Iterable[object]) -> str:
    """Of bytes and of plain data."""
    total = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes) else msgspec.json.encode(part, enc_hook=str, order="sorted")
        total.update(hashlib.sha256(data).digest())
    return total.hexdigest()[:16]


def scenes_digest(sources: Iterable[Source], protocol: Protocol | TeamProtocol) -> str:
    return digest(part for source in sources for part in _scene(source, protocol))


def fingerprint(episodes: Collection[Any], protocol: Protocol | TeamProtocol) -> Fingerprint:
    sources = dict.fromkeys(episode.source for episode in episodes)
    describe: Callable[..., Any] = _team_episode if isinstance(protocol, TeamProtocol) else _episode
    parts = (part for episode in episodes for part in describe(episode, protocol))
    return Fingerprint(scenes_digest(sources, protocol), digest(parts))


def _scene(source: Source, protocol: Protocol | TeamProtocol) -> tuple[object, ...]:
    # A house's own key changes with any edit of the generator's code, even one that leaves the house as it was.
    content = source.key if isinstance(source, SceneFile) else _rounded(source.scene().triangles)
    return content, source.navmesh(*protocol.body).to_bytes()


def _episode(episode: Episode, protocol: Protocol) -> tuple[object, ...]:
    photo = episode.photo(protocol)
    poses = *episode.start_position, *episode.start_rotation, *photo.position, *photo.rotation, photo.camera.hfov
    return (episode.source.name, str(episode.episode_id)), _rounded(poses), _rounded(episode.targets)


def _team_episode(episode: TeamEpisode, protocol: TeamProtocol) -> tuple[object, ...]:
    """The seed, and what the environment derives from it: where the cameras start, and where a leader ends."""
    attempt = begin_attempt(episode, protocol)
    end = attempt.places[-1] if episode.trajectory else ()
    names = episode.source.name, episode.episode_id, episode.seed, episode.trajectory
    return names, _rounded(attempt.eyes), _rounded(attempt.rotations), _rounded(end)


def _rounded(values: ArrayLike) -> bytes:
    """So that the last bit of a machine's sines does not matter."""
    return np.rint(np.asarray(values, np.float32).astype(float) * 1024).astype("<i8").tobytes()
