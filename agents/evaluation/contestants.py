"""From an agent's name to something that plays, and to what a result says of it."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agents.baselines.scripted import Oracle, RandomAgent
from agents.evaluation.adapters import Batched, OneAtATime, import_agent, is_batched, is_import_path
from agents.evaluation.fingerprint import digest
from agents.evaluation.playing import Policy
from agents.evaluation.results import RAY_CASTERS
from agents.evaluation.team_players import (
    PRIVILEGED,
    TEAM_BASELINES,
    baseline_player,
    check_agent_kwargs,
    own_player,
    trained_player,
)
from imagenav_gym.envs.core import ImageNavCore
from imagenav_gym.envs.registration import DEFAULT_ENV, ENVS, TEAM_ENVS
from imagenav_gym.envs.team.core import TeamCore
from imagenav_gym.errors import ImageNavError
from imagenav_gym.protocols import TEAM_PRESETS, Protocol, TeamProtocol, make_protocol, make_team_protocol
from imagenav_gym.scenes.cache import file_digest
from imagenav_gym.tasks import LOCALIZATION

if TYPE_CHECKING:
    from agents.checkpoints import Header

SCRIPTED: dict[str, Callable[[ImageNavCore], Policy]] = {"random": RandomAgent, "oracle": Oracle}
AGENT_HELP = (
    "a shipped name, a run folder, a checkpoint, package.module:Class, or a baseline:"
    f" {', '.join([*SCRIPTED, *TEAM_BASELINES])}"
)
# A recipe's keys that a run sets to suit its machine: always, and when it has a budget.
FITTED = {"seed", "save_every", "micro_batch_size", "val_pairs"}
FITTED_TO_BUDGET = {"batch_size", "n_envs", "n_steps", "n_minibatches"}
CAMERA = ("width", "height", "hfov", "camera_height")  # what a team's agent takes along to the other task
MOUNTS = ("level", "varied", "6d")  # each includes those before it


@dataclass(frozen=True)
class Contestant:
    name: str
    policy: Callable[[Any], Any]  # from a core to a `Policy`, or in a multi-robot task to a `TeamPlayer`
    env_id: str = DEFAULT_ENV
    env_kwargs: dict[str, Any] = field(default_factory=dict)  # those that it was trained with
    protocol: Protocol | TeamProtocol | None = None  # None if it is at home under any
    batched: bool = True
    privileged: bool = False
    sha256: str | None = None
    recipe: str | None = None
    training_seed: int | None = None
    training_steps: int | None = None
    training_data: dict[str, Any] = field(default_factory=dict)  # its environment's `describe()`

    def options(self, env_id: str) -> dict[str, Any]:
        """Its rules and sensors, and where its data lies, but not the episodes that it was trained on."""
        names = ["sensors", "data_root", "backend"]
        options: dict[str, Any] = {"protocol": self._protocol_in(env_id)} if self.protocol else {}
        if env_id in TEAM_ENVS and TEAM_ENVS[env_id][0] == LOCALIZATION:
            options["maps"] = True
        if env_id == self.env_id and env_id in ENVS and ENVS[env_id][1] is None:
            # The user's own scenes have no held-out split. Naming one at least generates new episodes in them.
            generated = "scenes" in self.env_kwargs and not ENVS[env_id][0].instance_goals
            names += ["scenes", "up"] if generated else ["scenes", "up", "episodes"]
            options["split"] = "val"
        return options | {name: self.env_kwargs[name] for name in names if name in self.env_kwargs}

    def own_rules(self, protocol: Protocol | TeamProtocol) -> dict[str, Any]:
        """Its own value of each rule that `protocol` has otherwise. Of a team's rules, only the cameras are its own."""
        own = dataclasses.asdict(self.protocol or protocol)
        if isinstance(protocol, TeamProtocol):
            harder = MOUNTS.index(protocol.mount) > MOUNTS.index(own["mount"])
            own = {name: own[name] for name in (*CAMERA, *["mount"] * harder)}
        return {name: value for name, value in own.items() if value != getattr(protocol, name)}

    def _protocol_in(self, env_id: str) -> Protocol | TeamProtocol | None:
        own = self.protocol
        if env_id in (ENVS if isinstance(own, TeamProtocol) else TEAM_ENVS):
            raise ImageNavError(f"{self.name} is made for {self.env_id}, and cannot play {env_id}.")
        if not (isinstance(own, TeamProtocol) and env_id in TEAM_ENVS and self.env_id in TEAM_ENVS):
            return own
        task = TEAM_ENVS[env_id][0]
        if task == TEAM_ENVS[self.env_id][0]:
            return own
        kept = {name: getattr(own, name) for name in (*CAMERA, "message_bytes")}
        return dataclasses.replace(TEAM_PRESETS[task.protocol], **kept)


def open_contestant(source: str, device: str = "auto", kwargs: Mapping[str, Any] = {}) -> Contestant:
    """A baseline's name, `package.module:Class`, or whatever `load_agent` takes."""
    if source in SCRIPTED or source in TEAM_BASELINES:
        return _baseline(source, device, kwargs)
    if not Path(source).exists() and is_import_path(source):
        return _imported(source, kwargs)
    if ".py:" in source and not Path(source).exists():
        raise ImageNavError(f"Name {source} as in an import: package.module:Class, without .py.")
    return _loaded(source, device, kwargs)


def _baseline(name: str, device: str, kwargs: Mapping[str, Any]) -> Contestant:
    def policy(core: ImageNavCore | TeamCore) -> Any:
        if isinstance(core, TeamCore):
            return baseline_player(name, core, device, kwargs)
        if name not in SCRIPTED:
            raise ImageNavError(f"{name} is a baseline of the multi-robot tasks. Score it on {TEAM_BASELINES[name]}.")
        check_agent_kwargs(name, kwargs)
        return SCRIPTED[name](core)

    return Contestant(name, policy, TEAM_BASELINES.get(name, DEFAULT_ENV), privileged=name in PRIVILEGED)


def _imported(source: str, kwargs: Mapping[str, Any]) -> Contestant:
    agent, file = import_agent(source, kwargs)
    name, batched = str(getattr(agent, "name", source.partition(":")[2])), is_batched(agent)
    protocol, env_id = getattr(agent, "protocol", None), getattr(agent, "env_id", None)
    of_teams = env_id in TEAM_ENVS or isinstance(protocol, TeamProtocol) or str(protocol) in TEAM_PRESETS
    if of_teams and env_id is None:
        raise ImageNavError(f"{source} has a team's protocol. Give it an env_id too, one of: {', '.join(TEAM_ENVS)}.")

    def policy(core: ImageNavCore | TeamCore) -> Any:
        if isinstance(core, TeamCore):
            return own_player(source, agent, core)
        return Batched(agent, core.task, core.num_envs) if batched else OneAtATime(agent, core.task)

    return Contestant(
        name,
        policy,
        env_id=env_id or DEFAULT_ENV,
        env_kwargs={"sensors": agent.sensors} if hasattr(agent, "sensors") else {},
        protocol=(make_team_protocol if of_teams else make_protocol)(protocol) if protocol else None,
        batched=batched,
        sha256=file_digest(Path(file)) if file else None,
        training_steps=int(agent.training_steps) if hasattr(agent, "training_steps") else None,
    )


def _loaded(source: str, device: str, kwargs: Mapping[str, Any]) -> Contestant:
    """An agent that is no network has no header, and gives the `path` of any checkpoint that it uses."""
    from agents.layers.devices import choose_backend, choose_device  # these import PyTorch
    from agents.loading import checkpoint_path, load_agent, shipped_names

    agent = load_agent(source, device=device)
    header: Header | None = getattr(agent, "header", None)
    is_shipped = source in shipped_names() or not Path(source).expanduser().exists()
    file = checkpoint_path(getattr(agent, "path", source))
    supervised = isinstance(agent.protocol, TeamProtocol) and not agent.steps  # it took no steps in an environment
    env_kwargs = dict(agent.env_kwargs)
    if env_kwargs.get("backend", "cpu") in RAY_CASTERS:
        env_kwargs["backend"] = choose_backend(choose_device(device))

    def policy(core: ImageNavCore | TeamCore) -> Any:
        if isinstance(core, TeamCore):
            return trained_player(source, agent, core, kwargs)
        check_agent_kwargs(source, kwargs)
        if header and header.network.actions != core.task.actions:
            raise ImageNavError(f"{source} was trained on {agent.env_id}, whose actions are not {core.task.name}'s.")
        return agent

    return Contestant(
        header.name if header and header.name and not is_shipped else source,
        policy,
        env_id=agent.env_id,
        env_kwargs=env_kwargs,
        protocol=agent.protocol,
        privileged=kwargs.get("map_poses") == "truth",
        sha256=file_digest(file) if file.is_file() else None,
        recipe=_recipe_digest(header) if header and header.recipe else None,
        training_seed=header.seed if header else None,
        training_steps=None if supervised else agent.steps,
        training_data=header.data if header else {},
    )


def _recipe_digest(header: "Header") -> str:
    """A run that is unfinished, or had another budget, is another recipe."""
    fitted = FITTED | (FITTED_TO_BUDGET if header.recipe.get("time") or header.recipe.get("steps") else set())

    def settled(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {key: settled(item) for key, item in value.items() if key not in fitted}

    return digest([settled(header.recipe), {stage: min(done, 1.0) for stage, done in header.reached().items()}])
