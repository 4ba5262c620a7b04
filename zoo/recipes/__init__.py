"""The recipes, one YAML file for each agent, and their reader."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import yaml

from agents.training.recipe import Recipe
from imagenav_gym.cli import NumberLoader
from imagenav_gym.errors import ImageNavError
from zoo.recipes.hints import explain

FOLDER = Path(__file__).parent


class _Loader(NumberLoader):
    """Refuses a key that is given twice, or that has no value, as a stage has whose lines are all commented out."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = []
        for key, value in node.value:
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            if value.tag == "tag:yaml.org,2002:null" and not value.value:
                problem = f"{key.value} has no value: remove the line, or write `null` to leave it out,"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.append(key.value)
        return super().construct_mapping(node, deep)


def recipe_names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.yaml"))


def find_recipe(name: str, beside: Path = Path()) -> Path:
    """The file of a shipped recipe, or else the file at `name`, relative to `beside`."""
    if name in recipe_names():
        return FOLDER / f"{name}.yaml"
    path = beside / Path(name).expanduser()
    if not path.is_file():
        hint = "".join(f" Did you mean {near}?" for near in difflib.get_close_matches(name, recipe_names(), 1))
        raise ImageNavError(f"There is no recipe {name!r}.{hint} Name a YAML file, or: {', '.join(recipe_names())}.")
    return path


def load_recipe(name: str, changes: Mapping[str, Any] | None = None) -> Recipe:
    """A shipped recipe or a YAML file, laid over the one that it `extends`, and checked.

    `changes` come last, under dotted keys such as `stages.ppo.n_envs`.
    """
    path = find_recipe(name)
    try:
        return msgspec.convert(_change(_read(path, ()), changes or {}), Recipe, strict=False)
    except msgspec.ValidationError as error:
        raise ImageNavError(f"In the recipe {name}{' or its changes' if changes else ''}, {explain(error)}") from None


def parse_change(text: str) -> tuple[str, Any]:
    """`stages.ppo.n_envs:8`, with the value read as in a recipe."""
    key, _, value = text.partition(":")
    try:
        if key and value:
            return key, yaml.load(value, _Loader)
    except (ValueError, yaml.YAMLError):
        pass
    raise ImageNavError(f"Cannot read the change {text!r}: write it as key:value, for example stages.ppo.n_envs:8.")


def _read(path: Path, children: tuple[Path, ...]) -> dict[str, Any]:
    if path.resolve() in children:
        raise ImageNavError(f"The recipe {path} extends itself. Remove an `extends`.")
    try:
        with path.open("rb") as file:
            fields = yaml.load(file, _Loader)
    except yaml.reader.ReaderError as error:
        raise ImageNavError(f"The recipe {path} is not text, at byte {error.position}. Save it as UTF-8.") from None
    except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
        raise ImageNavError(f"Cannot read the recipe {path}: {' '.join(str(error).split())}") from None
    if not isinstance(fields, dict):
        raise ImageNavError(f"The recipe {path} must hold `key: value` lines, such as `extends: debit-nano`.")
    if "extends" not in fields:
        return _change({}, fields)
    parent = find_recipe(str(fields.pop("extends")), path.parent)
    return _change(_read(parent, (*children, path.resolve())), fields)


def _change(fields: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    for dotted, value in changes.items():
        for key in reversed(str(dotted).split(".")):
            value = {key: value}
        fields = _merge(fields, value)
    return fields


def _merge(base: Any, changes: Any) -> Any:
    if isinstance(base, dict) and isinstance(changes, dict):
        return base | {key: _merge(base.get(key), value) for key, value in changes.items()}
    return changes
