"""`load_agent`, and the checkpoint format.

A checkpoint is one safetensors file, so it is replaced in one step and loading it runs no code. Its metadata holds,
under the key `imagenav`, the JSON object `{"format_version": 1, "crc32": ..., "header": {...}}`; see `Header`.

Every release must open every earlier checkpoint. So a new field needs a default that keeps old files' behaviour, and
renaming a field or a tensor needs a new version, with a conversion in `read_checkpoint`.
"""

import contextlib
import json
import os
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import safetensors
import safetensors.torch
import torch
from gymnasium import spaces
from numpy.typing import ArrayLike
from torch import Tensor

from agents.debit.extractor import DEBiTExtractor
from agents.debit.sizes import RESOLUTION, Architecture
from agents.layers.devices import Precision, choose_device, choose_precision
from agents.layers.extractor import GoalCache
from agents.layers.policy import GRUPolicy
from agents.sampling import sample
from imagenav_gym.errors import ImageNavError
from imagenav_gym.protocols import Protocol, make_protocol

FORMAT_VERSION = 1
CHECKPOINT = "agent.safetensors"
"""The checkpoint's name in a run folder."""


class Network(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag="gru"):
    """Enough to build a policy. An unknown field is refused, because ignoring it would give another network."""

    extractor: Architecture
    adapters: bool
    hidden_size: int
    actions: int

    def policy_kwargs(self, precision: Precision) -> dict[str, Any]:
        return {
            "features_extractor_class": DEBiTExtractor,
            "features_extractor_kwargs": {"size": self.extractor, "adapters": self.adapters},
            "hidden_size": self.hidden_size,
            "precision": precision,
        }

    def without_weights(self, precision: Precision = "float32") -> GRUPolicy:
        """The policy on PyTorch's meta device, where it has shapes and takes no memory."""
        image = spaces.Box(0, 255, (RESOLUTION, RESOLUTION, 3), np.uint8)
        sensors = spaces.Dict(rgb=image, imagegoal=image, prev_action=spaces.Discrete(self.actions + 1))
        with torch.device("meta"):
            return GRUPolicy(sensors, spaces.Discrete(self.actions), lambda _: 0.0, **self.policy_kwargs(precision))


class Header(msgspec.Struct, frozen=True):
    """What a checkpoint says about its weights. Unknown fields are ignored."""

    network: Network
    protocol: Protocol
    env_id: str
    env_kwargs: dict[str, Any] = {}
    steps: int = 0
    """Environment steps trained on."""
    name: str = ""
    """The recipe's."""
    recipe: dict[str, Any] = {}
    """As it was run."""
    data: dict[str, Any] = {}
    """The environment's description of the split, scenes and episodes trained on."""
    seed: int | None = None
    progress: dict[str, float] = {}
    """For each stage that has begun, the share of it that is done."""
    versions: dict[str, str] = {}


def _checksum(header: object, weights: Mapping[str, Tensor]) -> int:
    checksum = zlib.crc32(json.dumps(header, sort_keys=True).encode())
    for name in sorted(weights):
        checksum = zlib.crc32(weights[name].flatten().view(torch.uint8).numpy().data, checksum)
    return checksum


def save_checkpoint(path: Path, header: Header, weights: Mapping[str, Tensor]) -> None:
    """Replace `path` in one step. If anything fails, the file that was there stays as it was."""
    weights = {name: tensor.detach().cpu().contiguous() for name, tensor in weights.items()}
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise ImageNavError(f"The weights are not finite, so {path} was left as it was. Lower the learning rate.")
    fields = json.loads(msgspec.json.encode(header))
    envelope = {"format_version": FORMAT_VERSION, "crc32": _checksum(fields, weights), "header": fields}
    partial = path.with_name(f"{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(safetensors.torch.save(weights, {"imagenav": json.dumps(envelope)}))
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        with contextlib.suppress(OSError):
            partial.unlink()
        raise ImageNavError(f"Cannot write {path}, which was left as it was: {error}. Is the disk full?") from None


def read_checkpoint(path: Path) -> tuple[Header, dict[str, Tensor]]:
    """The header and weights of a checkpoint file, checked against its checksum."""
    damaged = f"{path} is damaged, or is not a checkpoint of this project"
    try:
        with safetensors.safe_open(path, "pt") as file:
            envelope = json.loads((file.metadata() or {})["imagenav"])
            newer = envelope["format_version"] > FORMAT_VERSION
            # Copied, so that the agent does not depend on a memory-mapped file staying as it is.
            weights = {} if newer else {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        intact = newer or envelope["crc32"] == _checksum(envelope["header"], weights)
    except (safetensors.SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        raise ImageNavError(f"{damaged} ({type(error).__name__}: {error}). Copy it again.") from None
    if newer:
        raise ImageNavError(
            f"{path} has format version {envelope['format_version']}, and this release reads up to {FORMAT_VERSION}."
            " Upgrade imagenav-gym."
        )
    if not intact:
        raise ImageNavError(f"{damaged} (its checksum is wrong). Copy it again.")
    try:
        header = msgspec.convert(envelope["header"], Header)
        make_protocol(envelope["header"]["protocol"])  # Refuses rules that this release does not know.
    except (msgspec.ValidationError, ImageNavError) as error:
        raise ImageNavError(f"{path} holds an agent that this release does not know ({error}). Upgrade it.") from None
    return header, weights


class Agent:
    """A trained policy with its own memory, for batches of an environment's NumPy observations.

    Each call of `act` or `probabilities` is one step, so call one or the other.
    """

    def __init__(self, policy: GRUPolicy, header: Header, seed: int | None = None) -> None:
        self.policy = policy.eval()
        self.header = header
        self.env_id = header.env_id
        self.env_kwargs = header.env_kwargs
        self.protocol = header.protocol
        self.steps = header.steps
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
            self._memory = torch.zeros(len(starts), self.policy.gru.hidden_size, device=device)
        if len(self._memory) != len(starts):
            raise ImageNavError(
                f"The agent remembers {len(self._memory)} episodes, but got {len(starts)}. Start all anew, or drop"
                " rows with `keep`."
            )
        self._memory, _ = self.policy.step(inputs, self._memory, torch.from_numpy(starts).to(device), self._goals)
        return self.policy.action_net(self._memory).softmax(1).cpu().numpy()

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
            indices = torch.from_numpy(np.arange(len(self._memory))[np.asarray(rows) if np.size(rows) else []])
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
) -> Agent:
    """The agent in a run folder or a checkpoint file. `seed` fixes the actions that it samples."""
    path = Path(source).expanduser()
    if path.is_dir():
        path /= CHECKPOINT
    if not path.is_file():
        raise ImageNavError(f"There is no checkpoint at {path}. Name a folder that `python -m zoo.train` wrote.")
    device = choose_device(device)
    precision = choose_precision(precision, device)
    header, weights = read_checkpoint(path)
    try:
        policy = header.network.without_weights(precision)
        policy.parts().load_state_dict(weights, assign=True)
    except (RuntimeError, ValueError, ArithmeticError) as error:
        reason = " ".join(str(error).split())[:200]
        raise ImageNavError(f"{path} is damaged: its weights do not fit its header ({reason}).") from None
    return Agent(policy.to(device), header, seed)
