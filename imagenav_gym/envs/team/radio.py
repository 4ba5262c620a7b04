"""Whose message has reached whom. The environment carries no content: agents keep that in an `Inbox`."""

import math
from collections import deque
from typing import Any

import numpy as np

from imagenav_gym.envs.batch import kept_rows
from imagenav_gym.protocols import TeamProtocol

NOTHING = -1  # in place of an age
ROUNDING = 1e-9  # steps


class Radio:
    """One channel, shared in turn (TDMA). A slot lasts as long as one message takes.

    In its slot a robot broadcasts the message of its newest frame, once. Each robot in range hears it, or loses it by
    chance. What has arrived by the end of a step is in that step's observation, so an age of 0 means the present frame.
    """

    def __init__(self, protocol: TeamProtocol, rng: np.random.RandomState) -> None:
        self._protocol, self._rng = protocol, rng
        self._slots = protocol.bandwidth / (8 * protocol.message_bytes * protocol.rate)  # in a step
        self._held = np.full((protocol.robots, protocol.robots), -protocol.max_age - 1, np.int32)  # when it was sent
        self._in_flight: deque[tuple[int, int, int, np.ndarray]] = deque()  # arrival, sending, sender, who hears it

    def exchange(self, step: int, positions: np.ndarray) -> np.ndarray:
        """Run one step. Entry [i, j] is the age in steps of the newest message that i holds from j, or -1."""
        protocol = self._protocol
        gaps = positions[:, None] - positions
        hears = (gaps * gaps).sum(-1) <= protocol.radio_range**2
        if protocol.loss:
            hears &= self._rng.random_sample(hears.shape) >= protocol.loss
        first, end = (math.ceil(time * self._slots - ROUNDING) for time in (step, step + 1))
        for slot in range(first, min(end, first + protocol.robots)):
            arrival = math.floor((slot + 1) / self._slots + protocol.delay * protocol.rate - ROUNDING)
            sender = slot % protocol.robots
            self._in_flight.append((arrival, step, sender, hears[sender]))
        while self._in_flight and self._in_flight[0][0] <= step:
            _, sent, sender, listeners = self._in_flight.popleft()
            self._held[:, sender][listeners] = sent
        ages = step - self._held
        ages[ages > protocol.max_age] = NOTHING
        ages.flat[:: protocol.robots + 1] = 0
        return ages


class Inbox:
    """The agent's side of the radio: what was sent in the last steps, to be looked up by the observed `ages`."""

    def __init__(self, protocol: TeamProtocol) -> None:
        self._sent: deque[list[Any]] = deque(maxlen=protocol.max_age + 1)

    def post(self, messages: Any) -> None:
        """Call this once a step. `messages[team][robot]` may be anything, and must not be changed afterwards."""
        self._sent.appendleft(list(messages))

    def read(self, team: int, sender: int, age: int) -> Any:
        """The message that `sender` made `age` steps ago. An episode's ages never reach back before its start."""
        return None if age == NOTHING else self._sent[age][team][sender]

    def keep(self, rows: Any) -> None:
        """Narrow the batch to these teams, given as indices or as a mask."""
        for teams in self._sent:
            teams[:] = [teams[row] for row in kept_rows(len(teams), rows)]
