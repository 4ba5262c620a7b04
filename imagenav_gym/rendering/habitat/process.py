"""A worker process as its parent sees it: started, asked, and never left behind."""

import contextlib
import math
import os
import signal
import socket
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Iterator
from typing import IO, Any

from imagenav_gym.errors import ImageNavError
from imagenav_gym.rendering.habitat import worker

DEFAULT_TIMEOUT = 300.0  # seconds for one request
EXIT_TIMEOUT = 2.0  # seconds from closing its socket to having ended
LOG_BYTES, LOG_LINES = 2000, 5  # how much of a dead worker's output an error quotes
QUIET = {"HABITAT_SIM_LOG": "quiet", "MAGNUM_LOG": "quiet"}


class WorkerDied(ImageNavError):
    """habitat-sim ends the process for many faults, among them that it cannot open a device."""


class WorkerProcess:
    """Calls `worker.Session`'s methods. Any failure, or an interruption, ends the process."""

    def __init__(self) -> None:
        if os.name != "posix":
            raise ImageNavError("habitat-sim runs only on Linux and macOS. Use backend='cpu'.")
        self.python = os.path.expanduser(os.environ.get("HABITAT_PYTHON") or sys.executable)  # noqa: PTH111
        self.timeout = _timeout()
        self._task = ""  # what it was last asked to do, for messages
        with contextlib.ExitStack() as ours, contextlib.ExitStack() as theirs:
            self._channel, their_channel = socket.socketpair()
            ours.enter_context(self._channel)
            theirs.enter_context(their_channel).setblocking(True)
            self._log: IO[bytes] = ours.enter_context(tempfile.TemporaryFile())
            lifeline, held_end = os.pipe()
            ours.callback(os.close, held_end)
            theirs.callback(os.close, lifeline)
            try:
                self._process = subprocess.Popen(
                    [self.python, worker.__file__, str(their_channel.fileno())],
                    stdin=lifeline,
                    stdout=self._log,
                    stderr=self._log,
                    pass_fds=[their_channel.fileno()],
                    env=QUIET | dict(os.environ),
                    start_new_session=True,  # a group of its own, which Ctrl-C misses and which can be killed whole
                )
            except OSError as error:
                raise ImageNavError(
                    f"Cannot run {self.python}: {error.strerror}. Set $HABITAT_PYTHON to a Python that has habitat-sim."
                ) from error
            _kill_on_hangup(lifeline, self._process.pid)
            self._stop = weakref.finalize(self, _stop, self._process, os.getpid(), ours.pop_all())
        _workers.add(self)

    @property
    def is_open(self) -> bool:
        return self._stop.alive

    def call(self, task: str, method: str, **arguments: Any) -> bytearray:
        """`ask`, then `answer`."""
        self.ask(task, method, **arguments)
        return self.answer()

    def ask(self, task: str, method: str, **arguments: Any) -> None:
        """Send a request without waiting for it to be done. `task` completes "habitat-sim failed to ..."."""
        self._task = task
        with self._watching():
            worker.send(self._channel, {"call": method, **arguments})

    def answer(self) -> bytearray:
        with self._watching():
            fields, data = worker.receive(self._channel)
            if "error" in fields:
                raise ImageNavError(self._failure(fields["error"]))
        return data

    def close(self) -> None:
        self._stop()

    @contextlib.contextmanager
    def _watching(self) -> Iterator[None]:
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            try:
                self._channel.settimeout(self.timeout)
                yield
            except TimeoutError:
                cause = f"it gave no answer in {self.timeout:g} s, and was killed. $HABITAT_TIMEOUT sets that limit"
                raise ImageNavError(self._failure(cause)) from None
            except (EOFError, OSError):
                raise WorkerDied(self._failure(self._last_words())) from None
            on_failure.pop_all()

    def _failure(self, cause: str) -> str:
        return f"habitat-sim in {self.python} failed to {self._task}: {cause.rstrip('.')}."

    def _last_words(self) -> str:
        """How the worker ended, and the end of its output."""
        try:
            code = self._process.wait(EXIT_TIMEOUT)
            ending = f"it exited with status {code}" if code >= 0 else f"it died ({signal.strsignal(-code)})"
        except subprocess.TimeoutExpired:
            ending = "it closed its socket"
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - LOG_BYTES))
        lines = [line.strip() for line in self._log.read().decode(errors="replace").splitlines() if line.strip()]
        return f"{ending}. Its last output: {' | '.join(lines[-LOG_LINES:])}" if lines else ending


def _timeout() -> float:
    text = os.environ.get("HABITAT_TIMEOUT") or DEFAULT_TIMEOUT
    with contextlib.suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise ImageNavError(f"$HABITAT_TIMEOUT must be a positive number of seconds, not {text!r}.")


def _kill_on_hangup(pipe: int, group: int) -> None:
    """Have Linux kill a process group when the other end of `pipe` closes, as it does however this process ends.

    That needs no help from a worker, which may be stuck in native code. PR_SET_PDEATHSIG would fire as soon as the
    starting thread ends. On macOS, a worker ends when it next finds its socket closed.
    """
    if sys.platform == "linux":
        import fcntl

        fcntl.fcntl(pipe, fcntl.F_SETOWN, -group)
        fcntl.fcntl(pipe, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_ASYNC)


def _stop(process: subprocess.Popen[bytes], parent: int, files: contextlib.ExitStack) -> None:
    """A worker has nothing to save, so it is simply killed."""
    with files:
        if os.getpid() != parent:
            process.returncode = 0  # not ours to wait for
        elif process.returncode is None:  # once it has been waited for, its number may be another's
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _leave_to_parent() -> None:
    """A forked child must not talk to its parent's workers, nor keep them alive."""
    for process in list(_workers):
        process.close()


_workers: weakref.WeakSet[WorkerProcess] = weakref.WeakSet()
if os.name == "posix":
    os.register_at_fork(after_in_child=_leave_to_parent)
