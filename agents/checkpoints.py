"""The checkpoint format.

A checkpoint is one safetensors file, so it is replaced in one step and loading it runs no code. Its metadata holds,
under the key `imagenav`, the JSON object `{"format_version": 1, "crc32": ..., "header": {...}}`; see `Header`.
Beside the policy's tensors it may hold `heads.STAGE.*`, and `optimiser.*` while a stage is unfinished.

Every release must open every earlier checkpoint. So a new field needs a default that keeps old files' behaviour, and
renaming a field or a tensor needs a new version, with a conversion in `read_checkpoint`.
"""

import json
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
from torch import Tensor

from agents.baselines.resnets import EarlyFusionExtractor, EarlyFusionShape, SiameseExtractor, SiameseShape
from agents.covisnet.extractor import CoViSNetExtractor
from agents.covisnet.sizes import CoViSShape
from agents.debit.extractor import DEBiTExtractor
from agents.debit.sensing import SensingExtractor
from agents.debit.sizes import RESOLUTION, Architecture
from agents.layers.devices import Precision
from agents.layers.extractor import Tensors
from agents.layers.policy import GRUPolicy
from imagenav_gym.envs.registration import TEAM_ENVS
from imagenav_gym.errors import ImageNavError
from imagenav_gym.files import replacing
from imagenav_gym.protocols import Protocol, TeamProtocol, make_protocol, make_team_protocol

FORMAT_VERSION = 1
CHECKPOINT = "agent.safetensors"
"""The checkpoint's name in a run folder."""
NAVIGATION = ("dagger", "practice", "ppo")

Shape = Architecture | SiameseShape | EarlyFusionShape | CoViSShape
EXTRACTORS = {
    Architecture: DEBiTExtractor,
    SiameseShape: SiameseExtractor,
    EarlyFusionShape: EarlyFusionExtractor,
    CoViSShape: CoViSNetExtractor,
}


class Network(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag="gru"):
    """Enough to build a policy. An unknown field is refused, because ignoring it would give another network."""

    extractor: Shape
    adapters: bool
    hidden_size: int
    actions: int
    frozen: bool = True
    """Whether a binocular encoder stays fixed, but for its adapters, while the policy learns."""
    follows: bool = False
    """Whether the policy is a follower's in Formation, whose actions are velocities."""

    @property
    def reads_senses(self) -> bool:
        return isinstance(self.extractor, Architecture) and bool(self.extractor.reckoning)

    @property
    def imagines(self) -> bool:
        """Whether all that its policy reads can be made up from the true state."""
        poses = isinstance(self.extractor, CoViSShape) and self.extractor.policy_reads == "pose"
        return self.reads_senses or (self.follows and poses and self.frozen)

    @property
    def seeks_objects(self) -> bool:
        reckoning = getattr(self.extractor, "reckoning", None)
        return bool(reckoning and reckoning.objects)

    @property
    def reads_chart(self) -> bool:
        reckoning = getattr(self.extractor, "reckoning", None)
        return bool(reckoning and reckoning.charts)

    def build(self, precision: Precision = "float32") -> GRUPolicy:
        """A policy with random weights."""
        image = spaces.Box(0, 255, (RESOLUTION, RESOLUTION, 3), np.uint8)
        debit = {"adapters": self.adapters, "freeze": self.frozen} if isinstance(self.extractor, Architecture) else {}
        options = {"freeze": self.frozen} if isinstance(self.extractor, CoViSShape) else debit
        actions: spaces.Space = spaces.Discrete(self.actions)
        observations = spaces.Dict(rgb=image, imagegoal=image, prev_action=spaces.Discrete(self.actions + 1))
        if self.follows:
            actions, offset, age = (spaces.Box(-1, 1, (size,)) for size in (self.actions, 2, 1))
            observations = spaces.Dict(rgb=image, peer=image, age=age, offset=offset, prev_action=actions)
        return GRUPolicy(
            observations,
            actions,
            lambda _: 0.0,
            self.hidden_size,
            precision,
            features_extractor_class=SensingExtractor if self.reads_senses else EXTRACTORS[type(self.extractor)],
            features_extractor_kwargs={"size": self.extractor, **options},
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


class TeamHeader(Header, frozen=True):
    """Of an agent that was trained in a multi-robot task."""

    protocol: TeamProtocol  # type: ignore[assignment]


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
    with replacing(path) as partial:
        try:
            safetensors.torch.save_file(weights, partial, {"imagenav": json.dumps(envelope)})
        except safetensors.SafetensorError as error:  # which is how it reports a full disk
            raise OSError(error) from None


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
        team = isinstance(envelope["header"], dict) and str(envelope["header"].get("env_id")) in TEAM_ENVS
        header = msgspec.convert(envelope["header"], TeamHeader if team else Header)
        # This refuses rules that this release does not know.
        (make_team_protocol if team else make_protocol)(envelope["header"]["protocol"])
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
