"""`load_agent`, and the checkpoint format.

A checkpoint is one safetensors file, so it is replaced in one step and loading it runs no code. Its metadata holds,
under the key `imagenav`, the JSON object `{"format_version": 1, "crc32": ..., "header": {...}}`; see `Header`.
Beside the policy's tensors it may hold `heads.STAGE.*`, and `optimiser.*` while a stage is unfinished.

Every release must open every earlier checkpoint. So a new field needs a default that keeps old files' behaviour, and
renaming a field or a tensor needs a new version, with a conversion in `read_checkpoint`.
"""

import json
import os
import shutil
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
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

from agents.baselines.resnets import EarlyFusionExtractor, EarlyFusionShape, SiameseExtractor, SiameseShape
from agents.debit.extractor import DEBiTExtractor
from agents.debit.official import BINOCULAR, read_official
from agents.debit.sizes import RESOLUTION, Architecture
from agents.layers.devices import Precision, choose_device, choose_precision
from agents.layers.extractor import GoalCache, Tensors
from agents.layers.policy import GRUPolicy
from agents.layers.pth import is_pth
from agents.sampling import sample
from imagenav_gym.envs.registration import DEFAULT_ENV
from imagenav_gym.errors import ImageNavError
from imagenav_gym.protocols import PRESETS, Protocol, make_protocol

FORMAT_VERSION = 1
CHECKPOINT = "agent.safetensors"
"""The checkpoint's name in a run folder."""
NAVIGATION = ("dagger", "ppo")

Shape = Architecture | SiameseShape | EarlyFusionShape
EXTRACTORS = {Architecture: DEBiTExtractor, SiameseShape: SiameseExtractor, EarlyFusionShape: EarlyFusionExtractor}


class Network(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag="gru"):
    """Enough to build a policy. An unknown field is refused, because ignoring it would give another network."""

    extractor: Shape
    adapters: bool
    hidden_size: int
    actions: int
    frozen: bool = True
    """Whether a binocular encoder stays fixed, but for its adapters, while the policy learns."""

    def build(self, precision: Precision = "float32") -> GRUPolicy:
        """A policy with random weights."""
        image = spaces.Box(0, 255, (RESOLUTION, RESOLUTION, 3), np.uint8)
        debit = {"adapters": self.adapters, "freeze": self.frozen} if isinstance(self.extractor, Architecture) else {}
        return GRUPolicy(
            spaces.Dict(rgb=image, imagegoal=image, prev_action=spaces.Discrete(self.actions + 1)),
            spaces.Discrete(self.actions),
            lambda _: 0.0,
            self.hidden_size,
            precision,
            features_extractor_class=EXTRACTORS[type(self.extractor)],
            features_extractor_kwargs={"size": self.extractor, **debit},
        )

    def without_weights(self, precision: Precision = "float32") -> GRUPolicy:
        """The policy on PyTorch's meta device, where it has shapes and takes no memory."""
        with torch.device("meta"):
            return self.build(precision)


class StageRecord(msgspec.Struct):
    progress: float = 0.0
    """The larger of the shares of samples and of time. At 1 the stage is finished."""
    samples: int = 0
    """Pairs or steps trained on, over all ranks."""
    updates: int = 0
    seconds: float = 0.0
    measures: dict[str, float] = {}
    """The latest of each."""


class Origin(msgspec.Struct, frozen=True):
    """The file that a run took its first weights from."""

    path: str
    whole: bool
    """Whether it took the policy too, or only the binocular encoder."""
    progress: dict[str, float]
    """Of each stage that those weights had begun."""


class Header(msgspec.Struct, frozen=True):
    """What a checkpoint says about its weights. Unknown fields are ignored."""

    network: Network
    protocol: Protocol
    env_id: str
    env_kwargs: dict[str, Any] = {}
    steps: int = 0
    """Environment steps that the policy was trained on, in this run and those that it goes on from."""
    name: str = ""
    """The recipe's."""
    recipe: dict[str, Any] = {}
    """As it was run."""
    data: dict[str, Any] = {}
    """The environment's description of the split, scenes and episodes trained on."""
    seed: int | None = None
    stages: dict[str, StageRecord] = {}
    """Every stage of the run, begun or not."""
    pretrained: Origin | None = None
    time_left: float | None = None
    """Seconds of the run's budget, if it has one."""
    versions: dict[str, str] = {}

    def reached(self) -> dict[str, float]:
        """The progress of each stage that these weights have begun, in this run or before it."""
        own = {name: record.progress for name, record in self.stages.items() if record.progress}
        return (self.pretrained.progress if self.pretrained else {}) | own

    @property
    def navigates(self) -> bool:
        """Whether the policy has been trained, and not only the binocular encoder."""
        return any(name in NAVIGATION for name in self.reached())

    def as_source(self, path: str, whole: bool) -> Origin:
        return Origin(
            path, whole, {name: done for name, done in self.reached().items() if whole or name not in NAVIGATION}
        )


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    header: Header
    weights: Tensors
    """Named as in `GRUPolicy.parts`."""
    heads: dict[str, Tensors] = field(default_factory=dict)
    """By pre-training stage, the state dict of its objective's `heads`."""
    optimiser: Tensors = field(default_factory=dict)
    official: bool = False


def _checksum(header: object, weights: Mapping[str, Tensor]) -> int:
    checksum = zlib.crc32(json.dumps(header, sort_keys=True).encode())
    for name in sorted(weights):
        checksum = zlib.crc32(weights[name].flatten().view(torch.uint8).numpy().data, checksum)
    return checksum


def save_checkpoint(
    path: Path,
    header: Header,
    weights: Mapping[str, Tensor],
    heads: Mapping[str, Tensors] | None = None,
    optimiser: Tensors | None = None,
) -> None:
    """Replace `path` in one step. If anything fails, the file that was there stays as it was."""
    groups = {"": weights, "optimiser.": optimiser or {}} | {
        f"heads.{key}.": part for key, part in (heads or {}).items()
    }
    weights = {
        prefix + name: tensor.detach().cpu().contiguous()
        for prefix, part in groups.items()
        for name, tensor in part.items()
    }
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise ImageNavError(f"The weights are not finite, so {path} was left as it was. Lower the learning rate.")
    fields = json.loads(msgspec.json.encode(header))
    envelope = {"format_version": FORMAT_VERSION, "crc32": _checksum(fields, weights), "header": fields}
    # In a folder, since safetensors writes a private temporary file beside its target, which a kill leaves behind.
    scratch = path.with_name(f"{path.name}.partial")
    partial = scratch / path.name
    try:
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        safetensors.torch.save_file(weights, partial, {"imagenav": json.dumps(envelope)})
        partial.chmod(scratch.stat().st_mode & 0o666)
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except (OSError, safetensors.SafetensorError) as error:
        raise ImageNavError(f"Cannot write {path}, which was left as it was: {error}. Is the disk full?") from None
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def read_checkpoint(path: Path) -> Checkpoint:
    """A checkpoint file, checked against its checksum."""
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
    checkpoint = Checkpoint(path, header, {})
    for name, tensor in weights.items():
        group, _, rest = name.partition(".")
        if group == "heads":
            stage, _, rest = rest.partition(".")
            checkpoint.heads.setdefault(stage, {})[rest] = tensor
        elif group == "optimiser":
            checkpoint.optimiser[rest] = tensor
        else:
            checkpoint.weights[name] = tensor
    return checkpoint


def open_checkpoint(source: str | os.PathLike[str]) -> Checkpoint:
    """A run folder, a checkpoint file, or one of the authors' `.pth` files."""
    path = Path(source).expanduser()
    if path.is_dir():
        path /= CHECKPOINT
    if not (path.is_file() and os.access(path, os.R_OK)):
        raise ImageNavError(
            f"There is no checkpoint at {path}. Name a folder that `python -m zoo.train` wrote, or a .pth file that you"
            " have downloaded."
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
    """The arguments that give a `DEBiTExtractor` the frozen binocular encoder of a run or of a `.pth` file."""
    checkpoint = open_checkpoint(source)
    network = checkpoint.header.network
    if not isinstance(network.extractor, Architecture):
        raise ImageNavError(f"{source} has no binocular encoder. Name a DEBiT.")
    weights = {name.removeprefix(BINOCULAR): x for name, x in checkpoint.weights.items() if name.startswith(BINOCULAR)}
    size = msgspec.structs.replace(
        network.extractor, monocular=msgspec.structs.replace(network.extractor.monocular, resolution=RESOLUTION)
    )
    return {"size": size, "adapters": network.adapters, "weights": weights}


class Agent:
    """A trained policy with its own memory, for batches of an environment's NumPy observations.

    Each call of `act` or `probabilities` is one step, so call one or the other.
    """

    def __init__(
        self, policy: GRUPolicy, header: Header, seed: int | None = None, heads: dict[str, Tensors] | None = None
    ) -> None:
        self.policy = policy.eval()
        self.heads = heads or {}
        """By pre-training stage, the state dict of its objective's `heads`."""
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
    """The agent in a run folder, a checkpoint file or a released `.pth`. `seed` fixes the actions that it samples."""
    device = choose_device(device)
    precision = choose_precision(precision, device)
    checkpoint = open_checkpoint(source)
    path, header = checkpoint.path, checkpoint.header
    if checkpoint.official and not header.navigates:
        raise ImageNavError(
            f"{path} holds an encoder and no agent. Train one on it: zoo.train RECIPE --pretrained {path}"
        )
    try:
        policy = header.network.without_weights(precision)
        policy.parts().load_state_dict(checkpoint.weights, assign=True)
    except (RuntimeError, ValueError, ArithmeticError) as error:
        reason = " ".join(str(error).split())[:200]
        raise ImageNavError(f"{path} is damaged: its weights do not fit its header ({reason}).") from None
    return Agent(policy.to(device), header, seed, checkpoint.heads)
