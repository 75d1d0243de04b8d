"""Worker processes that take over some of this process's envs, through `AsyncVectorEnv`.

They are forked. So an env moves in the middle of its episode and need not be pickled, no script is
imported again, and the workers share this process's copy of torch.

Gymnasium gives each env a process, steps all of them alike, and merges their infos. We want a few
processes, an action repeat that ends with each env's episode, and each env's own mask. So what
`AsyncVectorEnv` holds are shares of several envs, which it reaches through `call`.
"""

import contextlib
import faulthandler
import functools
import gc
import multiprocessing.connection
import multiprocessing.util
import os
import pickle
import signal
import threading
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import gymnasium
import torch
from gymnasium.vector import AsyncVectorEnv
from gymnasium.vector.async_vector_env import _async_worker

from magail.base.errors import TrainingError

from .. import interactions

EXIT_SECONDS = 1.0  # that a worker has to end, once its pipe has closed
STANDARD_ERROR = 2  # a notebook's `sys.stderr` is no file


class HasEnv(Protocol):
    """An env, with whatever is kept beside it."""

    env: gymnasium.Env[Any, Any]


Item = TypeVar("Item", bound=HasEnv)
Argument = TypeVar("Argument")
Result = TypeVar("Result")
Job = Callable[[Item, Argument], Result]  # a module's function or a method, as it is sent by name


def run_job(
    items: Mapping[int, Item], job: Job[Item, Argument, Result], arguments: Mapping[int, Argument]
) -> dict[int, Result]:
    """Call `job` on each of the items that has an argument, by their indices."""
    return {index: job(items[index], one) for index, one in arguments.items() if index in items}


class WorkerTraceback(Exception):
    """The cause of an error that was raised in a worker. Its message is the traceback there."""


class _Answer(NamedTuple):
    results: dict[int, Any]
    steps: int
    error: Exception | None = None
    traceback: str = ""


class Workers(Generic[Item]):
    """A process for each share of the items. `ask` sets them to work, and `answers` waits.

    Args:
        name: The env's, for messages.
    """

    def __init__(self, shares: Sequence[Mapping[int, Item]], name: str) -> None:
        self.name = name
        self._asked = False
        self._in_transit = False  # if an interruption leaves this set, a message is half read
        self._vector: AsyncVectorEnv[Any, Any] = AsyncVectorEnv(
            [functools.partial(_Share, share) for share in shares],
            shared_memory=False,
            context="fork",
            worker=_serve,
        )
        # At exit this runs before multiprocessing's own SIGTERM, which the workers would ignore.
        self.kill = multiprocessing.util.Finalize(self, _kill, (self._vector,), exitpriority=0)

    def ask(self, job: Job[Item, Argument, Any], arguments: Mapping[int, Argument]) -> None:
        """Have each worker do `run_job` on its share."""
        if self._in_transit or self._vector.closed:
            raise TrainingError(
                f"The worker processes of {self.name} were stopped in a step, and its episodes are "
                "lost. Start a new run, or resume this one."
            )
        if self._asked:  # and then interrupted
            self.answers()
        self._asked = True
        self._exchange(functools.partial(self._vector.call_async, "run", job, arguments))

    def answers(self, timeout: float | None = None) -> dict[int, Any]:
        """The results by index. What an env has raised is raised here, with its traceback."""
        if not all(pipe.poll(timeout) for pipe in self._vector.parent_pipes):
            raise TimeoutError(f"it gave no answer for {timeout:.0f} s")
        answers: Sequence[_Answer] = self._exchange(self._vector.call_wait)
        self._asked = False
        interactions.count(sum(answer.steps for answer in answers))
        results = {}
        for answer in answers:
            if answer.error is not None:
                raise answer.error from WorkerTraceback(f"\n{answer.traceback.rstrip()}")
            results.update(answer.results)
        return results

    def _exchange(self, transfer: Callable[[], Result]) -> Result:
        self._in_transit = True
        try:
            result = transfer()
        except (EOFError, ConnectionError):
            raise TrainingError(
                f"A worker process that stepped {self.name} {self._how_one_ended()}. With "
                "--threads 1, the env runs in the main process."
            ) from None
        self._in_transit = False
        return result

    def _how_one_ended(self) -> str:
        processes = self._vector.processes
        sentinels = [process.sentinel for process in processes]
        ended = multiprocessing.connection.wait(sentinels, EXIT_SECONDS)
        self.kill()
        statuses = [process.exitcode for process in processes if process.sentinel in ended]
        if not statuses or statuses[0] is None:
            return "stopped answering"
        if statuses[0] < 0:
            return f"was killed by {signal.Signals(-statuses[0]).name}"
        return f"exited with status {statuses[0]}"

    def close(self) -> None:
        """Let the workers close their envs and end. If one is still at work, all are killed."""
        try:
            if not self._asked:
                with contextlib.suppress(EOFError, ConnectionError):  # one has died since
                    self._vector.close()
        finally:
            self.kill()


def _kill(vector: AsyncVectorEnv[Any, Any]) -> None:
    """Gymnasium's own `close` fails if a worker has died, and waits for one that hangs."""
    vector.closed = True
    for process in vector.processes:
        process.kill()
        process.join()
    for pipe in filter(None, vector.parent_pipes):
        pipe.close()


# In a worker


class _Share(gymnasium.Env[Any, Any], Generic[Item]):
    """Several items, as the one env that `AsyncVectorEnv` puts into a process."""

    observation_space = gymnasium.spaces.Discrete(1)
    action_space = gymnasium.spaces.Discrete(1)

    def __init__(self, items: Mapping[int, Item]) -> None:
        self.items = items

    def run(self, job: Job[Item, Argument, Any], arguments: Mapping[int, Argument]) -> _Answer:
        """An error is returned. Gymnasium would lose its cause, or hang if it cannot be pickled."""
        tally = interactions.Tally()
        try:
            with tally.counting():
                results = run_job(self.items, job, arguments)
        except Exception as error:
            return _Answer({}, tally.steps, _portable(error), traceback.format_exc())
        return _Answer(results, tally.steps)

    def close(self) -> None:
        # Gymnasium also makes a share in the main process, to read its spaces, and closes that.
        if _is_worker.is_set():
            for item in self.items.values():
                item.env.close()


def _portable(error: Exception) -> Exception:
    """The error itself if it survives pickling, and else one that quotes it."""
    try:
        return pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")


_is_worker = threading.Event()


def _serve(*arguments: Any) -> None:
    """Gymnasium's worker, in a process that ends with the main one and no sooner."""
    # A terminal or a scheduler signals every process, and the run needs these to end its update.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    _is_worker.set()
    faulthandler.enable(STANDARD_ERROR)  # shows where in the env a crash came
    torch.set_num_threads(1)  # its pool of threads does not survive a fork
    gc.freeze()  # a collection would write to every shared page, and so copy it
    with contextlib.suppress(ConnectionError):  # the main process has gone
        _async_worker(*arguments)


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
