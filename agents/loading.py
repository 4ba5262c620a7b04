"""`load_agent`: from a run folder, a checkpoint or an official file to something that acts."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import ArrayLike
from torch import Tensor

from agents.baselines.mapping.agent import SUFFIX, MapAgent
from agents.checkpoints import CHECKPOINT, Checkpoint, Header, Network, StageRecord, read_checkpoint
from agents.covisnet.agent import CoViSAgent
from agents.covisnet.extractor import CoViSNetExtractor
from agents.covisnet.robot import Robot
from agents.covisnet.sizes import CoViSShape
from agents.debit.official import BINOCULAR, read_official
from agents.debit.sizes import RESOLUTION, Architecture
from agents.layers.devices import Precision, choose_device, choose_precision
from agents.layers.extractor import GoalCache, Tensors
from agents.layers.policy import GRUPolicy
from agents.layers.pth import is_pth
from agents.layers.teams import Followers
from agents.sampling import sample
from imagenav_gym.envs.batch import kept_rows
from imagenav_gym.envs.registration import DEFAULT_ENV
from imagenav_gym.errors import ImageNavError
from imagenav_gym.protocols import PRESETS

PRETRAINED = Path(__file__).with_name("pretrained")
"""A run folder for each shipped agent."""


def shipped_names() -> list[str]:
    return sorted(path.parent.name for path in PRETRAINED.glob(f"*/{CHECKPOINT}"))


def checkpoint_path(source: str | os.PathLike[str]) -> Path:
    """The file that a name means. What exists on disk comes before a shipped name."""
    path = Path(source).expanduser()
    if source in shipped_names() and not path.exists():
        path = PRETRAINED / source
    return path / CHECKPOINT if path.is_dir() else path


def open_checkpoint(source: str | os.PathLike[str]) -> Checkpoint:
    """A shipped name, a run folder, a checkpoint file, or one of the authors' `.pth` files."""
    path = checkpoint_path(source)
    if not (path.is_file() and os.access(path, os.R_OK)):
        raise ImageNavError(
            f"There is no checkpoint at {path}. Name a folder that `python -m zoo.train` wrote, a .pth file that you"
            f" have downloaded, or a shipped agent: {', '.join(shipped_names())}."
        )
    if not is_pth(path):
        return read_checkpoint(path)
    architecture, weights, heads, stages, steps = read_official(path)
    actions, hidden_size = weights["actor.weight"].shape if "ppo" in stages else (0, 0)
    records = {name: StageRecord(progress=1.0) for name in stages}
    network = Network(architecture, False, hidden_size, actions)
    header = Header(network, PRESETS["debit-released"], DEFAULT_ENV, steps=steps, name=path.stem, stages=records)
    return Checkpoint(path, header, weights, heads, official=True)


def load_encoder(source: str | os.PathLike[str]) -> dict[str, Any]:
    """The arguments that give a `DEBiTExtractor` or a `CoViSNetExtractor` the frozen encoder of a checkpoint."""
    checkpoint = open_checkpoint(source)
    network = checkpoint.header.network
    if not isinstance(network.extractor, Architecture | CoViSShape):
        raise ImageNavError(f"{source} has no binocular encoder. Name a DEBiT or a CoViS-Net.")
    weights = {name.removeprefix(BINOCULAR): x for name, x in checkpoint.weights.items() if name.startswith(BINOCULAR)}
    weights = {name: x for name, x in weights.items() if not name.startswith("senses.subject.")}
    if isinstance(network.extractor, CoViSShape):
        return {"size": network.extractor, "weights": weights}
    monocular = msgspec.structs.replace(network.extractor.monocular, resolution=RESOLUTION)
    size = msgspec.structs.replace(network.extractor, monocular=monocular, reckoning=None)
    return {"size": size, "adapters": network.adapters, "weights": weights}


class Agent:
    """A trained policy with its own memory, for batches of an environment's NumPy observations.

    Each call of `act` or `probabilities` is one step, so call one or the other.
    """

    def __init__(
        self,
        policy: GRUPolicy,
        header: Header,
        seed: int | None = None,
        heads: dict[str, Tensors] | None = None,
        path: Path | None = None,
    ) -> None:
        self.policy = policy.eval()
        self.heads = heads or {}
        """By pre-training stage, the state dict of its objective's `heads`."""
        self.header, self.path = header, path
        self.env_id = header.env_id
        self.env_kwargs = header.env_kwargs
        self.protocol = header.protocol
        self.steps = header.steps
        self.belief: np.ndarray | None = None
        """After a step, if it can tell: each goal's metres forward and to the left, and how well it is seen, 0 to 1."""
        self._random = np.random.default_rng(seed)
        self._goals = GoalCache()
        self._memory: Tensor | None = None

    @torch.no_grad()
    def probabilities(self, observations: Mapping[str, ArrayLike], episode_starts: ArrayLike) -> np.ndarray:
        """(batch, actions). A row forgets its past where `episode_starts` is true."""
        device = self.policy.device
        starts = np.array(episode_starts, bool).reshape(-1)
        inputs = {key: torch.from_numpy(value).to(device) for key, value in self._checked(observations, len(starts))}
        if self._memory is None or starts.all():
            self._memory = torch.zeros(len(starts), self.policy.memory_size, device=device)
        if len(self._memory) != len(starts):
            raise ImageNavError(
                f"The agent remembers {len(self._memory)} episodes, but got {len(starts)}. Start all anew, or drop"
                " rows with `keep`."
            )
        policy = self.policy
        self._memory, seen = policy.step(inputs, self._memory, torch.from_numpy(starts).to(device), self._goals)
        belief = policy.features_extractor.belief(seen.cached, policy.track(self._memory))
        self.belief = None if belief is None else belief.cpu().numpy()
        return policy.action_net(policy.latent(self._memory)).softmax(1).cpu().numpy()

    def act(
        self, observations: Mapping[str, ArrayLike], episode_starts: ArrayLike, deterministic: bool = False
    ) -> np.ndarray:
        """One action for each row: sampled, as in Habitat, or else the most likely."""
        probabilities = self.probabilities(observations, episode_starts)
        if deterministic:
            return probabilities.argmax(1)
        return sample(probabilities, self._random.random((len(probabilities), 1)))

    def keep(self, rows: ArrayLike) -> None:
        """Narrow the batch to these rows, given as indices or as a mask."""
        if self._memory is not None:
            indices = torch.from_numpy(kept_rows(len(self._memory), rows))
            self._memory = self._memory[indices]
            self._goals.keep(indices)

    def _checked(self, observations: Mapping[str, ArrayLike], batch: int) -> list[tuple[str, np.ndarray]]:
        assert isinstance(self.policy.observation_space, spaces.Dict)
        checked = []
        for key, space in self.policy.observation_space.items():
            if key not in observations:
                raise ImageNavError(f"The agent needs the observation {key!r}, and got {', '.join(observations)}.")
            value = np.array(observations[key], np.int64 if isinstance(space, spaces.Discrete) else None)
            if value.ndim != len(space.shape or ()) + 1 or len(value) != batch:
                raise ImageNavError(
                    f"{key!r} has shape {value.shape}, with {batch} episode starts. The agent takes batches: for one"
                    " environment, add a first axis."
                )
            checked.append((key, value))
        return checked


def load_agent(
    source: str | os.PathLike[str],
    device: str | torch.device = "auto",
    precision: Precision = "float32",
    seed: int | None = None,
) -> Any:
    """A shipped agent, or that in a run folder, a checkpoint or a released `.pth`. `seed` fixes what it samples.

    It is an `Agent`, or for a multi-robot task a `TeamAgent`.
    """
    device = choose_device(device)
    precision = choose_precision(precision, device)
    if os.fspath(source).endswith(SUFFIX) and not Path(source).expanduser().exists():
        checkpoint = open_checkpoint(os.fspath(source).removesuffix(SUFFIX))
        return MapAgent(_policy(checkpoint, precision).to(device), checkpoint.header, checkpoint.path)
    checkpoint = open_checkpoint(source)
    path, header = checkpoint.path, checkpoint.header
    if checkpoint.official and not header.navigates:
        raise ImageNavError(
            f"{path} holds an encoder and no agent. Train one on it: zoo.train RECIPE --pretrained {path}"
        )
    policy = _policy(checkpoint, precision).to(device)
    if not header.network.follows:
        return Agent(policy, header, seed, checkpoint.heads, path)
    if isinstance(policy.features_extractor, CoViSNetExtractor) and not header.navigates:
        return CoViSAgent(Robot(policy.features_extractor.binocular, precision), header)
    return Followers(policy, header)


def load_robot(
    source: str | os.PathLike[str], device: str | torch.device = "auto", precision: Precision = "float32"
) -> Robot:
    """The CoViS-Net of a shipped agent, a run folder or a checkpoint, with `encode` and `estimate` for one robot."""
    device = choose_device(device)
    precision = choose_precision(precision, device)
    extractor = _policy(open_checkpoint(source), precision).features_extractor
    if not isinstance(extractor, CoViSNetExtractor):
        raise ImageNavError(f"{source} holds no CoViS-Net. Name one, such as covisnet-nano.")
    return Robot(extractor.binocular.to(device), precision)


def _policy(checkpoint: Checkpoint, precision: Precision) -> GRUPolicy:
    try:
        policy = checkpoint.header.network.without_weights(precision)
        policy.parts().load_state_dict(checkpoint.weights, assign=True)
    except (RuntimeError, ValueError, ArithmeticError) as error:
        reason = " ".join(str(error).split())[:200]
        raise ImageNavError(f"{checkpoint.path} is damaged: its weights do not fit its header ({reason}).") from None
    return policy
