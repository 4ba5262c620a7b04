"""Where a run starts from: which stages it has, which network, and which weights."""

import math
from collections.abc import Mapping
from typing import Any

import msgspec
from torch import Tensor, nn

from agents.baselines.resnets import EARLY_FUSION, SIAMESE
from agents.checkpoints import Checkpoint, Network, Shape
from agents.covisnet.sizes import CoViSShape
from agents.debit.official import BINOCULAR
from agents.debit.sizes import Architecture, MatcherShape, Reckoning, architecture_of
from agents.training.recipe import PRETRAINING, STAGES, Recipe, Stages
from imagenav_gym.envs.core import ImageNavCore
from imagenav_gym.envs.registration import TEAM_ENVS, make_core, make_team_core
from imagenav_gym.envs.team.core import TeamCore
from imagenav_gym.errors import ImageNavError, check_options
from imagenav_gym.protocols import Protocol, TeamProtocol
from imagenav_gym.tasks import INSTANCE_IMAGENAV, LOCALIZATION

GROWING = ("actor.weight", "actor.bias", "extractor.action_embedding.weight", "extractor.reader.0.weight")
"""The tensors with a row for each action, or a column for each fact."""
ADDED = (".adapter.", ".senses.subject.")
"""In the names of the tensors that a run can add to an encoder."""
BASELINES: dict[str, Shape] = {"siamese": SIAMESE, "early-fusion": EARLY_FUSION}


def open_core(env_id: str, **options: Any) -> ImageNavCore | TeamCore:
    return (make_team_core if env_id in TEAM_ENVS else make_core)(env_id, 1, **options)


def choose_stages(recipe: Recipe, source: Checkpoint | None) -> Stages:
    """Those of the recipe that are wanted, and that `source` has not been through, shortened as `steps` asks."""
    check_options([*recipe.skip, *recipe.only], STAGES)
    stages = recipe.stages.present()
    if absent := [name for name in recipe.only if name not in stages]:
        raise ImageNavError(f"This recipe has no {absent[0]} stage. It has: {', '.join(stages)}.")
    if recipe.steps:
        if not recipe.stages.ppo:
            raise ImageNavError("-n counts PPO's steps, and this recipe has no ppo stage. Use --time or --set.")
        share = min(1, recipe.steps / recipe.stages.ppo.length)
        stages = {name: stage.with_length(math.ceil(stage.length * share)) for name, stage in stages.items()}
        stages["ppo"] = stages["ppo"].with_length(recipe.steps)
    behind = pretraining_behind(source) if source else ()
    names = [name for name in recipe.only or stages if name not in recipe.skip and (recipe.only or name not in behind)]
    if not names:
        raise ImageNavError("No stage is left to run. Skip fewer, or name one with --only.")
    return Stages().but(**{name: stages[name] for name in names})


def pretraining_behind(source: Checkpoint) -> tuple[str, ...]:
    """The pre-training stages that would undo or repeat what these weights have learnt."""
    reached = source.header.reached()
    if source.header.navigates or 1 in (reached.get("rpev"), reached.get("pose")):
        return PRETRAINING
    return ("croco",) if reached.get("croco") == 1 or "rpev" in reached else ()


def takes_policy(recipe: Recipe, source: Checkpoint | None) -> bool:
    """Whether the run goes on from a whole agent, rather than from its binocular encoder or from nothing."""
    return bool(source and source.header.navigates and not recipe.encoder_only)


def choose_network(
    recipe: Recipe, actions: int, protocol: Protocol | TeamProtocol, source: Checkpoint | None
) -> Network:
    """The recipe's network. Its binocular encoder is frozen only if something pre-trains it."""
    agent, pretraining = recipe.agent, [name for name in recipe.stages.present() if name in PRETRAINING]
    if recipe.continues and not source:
        raise ImageNavError(
            f"This recipe goes on from a trained agent. Train {recipe.continues}, then add --pretrained with its run"
            " folder" + ("." if agent.model == "covisnet" else "; a released DEBiT checkpoint of that size serves too.")
        )
    _require_task(recipe)
    shape = {**BASELINES, "covisnet": agent.covisnet or CoViSShape()}.get(agent.model) or architecture_of(agent.size)
    if isinstance(shape, CoViSShape):
        if agent.adapters or agent.reads == "senses":
            raise ImageNavError("CoViS-Net has neither adapters nor senses. Leave `adapters` and `reads` out.")
    elif not isinstance(shape, Architecture):
        if pretraining or agent.adapters or recipe.encoder_only or agent.reads == "senses":
            raise ImageNavError(f"The {agent.model} model has no binocular encoder to pre-train, adapt or take alone.")
    elif "croco" in pretraining and isinstance(shape.binocular, MatcherShape):
        raise ImageNavError(f"Size {agent.size} has no croco stage. Leave it out, or choose t, s, b or l.")
    elif agent.reads == "senses":
        if isinstance(protocol, TeamProtocol):
            raise ImageNavError(f"Senses serve only navigation. For {recipe.env}, set agent.reads to tokens.")
        charts = source.header.network.reads_chart if source and takes_policy(recipe, source) else True
        motion = protocol.forward_step, protocol.turn_angle, protocol.hfov
        body = Reckoning(*motion, objects=agent.seeks == "object", charts=charts)
        shape = msgspec.structs.replace(shape, reckoning=body)
    frozen = agent.freeze and isinstance(shape, Architecture | CoViSShape) and bool(pretraining or source)
    network = Network(shape, agent.adapters, agent.hidden_size, actions, frozen, isinstance(protocol, TeamProtocol))
    _require_teaching(recipe, network, source)
    if source:
        _require_fit(recipe, network, source)
    if source and takes_policy(recipe, source) and not network.reads_senses:
        return msgspec.structs.replace(network, extractor=source.header.network.extractor)
    return network


def _require_task(recipe: Recipe) -> None:
    """Refuse a stage that the model or the environment does not have."""
    covisnet, team = recipe.agent.model == "covisnet", TEAM_ENVS.get(recipe.env)
    allowed = ["pose"] * covisnet if team else [name for name in STAGES if name != "pose"]
    if team and team[0] != LOCALIZATION:
        allowed += ["practice", "ppo"]
    if covisnet:
        allowed = [name for name in allowed if name not in ("croco", "rpev")]
    if wrong := [name for name in recipe.stages.present() if name not in allowed]:
        remedy = f"It can have: {', '.join(allowed)}." if allowed else "Choose another recipe or environment."
        raise ImageNavError(f"The {recipe.agent.model} model has no {wrong[0]} stage in {recipe.env}. {remedy}")


def _require_teaching(recipe: Recipe, ours: Network, source: Checkpoint | None) -> None:
    """Refuse a network with a part that would keep its first weights, and a stage with nothing to train."""
    rpev, theirs = recipe.stages.rpev, source.header.network if source else None
    if recipe.agent.seeks == "object" and not (ours.reads_senses and ours.actions == INSTANCE_IMAGENAV.actions):
        raise ImageNavError("`seeks: object` is for an agent that `reads: senses` in Instance-ImageNav. Leave it out.")
    if ours.seeks_objects and not (rpev.photo_share == 1 if rpev else theirs and theirs.seeks_objects):
        raise ImageNavError("An agent learns where objects are in an rpev stage with `photo_share: 1`. Run that first.")
    if ours.reads_senses and ours.adapters and not ((rpev and rpev.adapters_only) or (theirs and theirs.adapters)):
        raise ImageNavError(
            "With `reads: senses`, only rpev with `adapters_only` trains adapters. Add it, or read tokens."
        )
    if rpev and rpev.adapters_only and not (ours.adapters and source):
        raise ImageNavError("`adapters_only` needs `agent.adapters`, and a --pretrained encoder to adapt.")


def _require_fit(recipe: Recipe, ours: Network, source: Checkpoint) -> None:
    theirs, name = source.header.network, recipe.pretrained
    encoders = [
        msgspec.structs.replace(shape, policy_reads="all")
        if isinstance(shape, CoViSShape)
        else getattr(shape, "binocular", type(shape))
        for shape in (theirs.extractor, ours.extractor)
    ]
    if not source.header.reached():
        raise ImageNavError(f"{name} was stopped before it had learnt anything. Finish it with --resume.")
    if encoders[0] != encoders[1]:
        raise ImageNavError(f"{name} holds {encoders[0]}, and the recipe needs {encoders[1]}. Choose its own size.")
    widths = [getattr(shape, "adapter", None) for shape in (theirs.extractor, ours.extractor)]
    if theirs.adapters and ours.adapters and widths[0] != widths[1]:
        raise ImageNavError(f"{name} has adapters of width {widths[0]}, not {widths[1]}. Choose its own recipe.")
    if theirs.seeks_objects and not ours.seeks_objects:
        raise ImageNavError(f"{name} seeks objects, and the recipe does not. Choose its own recipe.")
    if theirs.adapters and not ours.adapters and source.header.navigates:
        raise ImageNavError(f"{name} has trained adapters, and the recipe has none. Choose its -adapted twin.")
    if takes_policy(recipe, source) and theirs.follows != ours.follows:
        raise ImageNavError(f"The policy of {name} is for another task than {recipe.env}. Add --encoder-only.")
    if takes_policy(recipe, source) and theirs.reads_senses != ours.reads_senses:
        raise ImageNavError(f"The policy of {name} does not read {recipe.agent.reads}. Add --encoder-only.")
    if takes_policy(recipe, source) and theirs.hidden_size != ours.hidden_size:
        raise ImageNavError(f"{name} has hidden_size {theirs.hidden_size}. Set the same, or add --encoder-only.")


def take_weights(parts: nn.ModuleDict, weights: Mapping[str, Tensor], whole: bool, name: object) -> None:
    """Load a whole policy or its binocular encoder. Adapters, heads and actions that `weights` lack stay as new."""
    ours = {key: value for key, value in parts.state_dict().items() if whole or key.startswith(BINOCULAR)}
    for key, value in ours.items():
        theirs = weights.get(key)
        if theirs is None and any(part in key for part in ADDED):
            continue
        if theirs is not None and key in GROWING and theirs.ndim == value.ndim:
            shared = tuple(slice(min(sizes)) for sizes in zip(value.shape, theirs.shape, strict=True))
            value, theirs = value[shared], theirs[shared]
        if theirs is None or theirs.shape != value.shape:
            raise ImageNavError(f"{name} is damaged: its {key} is missing or has another shape. Copy it again.")
        value.copy_(theirs)
