"""Score and draw what a run's encoder has learnt: `python examples/pretraining_pictures.py logs/debit-nano_1`."""

import argparse
import contextlib
from pathlib import Path

from PIL import Image

from agents import load_agent
from agents.debit.croco import CrossViewCompletion
from agents.debit.extractor import BinocularExtractor
from agents.debit.matcher import BinocularMatcher
from agents.debit.rpev import RelativePose
from agents.layers.objective import Objective
from agents.loading import Agent
from imagenav_gym import make_core
from imagenav_gym.cli import parse_pairs, run
from imagenav_gym.datasets.pairs import PairSampler
from imagenav_gym.errors import ImageNavError


def trained_objectives(agent: Agent, pairs: PairSampler) -> dict[str, Objective]:
    """The pre-training tasks whose heads the agent has."""
    extractor, objectives = agent.policy.features_extractor, dict[str, Objective]()
    if not isinstance(extractor, BinocularExtractor):
        return objectives
    binocular = extractor.binocular
    if "croco" in agent.heads:
        objectives["croco"] = CrossViewCompletion(binocular, pairs, pairs)
    if "rpev" in agent.heads or (isinstance(binocular, BinocularMatcher) and "rpev" in agent.header.reached()):
        objectives["rpev"] = RelativePose(binocular, pairs, pairs, dense=False)
    for name, objective in objectives.items():
        # Dense supervision's heads, if there are any, play no part in predicting.
        objective.heads.load_state_dict(agent.heads.get(name, {}), strict=False)
        objective.to(agent.policy.device)
    return objectives


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("run", help="a run folder or a checkpoint")
    add("-o", "--output", type=Path, default=Path("pictures"), help="the folder to write to (default: pictures)")
    add("--env", metavar="ID", help="whose scenes to use (default: the run's)")
    add("--env-kwargs", nargs="+", default=[], metavar="KEY:VALUE", help="such as scenes:[7,8] (default: split:val)")
    add("--pairs", type=int, default=2000, help="how many pairs to score (default: 2000)")
    add("--goal-cameras", action="store_true", help="vary the goal's camera and tilt the own, as in Instance-ImageNav")
    arguments = parser.parse_args()

    agent = load_agent(arguments.run)
    place = {key: value for key, value in agent.env_kwargs.items() if key == "data_root"}
    options = place | (parse_pairs(arguments.env_kwargs) or {"split": "val"})
    with contextlib.closing(make_core(arguments.env or agent.env_id, 1, **options)) as core:
        varied = arguments.goal_cameras
        pairs = PairSampler([core.dataset.sources()], agent.protocol, goal_cameras=varied, tilt=varied)
    if not (objectives := trained_objectives(agent, pairs)):
        raise ImageNavError(f"{arguments.run} has no pre-training heads. Name a run with a croco or an rpev stage.")
    if len(objectives) > 1:
        print("RPEV has changed the encoder since CroCo, so reconstructions are worse than they were.")

    arguments.output.mkdir(parents=True, exist_ok=True)
    for stage, objective in objectives.items():
        for name, value in objective.validate(arguments.pairs).items():
            print(f"{stage} {name}: {value:.3f}")
        for name, picture in objective.pictures().items():
            path = arguments.output / f"{stage}-{name}.png"
            Image.fromarray(picture).save(path)
            print(f"Wrote {path}")


if __name__ == "__main__":
    run(main)
