"""Damaged copies of a file: its bytes, the words of its text, or the values of its JSON."""

import json
import math
import re
import struct
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

Mutation = Callable[[bytes, np.random.Generator], bytes]

NUMBERS = [0, 1, -1, 2, 3, 7, 255, 65_536, 2**31, -(2**31), 2**63, 10**400, 0.5, -0.0, 1e-200, 90.0, 1e5, 1e38, 1e300]
NUMBERS += [math.nan, math.inf]
VALUES = [*NUMBERS, None, True, "", "VEC2", "SCALAR", "a\nb\0", "é" * 300, "../..", 5120, 5123, 5126, [], {}, [0], [[]]]
WORDS = [struct.pack("<f", value) for value in (math.nan, math.inf, 1e38, -1e6, 1e-40, 0.01, 30.0)]
WORDS += [struct.pack("<i", value) for value in (0, 1, -1, 2**15, 2**31 - 1, -(2**31))]


def pick(options: list[Any], rng: np.random.Generator) -> Any:
    return options[rng.integers(len(options))]


def mutate_bytes(data: bytes, rng: np.random.Generator) -> bytes:
    """One to eight faults, more of them near the start, where the headers are."""
    mutant = bytearray(data)
    for _ in range(pick([1, 1, 2, 8], rng)):
        at = int(rng.random() ** pick([1, 1, 3], rng) * (len(mutant) - 4))
        kind, size = rng.random(), int(rng.integers(1, 64))
        if kind < 0.4:
            mutant[at] ^= 1 << int(rng.integers(8))
        elif kind < 0.6:
            mutant[at] = int(rng.integers(256))
        elif kind < 0.85:
            mutant[at & ~3 : (at & ~3) + 4] = pick(WORDS, rng)
        elif kind < 0.96:
            piece = pick([bytes(size), data[int(rng.integers(len(data))) :][:size]], rng)
            mutant[at : at + len(piece)] = piece
        else:
            return bytes(mutant[:at] + pick([b"", mutant[at + size :]], rng))
    return bytes(mutant)


def mutate_text(data: bytes, rng: np.random.Generator) -> bytes:
    """Replace one to three words by odd numbers, by other words of the text, or by nothing."""
    pieces = re.split(rb"([\s/]+)", data)
    for _ in range(rng.integers(1, 4)):
        at = int(rng.random() ** 2 * len(pieces))
        pieces[at] = pick([str(pick(NUMBERS, rng)).encode(), pick(pieces, rng), b""], rng)
    return b"".join(pieces)


def mutate_json(data: bytes, rng: np.random.Generator) -> bytes:
    """Replace or remove one to three values, at any depth. The result is still JSON."""
    root = [json.loads(data)]
    for _ in range(pick([1, 1, 2, 3], rng)):
        parent, key = pick(list(_places(root)), rng)
        if rng.random() < 0.2 and parent is not root:
            del parent[key]
        else:
            is_number = isinstance(parent[key], int | float)
            parent[key] = json.loads(json.dumps(pick(NUMBERS if is_number and rng.random() < 0.7 else VALUES, rng)))
    return json.dumps(root[0]).encode()


def mutate_glb_json(data: bytes, rng: np.random.Generator) -> bytes:
    """`mutate_json` inside a .glb whose lengths stay right."""
    (size,) = struct.unpack_from("<I", data, 12)
    text, rest = mutate_json(data[20 : 20 + size], rng), data[20 + size :]
    return struct.pack("<4sIII4s", b"glTF", 2, 20 + len(text) + len(rest), len(text), b"JSON") + text + rest


def _places(tree: Any) -> Iterator[tuple[Any, Any]]:
    for key in tree if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else ():
        yield tree, key
        yield from _places(tree[key])
