"""Copies of scenes on a GPU."""

import weakref
from collections.abc import Sequence

import numpy as np
import torch

from imagenav_gym.scenes import Scene


class DeviceScenes:
    """Keeps a copy while its scene exists and all copies fit in `limit` bytes. The one used longest ago goes first."""

    def __init__(self, device: torch.device, limit: float) -> None:
        self.device, self.limit = device, limit
        # By the id of the scene's words, used longest ago first. Holding those would hold their file open.
        self._copies: dict[int, tuple[weakref.ref[np.ndarray], torch.Tensor]] = {}

    @property
    def nbytes(self) -> int:
        return sum(copy.nbytes for _, copy in self._copies.values())

    def place(self, scenes: Sequence[Scene]) -> tuple[np.ndarray, list[int]]:
        """Each scene's address on the device, or 0 if it does not fit; and an index for each that was copied now.

        The addresses hold until the next call.
        """
        self._copies = {key: entry for key, entry in self._copies.items() if entry[0]() is not None}
        wanted = {id(scene.words): index for index, scene in enumerate(scenes)}
        addresses, copied, room = {}, [], self.limit
        for key in wanted.keys() & self._copies.keys():
            self._copies[key] = _, copy = self._copies.pop(key)
            addresses[key] = copy.data_ptr()
            room -= copy.nbytes
        for key, index in wanted.items():
            words = scenes[index].words
            if key not in addresses and words.nbytes <= room:
                while self.nbytes + words.nbytes > self.limit:
                    del self._copies[next(iter(self._copies))]
                self._copies[key] = _, copy = weakref.ref(words), torch.tensor(words, device=self.device)
                addresses[key] = copy.data_ptr()
                room -= copy.nbytes
                copied.append(index)
        return np.array([addresses.get(id(scene.words), 0) for scene in scenes], np.int64), copied

    def clear(self) -> None:
        self._copies.clear()
