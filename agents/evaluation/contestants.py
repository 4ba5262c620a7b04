"""From an agent's name to something that plays, and to what a result says of it."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agents.baselines.scripted import Oracle, RandomAgent
from agents.evaluation.adapters import Batched, OneAtATime, import_agent, is_batched, is_import_path
from agents.evaluation.fingerprint import digest
from agents.evaluation.playing import Policy
from agents.evaluation.results import RAY_CASTERS
from imagenav_gym.envs.core import ImageNavCore
from imagenav_gym.envs.registration import DEFAULT_ENV, ENVS
from imagenav_gym.errors import ImageNavError
from imagenav_gym.protocols import Protocol, make_protocol
from imagenav_gym.scenes.cache import file_digest

if TYPE_CHECKING:
    from agents.checkpoints import Header

SCRIPTED: dict[str, Callable[[ImageNavCore], Policy]] = {"random": RandomAgent, "oracle": Oracle}
# A recipe's keys that a run sets to suit its machine: always, and when it has a budget.
FITTED = {"seed", "save_every", "micro_batch_size", "val_pairs"}
FITTED_TO_BUDGET = {"batch_size", "n_envs", "n_steps", "n_minibatches"}


@dataclass(frozen=True)
class Contestant:
    name: str
    policy: Callable[[ImageNavCore], Policy]
    env_id: str = DEFAULT_ENV
    env_kwargs: dict[str, Any] = field(default_factory=dict)  # those that it was trained with
    protocol: Protocol | None = None  # None if it is at home under any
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
        options: dict[str, Any] = {"protocol": self.protocol} if self.protocol else {}
        if env_id == self.env_id and env_id in ENVS and ENVS[env_id][1] is None:
            # The user's own scenes have no held-out split. Naming one at least generates new episodes in them.
            generated = "scenes" in self.env_kwargs and not ENVS[env_id][0].instance_goals
            names += ["scenes", "up"] if generated else ["scenes", "up", "episodes"]
            options["split"] = "val"
        return options | {name: self.env_kwargs[name] for name in names if name in self.env_kwargs}

    def own_rules(self, protocol: Protocol) -> dict[str, Any]:
        """Its own value of each rule that `protocol` has otherwise."""
        own = dataclasses.asdict(self.protocol or protocol)
        return {name: value for name, value in own.items() if value != getattr(protocol, name)}


def open_contestant(source: str, device: str = "auto") -> Contestant:
    """`random`, `oracle`, `package.module:Class`, or whatever `load_agent` takes."""
    if source in SCRIPTED:
        return Contestant(source, SCRIPTED[source], privileged=source == "oracle")
    if not Path(source).exists() and is_import_path(source):
        return _imported(source)
    if ".py:" in source and not Path(source).exists():
        raise ImageNavError(f"Name {source} as in an import: package.module:Class, without .py.")
    return _loaded(source, device)


def _imported(source: str) -> Contestant:
    agent, file = import_agent(source)
    batched, protocol = is_batched(agent), getattr(agent, "protocol", None)
    return Contestant(
        str(getattr(agent, "name", source.partition(":")[2])),
        lambda core: Batched(agent, core.task, core.num_envs) if batched else OneAtATime(agent, core.task),
        env_id=getattr(agent, "env_id", DEFAULT_ENV),
        env_kwargs={"sensors": agent.sensors} if hasattr(agent, "sensors") else {},
        protocol=make_protocol(protocol) if protocol else None,
        batched=batched,
        sha256=file_digest(Path(file)) if file else None,
        training_steps=int(agent.training_steps) if hasattr(agent, "training_steps") else None,
    )


def _loaded(source: str, device: str) -> Contestant:
    """An agent that is no network has no header, and gives the `path` of any checkpoint that it uses."""
    from agents.checkpoints import CHECKPOINT  # these import PyTorch
    from agents.layers.devices import choose_backend, choose_device
    from agents.loading import PRETRAINED, load_agent, shipped_names

    agent = load_agent(source, device=device)
    header: Header | None = getattr(agent, "header", None)
    is_shipped = source in shipped_names() or not Path(source).expanduser().exists()
    path = Path(getattr(agent, "path", PRETRAINED / source if is_shipped else source)).expanduser()
    file = path / CHECKPOINT if path.is_dir() else path
    env_kwargs = dict(agent.env_kwargs)
    if env_kwargs.get("backend", "cpu") in RAY_CASTERS:
        env_kwargs["backend"] = choose_backend(choose_device(device))

    def policy(core: ImageNavCore) -> Policy:
        if header and header.network.actions != core.task.actions:
            raise ImageNavError(f"{source} was trained on {agent.env_id}, whose actions are not {core.task.name}'s.")
        return agent

    return Contestant(
        header.name if header and header.name and not is_shipped else source,
        policy,
        env_id=agent.env_id,
        env_kwargs=env_kwargs,
        protocol=agent.protocol,
        sha256=file_digest(file) if file.is_file() else None,
        recipe=_recipe_digest(header) if header and header.recipe else None,
        training_seed=header.seed if header else None,
        training_steps=agent.steps,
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
