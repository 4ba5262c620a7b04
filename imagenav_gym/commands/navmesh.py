"""Rebuild an environment's navmeshes for its body with Habitat's own Recast, which needs habitat-sim."""

import argparse
import contextlib

from imagenav_gym.commands.options import add_env_options, env_options
from imagenav_gym.datasets.sources import ONLY_TRIANGLES, rebuilt_folder, rebuilt_path
from imagenav_gym.envs.registration import make_core
from imagenav_gym.files import write_file
from imagenav_gym.navigation import NavMesh
from imagenav_gym.rendering.habitat.renderer import HabitatRenderer

KEPT = {"file": "its own .navmesh is for this body", "habitat": "already rebuilt"}  # by `navmesh_origin`


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_env_options(parser)
    parser.add_argument("--radius", type=float, metavar="METRES", help="of the body (default: the environment's)")
    parser.add_argument("--height", type=float, metavar="METRES", help="of the body (default: the environment's)")
    parser.add_argument("--force", action="store_true", help="also where Habitat's navmesh for this body is there")


def main(arguments: argparse.Namespace) -> None:
    options = env_options(arguments, body_radius=arguments.radius, body_height=arguments.height)
    with (
        contextlib.closing(HabitatRenderer()) as habitat,
        contextlib.closing(make_core(arguments.env, **options)) as core,
    ):
        body, sources = core.protocol.body, core.dataset.sources()
        print(f"habitat-sim {habitat.simulators.version}; radius {body[0]:g} m, height {body[1]:g} m")
        for number, source in enumerate(sources, start=1):
            outcome = None if arguments.force else KEPT.get(source.navmesh_origin(*body))
            if outcome is None:
                data = habitat.build_navmesh(source.scene(ONLY_TRIANGLES), *body)
                outcome = f"{NavMesh.from_bytes(data, f'What habitat-sim built for {source.name}').area:.1f} m²"
                write_file(rebuilt_path(source, *body), data, "Set $IMAGENAV_NAVMESHES to another folder.")
            print(f"{number}/{len(sources)} {source.name}: {outcome}", flush=True)
    print(f"Environments with this body use the rebuilt navmeshes in {rebuilt_folder()}. Delete that to go back.")
