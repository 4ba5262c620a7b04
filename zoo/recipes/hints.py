"""From msgspec's complaint about a recipe to a sentence that gives the remedy."""

import difflib
import re
from collections.abc import Iterator

import msgspec
from msgspec import inspect

from agents.training.recipe import Recipe


def explain(error: msgspec.ValidationError) -> str:
    """Names keys by their dotted path, as `--set` takes them."""
    problem, _, place = str(error).partition(" - at `")
    place = place.rpartition("$")[2].strip(".`")
    keys = list(_keys(inspect.type_info(Recipe)))
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        return _unknown(place, unknown[1], ["extends", *dict(keys)])
    if missing := re.fullmatch(r"Object missing required field `(.*)`", problem):
        return f"`{_join(place, missing[1])}` is missing. Give it, or extend a recipe that has it."
    choices = [
        str(x) for key, kind in keys if key == place and isinstance(kind, inspect.LiteralType) for x in kind.values
    ]
    remedy = f" Choose from: {', '.join(choices)}." if choices else ""
    return f"`{place}`: {problem}.{remedy}" if place else f"{problem}."


def _unknown(place: str, name: str, keys: list[str]) -> str:
    """Suggests the same name at another depth, or else the nearest name at this one."""
    beside = [key.rpartition(".")[2] for key in keys if key.rpartition(".")[0] == place]
    nearest = [_join(place, near) for near in difflib.get_close_matches(name.lower(), beside, 1)]
    elsewhere = [key for key in keys if key.rpartition(".")[2] == name]
    hints = " or ".join(f"`{key}`" for key in nearest + elsewhere)
    remedy = f"Did you mean {hints}?" if hints else f"Choose from: {', '.join(beside)}."
    return f"there is no key {_join(place, name)!r}. {remedy}"


def _keys(kind: inspect.Type, place: str = "") -> Iterator[tuple[str, inspect.Type]]:
    """Every dotted key below `place`, with its type."""
    if isinstance(kind, inspect.UnionType):
        for member in kind.types:
            yield from _keys(member, place)
    elif isinstance(kind, inspect.StructType):
        for field in kind.fields:
            yield _join(place, field.name), field.type
            yield from _keys(field.type, _join(place, field.name))


def _join(place: str, name: str) -> str:
    return f"{place}.{name}" if place else name
